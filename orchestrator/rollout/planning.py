"""Gathering from the nodes and the secrets all that a plan is made from."""

from collections.abc import Collection

from orchestrator.findings import Refusal
from orchestrator.monitor.members import no_node_left
from orchestrator.monitor.survey import current_release, examine_all
from orchestrator.node.servers import readiness
from orchestrator.node.staging import ops as staging
from orchestrator.node.state import record
from orchestrator.plan.clashes import clashes
from orchestrator.plan.live import Plan, make_plan
from orchestrator.plan.replicas import releases_by_host
from orchestrator.plan.survey import Survey
from orchestrator.remote.cluster import Cluster
from orchestrator.rollout.keys import Secrets
from orchestrator.rollout.one_pool import spared


def plan(cluster: Cluster, keys: Secrets, forgotten: Collection[str] = ()) -> Plan:
    target = cluster.deployment
    hosts = [host for host in cluster.hosts if host in target.hosts]
    # With only nodes that are leaving, none would keep the release, and `resume` would bring an older one.
    if not hosts:
        raise no_node_left(cluster)
    fleet = examine_all(cluster, keys.salt)

    def needs_images(host: str) -> bool:
        """Whether Docker has to be asked for images. It need not for one that a container runs."""
        sound = [seen["spec"] for seen in fleet.observed[host]["servers"].values() if not seen["drift"]]
        return any(server not in sound for server in target.hosts[host]["servers"])

    earlier = [replica for replica in fleet.last_proven.values() if not replica.is_of(target.spec["release"])]
    survey = Survey(
        fleet=fleet,
        current=current_release(cluster, fleet),
        missing=cluster.call({host: staging.missing.given(needs_images(host)) for host in hosts}),
        secrets=keys.changes(fleet),
        excluded=cluster.excluded,
        way_back=cluster.call(
            {host: readiness.lacking.given(own) for host, own in releases_by_host(earlier).items()}
        ),
        strangers=cluster.strangers,
        forgotten=forgotten,
        drained=cluster.drained,
    )
    planned = make_plan(target, survey._replace(spared=spared(cluster, survey)))
    _refuse_clashes(cluster, planned)
    return planned


def _refuse_clashes(cluster: Cluster, planned: Plan) -> None:
    """Refuse a plan that starts a server on another deployment's devices or ports."""
    starts = [
        (server.host, server.spec)
        for swap in planned.swaps
        for replica in swap.starts
        for server in replica.servers
    ]
    claims = cluster.call(record.claims.given(), sorted({host for host, _ in starts}))
    if found := list(clashes(planned.target, starts, claims)):
        raise Refusal(*found)
