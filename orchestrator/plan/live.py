"""What has to happen for the nodes to run a deployment. No I/O: the nodes have been read already."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from orchestrator.plan import remarks
from orchestrator.plan.changes import Changes, Drift, compare
from orchestrator.plan.fleet import Fleet
from orchestrator.plan.names import listed, ranges
from orchestrator.plan.replicas import Replica, Role, by_host, desired_replicas
from orchestrator.plan.survey import Survey
from orchestrator.plan.swaps import Batch, Swap, batches, outages, paired
from orchestrator.resolve.deployment import Deployment
from orchestrator.spec.deployment import DeploymentSpec, HostSpec, ReplicaSpec
from orchestrator.spec.digest import digest
from orchestrator.spec.gateway import Upstream
from orchestrator.spec.record import HistoryEntry
from orchestrator.spec.staging import is_complete


class Steps(NamedTuple):
    """What a rollout does, and what the operator was told that it may cost."""

    batches: list[Batch]
    # The replicas that the gateways are to use as it begins.
    upstreams: dict[str, Upstream]
    outages: set[Role]
    # The replicas that may be stopped although they could not be started again.
    no_way_back: set[str]


class Plan(NamedTuple):
    target: Deployment
    survey: Survey
    changes: Changes
    steps: Steps
    # The replicas that are to serve at the end: the target's, but for those with an excluded node.
    desired: dict[str, Replica]

    @property
    def swaps(self) -> list[Swap]:
        return [swap for batch in self.steps.batches for swap in batch]

    @property
    def leaving(self) -> list[str]:
        """Hosts that hold something of the deployment and are no longer listed."""
        fleet = self.survey.fleet
        return [host for host in fleet.observed if host not in self.target.hosts and fleet.holds(host)]

    @property
    def only_creates(self) -> bool:
        """A setting can matter to clients and yet restart nothing, as a gateway's allow-list does."""
        others = [it for it in self.changes.settings if it.key not in ("nodes", "replicas", "gateway.hosts")]
        return self.changes.only_creates and not others

    @property
    def nodes_digest(self) -> str:
        """Changes whenever the nodes do, in anything that this plan rests on."""
        fleet = self.survey.fleet
        servers = {
            host: {
                name: [it[key] for key in ("release", "proven", "stale_secrets")] for name, it in own.items()
            }
            for host, node in fleet.observed.items()
            if (own := dict[str, Any](node["servers"]))
        }
        drifted = sorted({(drift.host, drift.server) for drift in self.changes.drift})
        secrets, excluded = self.survey.secrets.changed, sorted(self.survey.excluded)
        return digest([fleet.generation, servers, drifted, fleet.routes, secrets, excluded])

    def is_as_reviewed(self, reviewed: "Plan") -> bool:
        """Whether it rests on the same nodes, and puts nothing more at stake."""
        no_new_risk = set(self.changes.risks) <= set(reviewed.changes.risks)
        no_new_outage = self.steps.outages <= reviewed.steps.outages
        return self.nodes_digest == reviewed.nodes_digest and no_new_risk and no_new_outage


def make_plan(target: Deployment, survey: Survey) -> Plan:
    fleet = survey.fleet
    desired = desired_replicas(target, survey.excluded)
    skipped = {replica["name"] for replica in target.spec["replicas"]} - desired.keys()
    running = _in_reach(fleet.running, skipped, desired, target)
    drift = list(_drift(fleet, running, desired))
    unchanged = [name for name in desired if name in running and running[name].same_as(desired[name])]
    restarts = {name: reason for name in unchanged if (reason := _reason(running[name], survey))}
    kept = set(unchanged) - restarts.keys() - {it.replica for it in drift}
    steps = _steps(target, survey, running, desired, kept)
    changes = replace(
        _differences(target, survey, running, desired),
        drift=drift,
        restarts=restarts,
        outages=steps.outages,
        keys=survey.secrets.keys,
        lacks_gateways=bool(target.spec["gateway"]) and not any(it.is_gateway for it in desired.values()),
    )
    plan = Plan(target, survey, changes, steps, desired)
    changes = replace(changes, reloads=list(_reloads(plan)))
    risks = list(remarks.risks(target, survey, plan.swaps))
    notes = list(remarks.notes(target, survey, skipped, kept))
    return plan._replace(changes=replace(changes, risks=risks, notes=notes))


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


