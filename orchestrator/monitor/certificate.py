"""`certificate`: the roots of the gateways' own CAs."""

from orchestrator.findings import Refusal
from orchestrator.monitor.site import Site
from orchestrator.node.gateway.ops import root_certificate
from orchestrator.spec.deployment import gateway_hosts


def root_certificates(site: Site) -> str:
    """The root certificate of each gateway host, as one PEM text."""
    gateway = site.deployment.spec["gateway"]
    if gateway is None or gateway["tls"] != "own-ca":
        message = "this profile has no gateway with its own CA"
        raise Refusal(site.loaded.finding("no-own-ca", "gateway.tls", message, "Set gateway.tls: own-ca."))
    hosts = gateway_hosts(site.deployment.spec)
    with site.reading(partial=True) as cluster:
        if lost := [cluster.unreachable[host] for host in hosts if host in cluster.unreachable]:
            raise Refusal(*lost)
        roots = cluster.call(root_certificate.given(), [host for host in hosts if host in cluster.hosts])
    return "".join(roots[host] for host in sorted(roots))
