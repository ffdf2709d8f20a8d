"""HTTP to a server on this node. No proxy variable applies."""

from __future__ import annotations

import json
from typing import Any, Mapping, NamedTuple


class Reply(NamedTuple):
    # 0 if there was no answer, and then the text says why.
    status: int
    text: str


TIMED_OUT = "no answer in time"


def request(
    url: str,
    body: Any = None,
    headers: Mapping[str, str] | None = None,
    timeout_seconds: float = 10,
    method: str | None = None,
) -> Reply:
    import http.client
    import socket
    from urllib.parse import urlsplit

    parts = urlsplit(url)
    kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    connection = kind(parts.netloc, timeout=timeout_seconds)
    try:
        connection.request(
            method or ("GET" if body is None else "POST"),
            parts._replace(scheme="", netloc="").geturl() or "/",
            None if body is None else json.dumps(body).encode(),
            {"Content-Type": "application/json", **(headers or {})},
        )
        response = connection.getresponse()
        return Reply(response.status, response.read().decode(errors="replace"))
    except socket.timeout:
        return Reply(0, TIMED_OUT)
    except (OSError, http.client.HTTPException) as error:
        return Reply(0, str(error) or type(error).__name__)
    finally:
        connection.close()
