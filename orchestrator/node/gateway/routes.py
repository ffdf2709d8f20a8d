"""The gateway's operations, for the release that it runs. The session's own may be another."""

from __future__ import annotations

from orchestrator.node.gateway import ops
from orchestrator.node.gateway.slots import Slots
from orchestrator.node.state import lock, record, stored
from orchestrator.node.system.context import Node
from orchestrator.node.system.operations import operation
from orchestrator.spec.gateway import Upstream, gateway_folder
from orchestrator.spec.routes import addresses, main_route


@operation
def replace(node: Node, release: str, upstreams: dict[str, Upstream]) -> dict[str, bool]:
    with lock.step(node):
        version = stored.at(node, release)
        before = ops.routed(version)
        ops.route(version, upstreams)
    return {"changed": before != addresses(upstreams)}


def current(node: Node) -> dict[str, Upstream]:
    """The upstreams, with what each serves. One that m3deploy 0.1 routed serves the gateway's only model."""
    slots, started = Slots(node.path(gateway_folder(node.name))), record.started(node)
    own = stored.at(node, started["gateway"]["release"]) if "gateway" in started else node
    names = [main_route(own.deployment["routes"])["model_name"]]
    return {
        name: {"model_names": names, **slots.routed.get(name, place), **place}
        for name, place in ops.routed(node).items()
    }


@operation
def reaches(node: Node, release: str, replica: str) -> bool:
    return ops.reaches(stored.at(node, release), replica)


@operation
def in_flight(node: Node, release: str, replica: str) -> int:
    return ops.in_flight(stored.at(node, release), replica)
