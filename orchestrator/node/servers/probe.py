"""Proving a new server: it stays up, passes /health, offers the model, and answers correctly."""

from __future__ import annotations

import time
from typing import TypedDict

from orchestrator.node import runtimes
from orchestrator.node.servers import logs, observe
from orchestrator.node.servers.engine import EngineClient, cache_gib, cache_tokens
from orchestrator.node.state import lock, record, stored
from orchestrator.node.system.context import Node
from orchestrator.node.system.operations import operation
from orchestrator.spec.deployment import is_paired
from orchestrator.spec.findings import Fault, NodeFinding
from orchestrator.spec.gateway import Upstream, verdict_folder
from orchestrator.spec.server import ServerSpec

POLL_SECONDS = 0.2
INSPECT_SECONDS = 1


class StartProgress(TypedDict):
    waiting: list[str]
    # The last thing that a waiting server logged.
    line: str
    failed: dict[str, NodeFinding]


@operation
def wait(node: Node, servers: list[str], seconds: float) -> StartProgress:
    """Wait until all listen and pass /health, until one has died, or for `seconds`."""
    waiting = servers
    deadline = time.monotonic() + seconds
    inspect_at = 0.0
    while True:
        waiting = [name for name in waiting if not _is_up(node, name)]
        now = time.monotonic()
        if now >= inspect_at or not waiting:
            if failed := _dead(node, servers):
                return StartProgress(waiting=waiting, line="", failed=failed)
            inspect_at = now + INSPECT_SECONDS
        if not waiting or now >= deadline:
            lines = logs.tail(node, waiting[0], 5) if waiting else []
            return StartProgress(
                waiting=waiting, line=next(filter(str.strip, reversed(lines)), ""), failed={}
            )
        time.sleep(POLL_SECONDS)


@operation
def question(node: Node, servers: list[str]) -> dict[str, NodeFinding]:
    """Ask each server its question, and return the failures. One that dies of it is reported as dead."""
    failed, started = {}, record.started(node)
    for name in servers:
        server = observe.spec_of(node, started, name)
        if server and server["role"] == "engine" and server["port"]:
            engine = EngineClient(node, name)
            try:
                engine.check_name()
                engine.check_answer(engine.probe["answer_timeout_seconds"])
                engine.check_adapters(engine.probe["answer_timeout_seconds"])
            except Fault as fault:
                failed[name] = fault.finding
    if failed:
        time.sleep(1)  # for a dying server to finish its traceback
    return {**failed, **_dead(node, servers)}


@operation
def accept(node: Node, servers: list[str]) -> dict[str, Upstream]:
    """Record these as proven. Returns where a gateway reaches their replicas."""
    upstreams = {}
    with lock.step(node), record.editing(node) as changed:
        for name in servers:
            entry = changed["servers"][name]
            version = stored.at(node, entry["release"])
            server = version.server(name)
            # One that ran on beside new sidecars keeps what was noted when it loaded.
            if not entry["proven"]:
                entry["proven"] = True
                entry["proven_at"] = time.time()
                if server["role"] == "engine":
                    traits, log = version.pool_of(name)["engine_traits"], list(logs.tail(node, name, 20_000))
                    entry["kv_tokens"] = cache_tokens(log, traits["cache_size_pattern"])
                    entry["kv_gib"] = cache_gib(log, traits["cache_gib_pattern"])
            # What this has replaced can no longer be put back by itself.
            for other, release in list(changed["last_proven"].items()):
                earlier = stored.find(node, release)
                if not earlier or _overlap(earlier.server(other), server):
                    del changed["last_proven"][other]
            if upstream := observe.upstream(version, server):
                upstreams[server["replica"]] = upstream
        changed["last_proven"].update({name: changed["servers"][name]["release"] for name in servers})
    return upstreams


@operation
def note_transfer(node: Node, servers: list[str]) -> None:
    """Record that a cache has moved to or from each of these."""
    with lock.step(node), record.editing(node) as changed:
        for name in servers:
            changed["servers"][name]["has_moved_cache"] = True


@operation
def in_flight(node: Node, server: str, at_gateways: int | None = None) -> int:
    """The requests that can still finish. One that hangs or does not answer has none."""
    if (node.path(verdict_folder(node.name)) / server).exists():
        return 0
    engine = EngineClient(node, server)
    held_gauges = engine.pool["transfer"]["held_gauges"] if is_paired(engine.pool) else []
    if at_gateways or (at_gateways == 0 and not held_gauges):
        return at_gateways
    metrics = engine.metrics()
    # A prefiller has answered the router before the decoder has read its blocks.
    holds_blocks = any(metrics.get(gauge) for gauge in held_gauges)
    return sum(count or 0 for count in engine.load(metrics)) or int(holds_blocks)


def _overlap(old: ServerSpec, new: ServerSpec) -> bool:
    return old["replica"] == new["replica"] or not set(old["devices"]).isdisjoint(new["devices"])


def _is_up(node: Node, name: str) -> bool:
    version = stored.at(node, record.started(node)[name]["release"])
    server = version.server(name)
    if server["role"] != "engine":
        from orchestrator.node.gateway.ops import answers

        return answers(version, server)
    # A rank with no HTTP server is judged by its process.
    return server["port"] is None or EngineClient(node, name).is_healthy()


def _dead(node: Node, servers: list[str]) -> dict[str, NodeFinding]:
    """The servers that do not run, or that have restarted before they were proven."""
    started, failed = record.started(node), {}
    instances = runtimes.instances(node, {name: started[name]["runtime"] for name in servers})
    for name in servers:
        instance = instances.get(name)
        if not instance or not instance["running"] or (instance["restarts"] and not started[name]["proven"]):
            state = (
                "is gone"
                if not instance
                else "died and restarted"
                if instance["running"]
                else instance["state"]
            )
            failed[name] = Fault(
                "start-failed",
                f"{name} {state}",
                "Mend the cause in its log; `m3deploy logs --failed` has more.",
            ).finding
    return failed
