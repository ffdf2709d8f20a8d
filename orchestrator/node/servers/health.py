"""Whether each running server answers, for `status`, for a plan, and for a rollout before each stop."""

from __future__ import annotations

from orchestrator.node.servers import observe
from orchestrator.node.servers.engine import EngineClient, Silence
from orchestrator.node.state import stored
from orchestrator.node.system.commands import at_once
from orchestrator.node.system.context import Node
from orchestrator.node.system.operations import operation
from orchestrator.spec.findings import Fault
from orchestrator.spec.metrics import progress
from orchestrator.spec.observed import ObservedNode, ObservedServer, ServerHealth

ANSWER_SECONDS = 20


@operation
def examine(node: Node, salt: str = "", timeout_seconds: float = ANSWER_SECONDS) -> ObservedNode:
    """Look at the node, and ask the gateways and engines that listen a question."""
    observed = observe.look(node, salt)
    servers = observed["servers"]

    def ask(name: str) -> None:
        seen, version = servers[name], stored.at(node, servers[name]["release"])
        if seen["spec"]["role"] != "engine":
            seen["health"] = _gateway(version, name)
        # One that was never proven may listen and still be warming up.
        elif seen["proven"] or EngineClient(version, name).is_healthy():
            seen["health"] = _engine(version, name, timeout_seconds)

    at_once(ask, [name for name, seen in servers.items() if _can_answer(seen)])
    return observed


def _can_answer(seen: ObservedServer) -> bool:
    takes_requests = seen["spec"]["role"] != "guard" and seen["spec"]["port"] is not None
    return takes_requests and seen["listening"] and not seen["ejected"]


def _gateway(node: Node, name: str) -> ServerHealth:
    from orchestrator.node.gateway.ops import answers, certificate_finding

    server = node.server(name)
    if not answers(node, server):
        silent = Fault("no-answer", f"{name} does not answer", "Read its log with `m3deploy logs`.").finding
        return ServerHealth(problem=silent, certificate=None, running=None, waiting=None)
    return ServerHealth(
        problem=None, certificate=certificate_finding(node, server), running=None, waiting=None
    )


def _engine(node: Node, name: str, timeout_seconds: float) -> ServerHealth:
    engine = EngineClient(node, name)
    before, problem = engine.metrics(), None
    try:
        engine.check_answer(timeout_seconds)
    except Fault as fault:
        # Our question may only be queued: an engine that makes progress meanwhile is busy, not hung.
        if not isinstance(fault, Silence) or not _has_moved(engine, before):
            problem = fault.finding
    running, waiting = engine.load(before)
    return ServerHealth(problem=problem, certificate=None, running=running, waiting=waiting)


def _has_moved(engine: EngineClient, before: dict[str, float]) -> bool:
    after = progress(engine.metrics(), engine.pool["engine_traits"]["progress_metrics"])
    return any(before[name] != after[name] for name in after if name in before)
