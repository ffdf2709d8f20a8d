"""`restart`: the same rollout, from what runs to what runs."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from orchestrator.findings import Finding, Refusal
from orchestrator.monitor.history import not_deployed, stored_release
from orchestrator.monitor.survey import current_release, examine_all, named
from orchestrator.plan.fleet import Fleet
from orchestrator.plan.live import Steps
from orchestrator.plan.names import listed, ranges
from orchestrator.plan.replicas import Replica, desired_replicas
from orchestrator.plan.secrets import old_copies
from orchestrator.plan.swaps import Swap, batches, outages
from orchestrator.remote.cluster import Cluster
from orchestrator.rollout.change import Reporter, locked
from orchestrator.rollout.ending import put_back_on_failure, require_serving, saying_what_runs
from orchestrator.rollout.roller import Roller


class Restart(NamedTuple):
    """What the operator is asked about."""

    names: list[str]
    # Whether an engine or a gateway is stopped while no other serves.
    downtime: bool


def restart(
    cluster: Cluster, names: Sequence[str], approve: Callable[[Restart], None], reporter: Reporter
) -> list[str]:
    reviewed = _described(_steps(cluster, examine_all(cluster), names))
    approve(reviewed)
    with locked(cluster, "restart", reporter) as change, saying_what_runs(change):
        fleet = examine_all(cluster)
        steps, release = _steps(cluster, fleet, names), fleet.release
        assert release
        if (current := _described(steps)) != reviewed:
            approve(current)
        cluster.use(stored_release(cluster, release, whole=False))
        gateways = {it.head.host: it.head.release for it in fleet.running.values() if it.is_gateway}
        left_behind = [name for name in current.names if fleet.is_left_behind(fleet.running[name])]
        roller = Roller(change, steps, gateways, kept_out=left_behind)
        if obstacles := roller.moves.obstacles(fleet.running[name] for name in current.names):
            raise Refusal(*obstacles)
        if failures := change.begin(fleet, release, listed(current.names), fleet.records):
            raise Refusal(*failures)
        with put_back_on_failure(change, roller, fleet, keys=None):
            now = roller.roll()
        if failures := change.finish("applied"):
            raise Refusal(*failures)
    require_serving(cluster, desired_replicas(cluster.deployment, cluster.excluded), reporter, now)
    return current.names


def _steps(cluster: Cluster, fleet: Fleet, names: Sequence[str]) -> Steps:
    swaps = [Swap([replica], [replica], [replica]) for replica in chosen(cluster, fleet, names)]
    at_once = (current_release(cluster, fleet) or cluster.deployment.spec)["rollout"]["max_unavailable"]
    order = list(batches(swaps, fleet.in_service, fleet.in_service.keys() - fleet.serving.keys(), at_once))
    routed = {
        name: upstream
        for name, replica in fleet.running.items()
        if fleet.is_routed(name) and fleet.is_proven(replica) and (upstream := fleet.upstream(replica))
    }
    return Steps(order, routed, outages(order, fleet.serving), no_way_back=set())


def _described(steps: Steps) -> Restart:
    names = sorted(name for batch in steps.batches for swap in batch for name in swap.names)
    return Restart(names, downtime=bool(steps.outages))


def chosen(cluster: Cluster, fleet: Fleet, names: Sequence[str]) -> list[Replica]:
    """With no names, every engine replica: restarting a lone gateway would take the endpoint down."""
    if not fleet.running:
        raise not_deployed(cluster)
    if (unfinished := fleet.unfinished) and unfinished["action"] != "restart":
        fix = "Finish it with `m3deploy apply`, or undo it with `m3deploy rollback`."
        raise Refusal(Finding("not-proven", "the last change was cut short", fix))
    replicas = named(fleet, names) or [
        it for it in fleet.running.values() if it.is_whole and not it.is_gateway
    ]
    if not replicas:
        raise Refusal(Finding("not-serving", "no whole replica runs on these nodes", "Run `m3deploy apply`."))
    if unproven := [replica.name for replica in replicas if not fleet.is_proven(replica)]:
        message = f"{listed(unproven)} is incomplete, or has never been proven"
        raise Refusal(Finding("not-proven", message, "Run `m3deploy apply`, which finishes the last change."))
    hosts = {host for replica in replicas for host in replica.hosts}
    if stale := [copy for copy in old_copies(fleet) if copy.host in hosts]:
        message = f"{listed(ranges(copy.host for copy in stale))} holds an old value of {stale[0].file}"
        raise Refusal(Finding("old-secret", message, "Run `m3deploy apply`, which brings it up to date."))
    return replicas
