"""What has to happen for the nodes to run a deployment. No I/O: the nodes have been read already."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from orchestrator.plan import remarks
from orchestrator.plan.changes import Changes, Drift, changes_of
from orchestrator.plan.downloads import still_lacking
from orchestrator.plan.fleet import Fleet
from orchestrator.plan.names import listed
from orchestrator.plan.pairs import misfits
from orchestrator.plan.reloads import reloads, reroutes
from orchestrator.plan.replicas import DeployedServer, Replica, Snapshot, desired_replicas
from orchestrator.plan.settings import without_pool
from orchestrator.plan.steps import Limits, Steps, ordered
from orchestrator.plan.survey import Survey
from orchestrator.plan.swaps import Swap, paired
from orchestrator.resolve.deployment import Deployment
from orchestrator.spec.deployment import pool_names, pool_of
from orchestrator.spec.digest import digest
from orchestrator.spec.gateway import Upstream
from orchestrator.spec.routes import addresses, with_duty

# As reasons for a restart.
DRIFT = "drift"
LAUNCH_FIXES = "launch fixes since m3deploy 0.1, which the changelog lists"
# Changing one of these only adds or removes replicas, which the steps show.
_SETTINGS_OF_SIZE = ("nodes", "replicas", "gateway.hosts", "pools")


class Plan(NamedTuple):
    target: Deployment
    survey: Survey
    changes: Changes
    # The replicas that are to serve at the end: the target's, but for the excluded and the spared.
    desired: dict[str, Replica]

    @property
    def steps(self) -> Steps:
        return self.changes.steps

    @property
    def swaps(self) -> list[Swap]:
        return self.steps.swaps

    @property
    def pools_that_start(self) -> set[str]:
        """The pools of which an engine or a gateway starts."""
        pools = pool_names(self.target.spec)
        return {pools[replica.name] for swap in self.swaps for replica in swap.starts if replica.core.servers}

    @property
    def leaving(self) -> list[str]:
        return self.survey.fleet.unlisted(self.target.hosts)

    @property
    def only_creates(self) -> bool:
        """Whether clients can notice nothing. A setting may matter and restart nothing, as `allow` does."""
        only_resizes = all(
            without_pool(setting.key) in _SETTINGS_OF_SIZE for setting in self.changes.settings
        )
        return self.changes.only_creates and only_resizes

    @property
    def nodes_digest(self) -> str:
        """A digest of all that this plan rests on in the nodes' state."""
        fleet = self.survey.fleet
        servers = {
            host: {
                name: [seen["release"], seen["proven"], seen["stale_secrets"]]
                for name, seen in node["servers"].items()
            }
            for host, node in fleet.observed.items()
            if node["servers"]
        }
        drifted = sorted({(drift.host, drift.server) for drift in self.changes.drift})
        excluded = sorted(self.survey.excluded)
        return digest(
            [fleet.generation, servers, drifted, fleet.routes, self.survey.secrets.changed, excluded]
        )

    def is_as_reviewed(self, reviewed: "Plan") -> bool:
        """Whether it rests on the same nodes, and puts nothing more at stake."""
        no_new_risk = set(self.changes.risks) <= set(reviewed.changes.risks)
        no_new_outage = self.steps.outages <= reviewed.steps.outages
        return self.nodes_digest == reviewed.nodes_digest and no_new_risk and no_new_outage


class _Scope(NamedTuple):
    """The replicas that a change concerns, by name."""

    desired: dict[str, Replica]
    # The target's replicas that have an excluded node.
    skipped: set[str]
    # Those that run and may be touched.
    running: dict[str, Replica]
    drift: list[Drift]
    # Those that already run as they should.
    kept: set[str]


def make_plan(target: Deployment, survey: Survey) -> Plan:
    scope = _scope(target, survey)
    steps = _steps(target, survey, scope)
    own = {name: replica for name, replica in scope.desired.items() if name not in survey.spared}
    return Plan(target, survey, _changes(target, survey, scope, steps), own)


