"""`drain` and `resume`. Between the two, every command passes the node over, as with --exclude."""

from collections.abc import Callable, Collection, Set
from typing import NamedTuple

from orchestrator.findings import Finding, Refusal
from orchestrator.monitor.history import not_deployed, stored_release
from orchestrator.monitor.site import Site
from orchestrator.monitor.survey import examine_all, look
from orchestrator.node.ops import releases
from orchestrator.node.state import record
from orchestrator.plan.fleet import Fleet
from orchestrator.plan.history import last_applied
from orchestrator.plan.live import Plan
from orchestrator.plan.names import listed, ranges
from orchestrator.plan.replicas import Replica, ServedName, releases_by_host
from orchestrator.plan.steps import Steps
from orchestrator.plan.swaps import Swap
from orchestrator.remote.cluster import Cluster
from orchestrator.rollout import keepers
from orchestrator.rollout.apply import apply
from orchestrator.rollout.change import Change, Reporter, locked
from orchestrator.rollout.ending import put_back_on_failure, saying_what_runs
from orchestrator.rollout.restart import steps_in_place
from orchestrator.rollout.roller import Roller


class Draining(NamedTuple):
    """What the operator is asked about, and told at the end."""

    nodes: list[str]
    replicas: list[str]
    # In words, what clients are left without.
    outages: list[str]
    # The nodes on which nothing can be stopped.
    not_reached: list[str]
    # The other deployments that have servers on these nodes.
    other_deployments: list[str]


def drain(
    site: Site, hosts: Set[str], reason: str, approve: Callable[[Draining], None], reporter: Reporter
) -> Draining:
    """Stop every replica that has a server on these hosts, and remember them as drained."""
    with site._replace(resuming=hosts).reading(partial=True, for_playbooks=True) as whole:
        if whole.hosts:
            for host in whole.unreachable.keys() & hosts:
                whole.pass_over(host)
        if whole.unreachable:
            raise Refusal(*whole.unreachable.values())
        fleet = examine_all(whole)
        release = _last_applied(whole, fleet)
        cluster = whole.for_release(stored_release(whole, release, whole=False))
        reviewed = _described(cluster, hosts, _steps(cluster, fleet, hosts))
        approve(reviewed)
        with locked(cluster, "drain", reporter) as change, saying_what_runs(change):
            fleet = examine_all(cluster)
            _require_release(cluster, fleet, release)
            steps = _steps(cluster, fleet, hosts)
            if (current := _described(cluster, hosts, steps)) != reviewed:
                approve(current)
            _carry_out(change, steps, fleet, hosts, reason)
    return current


def resume(site: Site, hosts: Set[str], approve: Callable[[Plan], None], reporter: Reporter) -> Plan | None:
    """Give drained hosts the release that was last applied. None if none of them is drained."""
    with site._replace(resuming=hosts).reading(for_playbooks=True) as whole:
        if excluded := sorted(whole.excluded.intersection(hosts)):
            raise Refusal(Finding("invalid-value", f"{excluded[0]} is excluded", "Leave out --exclude."))
        if whole.drained.keys().isdisjoint(hosts):
            return None
        release = _last_applied(whole, look(whole))
        cluster = whole.for_release(stored_release(whole, release))

        def check_and_approve(plan: Plan) -> None:
            _require_release(cluster, plan.survey.fleet, release)
            approve(plan)

        return apply(cluster, check_and_approve, reporter, "resume")


def _last_applied(cluster: Cluster, fleet: Fleet) -> str:
    if release := last_applied(fleet.history):
        return release
    raise not_deployed(cluster)


def _require_release(cluster: Cluster, fleet: Fleet, release: str) -> None:
    if _last_applied(cluster, fleet) != release:
        message = "another release was applied before the lock was taken"
        raise Refusal(Finding("stale-plan", message, "Run the command again."))


def _on_hosts(cluster: Cluster, replicas: Collection[Replica], hosts: Set[str]) -> list[Replica]:
    """Those of these replicas that have a server on the hosts, or would show one if its host answered."""
    silent = hosts - set(cluster.hosts)
    spec = cluster.deployment.spec
    in_part = {replica["name"] for replica in spec["replicas"] if not silent.isdisjoint(replica["hosts"])}
    return [
        replica
        for replica in replicas
        if not hosts.isdisjoint(replica.hosts) or (replica.name in in_part and not replica.is_whole)
    ]


def _require_records(fleet: Fleet, hosts: Set[str]) -> None:
    """Refuse while a gateway, or a server on these hosts, runs without a record: nothing could drain it."""
    for host, node in fleet.observed.items():
        running = [name for name, runs in node["strays"].items() if runs]
        if concerned := [name for name in running if host in hosts or name == "gateway"]:
            message = f"the record of {listed(concerned)} is lost, so requests cannot be moved away first"
            raise Refusal(Finding("state-damaged", message, "Run `m3deploy apply` first.", node=host))


def _steps(cluster: Cluster, fleet: Fleet, hosts: Set[str]) -> Steps:
    _require_records(fleet, hosts)
    replicas = _on_hosts(cluster, fleet.running.values(), hosts)
    swaps = [
        Swap(old=[replica], new=[], fallback=[replica] if fleet.is_proven(replica) else [])
        for replica in replicas
    ]
    strays = [
        (host, name) for host in fleet.observed.keys() & hosts for name in fleet.observed[host]["strays"]
    ]
    if strays:
        swaps.append(Swap(old=[], new=[], fallback=[], strays=tuple(sorted(strays))))
    # A node is often drained because something is missing from it.
    return steps_in_place(cluster, fleet, swaps)._replace(no_way_back=[replica.name for replica in replicas])


def _described(cluster: Cluster, hosts: Set[str], steps: Steps) -> Draining:
    claims = cluster.call(record.claims.given(), [host for host in cluster.hosts if host in hosts])
    others = {claim["deployment"] for own in claims.values() for claim in own} - {cluster.deployment.name}
    models = sorted(
        f"the model {service.name}" for service in steps.outages if isinstance(service, ServedName)
    )
    return Draining(
        nodes=sorted(hosts),
        replicas=sorted(name for swap in steps.swaps for name in swap.names),
        outages=["the endpoint"] if steps.outages & {"engine", "gateway"} else models,
        not_reached=sorted(hosts - set(cluster.hosts)),
        other_deployments=sorted(others),
    )


def _carry_out(change: Change, steps: Steps, fleet: Fleet, hosts: Set[str], reason: str) -> None:
    """The drain is written down last, so that it is never believed of a node that still serves."""
    cluster = change.cluster
    keepers.copy_releases(change, fleet, leaving=hosts)
    summary = ": ".join(filter(None, [listed(ranges(hosts)), reason]))
    change.begin(fleet, change.deployment.spec["release"], summary, {*change.hosts, *fleet.records})
    roller = Roller(change, steps, fleet)
    with put_back_on_failure(roller, keys=None):
        roller.roll()
    proven = releases_by_host(_on_hosts(cluster, fleet.last_proven.values(), hosts))
    cluster.call({host: releases.forget_proofs.given(list(own)) for host, own in proven.items()})
    change.note_drain(hosts, reason)
    change.finish("applied")