def _steps(
    target: Deployment,
    survey: Survey,
    running: Mapping[str, Replica],
    desired: Mapping[str, Replica],
    kept: Collection[str],
) -> Steps:
    fleet, untouched = survey.fleet, {*kept, *(survey.fleet.running.keys() - running.keys())}
    swaps = paired(
        [replica for name, replica in running.items() if name not in kept],
        [replica for name, replica in desired.items() if name not in kept],
        [it for name, it in fleet.last_proven.items() if it.is_whole and name not in untouched],
        {host: sorted(node["strays"]) for host, node in fleet.observed.items()},
    )
    swaps = [swap._replace(adopts=_can_adopt(swap, survey)) for swap in swaps]
    upstreams = {
        name: upstream
        for name, replica in running.items()
        # A gateway that takes the place of a lost one starts with all that were serving.
        if fleet.is_proven(replica) and (name in kept or fleet.is_routed(name) or not fleet.routes)
        if (upstream := fleet.upstream(replica))
    }
    in_service = {name: role for name, role in fleet.in_service.items() if name in running}
    # One that answers and is out of the gateway rejoins as the rollout begins.
    rejoining = {name: running[name].role for name in kept if fleet.answers(running[name])}
    serving = {name: role for name, role in in_service.items() if name in fleet.serving} | rejoining
    failing, at_once = in_service.keys() - serving.keys(), target.spec["rollout"]["max_unavailable"]
    order = list(batches(swaps, in_service | rejoining, failing, at_once))
    no_way_back = {it.name for swap in swaps for it in swap.fallback if survey.lacks_to_start(it)}
    return Steps(order, upstreams, outages(order, serving), no_way_back)


def _differences(
    target: Deployment, survey: Survey, running: Mapping[str, Replica], desired: Mapping[str, Replica]
) -> Changes:
    """What differs between the running replicas and the desired ones, and what the nodes have to fetch."""
    before = _as_deployment(survey.current or target.spec, running, target) if running else None
    changes = compare(before, _as_deployment(target.spec, desired, target))
    sizes = [size for absent in survey.missing.values() for size in absent["bytes"].values()]
    # A listed node on which nothing runs is no change to the list.
    same_nodes = survey.current is not None and survey.current["members"].keys() == target.hosts.keys()
    return replace(
        changes,
        settings=[it for it in changes.settings if not (it.key == "nodes" and same_nodes)],
        downloads=[
            it._replace(hosts=hosts) for it in changes.downloads if (hosts := _lack(it, survey.missing))
        ],
        fetch_bytes=None if changes.fetch_bytes is None and 0 in sizes else sum(sizes),
    )


def _lack(download: Any, missing: Mapping[str, Mapping[str, Any]]) -> list[str]:
    part = {"weights": "bytes", "image": "images", "packages": "virtualenvs"}[download.kind]
    return [host for host in download.hosts if missing.get(host, {}).get(part)]


def _as_deployment(document: DeploymentSpec, replicas: Mapping[str, Replica], like: Deployment) -> Deployment:
    """A deployment of just these replicas, which may come from several releases."""
    hosts = {}
    for host, servers in sorted(by_host(replicas.values()).items()):
        blank = HostSpec(host=host, fabric_address=None, fabric_interface=None, servers=[])
        specs = sorted((server.spec for server in servers), key=lambda server: server["name"])
        hosts[host] = HostSpec({**like.hosts.get(host, blank), "servers": specs})
    listed_replicas = [ReplicaSpec(name=name, role=it.role, hosts=it.hosts) for name, it in replicas.items()]
    return Deployment({**document, "replicas": listed_replicas}, hosts)


