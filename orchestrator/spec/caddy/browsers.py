"""CORS, for the web pages of `gateway.origins`."""

from __future__ import annotations

from orchestrator.spec.caddy.handlers import Json, always, is_among, when
from orchestrator.spec.gateway import REPLICA_HEADER

_ORIGIN = "{http.request.header.Origin}"


def routes(origins: list[str]) -> list[Json]:
    """Let these origins read every answer, errors too, and answer their preflights, which carry no key."""
    if not origins:
        return []
    is_allowed = is_among(_ORIGIN, origins)
    readable = {
        "Access-Control-Allow-Origin": [_ORIGIN],
        "Access-Control-Expose-Headers": [f"{REPLICA_HEADER}, Retry-After"],
    }
    permission = {
        "Access-Control-Allow-Methods": ["GET, POST"],
        "Access-Control-Allow-Headers": ["{http.request.header.Access-Control-Request-Headers}"],
        "Access-Control-Max-Age": ["600"],
    }
    preflight = {"handler": "static_response", "status_code": 204, "headers": permission}
    return [
        always({"handler": "headers", "response": {"add": {"Vary": ["Origin"]}}}),
        when(is_allowed, {"handler": "headers", "response": {"set": readable}}),
        when(f"{is_allowed} && {{http.request.method}} == 'OPTIONS'", preflight),
    ]
