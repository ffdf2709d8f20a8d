"""Whether this node can download from the hub. Preflight and the choice of a chain's head both ask."""

from __future__ import annotations

import json
import ssl
import urllib.request
from contextlib import suppress
from functools import partial
from http.client import HTTPException
from typing import Any, Literal, Mapping, NamedTuple
from urllib.parse import quote, urljoin, urlsplit

from orchestrator.node.staging import way_out
from orchestrator.node.staging.store import checkpoints
from orchestrator.node.system.context import Node
from orchestrator.node.system.tools import together
from orchestrator.spec.facts import HubAnswer
from orchestrator.spec.hubs import file_url, sample_url
from orchestrator.spec.listing import needed
from orchestrator.spec.network import is_proxy_secret
from orchestrator.spec.staging import CheckpointSpec

MAX_REDIRECTS = 5
MAX_LISTING_BYTES = 8 << 20
# A CDN now and then refuses an address that its hub has just signed.
CDN_ATTEMPTS = 3


class _Reply(NamedTuple):
    # 0 is no answer.
    status: int
    reason: str
    # The other host that a redirect led to.
    cdn: str = ""
    body: bytes = b""


def ask(node: Node, urls: list[str], given: Mapping[str, str], timeout_seconds: float) -> list[HubAnswer]:
    """An answer for each of `urls`, which are those of `sample_url`. `given` holds undelivered secrets."""
    secrets = way_out.secrets(node, given)
    lacks_proxy = any(not value for name, value in secrets.items() if is_proxy_secret(name))
    wanted = {
        sample_url(checkpoint): checkpoint
        for checkpoint in checkpoints(node)
        if checkpoint["endpoint"] and sample_url(checkpoint) in urls
    }
    jobs = {
        url: partial(_try, node, checkpoint, secrets, timeout_seconds) for url, checkpoint in wanted.items()
    }
    replies, unread = together({} if lacks_proxy else jobs, 2 * timeout_seconds)
    answers = []
    for url in urls:
        status, reason, cdn, _ = replies.get(url) or _Reply(0, unread.get(url, ""))
        file = wanted[url]["token"] if url in wanted else None
        token: Literal["sent", "none", "withheld"] = "none"
        if file:
            token = "sent" if secrets[file] else "withheld"
        answers.append(
            HubAnswer(url=url, status=status, reason=reason, token=token, cdn=cdn, lacks_proxy=lacks_proxy)
        )
    return answers


def _try(node: Node, checkpoint: CheckpointSpec, secrets: Mapping[str, str], seconds: float) -> _Reply:
    """Ask for a small file, and then for a byte of the largest, which the hub leaves to its CDN."""
    asker = _Asker(node, checkpoint, secrets, seconds)
    sample = asker.get(sample_url(checkpoint))
    if not 0 < sample.status < 400 or not (largest := asker.largest_file()):
        return sample
    for _ in range(CDN_ATTEMPTS):
        shard = asker.get(file_url(checkpoint, largest))
        if shard.status != 403:
            break
    # A mirror may fetch a whole shard before it answers, so only another host's failure counts.
    return shard if shard.cdn else sample


class _Asker:
    def __init__(
        self, node: Node, checkpoint: CheckpointSpec, secrets: Mapping[str, str], seconds: float
    ) -> None:
        self._checkpoint, self._seconds = checkpoint, seconds
        self._proxies = way_out.hub_proxies(node, checkpoint, secrets)
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if certificates := way_out.certificates(node):
            self._tls.load_verify_locations(cadata=certificates)
        token = secrets.get(checkpoint["token"] or "")
        self._login = {"Authorization": f"Bearer {token}"} if token else {}
        if token and checkpoint["hub"] == "modelscope":
            self._login["Cookie"] = f"m_session_id={token}"

    def largest_file(self) -> str | None:
        """The largest file's name, from the lock or else from the first page of the hub's listing."""
        checkpoint = self._checkpoint
        sizes = {path: size for path, (size, _) in (checkpoint["files"] or {}).items()}
        if not sizes and checkpoint["hub"] == "huggingface":
            revision = quote(checkpoint["revision"] or "", safe="")
            url = f"{checkpoint['endpoint']}/api/models/{checkpoint['repo']}/tree/{revision}"
            with suppress(ValueError, LookupError, TypeError):
                sizes = {file["path"]: file["size"] for file in json.loads(self.get(url, whole=True).body)}
        return max(needed(sizes, checkpoint["include"]), key=sizes.__getitem__, default=None)

    def get(self, url: str, whole: bool = False) -> _Reply:
        """Fetch an address, following redirects. Only the hub itself is sent the token."""
        hub, cdn = urlsplit(url), ""
        for _ in range(MAX_REDIRECTS):
            target = urlsplit(url)
            cdn = "" if target.netloc == hub.netloc else target.netloc
            headers = {
                **({} if whole else {"Range": "bytes=0-0"}),
                **(self._login if target[:2] == hub[:2] else {}),
            }
            try:
                with self._open(urllib.request.Request(url, headers=headers)) as reply:
                    if not (300 <= reply.status < 400 and reply.headers["Location"]):
                        reason = reply.headers["X-Error-Code"] or reply.reason
                        return _Reply(
                            reply.status, reason, cdn, reply.read(MAX_LISTING_BYTES) if whole else b""
                        )
                    url = urljoin(url, reply.headers["Location"])
            except (OSError, HTTPException) as error:
                return _Reply(0, way_out.without_logins(str(getattr(error, "reason", error))), cdn)
            except ValueError:
                # The error's own words would quote the header.
                return _Reply(401, "the token holds characters that no token has")
        return _Reply(0, "too many redirects", cdn)

    def _open(self, request: urllib.request.Request) -> Any:
        """Send a request with no handler of errors or redirects, so that every status is a reply."""
        is_exempt = urllib.request.proxy_bypass_environment(request.host, self._proxies)  # type: ignore[attr-defined]
        proxy = "" if is_exempt else self._proxies.get(request.type)
        opener = urllib.request.OpenerDirector()
        opener.add_handler(urllib.request.ProxyHandler({request.type: proxy} if proxy else {}))
        opener.add_handler(urllib.request.UnknownHandler())
        opener.add_handler(urllib.request.HTTPHandler())
        opener.add_handler(urllib.request.HTTPSHandler(context=self._tls))
        return opener.open(request, None, self._seconds)
