"""What is on a node, for an operator who knows only its name."""

from __future__ import annotations

from pathlib import Path
from typing import TypedDict

from orchestrator.node.preflight.judge.devices import NOTICEABLE_MIB
from orchestrator.node.preflight.read.tools import read_devices
from orchestrator.node.state import record, stored
from orchestrator.node.system.context import Node
from orchestrator.node.system.operations import operation
from orchestrator.spec.deployment import DeploymentSpec
from orchestrator.spec.findings import Fault
from orchestrator.spec.record import Record
from orchestrator.spec.vendor import Vendor


class Resident(TypedDict):
    """A deployment on a node."""

    name: str
    # The node's name in it. None, as the record is, where this account may not read that.
    host: str | None
    record: Record | None
    # The folder of the account that made it, unless this one did.
    other_root: str | None


class NodeOverview(TypedDict):
    residents: list[Resident]
    # For each device, whether its memory is in use. None where no vendor's tool lists any.
    devices: list[tuple[int, bool]] | None


class LastKnown(TypedDict):
    host: str
    deployment: DeploymentSpec


@operation
def overview(node: Node, vendors: list[Vendor], timeout_seconds: float) -> NodeOverview:
    devices = []
    for vendor in vendors:
        reading = read_devices(vendor, timeout_seconds, with_links=False)
        for device in reading["devices"] if reading else []:
            is_used = (device["memory_used_mib"] or 0) - vendor["idle_mib"] >= NOTICEABLE_MIB
            devices.append((device["index"], is_used))
    residents = [_resident(node, folder) for folder in record.deployment_folders(node)]
    return NodeOverview(residents=list(filter(None, residents)), devices=devices or None)


@operation
def last_known(node: Node) -> LastKnown:
    """The node's name in this deployment, and the last release of it that the node received."""
    if version := _version(node, record.read_own(node)):
        return LastKnown(host=version.host["host"], deployment=version.deployment)
    names = ", ".join(folder.name for folder in record.deployment_folders(node) if folder.name != node.name)
    fix = f"It has {names}." if names else "Name another of its nodes, or the account that deployed it."
    raise Fault("not-deployed", f"{node.name} is not deployed on this node", fix)


def _resident(node: Node, folder: Path) -> Resident | None:
    root = folder.parents[1]
    other_root = None if root == node.root else str(root)
    try:
        own = record.read_folder(folder)
        version = _version(Node(folder.name, {}, root=root), own)
    except PermissionError:
        return Resident(name=folder.name, host=None, record=None, other_root=str(root))
    if not own or not (own["history"] or own["servers"]):
        return None  # it was only staged
    host = version.host["host"] if version else None
    return Resident(name=folder.name, host=host, record=own, other_root=other_root)


def _version(node: Node, own: Record | None) -> Node | None:
    release = own and (own["release"] or own["installed"])
    return stored.find(node, release) if release else None
