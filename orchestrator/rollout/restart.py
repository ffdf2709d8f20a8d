"""`restart`: the same rollout, from what runs to what runs."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from orchestrator.findings import Finding, Refusal
from orchestrator.monitor.history import not_deployed, stored_release
from orchestrator.monitor.survey import examine_all, named
from orchestrator.plan.fleet import Fleet
from orchestrator.plan.names import listed, ranges
from orchestrator.plan.replicas import Replica, desired_replicas
from orchestrator.plan.secrets import old_copies
from orchestrator.plan.steps import Limits, Steps, ordered
from orchestrator.plan.swaps import Swap
from orchestrator.remote.cluster import Cluster
from orchestrator.rollout.change import Change, Reporter, locked
from orchestrator.rollout.ending import put_back_on_failure, require_serving, saying_what_runs
from orchestrator.rollout.moves import obstacles
from orchestrator.rollout.roller import Roller
from orchestrator.spec.deployment import pool_names


class Restart(NamedTuple):
    """What the operator is asked about."""

    names: list[str]
    # Whether a model's last replica is stopped, or the last gateway.
    downtime: bool


def restart(
    cluster: Cluster, names: Sequence[str], approve: Callable[[Restart], None], reporter: Reporter
) -> list[str]:
    """Restart the named replicas, or all. `approve` raises if that is not to be done. Returns their names."""
    fleet = examine_all(cluster)
    replicas = chosen(cluster, fleet, names)
    release = fleet.release
    assert release
    cluster = cluster.for_release(stored_release(cluster, release, whole=False))
    reviewed = _described(_steps(cluster, fleet, replicas))
    approve(reviewed)
    with locked(cluster, "restart", reporter) as change, saying_what_runs(change):
        fleet = examine_all(cluster)
        steps = _steps(cluster, fleet, chosen(cluster, fleet, names))
        if fleet.release != release:
            message = "another release was applied before the lock was taken"
            raise Refusal(Finding("stale-plan", message, "Run the command again, if it is still needed."))
        if (current := _described(steps)) != reviewed:
            approve(current)
        now = _carry_out(change, steps, fleet)
    pools = pool_names(cluster.deployment.spec)
    desired = desired_replicas(cluster.deployment, cluster.excluded)
    own = {name: replica for name, replica in desired.items() if cluster.pool in (None, pools[name])}
    require_serving(cluster, own, reporter, now)
    return current.names


def _carry_out(change: Change, steps: Steps, fleet: Fleet) -> Fleet:
    """Check that every replica could start, then roll. Returns the last look at the nodes."""
    if found := obstacles(change.cluster, [replica for swap in steps.swaps for replica in swap.new]):
        raise Refusal(*found)
    summary = listed(_described(steps).names)
    change.begin(fleet, change.deployment.spec["release"], summary, fleet.records)
    roller = Roller(change, steps, fleet)
    with put_back_on_failure(roller, keys=None):
        now = roller.roll()
    change.finish("applied")
    return now


def _steps(cluster: Cluster, fleet: Fleet, replicas: Sequence[Replica]) -> Steps:
    swaps = [Swap(old=[replica], new=[replica], fallback=[replica]) for replica in replicas]
    left_behind = {replica.name for replica in replicas if fleet.is_left_behind(replica)}
    return steps_in_place(cluster, fleet, swaps)._replace(kept_out=left_behind)


def steps_in_place(cluster: Cluster, fleet: Fleet, swaps: Sequence[Swap]) -> Steps:
    """The steps for swaps that bring no release: the gateways keep their settings and their other routes."""
    routed = {
        name: upstream
        for name, replica in fleet.running.items()
        if fleet.is_routed(name) and fleet.is_proven(replica) and (upstream := fleet.upstream(replica))
    }
    return ordered(swaps, fleet.in_service, fleet.serving, Limits.of(cluster.deployment.spec))._replace(
        gateways={gateway.head.host: gateway.head.release for gateway in fleet.gateways},
        upstreams=routed,
    )


def _described(steps: Steps) -> Restart:
    return Restart(sorted(name for swap in steps.swaps for name in swap.names), downtime=bool(steps.outages))


def chosen(cluster: Cluster, fleet: Fleet, names: Sequence[str]) -> list[Replica]:
    """The replicas to restart. With no names, all but the gateways, as a lone one would cause downtime."""
    if not fleet.running:
        raise not_deployed(cluster)
    if (unfinished := fleet.unfinished) and unfinished["action"] != "restart":
        fix = "Finish it with `m3deploy apply`, or undo it with `m3deploy rollback`."
        raise Refusal(Finding("not-proven", "the last change was cut short", fix))
    replicas = named(fleet, names, cluster.pool) or [
        replica for replica in fleet.in_pool(cluster.pool) if replica.is_whole and not replica.is_gateway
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
