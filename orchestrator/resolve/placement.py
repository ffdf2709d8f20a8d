"""Which devices of which nodes each replica gets."""

from collections import defaultdict
from math import ceil
from typing import NamedTuple

from orchestrator import catalog
from orchestrator.findings import Finding, Refusal
from orchestrator.platforms import platform_of
from orchestrator.profile.hosts import MAX_NODES
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.schema.nodes import NodeEntry
from orchestrator.profile.source import Key
from orchestrator.resolve.addresses import listed_nodes
from orchestrator.resolve.ledger import Ledger
from orchestrator.resolve.pool import PORTS_PER_DEVICE, RENDEZVOUS_PORT, RankPlace, ReplicaPlace
from orchestrator.spec.layout import cache_folder


class Machine(NamedTuple):
    name: str
    entry: NodeEntry
    devices: list[int]
    # Where the profile lists it.
    key: Key


# One replica: each rank's machine with only that rank's devices, the head first.
Ranks = list[Machine]


def place(loaded: LoadedProfile, ledger: Ledger, stand_in: str) -> list[ReplicaPlace]:
    """One pool's replicas. If it lists no nodes, they get names that start with `stand_in`."""
    machines = _machines(loaded, ledger, stand_in)
    # A node may be left to find its own address, but an IPv6 fabric is always given in the profile.
    is_ipv6 = any(":" in (machine.entry.fabric_address or "") for machine in machines)
    return [_with_ports(loaded, replica, is_ipv6) for replica in _replicas(loaded, machines)]


def _with_ports(loaded: LoadedProfile, replica: Ranks, is_ipv6: bool) -> ReplicaPlace:
    """Give a replica its ports. They follow from its first device, so no other replica can move them."""
    head, port = replica[0], loaded.profile.serving.port
    ranks = [
        RankPlace(rank.devices, port + rank.devices[0], rank.name, _facts(rank, head)) for rank in replica
    ]
    return ReplicaPlace(
        ranks=ranks,
        cache_folder=cache_folder(loaded.profile.name),
        rendezvous_port=RENDEZVOUS_PORT + PORTS_PER_DEVICE * head.devices[0],
        is_ipv6=is_ipv6,
    )


def _facts(rank: Machine, head: Machine) -> dict[str, str]:
    facts = {
        "fabric_address": rank.entry.fabric_address,
        "fabric_interface": rank.entry.fabric_interface,
        "head_address": head.entry.fabric_address,
    }
    return {name: value for name, value in facts.items() if value}


def _replicas(loaded: LoadedProfile, machines: list[Machine]) -> list[Ranks]:
    """Deal the nodes' devices to replicas. The order of `nodes` decides nothing."""
    profile = loaded.profile
    size = profile.parallel.devices
    if size <= max(len(machine.devices) for machine in machines):
        slots = _within_nodes(loaded, machines, size)
    else:
        slots = _across_nodes(loaded, machines, size)
    wanted = len(slots) if profile.replicas == "auto" else profile.replicas
    if wanted > len(slots):
        message = f"{wanted} replicas of {size} devices are asked for, but the nodes hold {len(slots)}"
        fix = f"Add nodes, or set replicas to {len(slots)} or auto."
        raise Refusal(loaded.finding("layout", "replicas", message, fix))
    used = {rank.name for replica in slots[:wanted] for rank in replica}
    if idle := [machine for machine in machines if machine.name not in used]:
        message = (
            f"with replicas: {wanted}, {len(idle)} of the nodes would serve nothing, such as {idle[0].name}"
        )
        fix = "Set replicas: auto, or list fewer nodes."
        raise Refusal(loaded.finding("layout", idle[0].key, message, fix))
    return sorted(slots[:wanted], key=lambda replica: (replica[0].name, replica[0].devices))


