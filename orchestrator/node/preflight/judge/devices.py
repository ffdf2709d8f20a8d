"""The accelerators: the right ones, sound, joined and free."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Callable, TypeVar

from orchestrator.node.preflight.judge.verdict import TIMEOUT, Verdict, listed, named
from orchestrator.spec.requirements import Requirements
from orchestrator.spec.text import binary_size_text, counted
from orchestrator.spec.vendor import IMEX_CHANNELS, name_words

if TYPE_CHECKING:
    from orchestrator.spec.facts import Device

T = TypeVar("T")

# Totals move a little with the driver and the board.
MEMORY_TOLERANCE = 0.03
# Less than this is a monitoring agent or a display, and not worth a word.
NOTICEABLE_MIB = 1024
FABRIC_READY = "Completed, Success"


def check_presence(verdict: Verdict) -> bool:
    """Check that the profile's devices are there. False if unreadable, which leaves their checks unknown."""
    needs = verdict.needs
    if not (verdict.begin("devices", "accelerators") and _tool_works(verdict)):
        verdict.mark("health", "idle", "driver", "links", decided=False)
        return False
    found = verdict.facts["accelerators"]
    count = len(found["devices"])
    shown = f"{found['tool']} shows {counted(count, 'device')}"
    fix = "Find the missing ones (dmesg, lspci), or correct hardware.devices_per_node and the node's devices."
    if absent := sorted(set(verdict.indexes) - {device["index"] for device in found["devices"]}):
        message = (
            f"{shown}; the deployment needs {len(verdict.indexes)}, and lacks {listed('device', absent)}"
        )
        verdict.add("devices", "device-count", message, fix)
    elif count < needs["devices_per_node"]:
        verdict.add("devices", "device-count", f"{shown}, not {needs['devices_per_node']}", fix, "warning")
    other_models = _devices_by(verdict, lambda device: "" if _is_model(verdict, device) else device["name"])
    for name, which in other_models.items():
        message = f"{which}: {name}, but the profile is for {needs['accelerator']}"
        fix = f"Use other nodes, or in the profile set {_description(verdict, name)}"
        verdict.add("devices", "device-model", message, fix)
    if which := _devices_where(verdict, lambda device: _total_mib(verdict, device) is None):
        verdict.unknown("devices", f"{found['tool']} gives no memory size for {which}")
    least = (needs["memory_mib"] or 0) * (1 - MEMORY_TOLERANCE)
    totals = _devices_by(verdict, lambda device: _is_model(verdict, device) and _total_mib(verdict, device))
    for total, which in totals.items():
        if total and total < least:
            message = f"{which}: {total} MiB of memory, but the profile counts on {needs['memory_mib']}"
            fix = (
                f"Use other nodes, or set hardware.memory_mib to {total} and see what `m3deploy fit` allows."
            )
            verdict.add("devices", "device-memory", message, fix)
    return True


def _total_mib(verdict: Verdict, device: Device) -> int | None:
    if verdict.needs.get("unified_memory") and "machine" in verdict.facts:
        return verdict.facts["machine"]["memory_total_mib"]
    return device["memory_total_mib"]


def _description(verdict: Verdict, name: str) -> str:
    """The `hardware` section for the node's devices of this name, whether the catalog has them or not."""
    devices = [device for device in verdict.facts["accelerators"]["devices"] if device["name"] == name]
    part, size = devices[0], devices[0]["memory_total_mib"]
    # A part that shares the host's memory has no size of its own.
    is_unified = size is None and "machine" in verdict.facts
    keys = {
        "accelerator": "-".join(name_words(name)).lower(),
        "architecture": part["architecture"] and json.dumps(part["architecture"]),
        "memory_mib": verdict.facts["machine"]["memory_total_mib"] if is_unified else size,
        "unified_memory": is_unified and "true",
        "devices_per_node": len(devices),
    }
    return "hardware: {" + ", ".join(f"{key}: {value}" for key, value in keys.items() if value) + "}"


