"""What hardware some nodes have, as a profile's `hardware` section."""

from typing import Any

from orchestrator import catalog, platforms
from orchestrator.findings import Finding, Refusal
from orchestrator.node.preflight import ops
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.remote.cluster import Cluster
from orchestrator.resolve.build import resolve
from orchestrator.spec.facts import NodeHardware
from orchestrator.spec.vendor import Vendor, name_words

TOOL_SECONDS = 30


def device_vendors() -> list[Vendor]:
    """The vendors whose tools are tried on a node of unknown hardware."""
    return [platform.vendor for platform in platforms.every_platform() if platform.has_devices]


def read_hardware(loaded: LoadedProfile) -> dict[str, Any]:
    """Ask each of a profile's nodes. Raises a Refusal unless all answer, and have the same devices."""
    deployment = resolve(loaded)
    with Cluster(loaded, deployment) as cluster:
        cluster.connect(deployment.spec["members"])
        if cluster.unreachable:
            raise Refusal(*cluster.unreachable.values())
        answers = cluster.call(ops.hardware.given(device_vendors(), TOOL_SECONDS))
    sections = {host: hardware_section(host, found) for host, found in answers.items()}
    kinds = {host: _kind(section) for host, section in sections.items()}
    if len(set(kinds.values())) > 1:
        message = "the nodes differ: " + ", ".join(f"{host} has {kind}" for host, kind in kinds.items())
        raise Refusal(Finding("device-model", message, "Name nodes of one kind. Others can be another pool."))
    return min(sections.values(), key=lambda section: section.get("memory_mib", float("inf")))


def _kind(section: dict[str, Any]) -> str:
    return f"{section.get('devices_per_node', 1)} x {section['accelerator']}"


def hardware_section(host: str, found: NodeHardware) -> dict[str, Any]:
    """One node's `hardware`. It is the CPU if no vendor's tool is installed, but not if one fails."""
    devices = [device for reading in found["readings"] for device in reading["devices"]]
    for reading in found["readings"]:
        if not devices and reading["state"] != "missing":
            fix = "Mend the driver, or say what to use with --accelerator."
            message = f"{reading['tool']} is installed, but lists no device"
            raise Refusal(Finding("driver-broken", message, fix, node=host, detail=reading["complaint"]))
    if not devices:
        return {"accelerator": "cpu", "memory_mib": found["memory_total_mib"]}
    if len(names := {device["name"] for device in devices}) > 1:
        message = f"its devices differ: {', '.join(sorted(names))}"
        fix = "Choose one kind with --accelerator, and list its `devices` on the node."
        raise Refusal(Finding("device-model", message, fix, node=host))
    device = min(devices, key=lambda device: device["memory_total_mib"] or 0)
    # A part that shares the host's memory has no size of its own.
    memory_mib = device["memory_total_mib"] or found["memory_total_mib"]
    if part := catalog.identify(device["name"], memory_mib):
        smaller = {} if part.memory_mib and part.memory_mib <= memory_mib else {"memory_mib": memory_mib}
        return {"accelerator": part.id, "devices_per_node": len(devices), **smaller}
    described = {
        "accelerator": "-".join(name_words(device["name"])).lower(),
        "architecture": device["architecture"],
        "unified_memory": device["memory_total_mib"] is None,
        "devices_per_node": len(devices),
        "memory_mib": memory_mib,
    }
    return {key: value for key, value in described.items() if value}
