"""The engines and gateways that run on this node."""

from __future__ import annotations

from typing import TypedDict

from orchestrator.node import runtimes
from orchestrator.node.gateway import ops
from orchestrator.node.state import record, stored
from orchestrator.node.system.context import Node
from orchestrator.node.system.operations import operation
from orchestrator.spec.deployment import pool_names
from orchestrator.spec.server import own_address


class Listener(TypedDict):
    server: str
    role: str
    replica: str
    pool: str
    # As this node reaches it.
    address: str
    port: int
    secure: bool


@operation
def find(node: Node) -> list[Listener]:
    started = record.started(node)
    found = []
    run_by = {name: entry["runtime"] for name, entry in started.items()}
    for name, instance in sorted(runtimes.instances(node, run_by).items()):
        entry = started[name]
        version = stored.at(node, entry["release"])
        server = version.server(name)
        if instance["running"] and entry["proven"] and server["port"] and server["role"] != "guard":
            listener = Listener(
                server=name,
                role=server["role"],
                replica=server["replica"],
                pool=pool_names(version.deployment)[server["replica"]],
                address=own_address(server, entry["facts"]),
                port=server["port"],
                secure=server["role"] == "gateway" and ops.is_secure(node),
            )
            found.append(listener)
    return found
