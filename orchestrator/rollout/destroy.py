"""`destroy`: remove a deployment from the nodes that were reached, or one of its pools."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from orchestrator.findings import Refusal
from orchestrator.monitor.site import Site
from orchestrator.monitor.survey import look
from orchestrator.node.ops import releases
from orchestrator.plan.live import Plan
from orchestrator.plan.names import listed, ranges
from orchestrator.remote.cluster import Cluster
from orchestrator.rollout.apply import apply
from orchestrator.rollout.change import Reporter, locked
from orchestrator.rollout.ending import saying_what_runs
from orchestrator.rollout.one_pool import removed


class Removal(NamedTuple):
    changed: bool
    nodes: list[str]
    replicas: list[str]
    # The deployment's other nodes, which are not touched.
    nodes_left: list[str]


def destroy(site: Site, approve: Callable[[Removal], None], reporter: Reporter) -> Removal:
    with site.reading(for_playbooks=True, with_drained=True) as cluster:
        return _destroy(cluster, approve, reporter)


def remove_pool(site: Site, pool: str, approve: Callable[[Plan], None], reporter: Reporter) -> Removal:
    """Remove a pool by a rollout, so that its replicas are drained, and `rollback` brings them back."""
    with site.reading(for_playbooks=True) as cluster:
        plan = apply(removed(cluster, pool), approve, reporter, "remove pool")
    gone = [replica for swap in plan.swaps for replica in swap.old if replica.name not in plan.desired]
    nodes = sorted({host for replica in gone for host in replica.hosts})
    return Removal(plan.changes.changed, nodes, [replica.name for replica in gone], list(plan.target.hosts))


def _destroy(cluster: Cluster, approve: Callable[[Removal], None], reporter: Reporter) -> Removal:
    fleet = look(cluster)
    members = {host for record in fleet.records.values() for host in record["members"]}
    left = (members | cluster.deployment.hosts.keys()) - {*cluster.hosts, *cluster.strangers}
    holding = [host for host in cluster.hosts if fleet.holds(host)]
    removal = Removal(bool(holding), holding, list(fleet.running), sorted(left))
    if not holding:
        return removal
    approve(removal)
    with locked(cluster, "destroy", reporter) as change, saying_what_runs(change):
        reporter.say(f"Removing {cluster.deployment.name} from {listed(ranges(holding))}")
        fleet = look(cluster)
        # A node that cannot write this can still be cleaned.
        with suppress(Refusal):
            change.begin(fleet, fleet.release or "", listed(ranges(holding)), fleet.records)
        # The listed nodes go last: their records are the only way to find the others again.
        for hosts in ([host for host in cluster.hosts if host not in change.hosts], change.hosts):
            change.play(dict.fromkeys(hosts, releases.destroy.given()))
    return removal
