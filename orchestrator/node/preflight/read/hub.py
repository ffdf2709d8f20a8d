"""Whether a node can download from the hub."""

from __future__ import annotations

import urllib.request
from functools import partial
from http.client import HTTPException
from typing import TYPE_CHECKING, Literal

from orchestrator.node.system.tools import together
from orchestrator.spec.staging import HUB_TOKEN

if TYPE_CHECKING:
    from orchestrator.node.system.context import Node
    from orchestrator.spec.facts import HubAnswer


def read(node: Node, urls: list[str], token: str | None, timeout_seconds: float) -> list[HubAnswer]:
    token = token or node.secret(HUB_TOKEN)
    state: Literal["sent", "none", "withheld"] = (
        "withheld" if HUB_TOKEN in node.deployment["secrets"] else "none"
    )
    answers, unread = together(
        {url: partial(_ask, url, token, timeout_seconds) for url in urls}, timeout_seconds
    )
    answers.update({url: (0, reason) for url, reason in unread.items()})
    return [
        {
            "url": url,
            "status": answers[url][0],
            "reason": answers[url][1],
            "token": "sent" if token else state,
        }
        for url in urls
    ]


def _ask(url: str, token: str | None, timeout_seconds: float) -> tuple[int, str]:
    """Through the node's proxy, as a download would go. A redirect is a yes, and is not followed."""
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.ProxyHandler())
    opener.add_handler(urllib.request.UnknownHandler())
    opener.add_handler(
        urllib.request.HTTPSHandler() if url.startswith("https") else urllib.request.HTTPHandler()
    )
    # ModelScope's clients only ever GET, and send the token as a cookie too. No body is read.
    is_modelscope = "/api/v1/models/" in url
    request = urllib.request.Request(url, method="GET" if is_modelscope else "HEAD")
    if token:
        request.add_header("Authorization", f"Bearer {token.strip()}")
    if token and is_modelscope:
        request.add_header("Cookie", f"m_session_id={token.strip()}")
    try:
        with opener.open(request, None, timeout_seconds) as reply:
            return reply.status, reply.headers.get("X-Error-Code") or reply.reason
    except (OSError, HTTPException) as error:
        return 0, str(getattr(error, "reason", error))
    except ValueError:
        # The error's own words would quote the header.
        return 401, "the token holds characters that no token has"
