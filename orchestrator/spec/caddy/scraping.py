"""What a gateway tells Prometheus. It is what any client learns from a TLS handshake, and what is drained."""

from __future__ import annotations

from orchestrator.spec.addresses import PRIVATE_NETWORKS
from orchestrator.spec.caddy.handlers import DO_NOT_LOG, REQUEST_LINE, Json, comes_from, when
from orchestrator.spec.gateway import DRAINED_FILE, METRICS_PATH, GatewaySpec


def route(settings: GatewaySpec, validity: tuple[float, float] | None) -> Json:
    """`validity` is the start and the end of the user's certificate, in Unix time."""
    gauges: dict[str, float] = {"m3deploy_gateway_info": 1}
    if validity:
        gauges["m3deploy_certificate_start_seconds"], gauges["m3deploy_certificate_end_seconds"] = validity
    text = "".join(f"# TYPE {name} gauge\n{name} {value:.0f}\n" for name, value in gauges.items())
    answer = {
        "handler": "static_response",
        "headers": {"Content-Type": ["text/plain; version=0.0.4"]},
        # The file is read at each scrape, so that a drain needs no reload.
        "body": f"{text}{{file.{DRAINED_FILE}}}\n",
    }
    # Not gateway.metrics_allow: changing that would reload the gateway, which closes connections.
    scrapers = settings["allow"] and [*PRIVATE_NETWORKS, *settings["allow"]]
    is_scrape = f"{REQUEST_LINE} == 'GET {METRICS_PATH}' && {comes_from(scrapers)}"
    return when(is_scrape, DO_NOT_LOG, answer)
