"""The gateway's operations, for the release that it runs. The session's own may be another."""

from __future__ import annotations

from orchestrator.node.gateway import ops
from orchestrator.node.state import lock, stored
from orchestrator.node.system.context import Node
from orchestrator.node.system.operations import operation
from orchestrator.spec.gateway import Upstream
from orchestrator.spec.routes import addresses


@operation
def replace(node: Node, release: str, upstreams: dict[str, Upstream]) -> dict[str, bool]:
    with lock.step(node):
        version = stored.at(node, release)
        before = ops.routed(version)
        ops.route(version, upstreams)
    return {"changed": before != addresses(upstreams)}


@operation
def reaches(node: Node, release: str, replica: str) -> bool:
    return ops.reaches(stored.at(node, release), replica)


@operation
def in_flight(node: Node, release: str, replica: str) -> int:
    return ops.in_flight(stored.at(node, release), replica)
