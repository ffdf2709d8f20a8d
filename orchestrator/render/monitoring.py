"""The bundle's scrape file for Prometheus."""

from orchestrator.profile.yaml_text import flow
from orchestrator.render.templates import render_template
from orchestrator.resolve.deployment import Deployment
from orchestrator.spec import placeholders
from orchestrator.spec.addresses import EVERYWHERE, host_port
from orchestrator.spec.deployment import HostSpec
from orchestrator.spec.server import ServerSpec


def files(deployment: Deployment) -> dict[str, str]:
    # Behind a gateway, an engine's metrics come through its guard.
    role = "guard" if deployment.spec["gateway"] else "engine"
    scraped = [
        (host, server) for host, server in deployment.servers() if server["role"] == role and server["port"]
    ]
    targets = [
        {
            "address": _address(deployment.spec["members"][host]["hostname"], deployment.hosts[host], server),
            "labels": {"deployment": deployment.name, "replica": server["replica"]},
        }
        for host, server in scraped
    ]
    on_loopback = any(server["bind"].startswith(("127.", "::1", "localhost")) for _, server in scraped)
    text = render_template(
        "prometheus/prometheus.yml.j2",
        name=deployment.name,
        targets=targets,
        on_loopback=on_loopback,
        flow=flow,
    )
    return {"prometheus.yml": text}


def _address(hostname: str, host: HostSpec, server: ServerSpec) -> str:
    bind = server["bind"]
    if bind in EVERYWHERE or placeholders.NODE_FACT.search(bind):
        bind = host["fabric_address"] or hostname
    return host_port(bind, server["port"] or 0)
