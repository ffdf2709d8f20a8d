"""What `status` says of drained nodes."""

from collections.abc import Iterator

from orchestrator.findings import Finding
from orchestrator.plan.fleet import Fleet
from orchestrator.plan.names import listed
from orchestrator.remote.cluster import Cluster
from orchestrator.spec.deployment import DeploymentSpec, ReplicaSpec
from orchestrator.spec.record import drain_text


def drain_findings(cluster: Cluster, fleet: Fleet, document: DeploymentSpec) -> Iterator[Finding]:
    """A note for each drained node. An error if it runs servers, or clients have nothing left to use."""
    for host, drain in cluster.drained.items():
        yield Finding(
            "node-drained", drain_text(host, drain), "`m3deploy resume` ends this.", "note", node=host
        )
        node = fleet.observed.get(host)
        if node and not fleet.holder and (names := [*node["servers"], *node["strays"]]):
            fix = "Run `m3deploy drain` again to stop them, or `m3deploy resume`."
            yield Finding("node-drained", f"it is drained, and yet has {listed(names)}", fix, node=host)

    def service(replica: ReplicaSpec) -> str:
        pool = document["pools"][replica["pool"]]
        noun = {"prefill": "prefiller", "decode": "decoder"}.get(pool["role"], "replica")
        return "gateway" if replica["role"] == "gateway" else f"{noun} of {pool['probe']['model_name']}"

    left = [
        replica for replica in document["replicas"] if cluster.drained.keys().isdisjoint(replica["hosts"])
    ]
    for lacking in sorted(set(map(service, document["replicas"])) - set(map(service, left))):
        yield Finding("node-drained", f"every {lacking} is drained", "Run `m3deploy resume`.")