def _tool_works(verdict: Verdict) -> bool:
    found = verdict.facts["accelerators"]
    tool, said = found["tool"], found["complaint"]
    if found["state"] == "missing":
        fix = f"Install {verdict.vendor['package']}, or correct hardware.accelerator."
        verdict.add("devices", "driver-missing", f"{tool} is not installed", fix)
    elif found["state"] == "hung":
        verdict.mark("devices", decided=False)
        message = (
            f"the devices are unknown: {tool} gave no answer in {verdict.needs['tool_timeout_seconds']} s"
        )
        fix = "Look for a stuck driver in dmesg. If it is only slow, raise preflight.tool_timeout_seconds."
        verdict.add("devices", TIMEOUT, message, fix)
    elif found["state"] == "broken" and "version mismatch" in str(said):
        message = "the driver is broken: its kernel module and its libraries are of different versions"
        fix = "Reboot, so that the upgraded kernel module is loaded."
        verdict.add("devices", "driver-mismatch", message, fix, detail=said)
    elif found["state"] == "broken":
        message = f"the driver is broken or closed to this account: {tool} cannot list the devices"
        fix = "Check that the driver is loaded (dmesg). If the tool works as root, set ssh.become: true."
        verdict.add("devices", "driver-broken", message, fix, detail=said)
    return found["state"] == "read"


def _is_model(verdict: Verdict, device: Device) -> bool:
    needs = verdict.needs
    if device["architecture"] and (verdict.vendor["known_by"] == "architecture" or needs.get("is_described")):
        return device["architecture"] == needs["architecture"]
    return any(set(name_words(name)) <= set(name_words(device["name"])) for name in needs["names"])


def check_numbers(verdict: Verdict) -> None:
    """Warn if the deployment uses part of a node, and the tool numbers those devices differently."""
    found, used = verdict.facts["accelerators"], _used(verdict)
    if len(used) == len(found["devices"]):
        return
    if any(device["tool_index"] is None for device in used):
        reason = f"{found['tool']} does not say in which order the engine counts the devices"
        verdict.unknown("devices", reason, "Upgrade the tool, or use the whole node.")
    elif {device["tool_index"] for device in used} != {device["index"] for device in used}:
        shown = ", ".join(str(device["tool_index"]) for device in used)
        message = f"{found['tool']} shows {listed('device', (device['index'] for device in used))} as {shown}"
        fix = "The node's `devices` count as the engine does. Change them if you meant the tool's numbers."
        verdict.add("devices", "device-numbers", message, fix, "warning")


def check_health(verdict: Verdict) -> None:
    verdict.begin("health")
    found = verdict.facts["accelerators"]
    repair = "Read the device's errors in dmesg and the vendor's tool; reboot, and replace it if they return."
    if found["complaint"]:
        verdict.add(
            "health", "device-unhealthy", "the driver has lost a device", repair, detail=found["complaint"]
        )
    unhealthy = _devices_by(verdict, lambda device: device["health"] != "OK" and device["health"])
    for word, which in unhealthy.items():
        message = f"{which}: {found['tool']} reports {word}"
        verdict.add(
            "health", "device-unhealthy", message, repair, "warning" if word == "Warning" else "error"
        )
    reset = "Reset the device or reboot once. If the errors return, replace it."
    for count, which in _devices_by(verdict, lambda device: device["ecc_errors"]).items():
        verdict.add("health", "ecc", f"{which}: {counted(count or 0, 'uncorrectable ECC error')}", reset)
    for state, which in _devices_by(verdict, lambda device: device["row_remapping"]).items():
        what = "has failed" if state == "failed" else "waits for a reset"
        verdict.add("health", "ecc", f"{which}: the remapping of faulty memory {what}", reset)
    if which := _devices_where(verdict, lambda device: device["mig"]):
        slices = f" (the node has {found['mig_slices']} slices)" if found["mig_slices"] else ""
        fix = "Switch it off with `nvidia-smi -i INDEX -mig 0`, and reset the GPU."
        verdict.add("health", "mig", f"{which}: MIG is on{slices}, and engines need whole GPUs", fix)
    if which := _devices_where(verdict, lambda device: device["health"] is None):
        verdict.unknown("health", f"{found['tool']} does not give the health of {which}")
    which = _devices_where(verdict, lambda device: device["ecc_errors"] is None)
    if which and verdict.vendor["counts_ecc"]:
        verdict.unknown("health", f"{found['tool']} gives no ECC error count for {which}")


