"""Waiting for the devices' memory to come back. A driver can need minutes after a server has ended."""

from __future__ import annotations

import time
from functools import partial

from orchestrator.node.preflight.judge import devices
from orchestrator.node.preflight.judge.verdict import listed, named
from orchestrator.node.preflight.read.tools import read_devices
from orchestrator.node.state import record, stored
from orchestrator.node.system.context import Node
from orchestrator.node.system.operations import operation
from orchestrator.node.system.tools import together
from orchestrator.spec.facts import Device
from orchestrator.spec.findings import Fault
from orchestrator.spec.text import binary_size_text

POLL_SECONDS = 1


@operation
def awaited(node: Node, servers: dict[str, str], waited_seconds: float) -> str | None:
    """What these servers, each in its release, still wait for; a Fault once they have waited too long."""
    started = record.started(node)
    # One that still runs holds its own memory, until `start` replaces it.
    versions = {name: stored.at(node, servers[name]).beside(name) for name in servers if name not in started}
    # The devices are read once for each pool of each release.
    by_pool = {(servers[name], *version.pools): version for name, version in versions.items()}
    for version in by_pool.values():
        starting = [server for server in version.host["servers"] if server["name"] in versions]
        indexes = {index for server in starting for index in server["devices"]}
        if not (indexes and (held := _not_back(version, indexes))):
            continue
        text = _described(held)
        limit = version.pool["requirements"]["memory_wait_seconds"]
        if waited_seconds >= limit:
            fix = "Stop what holds it. If the driver is only slow, raise rollout.memory_wait_seconds."
            raise Fault("gpu-busy", f"the devices' memory is not back after {limit} s: {text}", fix)
        return text
    return None


def _not_back(node: Node, indexes: set[int]) -> list[Device]:
    """The devices that leave the engine too little, or whose memory is still coming back."""
    before = _in_use(node, indexes)
    if not before:
        return []
    time.sleep(POLL_SECONDS)
    now, needs = _in_use(node, indexes), node.pool["requirements"]
    # vLLM fails if memory is set free while it measures its own.
    is_falling = _used_mib(now) <= _used_mib(before) - devices.NOTICEABLE_MIB
    if is_falling:
        return now
    if "gpu-busy" in needs["waive"]:
        return []
    return [device for device in now if _held_mib(node, device) > devices.spare_mib(needs, device)]


def _in_use(node: Node, indexes: set[int]) -> list[Device]:
    """These devices, where something holds their memory. Empty if the tool is missing or does not tell."""
    patience = node.pool["requirements"]["tool_timeout_seconds"]
    job = partial(read_devices, node.pool["requirements"]["vendor"], patience, with_links=False)
    found = together({"tool": job}, 2 * patience + 2)[0].get("tool")
    own = [device for device in found["devices"] if device["index"] in indexes] if found else []
    return [
        device
        for device in own
        if device["memory_total_mib"] and _held_mib(node, device) >= devices.NOTICEABLE_MIB
    ]


def _held_mib(node: Node, device: Device) -> int:
    return (device["memory_used_mib"] or 0) - node.pool["requirements"]["vendor"]["idle_mib"]


def _used_mib(found: list[Device]) -> int:
    return sum(device["memory_used_mib"] or 0 for device in found)


def _described(held: list[Device]) -> str:
    holders = "; ".join(dict.fromkeys(named(holder) for device in held for holder in device["holders"]))
    which = listed("device", (device["index"] for device in held))
    text = f"{binary_size_text(_used_mib(held) << 20)} in use on {which}"
    return f"{text}, by {holders}" if holders else text
