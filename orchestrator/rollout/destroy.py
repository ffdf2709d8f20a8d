"""`destroy`: remove a deployment from the nodes that were reached."""

from collections.abc import Callable
from typing import NamedTuple

from orchestrator.monitor.survey import look
from orchestrator.node.ops import releases
from orchestrator.plan.names import listed, ranges
from orchestrator.remote.cluster import Cluster
from orchestrator.rollout.change import Reporter, locked
from orchestrator.rollout.ending import saying_what_runs


class Removal(NamedTuple):
    hosts: list[str]
    replicas: list[str]
    # The deployment's other nodes, which are not touched.
    left: list[str]


def destroy(cluster: Cluster, approve: Callable[[Removal], None], reporter: Reporter) -> Removal:
    fleet = look(cluster)
    members = {host for record in fleet.records.values() for host in record["members"]}
    left = (members | cluster.deployment.hosts.keys()) - {*cluster.hosts, *cluster.strangers}
    removal = Removal(
        [host for host in cluster.hosts if fleet.holds(host)], list(fleet.running), sorted(left)
    )
    if not removal.hosts:
        return removal
    approve(removal)
    with locked(cluster, "destroy", reporter) as change, saying_what_runs(change):
        reporter.say(f"Removing {cluster.deployment.name} from {listed(ranges(removal.hosts))}")
        fleet = look(cluster)
        # A node that cannot write this can still be cleaned.
        change.begin(fleet, fleet.release or "", listed(ranges(removal.hosts)), fleet.records)
        # The listed nodes go last: their records are the only way to find the others again.
        for hosts in ([host for host in cluster.hosts if host not in change.hosts], change.hosts):
            change.play(dict.fromkeys(hosts, releases.destroy.given()))
    return removal
