"""The configuration of a guard."""

from __future__ import annotations

from orchestrator.spec.caddy.handlers import (
    HAS_GUARD_KEY,
    RAW_PATH,
    REQUEST_LINE,
    WITHIN_THE_CLUSTER,
    Json,
    always,
    comes_from,
    document,
    error,
    when,
)
from orchestrator.spec.caddy.logs import guard_logs
from orchestrator.spec.gateway import REPLICA_HEADER, status_log


def configuration(
    *, replica: str, port: int, engine_port: int, health_path: str, verdict: str, scrapers: list[str]
) -> Json:
    """Let the gateways and Prometheus in to this node's engine, and no one else."""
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
        when(f"{REQUEST_LINE} == 'GET /metrics' && {comes_from(scrapers)}", engine),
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
    return document({"main": server}, guard_logs(status_log(verdict)))