def _scope(target: Deployment, survey: Survey) -> _Scope:
    fleet = survey.fleet
    desired = desired_replicas(target, survey.excluded)
    skipped = {replica["name"] for replica in target.spec["replicas"]} - desired.keys()
    running = _in_reach(fleet.running, skipped, desired, target)
    desired = {
        name: replica for name, replica in desired.items() if name in running or name not in survey.spared
    }
    drift = [each for each in _drift(fleet, running, desired) if each.replica not in survey.spared]
    settled = {
        name
        for name, replica in running.items()
        if name in desired and replica.same_as(desired[name])
        if fleet.is_proven(replica) and not any(map(survey.new_secrets, replica.servers))
        # One that missed a change can be recorded under a release whose guard it never got.
        if not fleet.lacks_guard(replica)
    }
    kept = (settled - {each.replica for each in drift}) | (running.keys() & survey.spared)
    return _Scope(desired, skipped, running, drift, kept)


def _in_reach(
    running: Mapping[str, Replica],
    skipped: Collection[str],
    desired: Mapping[str, Replica],
    target: Deployment,
) -> dict[str, Replica]:
    """The running replicas that the change may touch. A skipped one is left alone unless it is in the way."""
    needed = {claim for replica in desired.values() for claim in replica.claims()}
    return {
        name: replica
        for name, replica in running.items()
        if name not in skipped
        or not needed.isdisjoint(replica.claims())
        or replica.hosts - target.hosts.keys()
    }


def _drift(fleet: Fleet, running: Mapping[str, Replica], desired: Mapping[str, Replica]) -> Iterator[Drift]:
    for name, replica in running.items():
        for server in replica.servers:
            yield from (Drift(server.host, server.name, name, what) for what in fleet.of(server)["drift"])
        if problem := fleet.problem(replica):
            yield Drift(replica.head.host, replica.head.name, name, problem["message"])
    owners = {server_id: name for name, replica in desired.items() for server_id in replica.ids}
    for host, node in fleet.observed.items():
        for name in node["strays"]:
            owner = owners.get((host, name), f"{host}:{name}")
            yield Drift(host, name, owner, "the node has lost its record")


def _altered_weights(survey: Survey) -> Iterator[Drift]:
    """Drift that staging mends, with no restart."""
    for host, absent in survey.missing.items():
        if absent["altered"]:
            yield Drift(host, "weights", "", f"touched or removed: {listed(absent['altered'])}")


def _steps(target: Deployment, survey: Survey, scope: _Scope) -> Steps:
    fleet = survey.fleet
    swaps = _swaps(survey, scope)
    usable = scope.running.keys() - _misfits(fleet, scope, scope.running)
    in_service = {name: role for name, role in fleet.in_service.items() if name in usable}
    serving = {name: replica for name, replica in fleet.serving.items() if name in usable}
    # One that answers and is out of the gateway rejoins as the rollout begins.
    rejoining = {name: fleet.running[name] for name in scope.kept if fleet.answers(fleet.running[name])}
    in_service |= {name: replica.role for name, replica in rejoining.items()}
    steps = ordered(swaps, in_service, serving | rejoining, Limits.of(target.spec))
    earlier = [replica for swap in swaps for replica in swap.would_put_back]
    return steps._replace(
        gateways=_gateway_releases(target, fleet, swaps),
        upstreams=_first_upstreams(target, fleet, scope, usable),
        no_way_back={replica.name for replica in earlier if survey.lacks_to_start(replica)},
    )


def _misfits(fleet: Fleet, scope: _Scope, replicas: Mapping[str, Replica]) -> set[str]:
    """The prefillers and decoders among these that missed a change, and cannot talk to those that count.

    Those are the ones that stay, then those that get requests, and then those of the last release.
    """
    release = fleet.release
    candidates = sorted(
        (replica for name, replica in replicas.items() if replica.part and name not in scope.kept),
        key=lambda replica: (not fleet.is_routed(replica.name), not replica.is_of(release)),
    )
    return misfits((scope.running[name] for name in scope.kept), candidates)


def _swaps(survey: Survey, scope: _Scope) -> list[Swap]:
    fleet = survey.fleet
    untouched = scope.kept | (fleet.running.keys() - scope.running.keys())
    no_fallback = untouched | _misfits(fleet, scope, fleet.last_proven)
    swaps = paired(
        old=[replica for name, replica in scope.running.items() if name not in scope.kept],
        new=[replica for name, replica in scope.desired.items() if name not in scope.kept],
        fallback=[
            replica
            for name, replica in fleet.last_proven.items()
            if replica.is_whole and name not in no_fallback
        ],
        strays={host: sorted(node["strays"]) for host, node in fleet.observed.items()},
    )
    return [swap.keeping(lambda server: _can_run_on(server, survey)) for swap in swaps]


