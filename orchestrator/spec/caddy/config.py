"""Caddy's configuration, in its own JSON, for a guard and for a gateway.

A reload closes idle connections and forgets which upstreams are down. So what changes in a rollout
is not in the configuration: Caddy reads the upstreams and the keys from files at each request.
Paths are relative to the working folder, and so the same in a container and outside.
"""

from __future__ import annotations

import json
from typing import Sequence
from urllib.parse import urlsplit

from orchestrator.spec.addresses import host_port
from orchestrator.spec.caddy import bodies
from orchestrator.spec.caddy.handlers import (
    FRESH_CONNECTIONS,
    WITHIN_THE_CLUSTER,
    Json,
    always,
    attempt,
    error,
    when,
)
from orchestrator.spec.gateway import (
    FALLBACK_KEY,
    GUARD_KEY_VARIABLE,
    LISTEN_VARIABLE,
    REPLICA_HEADER,
    TLS_CERTIFICATE,
    TLS_KEY,
    FallbackSpec,
    GatewaySpec,
    status_log,
)

ADMIN_SOCKET = "admin.sock"
ACCESS_LOG = "http.log.access"
# A request with this cookie goes to the upstream that it names, if that is up.
PIN_COOKIE = "m3deploy"
GUARD_AUTHORIZATION = f"Bearer {{env.{GUARD_KEY_VARIABLE}}}"
HAS_GUARD_KEY = (
    f"{{env.{GUARD_KEY_VARIABLE}}} != '' && "
    f"{{http.request.header.Authorization}} == 'Bearer ' + {{env.{GUARD_KEY_VARIABLE}}}"
)
# As the client sent it. Caddy's path matcher ignores case and cleans the path, and the engines do not.
RAW_PATH = "{http.request.orig_uri}.split('?')[0]"
REQUEST_LINE = f"({{http.request.method}} + ' ' + {RAW_PATH})"
IS_HEALTH = f"{REQUEST_LINE} == 'GET /health'"
# How many guards may hang up on one request. A gateway learns of a dead engine within a second.
SENDINGS = 8


def slot_file(number: int) -> str:
    return f"upstreams/{number}"


def slot_dial(number: int) -> str:
    return f"{{file.{slot_file(number)}}}"


def guard(
    *, replica: str, port: int, engine_port: int, health_path: str, verdict: str, scrapers: list[str]
) -> Json:
    """The configuration of a guard, which lets the gateways and Prometheus in to its node's engine."""
    engine = {
        "handler": "reverse_proxy",
        "upstreams": [{"dial": f"127.0.0.1:{engine_port}"}],
        "transport": WITHIN_THE_CLUSTER,
        "headers": {
            # The engine has no key, and so turns web pages away. The gateway has already judged this client.
            "request": {"delete": ["Authorization", "Origin"]},
            "response": {"set": {REPLICA_HEADER: [replica]}},
        },
    }
    # With no answer at all, the gateway tries another replica.
    hang_up = {"handler": "static_response", "abort": True}
    routes = [
        when(
            f"{{http.request.method}} != 'POST' || !({HAS_GUARD_KEY})", {"handler": "vars", "log_skip": True}
        ),
        when(f"{REQUEST_LINE} == 'GET /metrics' && {_comes_from(scrapers)}", engine),
        when(f"!({HAS_GUARD_KEY})", error(401, "This replica is reached through its gateway.")),
        {"match": [{"file": {"root": ".", "try_files": [verdict]}}], "handle": [hang_up]},
        when(f"{RAW_PATH} == '/health'", {**engine, "rewrite": {"uri": health_path}}),
        when(f"{RAW_PATH}.startsWith('/v1/')", engine),
        always(error(404, "No such route.")),
    ]
    errors = [
        when("{http.error.message}.startsWith('dial ')", hang_up),
        # Not tried again: a request that killed this engine would kill the next.
        always(error(502, "The replica failed while it had the request.")),
    ]
    server = {
        "listen": [f":{port}"],
        "routes": routes,
        "errors": {"routes": errors},
        "logs": {},
        # Otherwise Go closes the request's body as the answer begins, which can cut a quick answer short.
        "enable_full_duplex": True,
    }
    document = _document(server)
    logs = document["logging"]["logs"]
    logs["default"]["exclude"].append(ACCESS_LOG)
    logs["statuses"] = _status_log(status_log(verdict))
    return document


