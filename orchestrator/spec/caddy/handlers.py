"""The pieces that Caddy's routes are made of."""

from __future__ import annotations

import json
from typing import Any, Dict, Iterable

from orchestrator.spec.gateway import GUARD_KEY_VARIABLE

Json = Dict[str, Any]

GUARD_AUTHORIZATION = f"Bearer {{env.{GUARD_KEY_VARIABLE}}}"
HAS_GUARD_KEY = (
    f"{{env.{GUARD_KEY_VARIABLE}}} != '' && "
    f"{{http.request.header.Authorization}} == 'Bearer ' + {{env.{GUARD_KEY_VARIABLE}}}"
)
# As the client sent it. Caddy's path matcher ignores case and cleans the path, and the engines do not.
RAW_PATH = "{http.request.orig_uri}.split('?')[0]"
REQUEST_LINE = f"({{http.request.method}} + ' ' + {RAW_PATH})"
IS_HEALTH = f"{REQUEST_LINE} == 'GET /health'"
CANNOT_CONNECT = "{http.error.message}.startsWith('dial ')"
# A request keeps the configuration that it began with. Once a reload has replaced that, `pause` ends at once.
IS_OVERTAKEN_BY_RELOAD = "{http.vars.paused} == '0'"
# With no answer at all, the gateway tries another replica.
HANG_UP = {"handler": "static_response", "abort": True}
DO_NOT_LOG = {"handler": "vars", "log_skip": True}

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


def pause(duration: str, then: Json) -> Json:
    """Wait, and then run a route. A proxy with no upstream fails after that long."""
    wait = {"handler": "reverse_proxy", "load_balancing": {"retries": 1, "try_interval": duration}}
    return attempt(wait, on_error=[always(remember(paused="{http.reverse_proxy.retries}")), then])


def steps(*routes: Json) -> Json:
    """Routes as one handler."""
    return {"handler": "subroute", "routes": list(routes)}


def invoke(name: str) -> Json:
    """Run one of the server's named routes."""
    return {"handler": "invoke", "name": name}


def remember(**values: str) -> Json:
    """Set variables, which `{http.vars.NAME}` then gives. Caddy sets them in any order."""
    return {"handler": "vars", **values}


def proxy_to(dial: str, **settings: Any) -> Json:
    """Pass the request on to one address or socket of the cluster."""
    upstreams = [{"dial": dial}]
    return {"handler": "reverse_proxy", "upstreams": upstreams, "transport": WITHIN_THE_CLUSTER, **settings}


def drop_headers(*names: str) -> Json:
    """Remove these headers from the request."""
    return {"handler": "headers", "request": {"delete": list(names)}}


def error(status: int, message: str, code: str | None = None) -> Json:
    """Answer with an error, in the shape that OpenAI's clients read."""
    kind = "invalid_request_error" if status < 500 else "server_error"
    body = json.dumps({"error": {"message": message, "type": kind, "code": code or status}})
    answer = json_answer(body, status)
    if status == 429:
        answer["headers"]["Retry-After"] = ["1"]
    return answer


def json_answer(body: str, status: int = 200) -> Json:
    headers = {"Content-Type": ["application/json"]}
    return {"handler": "static_response", "status_code": status, "headers": headers, "body": body}


def text(value: str) -> str:
    """A string literal, for an expression or for JSON, in which Caddy finds no placeholder."""
    return json.dumps(value, ensure_ascii=False).replace("{", "\\u007b").replace("}", "\\u007d")


def is_among(expression: str, values: Iterable[str]) -> str:
    return f"{expression} in [{', '.join(map(text, values))}]"


def comes_from(networks: list[str] | None) -> str:
    return "true" if networks is None else f"remote_ip({', '.join(map(json.dumps, networks))})"


def secret_file(name: str) -> str:
    return f"../secrets/{name}"


def document(servers: dict[str, Json], logs: Json) -> Json:
    """A whole configuration, with no admin socket and no certificates of Caddy's own choosing."""
    usual = {"protocols": ["h1", "h2"], "automatic_https": {"disable": True}}
    return {
        "admin": {"disabled": True, "config": {"persist": False}},
        "logging": {"logs": logs},
        "apps": {
            "http": {"servers": {name: {**usual, **server} for name, server in servers.items()}},
            "tls": {"disable_storage_clean": True},
        },
    }
