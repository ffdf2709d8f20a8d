"""What a node would receive or send without encryption, and at which addresses."""

from __future__ import annotations

import socket
from contextlib import suppress
from typing import TYPE_CHECKING, Iterator
from urllib.parse import urlsplit

from orchestrator.node.staging.store import checkpoints
from orchestrator.node.system import network
from orchestrator.spec.addresses import EVERYWHERE
from orchestrator.spec.deployment import is_paired
from orchestrator.spec.findings import Fault
from orchestrator.spec.placeholders import FABRIC_ADDRESS

if TYPE_CHECKING:
    from orchestrator.node.system.context import Node
    from orchestrator.spec.facts import Flow


def read(node: Node, copies_images: bool = False) -> list[Flow]:
    """List the unencrypted flows, each by the address that is dialled, which decides what carries it."""
    return [*_incoming(node, copies_images), *to_hub(node), *_to_fallback(node)]


def _incoming(node: Node, copies_images: bool) -> list[Flow]:
    flows = [*_from_other_nodes(node, copies_images), *_from_clients(node)]
    if all(flow["address"] != FABRIC_ADDRESS for flow in flows):
        return flows
    try:
        fabric = network.fabric(node)["address"]
    except Fault:
        # Nobody can be told to dial an address that the node cannot find.
        return [flow for flow in flows if flow["address"] != FABRIC_ADDRESS]
    return [
        {"kind": flow["kind"], "address": flow["address"].replace(FABRIC_ADDRESS, fabric)} for flow in flows
    ]


def _from_other_nodes(node: Node, copies_images: bool) -> Iterator[Flow]:
    servers, staging = node.host["servers"], node.deployment["staging"]
    roles = {server["role"] for server in servers}
    elsewhere = {
        replica["role"]
        for replica in node.deployment["replicas"]
        if any(host != node.host["host"] for host in replica["hosts"])
    }
    if any(server["group"] for server in servers):
        yield {"kind": "ranks", "address": FABRIC_ADDRESS}
    # The connector listens there even if the other role is on this node.
    if any(is_paired(node.deployment["pools"][pool]) for pool in node.pools):
        yield {"kind": "cache", "address": FABRIC_ADDRESS}
    if "engine" in roles and "guard" in roles and "gateway" in elsewhere:
        yield {"kind": "guard", "address": FABRIC_ADDRESS}
    if (
        "engine" in roles
        and "engine" in elsewhere
        and any(checkpoint["managed"] for checkpoint in checkpoints(node))
    ):
        yield {"kind": "weights", "address": FABRIC_ADDRESS}
    if (staging["archives"] or copies_images) and elsewhere:
        yield {"kind": "archives", "address": FABRIC_ADDRESS}


def _from_clients(node: Node) -> Iterator[Flow]:
    gateway = node.deployment["gateway"]
    for server in node.host["servers"]:
        if server["role"] == "engine" and server["port"]:
            for address in _dialled(server["bind"]):
                yield {"kind": "clients", "address": address}
        elif server["role"] == "gateway" and gateway and gateway["tls"] == "off":
            for address in _dialled(server["bind"]):
                yield {"kind": "gateway", "address": address}


def _dialled(bind: str) -> list[str]:
    """Where clients reach a listener. One on every address is also open on the way to the internet."""
    if bind not in EVERYWHERE:
        return [bind]
    outward = network.on_default_route(network.interfaces())
    return [FABRIC_ADDRESS, *(interface["address"] for interface in outward[:1])]


def to_hub(node: Node) -> Iterator[Flow]:
    for endpoint in {checkpoint["endpoint"] or "" for checkpoint in checkpoints(node) if checkpoint["token"]}:
        for address in plain_addresses(endpoint):
            yield {"kind": "hub", "address": address}


def _to_fallback(node: Node) -> Iterator[Flow]:
    gateway = node.deployment["gateway"]
    if (
        gateway
        and gateway["fallback"]
        and any(server["role"] == "gateway" for server in node.host["servers"])
    ):
        for address in plain_addresses(gateway["fallback"]["url"]):
            yield {"kind": "fallback", "address": address}


def plain_addresses(url: str) -> list[str]:
    """Where an http URL leads from this node. None for https, or a name that does not resolve."""
    parts = urlsplit(url)
    if parts.scheme == "http":
        with suppress(socket.gaierror):
            return sorted({str(entry[4][0]) for entry in socket.getaddrinfo(parts.hostname, None)})
    return []
