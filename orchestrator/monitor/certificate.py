"""`certificate`: the roots of the gateways' own CAs."""

from orchestrator.findings import Refusal
from orchestrator.node.gateway.ops import root_certificate
from orchestrator.remote.cluster import Cluster


def root_certificates(cluster: Cluster, hosts: list[str]) -> str:
    """The root certificate of each of these hosts, as one PEM text."""
    if lost := [cluster.unreachable[host] for host in hosts if host in cluster.unreachable]:
        raise Refusal(*lost)
    roots = cluster.call(root_certificate.given(), [host for host in hosts if host in cluster.hosts])
    return "".join(roots[host] for host in sorted(roots))