def check_links(verdict: Verdict) -> None:
    found = verdict.facts["accelerators"]
    fix = "Install and start nvidia-fabricmanager, in the driver's own version (on NVL72 racks, check NMX)."
    if any(device["fabric"] for device in found["devices"]):
        verdict.begin("links")
    states = _devices_by(verdict, lambda device: device["fabric"] != FABRIC_READY and device["fabric"])
    for state, which in states.items():
        verdict.add("links", "fabric-manager", f"{which}: the NVSwitch fabric is not ready ({state})", fix)
    if found["switch_unmanaged"]:
        verdict.begin("links")
        verdict.add("links", "fabric-manager", "the node has NVSwitches, but no fabric manager runs", fix)
    width = verdict.needs["tensor_parallel"]
    groups = [
        set(server["devices"][first : first + width])
        for server in verdict.engines
        for first in range(0, len(server["devices"]), width)
    ]
    if all(len(group) < 2 for group in groups):
        return
    verdict.begin("links")
    if found["pcie_pairs"] is None:
        verdict.unknown("links", f"{found['tool']} does not say how the devices are joined")
    elif slow := [pair for pair in found["pcie_pairs"] if any(group.issuperset(pair) for group in groups)]:
        message = (
            f"tensor parallelism would run over PCIe alone, as between devices {slow[0][0]} and {slow[0][1]}"
        )
        fix = (
            "Expect low throughput, or keep parallel.tensor within linked devices and use parallel.pipeline."
        )
        verdict.add("links", "pcie-only", message, fix, "warning")


def check_imex(verdict: Verdict) -> None:
    if not (verdict.spans_nodes and verdict.needs["imex"]):
        return
    verdict.begin("links")
    found, container = verdict.facts["accelerators"], verdict.engines[0]["container"]
    # A process takes whichever channel the node has.
    wanted = [path for path in container["devices"] if path.startswith(IMEX_CHANNELS)] if container else []
    absent = [path for path in wanted if path not in found["imex_channels"]]
    otherwise = "To do without NVLink between nodes, set NCCL_MNNVL_ENABLE to 0 in engine.env."
    if absent or not found["imex_channels"]:
        message = f"the node has no IMEX channel at {', '.join(absent) or IMEX_CHANNELS}, which NCCL needs"
        fix = (
            "Make it (the nvidia module's NVreg_CreateImexChannel0=1), or name the node's own in"
            f" engine.env.NVIDIA_IMEX_CHANNELS. {otherwise}"
        )
        verdict.add("links", "imex", message, fix)
    elif not found["imex_daemon"]:
        fix = f"List the nodes in /etc/nvidia-imex/nodes_config.cfg, and start nvidia-imex. {otherwise}"
        verdict.add("links", "imex", "the IMEX daemon, which NCCL needs, does not run", fix)


def check_idle(verdict: Verdict) -> None:
    if not verdict.begin("idle", "claims", "owners"):
        return
    fix = "Stop what holds them, or choose others with the node's `devices`. m3deploy never stops it for you."
    own: set[int] = set()
    claimed: set[int] = set()
    for claim in verdict.facts["claims"]:
        shared = sorted(set(claim["devices"]) & set(verdict.indexes))
        if claim["deployment"] == verdict.deployment["name"]:
            own.update(shared if verdict.facts.get("serving") else ())
        elif shared:
            claimed.update(shared)
            message = f"{listed('device', shared)}: held by the deployment {claim['deployment']}"
            verdict.add("idle", "gpu-busy", message, fix)
    if verdict.needs.get("unified_memory") and "machine" in verdict.facts:
        if not (own or claimed):
            _check_host_idle(verdict, fix)
    else:
        _check_device_memory(verdict, own, claimed, fix)