def _status_log(file: str) -> Json:
    """The log that the watcher reads: the status of each request, and nothing of the request itself."""
    fields = {name: {"filter": "delete"} for name in ("request", "resp_headers")}
    rotation = {"roll_size_mb": 1, "roll_keep": 1, "roll_compression": "none"}
    return {
        "include": [ACCESS_LOG],
        "writer": {"output": "file", "filename": file, "mode": "0644", **rotation},
        "encoder": {"format": "filter", "wrap": {"format": "json"}, "fields": fields},
    }


def gateway(
    settings: GatewaySpec, *, slots: int, names: Sequence[str], certificate_tag: str, drain_seconds: int
) -> Json:
    routes = [
        always({"handler": "headers", "response": {"deferred": True, "delete": ["Set-Cookie"]}}),
        when(f"!({_comes_from(settings['allow'])} || {HAS_GUARD_KEY})", error(403, "Address not allowed.")),
        when(f"!({HAS_GUARD_KEY})", {"handler": "headers", "request": {"delete": ["Cookie"]}}),
        when(IS_HEALTH, {"handler": "vars", "log_skip": True}),
        when(f"!({IS_HEALTH} || {_has_client_key(settings)})", error(401, "A valid API key is needed.")),
        when(
            f"!({IS_HEALTH} || {REQUEST_LINE} in {json.dumps(settings['routes'])})",
            error(404, "The gateway does not serve this route."),
        ),
        *bodies.routes(settings, serve={"handler": "invoke", "name": "serve"}),
    ]
    # With no replica up, a request waits 3 s for one, or 0.2 s if it has somewhere else to go.
    balancer = _balancer(slots, retries=8 if settings["fallback"] else 120)
    server = {
        "listen": [f"{{env.{LISTEN_VARIABLE}}}"],
        "routes": routes,
        "named_routes": {"serve": always(_serve(settings["fallback"])), "balance": always(balancer)},
        # "serve" handles its own errors, so what is left is a request that found no place.
        "errors": {"routes": [always(bodies.no_room())]},
        "logs": {},
        # Less than a guard takes, or one client's headers could make a replica look down.
        "max_header_bytes": 64 * 1024,
        **({} if settings["tls"] == "off" else {"tls_connection_policies": [{"fallback_sni": names[0]}]}),
    }
    document = _document(server)
    document["apps"]["http"]["servers"]["shares"] = bodies.shares_server()
    # How long running requests may take after SIGTERM. Caddy would take 0 for no limit.
    document["apps"]["http"]["grace_period"] = f"{max(drain_seconds, 1)}s"
    # The folder is closed to other accounts. The socket is not, as a container's root makes it.
    document["admin"].update(disabled=False, listen=f"unix/{ADMIN_SOCKET}|0666")
    document["storage"] = {"module": "file_system", "root": "storage"}
    if settings["tls"] == "own-ca":
        document["apps"].update(_own_ca(names))
    elif settings["tls"] == "certificate":
        files = {"certificate": _secret(TLS_CERTIFICATE), "key": _secret(TLS_KEY)}
        loaded = {"load_files": [{**files, "tags": [certificate_tag]}]}
        document["apps"]["tls"].update(certificates=loaded, disable_ocsp_stapling=True)
        document["apps"]["http"]["servers"]["main"]["tls_connection_policies"] = [
            {"certificate_selection": {"any_tag": [certificate_tag]}}
        ]
    return document


def _serve(fallback: FallbackSpec | None) -> Json:
    """Send the request to a replica, to another if a guard hangs up, and at last to the fallback.

    Caddy's own way to send a body again, `request_buffers`, keeps its buffers in one pool. There a small
    request takes over the buffer of a large one and holds it for a whole answer, so memory has no bound.
    """
    hung_up = "{http.error.status_code} == 502 && !{http.error.message}.startsWith('dial ')"
    send = [bodies.REWIND, {"handler": "invoke", "name": "balance"}]
    pass_on = always({"handler": "error", "status_code": "{http.error.status_code}"})
    handlers = send
    for _ in range(SENDINGS - 1):
        handlers = [attempt(*send, on_error=[when(hung_up, *handlers), pass_on])]

    none_up = [always(error(503, "No replica is up."))]
    if not fallback:
        return attempt(*handlers, on_error=none_up)
    healthy = {
        "handler": "static_response",
        "status_code": 200,
        "headers": {REPLICA_HEADER: ["fallback"]},
    }
    hosted = attempt(bodies.REWIND, _hosted(fallback), on_error=none_up)
    is_down = "{http.error.status_code} in [502, 503, 504]"
    return attempt(*handlers, on_error=[when(IS_HEALTH, healthy), when(is_down, hosted), *none_up])


