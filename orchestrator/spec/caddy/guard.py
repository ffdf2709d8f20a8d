"""The configuration of a guard."""

from __future__ import annotations

from orchestrator.spec.caddy.handlers import (
    CANNOT_CONNECT,
    DO_NOT_LOG,
    HANG_UP,
    HAS_GUARD_KEY,
    IS_HEALTH,
    RAW_PATH,
    REQUEST_LINE,
    Json,
    always,
    comes_from,
    document,
    error,
    proxy_to,
    when,
)
from orchestrator.spec.caddy.logs import guard_logs
from orchestrator.spec.gateway import FABRIC_VARIABLE, REPLICA_HEADER, status_log


def configuration(
    *,
    replica: str,
    port: int,
    engine_port: int,
    health_path: str,
    verdict: str,
    scrapers: list[str],
    is_paired: bool = False,
) -> Json:
    """Let the gateways and Prometheus in to this node's engine, and no one else."""
    headers = {
        # The engine has no key, and so turns web pages away. The gateway has already judged this client.
        "request": {"delete": ["Authorization", "Origin"]},
        "response": {"set": {REPLICA_HEADER: [replica]}},
    }
    engine = proxy_to(f"127.0.0.1:{engine_port}", headers=headers)
    for_routers = [
        # A router's first probe has no key. It learns no more than that the port is open.
        when(f"{IS_HEALTH} && !({HAS_GUARD_KEY})", {"handler": "static_response", "status_code": 200}),
        # The proof reads the transfer's counters.
        when(f"{REQUEST_LINE} == 'GET /metrics' && {HAS_GUARD_KEY}", engine),
    ]
    routes = [
        when(f"{{http.request.method}} != 'POST' || !({HAS_GUARD_KEY})", DO_NOT_LOG),
        when(f"{REQUEST_LINE} == 'GET /metrics' && {comes_from(scrapers)}", engine),
        *(for_routers if is_paired else []),
        when(f"!({HAS_GUARD_KEY})", error(401, "This replica is reached through its gateway.")),
        {"match": [{"file": {"root": ".", "try_files": [verdict]}}], "handle": [HANG_UP]},
        when(f"{RAW_PATH} == '/health'", {**engine, "rewrite": {"uri": health_path}}),
        when(f"{RAW_PATH}.startsWith('/v1/')", engine),
        always(error(404, "No such route.")),
    ]
    errors = [
        when(CANNOT_CONNECT, HANG_UP),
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
    return document({"main": server}, guard_logs(status_log(verdict)))


def add_relay(config: Json, port: int) -> None:
    """Have a guard pass a port of the fabric on to the same on loopback. Decoders have no key to show."""
    config["apps"]["http"]["servers"]["relay"] = {
        "listen": [f"[{{env.{FABRIC_VARIABLE}}}]:{port}"],
        "routes": [always(proxy_to(f"127.0.0.1:{port}"))],
        "automatic_https": {"disable": True},
        "protocols": ["h1"],
    }