def _check_device_memory(verdict: Verdict, own: set[int], claimed: set[int], fix: str) -> None:
    """Report what others hold of each device that no other deployment has `claimed`."""
    idle_mib = verdict.vendor["idle_mib"]
    busy: dict[tuple[str, bool], dict[int, int]] = {}
    unknown = []
    for device in _used(verdict):
        if device["index"] in claimed:
            continue
        others = [holder for holder in device["holders"] if not holder["ours"]]
        held_mib = _held_by_others(device, idle_mib, device["index"] in own)
        if held_mib is None or device["memory_total_mib"] is None:
            unknown.append(device["index"])
        elif held_mib >= NOTICEABLE_MIB:
            who = "; ".join(dict.fromkeys(map(named, others))) or "a process that the tool does not list"
            blocks = held_mib > spare_mib(verdict.needs, device)
            busy.setdefault((who, blocks), {})[device["index"]] = held_mib
    for (who, blocks), held in busy.items():
        amount = f"{'up to ' if len(held) > 1 else ''}{binary_size_text(max(held.values()) << 20)}"
        left = "too little" if blocks else "enough"
        share = f"which leaves {left} for a memory fraction of {verdict.needs['memory_fraction']:g}"
        message = f"{listed('device', held)}: {amount} held by {who}, {share}"
        verdict.add("idle", "gpu-busy", message, fix, "error" if blocks else "warning")
    if unknown:
        verdict.unknown("idle", f"it is not shown how much of {listed('device', unknown)} others hold")


def _check_host_idle(verdict: Verdict, fix: str) -> None:
    """Check the host's available memory, which with unified memory is what the engine finds free."""
    available, fraction = verdict.facts["machine"]["memory_available_mib"], verdict.needs["memory_fraction"]
    total = verdict.needs["memory_mib"] or verdict.facts["machine"]["memory_total_mib"]
    if available is not None and available < total * fraction:
        left = f"{binary_size_text(available << 20)} of the memory that host and device share is available"
        verdict.add("idle", "gpu-busy", f"{left}, too little for a memory fraction of {fraction:g}", fix)


def spare_mib(needs: Requirements, device: Device) -> float:
    """How much of a device others can hold, and leave the engine its fraction."""
    usable_mib = (device["memory_total_mib"] or 0) - needs["vendor"]["idle_mib"]
    return usable_mib * (1 - needs["memory_fraction"])


def _held_by_others(device: Device, idle_mib: int, runs_ours: bool) -> int | None:
    sizes = [holder["memory_mib"] for holder in device["holders"] if not holder["ours"]]
    if runs_ours or len(sizes) < len(device["holders"]):
        # What no process is charged with is taken to be our own server's.
        return None if None in sizes else sum(filter(None, sizes))
    used = device["memory_used_mib"]
    return None if used is None else max(used - idle_mib, sum(filter(None, sizes)))


def _used(verdict: Verdict) -> list[Device]:
    return [
        device for device in verdict.facts["accelerators"]["devices"] if device["index"] in verdict.indexes
    ]


def _devices_by(verdict: Verdict, trait: Callable[[Device], T]) -> dict[T, str]:
    """Group the deployment's devices by a trait, and name each group in words. Empty values are skipped."""
    groups: dict[T, list[int]] = {}
    for device in _used(verdict):
        if value := trait(device):
            groups.setdefault(value, []).append(device["index"])
    return {value: listed("device", indexes) for value, indexes in groups.items()}


def _devices_where(verdict: Verdict, test: Callable[[Device], bool]) -> str:
    """Name in words the deployment's devices that pass a test. Empty if none does."""
    return _devices_by(verdict, test).get(True, "")
