"""The pieces that Caddy's routes are made of."""

from __future__ import annotations

import json
from typing import Any, Dict

Json = Dict[str, Any]

# A kept connection can be closed, or lead to a dead node, just as a request is sent on it.
FRESH_CONNECTIONS = {
    "protocol": "http",
    "compression": False,
    "keep_alive": {"enabled": False, "probe_interval": "5s"},
}
# A node's HTTP_PROXY, which Docker can put into every container, is for the way out only.
WITHIN_THE_CLUSTER = {**FRESH_CONNECTIONS, "network_proxy": {"from": "none"}}


def when(expression: str, *handlers: Json) -> Json:
    return {"match": [{"expression": expression}], "handle": list(handlers)}


def always(*handlers: Json) -> Json:
    return {"handle": list(handlers)}


def attempt(*handlers: Json, on_error: list[Json]) -> Json:
    """Run the handlers, and if they fail, these routes. If none of those answers, the request goes on."""
    return {"handler": "subroute", "routes": [always(*handlers)], "errors": {"routes": on_error}}


def error(status: int, message: str) -> Json:
    """Answer with an error, in the shape that OpenAI's clients read."""
    kind = "invalid_request_error" if status < 500 else "server_error"
    return {
        "handler": "static_response",
        "status_code": status,
        "headers": {"Content-Type": ["application/json"]},
        "body": json.dumps({"error": {"message": message, "type": kind, "code": status}}),
    }
