"""The operations of site.yml, which runs with no m3deploy to plan for it. Each concerns one node."""

from __future__ import annotations

import time
from typing import Iterable, TypedDict

from orchestrator.node.gateway.waiting import wait_for
from orchestrator.node.ops import memory, releases
from orchestrator.node.servers import health, lifecycle, logs, observe, probe, readiness
from orchestrator.node.state import record
from orchestrator.node.system import network
from orchestrator.node.system.context import Node
from orchestrator.node.system.operations import operation
from orchestrator.spec.deployment import ReplicaSpec, drain_seconds, pool_of
from orchestrator.spec.findings import Fault, NodeFinding
from orchestrator.spec.observed import ObservedServer
from orchestrator.spec.order import Phase, carries_requests, claims_of, is_sidecar, phase_of
from orchestrator.spec.record import HistoryEntry
from orchestrator.spec.server import ServerSpec

LOG_LINES = 40


class NodeSurvey(TypedDict):
    """What a node adds to the order of the replicas. Its lists hold replicas' names."""

    # Each replica whose part here has to change, with the running replicas that this interrupts.
    outdated: dict[str, list[str]]
    # Those, and the replicas that have a server here which the release no longer has.
    differing: list[str]
    down: list[str]
    failing: list[str]
    guarded: list[str]
    # None where no gateway runs.
    routed: list[str] | None


class Examination(TypedDict):
    """How a node's part of one replica stands."""

    current: bool
    # Whether its engine or gateway can go on running while the sidecars are replaced.
    keeps_core: bool
    # The running replicas that bringing it up to date interrupts.
    leaving: list[str]
    # Where the replica's other ranks find this node.
    address: str | None


@operation
def survey(node: Node) -> NodeSurvey:
    observed = health.examine(node)
    running = list(observed["servers"].values())
    outdated = {}
    for replica in _replicas(node.host["servers"]):
        stops, starts = _stops_and_starts(node, replica, running, _can_keep_core(node, replica, running))
        if stops or starts:
            outdated[replica] = _interrupted(stops)
    down = [seen for seen in running if not seen["proven"] or not seen["listening"] or seen["ejected"]]
    return NodeSurvey(
        outdated=outdated,
        differing=sorted({*outdated, *_replicas(seen["spec"] for seen in _surplus(node, running))}),
        down=_interrupted(down),
        failing=_replicas(seen["spec"] for seen in running if _fails(seen)),
        guarded=_replicas(seen["spec"] for seen in running if seen["upstream"]),
        routed=None if observed["routes"] is None else sorted(observed["routes"]),
    )


@operation
def order(node: Node, surveys: list[NodeSurvey]) -> list[ReplicaSpec]:
    """The replicas that have to change, in the order in which `apply` would take them."""
    idle = {name for each in surveys for name in each["down"]}
    failing = {name for each in surveys for name in each["failing"]}
    if any(each["routed"] is not None for each in surveys):
        routed = {name for each in surveys for name in each["routed"] or ()}
        idle.update(name for each in surveys for name in each["guarded"] if name not in routed)
    interrupts: dict[str, set[str]] = {}
    for each in surveys:
        for name, others in each["outdated"].items():
            interrupts.setdefault(name, set()).update(others)

    def place(replica: ReplicaSpec) -> tuple[Phase, str, str]:
        interrupted = interrupts[replica["name"]]
        phase = phase_of(
            is_gateway=replica["role"] == "gateway",
            is_noticed=bool(interrupted - idle),
            is_failing=bool(interrupted & failing),
            is_removal=False,
        )
        return phase, replica["pool"], replica["name"]

    return sorted(
        (replica for replica in node.deployment["replicas"] if replica["name"] in interrupts), key=place
    )


@operation
def examine(node: Node, replica: str) -> Examination:
    """Look again as a replica's turn comes, and fail if its new servers could not start."""
    running = list(health.examine(node)["servers"].values())
    keeps_core = _can_keep_core(node, replica, running)
    stops, starts = _stops_and_starts(node, replica, running, keeps_core)
    if starts:
        readiness.check(node, _in_this_release(node, starts))
    spans_nodes = any(server["group"] for server in _wanted(node, replica))
    return Examination(
        current=not (stops or starts),
        keeps_core=keeps_core,
        leaving=_interrupted(stops),
        address=network.fabric(node)["address"] if spans_nodes else None,
    )


@operation
def drain(node: Node, replicas: list[str]) -> None:
    """Wait until these replicas' engines here have no request left, or the time for that is over."""
    running = observe.look(node)["servers"].values()
    serving = [seen["spec"] for seen in running if seen["proven"] and not seen["drift"]]
    heads = [server for server in serving if server["role"] == "engine" and server["port"]]
    draining = [server["name"] for server in heads if server["replica"] in replicas]
    longest = max((drain_seconds(node.deployment, replica) for replica in replicas), default=0)
    wait_for(lambda: not any(probe.in_flight(node, name) for name in draining), longest, poll_seconds=0.5)


@operation
def retire(node: Node, replica: str, keeps_core: bool) -> dict[str, bool]:
    """Stop what is in a replica's way. `keeps_core` is true only if it is on all of its nodes."""
    stops, _ = _stops_and_starts(node, replica, list(observe.look(node)["servers"].values()), keeps_core)
    return _stop(node, stops)


@operation
def wait_for_memory(node: Node, replica: str) -> None:
    """Wait until the devices of a replica's servers are free, and fail if that takes too long."""
    began = time.monotonic()
    while memory.awaited(node, _in_this_release(node, _wanted(node, replica)), time.monotonic() - began):
        pass  # each look takes a second


