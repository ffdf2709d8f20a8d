"""`apply`: observe, plan, confirm, lock, observe again, preflight, stage, roll, clean, check."""

from collections.abc import Callable, Collection, Iterator

from orchestrator.findings import Refusal
from orchestrator.monitor import survey
from orchestrator.node.ops import releases
from orchestrator.node.servers import lifecycle
from orchestrator.plan.fleet import Fleet
from orchestrator.plan.live import DRIFT, Plan
from orchestrator.plan.names import listed, ranges
from orchestrator.plan.replicas import DeployedServer
from orchestrator.plan.swaps import Swap
from orchestrator.remote.cluster import Cluster
from orchestrator.rollout import closed_site, keepers, planning
from orchestrator.rollout.change import Change, Reporter, locked
from orchestrator.rollout.ending import put_back_on_failure, require_serving, saying_what_runs
from orchestrator.rollout.keys import Secrets
from orchestrator.rollout.roller import Roller
from orchestrator.spec.deployment import pool_names
from orchestrator.spec.network import is_staging_secret
from orchestrator.spec.text import counted


def apply(
    cluster: Cluster,
    approve: Callable[[Plan], None],
    reporter: Reporter,
    action: str = "apply",
    forget: Collection[str] = (),
) -> Plan:
    """Plan a change, carry it out and return the plan. `approve` shows it, and raises to stop it."""
    keys = Secrets(cluster, prefer_nodes=action != "apply")
    plan = _plan(cluster, keys, forget)
    approve(plan)
    now: Fleet | None = plan.survey.fleet
    if plan.changes.changed:
        with locked(cluster, action, reporter) as change, saying_what_runs(change):
            reviewed = plan
            plan = _plan(cluster, keys, forget)
            if not plan.is_as_reviewed(reviewed):
                change.say("The nodes changed before the lock was taken. This is the plan now:")
                approve(plan)
            now = _carry_out(change, plan, keys) if plan.changes.changed else plan.survey.fleet
    require_serving(cluster, plan.desired, reporter, now)
    return plan


def _plan(cluster: Cluster, keys: Secrets, forget: Collection[str]) -> Plan:
    from orchestrator.rollout.stage import needs_hub

    plan = planning.plan(cluster, keys, forget)
    if plan.changes.changed:
        fleet, must_download = plan.survey.fleet, needs_hub(plan.target, plan.survey.missing)
        spared = [] if must_download else closed_site.unset_download_secrets(keys, fleet)
        keys.require(fleet, [file for file in keys.specs if file not in spared])
    return plan


def receive(
    change: Change, keys: Secrets | None = None, fleet: Fleet | None = None, offline: bool = False
) -> None:
    """Give the nodes the release, and the secrets that staging needs. Nothing that runs is touched."""
    keys = keys or Secrets(change.cluster)
    fleet = fleet or survey.look(change.cluster, keys.salt)
    spared = closed_site.unset_download_secrets(keys, fleet) if offline else []
    files = [file for file in keys.specs if is_staging_secret(file) and file not in spared]
    keys.require(fleet, files)
    former = {
        host: address
        for host, address in change.cluster.addresses.items()
        if host not in change.deployment.hosts
    }
    change.play(dict.fromkeys(change.hosts, releases.install.given(former)))
    keys.deliver(fleet, files)


def _carry_out(change: Change, plan: Plan, keys: Secrets) -> Fleet | None:
    """Prepare, roll and clean. Returns the last look at the nodes, unless they have been changed since."""
    fleet = plan.survey.fleet
    release = plan.target.spec["release"]
    _prepare(change, plan, keys)
    change.begin(fleet, release, _summary(plan), {*change.hosts, *fleet.records})
    roller = Roller(change, plan.steps, fleet)
    with put_back_on_failure(roller, keys):
        keys.deliver(fleet, [file for file in keys.specs if not is_staging_secret(file)])
        keys.revoke(fleet)
        keepers.restore_authorities(change, fleet)
        now = roller.roll()
    has_cleaned = _clean(change, plan)
    # An excluded node that is no longer listed stays a member, so that it is cleaned when it returns.
    staying = (plan.target.hosts.keys() | change.cluster.excluded) - set(plan.survey.forgotten)
    change.finish("applied", gone=change.cluster.addresses.keys() - staying)
    # A server that did not restart has only now come under this release's question.
    has_carried_over = not all(replica.is_of(release) for replica in now.running.values())
    return None if has_cleaned or has_carried_over else now


