"""Starts vLLM behind this file's middlewares: `python3 -I vllm_access.py FIRST[,SECOND] vllm serve ...`.

This file stands alone: it lies beside the launch script, and vLLM imports the middlewares from it.
"""

from __future__ import annotations

import hmac
import ipaddress
import json
import os
import sys
from collections import deque
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

# A copy of spec/addresses.py's list, which cannot be imported here.
PRIVATE_NETWORKS = (
    "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16",
    "::1/128", "fc00::/7", "fe80::/10",
)  # fmt: skip
POLICY_VIOLATION = 1008
LOOPBACK_NAMES = ("127.0.0.1", "::1", "localhost")
# Carries --allowed-origins from the command line to the middleware.
ORIGINS_VARIABLE = "M3_ALLOWED_ORIGINS"
# Set where a private address proves nothing, as on a cluster that other accounts share.
KEYED_METRICS_VARIABLE = "M3_METRICS_NEED_KEY"
MEDIA_OPTIONS = ("media_io_kwargs", "mm_processor_kwargs")


class RequireKey:
    """An ASGI middleware that turns away every request and websocket without the key.

    vLLM's own check covers a few path prefixes, and leaves out /invocations, which runs the model.
    """

    def __init__(self, app: Callable[..., Awaitable[None]]) -> None:
        self.app = app
        self.key = os.environb[b"VLLM_API_KEY"]

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "lifespan" or is_open(scope) or self.has_key(scope):
            await self.app(scope, receive, send)
        else:
            await turn_away(scope, send, 401, "Unauthorized")

    def has_key(self, scope: Any) -> bool:
        scheme, _, key = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
        return scheme.lower() == b"bearer" and hmac.compare_digest(key, self.key)


class RefusePages:
    """An ASGI middleware for an engine with no key, which turns away web pages that are not listed.

    --allowed-origins only keeps a page from reading the answer. It can still post a form or open a websocket,
    and read the answer once its own name resolves to loopback. A browser names the page in all of these.
    """

    def __init__(self, app: Callable[..., Awaitable[None]]) -> None:
        self.app = app
        self.origins = json.loads(os.environ[ORIGINS_VARIABLE])

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        headers = {name: value.decode("latin-1") for name, value in scope.get("headers", ())}
        if b"origin" not in headers or self.is_allowed(headers[b"origin"], headers.get(b"host")):
            await self.app(scope, receive, send)
        else:
            await turn_away(scope, send, 403, "This origin is not in engine.args.allowed-origins.")

    def is_allowed(self, origin: str, host: str | None) -> bool:
        # Such as vLLM's /docs, opened through a tunnel.
        is_own_page = origin == f"http://{host}" and urlsplit(origin).hostname in LOOPBACK_NAMES
        return is_own_page or origin in self.origins or "*" in self.origins


class RefuseMediaOptions:
    """An ASGI middleware that turns away requests with their own options for media, as vLLM does from 0.31.

    They override serving.max_video_frames, and the engine has set aside no memory for a longer video.
    """

    def __init__(self, app: Callable[..., Awaitable[None]]) -> None:
        self.app = app

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope.get("method") != "POST":
            await self.app(scope, receive, send)
            return
        messages = deque([await receive()])
        while messages[-1].get("more_body"):
            messages.append(await receive())

        async def receive_again() -> Any:
            return messages.popleft() if messages else await receive()

        if option := media_option(b"".join(message.get("body", b"") for message in messages)):
            await turn_away(scope, send, 400, f"{option} is refused, since this server limits videos.")
        else:
            await self.app(scope, receive_again, send)


def media_option(body: bytes) -> str | None:
    """The first of MEDIA_OPTIONS that a request sets. A body that is no JSON object is left to vLLM."""
    try:
        request = json.loads(body)
    except (ValueError, RecursionError):
        return None
    return next(filter(request.get, MEDIA_OPTIONS), None) if isinstance(request, dict) else None


async def turn_away(scope: Any, send: Any, status: int, reason: str) -> None:
    if scope["type"] == "websocket":
        await send({"type": "websocket.close", "code": POLICY_VIOLATION})
        return
    challenge = [(b"www-authenticate", b"Bearer")] if status == 401 else []
    headers = [(b"content-type", b"application/json"), *challenge]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": json.dumps({"error": reason}).encode()})


def is_open(scope: Any) -> bool:
    """Whether the request may come without a key."""
    if scope.get("method") == "OPTIONS":
        # A browser's preflight never has one. vLLM's CORS layer answers it, so it reaches no route.
        return {b"origin", b"access-control-request-method"} <= dict(scope["headers"]).keys()
    if is_get(scope, "/metrics"):
        return KEYED_METRICS_VARIABLE not in os.environ and is_private(scope["client"][0])
    return is_get(scope, "/health")


def is_get(scope: Any, route: str) -> bool:
    # With --root-path, a route answers both with that prefix and without.
    return scope.get("method") == "GET" and scope["path"] in (route, scope.get("root_path", "") + route)


def is_private(client: str) -> bool:
    try:
        address = ipaddress.ip_address(client.removeprefix("::ffff:"))
    except ValueError:
        # From a proxy on this node, the client is whatever X-Forwarded-For says.
        return False
    return any(address in ipaddress.ip_network(network) for network in PRIVATE_NETWORKS)


def main(names: str, *command: str) -> None:
    middlewares = names.split(",")
    if RequireKey.__name__ in middlewares and not os.environ.get("VLLM_API_KEY", "").strip():
        sys.exit("m3deploy: serving.api_key is empty, and vLLM would ask for no key.")
    os.environ[ORIGINS_VARIABLE] = command[command.index("--allowed-origins") + 1]
    here = Path(__file__).absolute()
    # The folder above this file's, so that none of engine.files can hide a module of the same name.
    # It is added and not set, because an image may need its own PYTHONPATH.
    folders = [os.environ.get("PYTHONPATH"), str(here.parents[1])]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    # The last middleware is the first to see a request, ahead of any in engine.args.
    module = f"{here.parent.name}.{here.stem}"
    flags = [word for name in reversed(middlewares) for word in ("--middleware", f"{module}.{name}")]
    os.execvp(command[0], [*command, *flags])


if __name__ == "__main__":
    main(*sys.argv[1:])