@operation
def start(node: Node, replica: str, head_address: str | None) -> dict[str, bool]:
    """Start a replica's servers, but for those that `retire` has left running."""
    wanted = _wanted(node, replica)
    running = observe.look(node)["servers"]
    kept = [server for server in wanted if server["name"] in running]
    starts = [server for server in wanted if server not in kept]
    lifecycle.carry_over(node, _in_this_release(node, kept))
    heads = {group["head"]: head_address for server in starts if (group := server["group"]) and head_address}
    return lifecycle.start(node, _in_this_release(node, starts), heads) if starts else {"changed": False}


@operation
def prove(node: Node, replica: str) -> None:
    """Wait for a replica's servers here to answer correctly, and record that they have."""
    names = [server["name"] for server in _wanted(node, replica)]
    timeout = pool_of(node.deployment, replica)["probe"]["start_timeout_seconds"]
    progress = probe.wait(node, names, timeout)
    failed: dict[str, NodeFinding] = progress["failed"]
    if progress["waiting"] and not failed:
        late = Fault("startup-timeout", f"not ready after {timeout} s", "Raise health.start_timeout_seconds.")
        failed = {progress["waiting"][0]: late.finding}
    for name, finding in (failed or probe.question(node, names)).items():
        raise Fault(
            finding["code"], finding["message"], finding["fix"], "\n".join(logs.tail(node, name, LOG_LINES))
        )
    probe.accept(node, names)


@operation
def confirm(node: Node, replicas: list[str]) -> None:
    """Fail unless this node's part of these replicas still answers. One that is loading is waited for."""
    names = [server["name"] for server in node.host["servers"] if server["replica"] in replicas]
    while True:
        seen = health.examine(node)["servers"]
        for name in names:
            if name not in seen or not _is_sound(seen[name]):
                message = f"{name} had answered correctly, but no longer does"
                log = "\n".join(logs.tail(node, name, LOG_LINES))
                raise Fault("not-serving", message, "Mend the cause in its log.", log)
        if all(seen[name]["listening"] for name in names):
            return
        time.sleep(2)


@operation
def finish(node: Node, by: str) -> dict[str, bool]:
    """Check that all still answer, stop what the release no longer has, and write the history."""
    confirm(node, replicas=[server["replica"] for server in node.host["servers"]])
    surplus = _surplus(node, observe.look(node)["servers"].values())
    drain(node, _interrupted(surplus))
    stopped = _stop(node, surplus)
    release = node.deployment["release"]
    own = record.read(node)
    assert own
    history = own["history"]
    if own["release"] != release or not history or history[-1]["outcome"] == "unfinished":
        entry = HistoryEntry(
            generation=own["generation"] + 1,
            release=release,
            action="site.yml",
            outcome="applied",
            by=by,
            at=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            summary="",
            replaces=own["release"],
        )
        history = [*history, entry]
    releases.finish(node, history, own["members"], release)
    return stopped


def _fails(seen: ObservedServer) -> bool:
    return bool(seen["health"] and seen["health"]["problem"])


def _is_sound(seen: ObservedServer) -> bool:
    return seen["proven"] and not (seen["drift"] or seen["stale_secrets"] or _fails(seen))


def _wanted(node: Node, replica: str) -> list[ServerSpec]:
    return [server for server in node.host["servers"] if server["replica"] == replica]


def _surplus(node: Node, running: Iterable[ObservedServer]) -> list[ObservedServer]:
    """The servers that this release no longer has."""
    wanted = {server["name"] for server in node.host["servers"]}
    return [seen for seen in running if seen["spec"]["name"] not in wanted]


def _in_this_release(node: Node, servers: Iterable[ServerSpec]) -> dict[str, str]:
    return {server["name"]: node.deployment["release"] for server in servers}


def _replicas(servers: Iterable[ServerSpec]) -> list[str]:
    return sorted({server["replica"] for server in servers})


def _interrupted(servers: Iterable[ObservedServer]) -> list[str]:
    """The replicas that cannot serve without these servers."""
    return _replicas(seen["spec"] for seen in servers if carries_requests(seen["spec"]))


def _can_keep_core(node: Node, replica: str, running: list[ObservedServer]) -> bool:
    """Whether a replica's engine or gateway here is sound and as wanted."""
    core = [seen for seen in running if seen["spec"]["replica"] == replica and not is_sidecar(seen["spec"])]
    wanted = [server for server in _wanted(node, replica) if not is_sidecar(server)]
    return [seen["spec"] for seen in core] == wanted and all(map(_is_sound, core))


def _stops_and_starts(
    node: Node, replica: str, running: list[ObservedServer], keeps_core: bool
) -> tuple[list[ObservedServer], list[ServerSpec]]:
    """The servers that have to stop here, and those that have to start, for a replica to be as wanted."""
    wanted = _wanted(node, replica)
    # A core that is kept has been judged already, and is not stopped for how it looks a moment later.
    fit = [seen["spec"] for seen in running if _is_sound(seen) or not is_sidecar(seen["spec"])]
    kept = [server for server in wanted if keeps_core and server in fit]
    starts = [server for server in wanted if server not in kept]
    needed = {claim for server in starts for claim in claims_of(server)}
    in_the_way = [
        server
        for server in (seen["spec"] for seen in running)
        if server not in kept and (server["replica"] == replica or claims_of(server) & needed)
    ]
    # A neighbour whose sidecar has a port that is needed loses only that sidecar.
    displaced = _replicas(server for server in in_the_way if not is_sidecar(server))
    stops = [seen for seen in running if seen["spec"] in in_the_way or seen["spec"]["replica"] in displaced]
    return stops, starts


def _stop(node: Node, servers: list[ObservedServer]) -> dict[str, bool]:
    return lifecycle.stop(node, [seen["spec"]["name"] for seen in servers]) if servers else {"changed": False}