def _drift(fleet: Fleet, running: Mapping[str, Replica], desired: Mapping[str, Replica]) -> Iterator[Drift]:
    for name, replica in running.items():
        for server, seen in zip(replica.servers, fleet.seen(replica), strict=True):
            yield from (Drift(server.host, server.name, name, what) for what in seen["drift"])
        if problem := fleet.problem(replica):
            yield Drift(replica.head.host, replica.head.name, name, problem["message"])
    owners = {(it.host, it.name): name for name, replica in desired.items() for it in replica.servers}
    for host, node in fleet.observed.items():
        for name in node["strays"]:
            owner = owners.get((host, name), f"{host}:{name}")
            yield Drift(host, name, owner, "the node has lost its record")


def _new_secrets(replica: Replica, survey: Survey) -> list[str]:
    stale = {name for seen in survey.fleet.seen(replica) for name in seen["stale_secrets"]}
    for server in replica.servers:
        stale |= {it for it in server.spec["secrets"] if server.host in survey.secrets.changed.get(it, ())}
    return sorted(stale)


def _reason(replica: Replica, survey: Survey) -> str | None:
    """Why a replica cannot stay as it is, although its specs are right."""
    if names := _new_secrets(replica, survey):
        return f"the secret {', '.join(names)} has a new value"
    return None if survey.fleet.is_proven(replica) else "an earlier change ended before it was proven"


def _can_adopt(swap: Swap, survey: Survey) -> bool:
    """Whether it only has to be proven, so that a model that has loaded for long is not started over."""
    if len(swap.old) != 1 or len(swap.new) != 1 or swap.strays or not swap.old[0].same_as(swap.new[0]):
        return False
    old, fleet = swap.old[0], survey.fleet
    sound = all(
        not seen["drift"] and seen["instance"] and not seen["instance"]["restarts"]
        for seen in fleet.seen(old)
    )
    same_release = all(server.release == swap.new[0].head.release for server in old.servers)
    return sound and same_release and not fleet.problem(old) and not _new_secrets(old, survey)


def _reloads(plan: Plan) -> Iterator[str]:
    """The changes that restart nothing."""
    survey, fleet = plan.survey, plan.survey.fleet
    swapped = by_host(it for swap in plan.swaps for it in [*swap.old, *swap.new])
    yield from survey.secrets.news
    for host, routes in fleet.routes.items():
        if host in plan.target.hosts:
            yield from _route_edits(host, routes, plan.steps.upstreams)
    if hosts := [h for h, absent in survey.missing.items() if not is_complete(absent) and h not in swapped]:
        yield f"what is missing on {listed(ranges(hosts))} is staged again"
    if hosts := [host for host in plan.leaving if host not in swapped]:
        yield f"the record on {listed(ranges(hosts))} is removed"
    if hosts := [h for h, it in fleet.observed.items() if it["is_record_damaged"] and h in plan.target.hosts]:
        yield f"the lost or damaged record on {listed(ranges(hosts))} is written anew"
    if plan.swaps:
        return
    if fleet.unfinished:
        yield "a change that was cut short is finished"
    elif not plan.changes.settings and (hosts := _behind(plan)):
        yield f"the record on {listed(ranges(hosts))} is brought up to date"


def _route_edits(host: str, routes: Mapping[str, Upstream], wanted: Mapping[str, Upstream]) -> Iterator[str]:
    edits = {
        "drops": routes.keys() - wanted.keys(),
        "adds": wanted.keys() - routes.keys(),
        "gets a new address for": {name for name, it in wanted.items() if routes.get(name, it) != it},
    }
    for verb, names in edits.items():
        if names:
            yield f"the gateway on {host} {verb} {listed(sorted(names))}"


def _behind(plan: Plan) -> list[str]:
    """The listed hosts whose record does not say that the target is what was last applied."""
    fleet, release = plan.survey.fleet, plan.target.spec["release"]
    return [
        host
        for host, record in fleet.records.items()
        if host in plan.target.hosts
        if record["release"] != release or fleet.release != release or _ends_unfinished(record["history"])
    ]


def _ends_unfinished(history: list[HistoryEntry]) -> bool:
    return bool(history) and history[-1]["outcome"] == "unfinished"