def _placeholders(loaded: LoadedProfile, devices_per_node: int, name: str) -> list[NodeEntry]:
    """Stand-in names for a profile with no nodes, which offline commands still accept."""
    size, replicas = loaded.profile.parallel.devices, loaded.profile.replicas
    count = 1 if replicas == "auto" else replicas
    if size <= devices_per_node:
        return [NodeEntry(host=f"{name}-[1:{min(ceil(count / (devices_per_node // size)), MAX_NODES)}]")]
    span = min(ceil(size / devices_per_node), MAX_NODES)
    return [
        NodeEntry(host=f"{name}-[{index * span + 1}:{(index + 1) * span}]", group=str(index))
        for index in range(min(count, MAX_NODES // span))
    ]


def _machines(loaded: LoadedProfile, ledger: Ledger, stand_in: str) -> list[Machine]:
    machines, devices_per_node = [], catalog.accelerator(loaded).devices_per_node
    findings: dict[str, Finding] = {}
    entries = loaded.profile.nodes or _placeholders(loaded, devices_per_node, stand_in)
    vendor = platform_of(loaded).vendor
    for node in listed_nodes(loaded, entries):
        entry = node.entry
        devices = sorted(entry.devices or range(devices_per_node))
        if devices[-1] >= devices_per_node or len(set(devices)) < len(devices):
            message = (
                f"{entry.host} lists devices {entry.devices}, but has 0 to {devices_per_node - 1}, once each"
            )
            fix = "Correct the list, or hardware.devices_per_node."
            findings[entry.host] = loaded.finding("layout", (*node.key, "devices"), message, fix)
        ledger.take_devices(loaded, node, devices, vendor)
        machines.append(Machine(node.name, entry, devices, node.key))
    if findings:
        raise Refusal(*findings.values())
    return sorted(machines, key=lambda machine: machine.name)


def _within_nodes(loaded: LoadedProfile, machines: list[Machine], size: int) -> list[Ranks]:
    """Every node's first slot, then every node's second, so that replicas spread out."""
    if small := next((machine for machine in machines if len(machine.devices) < size), None):
        message = f"a replica needs {size} devices, but {small.name} offers {len(small.devices)}"
        raise Refusal(loaded.finding("layout", small.key, message, "Give it more devices, or leave it out."))
    most = max(len(machine.devices) for machine in machines)
    return [
        [machine._replace(devices=machine.devices[first : first + size])]
        for first in range(0, most, size)
        for machine in machines
        if first + size <= len(machine.devices)
    ]


def _across_nodes(loaded: LoadedProfile, machines: list[Machine], size: int) -> list[Ranks]:
    parallel = loaded.profile.parallel
    layout = f"tensor {parallel.tensor} x pipeline {parallel.pipeline} x data {parallel.data}"
    groups: dict[str | None, list[Machine]] = defaultdict(list)
    for machine in machines:
        groups[machine.entry.group].append(machine)
    replicas, findings = [], []
    for group, members in groups.items():
        offered = min(len(machine.devices) for machine in members)
        each, odd = divmod(size, len(members))
        who = f"group {group}" if group else "the nodes"
        if offered * len(members) < size:
            message = (
                f"a replica needs {size} devices ({layout}), but {who} can give {offered * len(members)}"
            )
            fix = f"List {ceil(size / offered)} nodes for each replica, or lower the parallel sizes."
            findings.append(loaded.finding("tp-exceeds-devices", "parallel.tensor", message, fix))
        elif odd or (offered * len(members) >= 2 * size and group is None):
            message = (
                f"a replica of {size} devices ({layout}) does not match {len(members)} nodes of {offered}"
            )
            fix = (
                f"Give each replica's {ceil(size / offered)} nodes a `group` of their own, with equal shares."
            )
            findings.append(loaded.finding("layout", members[0].key, message, fix))
        else:
            replicas.append([machine._replace(devices=machine.devices[:each]) for machine in members])
    if findings:
        raise Refusal(*findings)
    return replicas