def _can_run_on(server: DeployedServer, survey: Survey) -> bool:
    """Whether a server whose spec is right needs no restart. One that still loads is not started over."""
    fleet = survey.fleet
    seen = fleet.of(server)
    if not fleet.is_fit(server) or survey.new_secrets(server):
        return False
    has_restarted = seen["instance"] is not None and seen["instance"]["restarts"] > 0
    return seen["proven"] or not (has_restarted or fleet.observed[server.host]["strays"])


def _gateway_releases(target: Deployment, fleet: Fleet, swaps: list[Swap]) -> dict[str, str]:
    """Whose settings each gateway uses: the new release's if it stays, and its own until it is replaced."""
    swapped = {name for swap in swaps for name in swap.names}
    return {
        gateway.head.host: gateway.head.release if gateway.name in swapped else target.spec["release"]
        for gateway in fleet.gateways
    }


def _first_upstreams(
    target: Deployment, fleet: Fleet, scope: _Scope, usable: Collection[str]
) -> dict[str, Upstream]:
    """The replicas that the gateways use as the rollout begins. One that stays is in its new pool at once."""
    staying = {
        name
        for name, replica in scope.desired.items()
        if name in scope.running and replica.core.same_as(scope.running[name].core)
    }
    return {
        name: with_duty(upstream, target.spec, name) if name in staying else upstream
        for name, replica in scope.running.items()
        if name in usable and fleet.is_proven(replica.request_path)
        # A gateway that takes the place of a lost one starts with all that were serving.
        if name in scope.kept or fleet.is_routed(name) or not fleet.routes
        if (upstream := fleet.upstream(replica)) and not fleet.lacks_guard(replica)
    }


def _changes(target: Deployment, survey: Survey, scope: _Scope, steps: Steps) -> Changes:
    """What the operator is shown: the steps, and all else that this change does or risks."""
    before = Snapshot(survey.current or target.spec, scope.running) if scope.running else None
    changes = changes_of(before, Snapshot(target.spec, scope.desired), steps, _reasons(target, survey, scope))
    sizes = [size for absent in survey.missing.values() for size in absent["bytes"].values()]
    has_gateway = any(replica.is_gateway for replica in scope.desired.values())
    return replace(
        changes,
        downloads=still_lacking(changes.downloads, survey.missing),
        fetch_bytes=None if changes.fetch_bytes is None and 0 in sizes else sum(sizes),
        drift=[*scope.drift, *_altered_weights(survey)],
        reroutes=list(reroutes(target, survey.fleet, steps._replace(upstreams=addresses(steps.upstreams)))),
        reloads=list(reloads(target, survey, changes)),
        notes=list(remarks.notes(target, survey, scope.skipped, scope.kept)),
        risks=list(remarks.risks(target, survey, steps.swaps)),
        keys=survey.secrets.keys,
        lacks_gateways=bool(target.spec["gateway"]) and not has_gateway,
    )


def _reasons(target: Deployment, survey: Survey, scope: _Scope) -> dict[str, str]:
    """For each replica that has a server which must restart whatever its spec says, why."""
    reasons = dict.fromkeys(_with_launch_fixes(target, survey, scope), LAUNCH_FIXES)
    reasons |= {drift.replica: DRIFT for drift in scope.drift}
    for name, replica in scope.running.items():
        if name not in scope.desired or not replica.core.same_as(scope.desired[name].core):
            continue
        if secrets := sorted({secret for server in replica.servers for secret in survey.new_secrets(server)}):
            reasons[name] = f"the secret {', '.join(secrets)} has a new value"
        elif not survey.fleet.is_proven(replica):
            reasons[name] = "an earlier change ended before it was proven"
    return reasons


def _with_launch_fixes(target: Deployment, survey: Survey, scope: _Scope) -> Iterator[str]:
    """The engines that m3deploy 0.1 started, and that today's starts otherwise whatever the profile says."""
    earlier = survey.current["pools"] if survey.current else {}
    for name, replica in scope.running.items():
        was_old = "from_format" in earlier.get(survey.fleet.pool_of(replica), {})
        differs = name in scope.desired and not replica.core.same_as(scope.desired[name].core)
        if was_old and differs and "from_format" not in pool_of(target.spec, name):
            yield name