def _prepare(change: Change, plan: Plan, keys: Secrets) -> None:
    """Check the nodes and stage the release, while the old servers go on serving."""
    from orchestrator.rollout.stage import stage

    fleet = plan.survey.fleet
    unset = closed_site.unset_download_secrets(keys, fleet)
    _preflight(change, plan, offline=bool(unset))
    change.stop_if_interrupted()
    change.say(f"Staging release {plan.target.spec['release'][:8]} on {counted(len(change.hosts), 'node')}")
    receive(change, keys, fleet, offline=bool(unset))
    keepers.copy_releases(change, fleet)
    with closed_site.naming_unset(keys, fleet, unset):
        stage(change, offline=bool(unset))
    change.stop_if_interrupted()


def _preflight(change: Change, plan: Plan, offline: bool) -> None:
    """Check the nodes that have something new to provide. A fault elsewhere does not hold this change up."""
    from orchestrator.monitor.preflight import preflight

    pools = pool_names(plan.target.spec)
    starts = {
        (pools[server.spec["replica"]], server.host)
        for swap in plan.swaps
        for server in _servers_to_check(swap)
    }
    if starts:
        change.say(f"Checking {counted(len({host for _, host in starts}), 'node')}")
    hosts = {
        pool: sorted(host for name, host in starts if name == pool) for pool in plan.target.spec["pools"]
    }
    report = preflight(change.cluster, plan.target, hosts, offline=offline)
    findings = [finding for finding in report.findings if finding.severity != "note"]
    if not report.ok:
        raise Refusal(*findings)
    change.reporter.findings(findings)


def _servers_to_check(swap: Swap) -> Iterator[DeployedServer]:
    """The engines and gateways that start, and each sidecar that starts on a port that was not ours."""
    ours = {(server.host, server.spec["port"]) for replica in swap.old for server in replica.servers}
    for server in (server for replica in swap.starts for server in replica.servers):
        port = server.spec["port"]
        if not server.is_sidecar or (port and (server.host, port) not in ours):
            yield server


def _clean(change: Change, plan: Plan) -> bool:
    """Remove the strays that no new server has replaced, and the nodes that are leaving. False if none."""
    fleet = plan.survey.fleet
    replaced = {stray for swap in plan.swaps for stray in swap.strays}
    strays = {
        host: [name for name in fleet.observed[host]["strays"] if (host, name) not in replaced]
        for host in change.hosts
    }
    change.play({host: lifecycle.stop.given(names) for host, names in strays.items() if names})
    if plan.leaving:
        change.say(f"Cleaning {listed(ranges(plan.leaving))}")
        keepers.save_authorities(change, fleet, plan.leaving)
        change.play(dict.fromkeys(plan.leaving, releases.destroy.given()))
    return bool(plan.leaving) or any(strays.values())


def _summary(plan: Plan) -> str:
    """The change's line in the history."""
    changes = plan.changes
    if changes.before is None:
        return f"created {counted(len(plan.swaps), 'replica')}"
    parts = [
        *(setting.key for setting in changes.settings),
        *(group.reason for group in changes.groups if group.reason and group.reason != DRIFT),
        *changes.reloads,
        # New settings explain new routes.
        *([] if changes.settings else changes.reroutes),
        *(["mended drift"] if changes.drift else []),
    ]
    sidecars = ["sidecars"] if changes.count("sidecar", "restart") else []
    return listed(list(dict.fromkeys(parts or sidecars)))