def _balancer(slots: int, retries: int) -> Json:
    return {
        "handler": "reverse_proxy",
        "upstreams": [{"dial": slot_dial(number)} for number in range(slots)],
        "transport": WITHIN_THE_CLUSTER,
        "headers": {
            "request": {
                "set": {"Authorization": [GUARD_AUTHORIZATION]},
                "delete": ["X-Api-Key", "Cookie", "Upgrade", "Connection"],
            }
        },
        "load_balancing": {
            "selection_policy": {
                "policy": "cookie",
                "name": PIN_COOKIE,
                "fallback": {"policy": "least_conn"},
            },
            # A POST is tried again here only if none of its body has been sent.
            "retries": retries,
            "try_interval": "25ms",
        },
        "health_checks": {
            "active": {
                "uri": "/health",
                "headers": {"Authorization": [GUARD_AUTHORIZATION]},
                "interval": "1s",
                # Tokenizing a long prompt can hold up an engine's HTTP server.
                "timeout": "30s",
            },
            # Bridges the time to the next active check.
            "passive": {"fail_duration": "1s"},
        },
    }


def _hosted(fallback: FallbackSpec) -> Json:
    url = urlsplit(fallback["url"])
    secure = url.scheme == "https"
    headers = {"Host": [url.netloc]}
    private = ["X-Api-Key", "Cookie", "X-Forwarded-*", "Upgrade", "Connection"]
    if fallback["with_key"]:
        headers["Authorization"] = [f"Bearer {{file.{_secret(FALLBACK_KEY)}}}"]
    else:
        private.append("Authorization")
    return {
        "handler": "reverse_proxy",
        "upstreams": [{"dial": host_port(url.hostname or "", url.port or (443 if secure else 80))}],
        "transport": {**FRESH_CONNECTIONS, **({"tls": {}} if secure else {})},
        "rewrite": {"path_regexp": [{"find": "^/v1", "replace": url.path}]},
        "headers": {
            "request": {"set": headers, "delete": private},
            "response": {"set": {REPLICA_HEADER: ["fallback"]}},
        },
    }


def _own_ca(names: Sequence[str]) -> Json:
    return {
        "pki": {"certificate_authorities": {"local": {"name": "m3deploy gateway", "install_trust": False}}},
        "tls": {
            "certificates": {"automate": list(names)},
            "automation": {"policies": [{"issuers": [{"module": "internal"}]}]},
        },
    }


def _document(server: Json) -> Json:
    # A client may put its key in any header or in the query, so neither is logged.
    fields = {
        "request>headers": {"filter": "delete"},
        "resp_headers": {"filter": "delete"},
        "request>uri": {"filter": "regexp", "regexp": r"\?.*", "value": ""},
    }
    log = {
        "encoder": {"format": "filter", "wrap": {"format": "json"}, "fields": fields},
        # Every vacant slot fails its check each second.
        "exclude": ["http.handlers.reverse_proxy.health_checker.active", "admin.api"],
    }
    server = {**server, "protocols": ["h1", "h2"], "automatic_https": {"disable": True}}
    return {
        "admin": {"disabled": True, "config": {"persist": False}},
        "logging": {"logs": {"default": log}},
        "apps": {"http": {"servers": {"main": server}}, "tls": {"disable_storage_clean": True}},
    }


def _has_client_key(settings: GatewaySpec) -> str:
    """Match a key among the `listed_keys`. Anthropic's clients send theirs in X-Api-Key."""
    if not settings["client_keys"]:
        return "true"
    # In an expression, a placeholder's short form cannot hold a slash.
    text = f"ph(req, 'file.{_secret(settings['client_keys'])}')"
    return (
        f"{text}.replace('\\t', ' ').split('\\n').exists(line, "
        "(' ' + line).split(' #')[0].split(',').exists(key, key.trim() != '' && ("
        "{http.request.header.Authorization} in ['Bearer ' + key.trim(), 'bearer ' + key.trim()] || "
        "{http.request.header.X-Api-Key} == key.trim())))"
    )


def _secret(name: str) -> str:
    return f"../secrets/{name}"


def _comes_from(networks: list[str] | None) -> str:
    return "true" if networks is None else f"remote_ip({', '.join(map(json.dumps, networks))})"
