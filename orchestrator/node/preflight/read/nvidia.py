"""nvidia-smi."""

from __future__ import annotations

import csv
import glob
import os
import re
from typing import TYPE_CHECKING, Any

from orchestrator.node.preflight.read.tools import device, holder, number, outline, pcie_pairs, reading
from orchestrator.node.system.tools import ask, ask_all, text_of
from orchestrator.spec.nested import value_at
from orchestrator.spec.vendor import IMEX_CHANNELS

if TYPE_CHECKING:
    from orchestrator.spec.facts import Accelerators, Device, HoldingProcess

FIELDS = (
    "index,name,pci.bus_id,driver_version,compute_cap,memory.total,memory.used,mig.mode.current,"
    "ecc.errors.uncorrected.volatile.total,remapped_rows.pending,remapped_rows.failure,"
    "fabric.state,fabric.status"
)
SWITCHES = "/proc/driver/nvidia-nvswitch/devices"
_LOST = re.compile(r"Unknown Error|GPU is lost|requires reset|ERR!", re.IGNORECASE)


def read(timeout_seconds: float, with_links: bool) -> Accelerators:
    commands = {"gpus": f"nvidia-smi --query-gpu={FIELDS} --format=csv"}
    if with_links:
        commands["links"] = "nvidia-smi topo -m"
    answers = ask_all(commands, timeout_seconds)
    answer = answers["gpus"]
    rows = parse_csv(answer.out)
    if "not a valid field" in answer.out + answer.err:
        # An older driver refuses the whole query. Its long report is slower, but has what it knows.
        answer = ask("nvidia-smi -q", timeout_seconds)
        rows = parse_report(answer.out)
    found = reading("nvidia-smi", answer, devices(rows), rows[0].get("driver_version") if rows else None)
    if not rows:
        return found
    lost = re.findall(r"Unable to determine the device handle.*", answer.out + answer.err)
    found["complaint"] = "\n".join(lost) or None
    found["pcie_pairs"] = pcie_pairs(answers["links"].out) if with_links else None
    if any(gpu["memory_used_mib"] != 0 for gpu in found["devices"]):
        query = "nvidia-smi --query-compute-apps=gpu_bus_id,pid,process_name,used_gpu_memory --format=csv"
        held = parse_processes(ask(query, timeout_seconds).out)
        for row, gpu in zip(rows, found["devices"]):
            gpu["holders"] = held.get(row.get("pci.bus_id", ""), [])
    if any(gpu["mig"] for gpu in found["devices"]):
        found["mig_slices"] = count_slices(ask("nvidia-smi -L", timeout_seconds).out)
    # An A100 reports no fabric state, with or without its fabric manager.
    if not any(gpu["fabric"] for gpu in found["devices"]) and os.path.isdir(SWITCHES):
        found["switch_unmanaged"] = bool(os.listdir(SWITCHES)) and not _runs("nv-fabricmanager")
    found["imex_channels"] = sorted(glob.glob(f"{IMEX_CHANNELS}/channel*"))
    found["imex_daemon"] = bool(found["imex_channels"]) and _runs("nvidia-imex")
    return found


def parse_csv(text: str) -> list[dict[str, str]]:
    """Rows by field name. Warnings, which may stand before or among them, have other widths."""
    lines = [line for line in text.splitlines() if "," in line and not line.startswith("WARNING")]
    header, *rows = list(csv.reader(lines, skipinitialspace=True)) or [[]]
    fields = [name.partition(" [")[0].strip() for name in header]
    return [dict(zip(fields, map(str.strip, row))) for row in rows if len(row) == len(fields)]


def parse_report(text: str) -> list[dict[str, str]]:
    """`nvidia-smi -q`, as the rows that a query would have given."""
    driver = re.search(r"^Driver Version\s*: (\S+)", text, re.MULTILINE)
    gpus = [(title, tree) for title, tree in outline(text) if re.fullmatch(r"GPU [\dA-Fa-f:.]+", title)]
    rows = []
    for index, (title, tree) in enumerate(gpus):
        volatile = value_at(tree, "ecc errors", "volatile") or {}
        counts = [number(count) for name, count in volatile.items() if "uncorrectable" in name]
        known = [count for count in counts if count is not None]
        row: dict[str, Any] = {
            "index": index,
            "name": tree.get("product name"),
            "pci.bus_id": title.split()[1],
            "driver_version": driver and driver[1],
            "memory.total": value_at(tree, "fb memory usage", "total"),
            "memory.used": value_at(tree, "fb memory usage", "used"),
            "mig.mode.current": value_at(tree, "mig mode", "current"),
            "ecc.errors.uncorrected.volatile.total": sum(known) if known else None,
            "remapped_rows.pending": value_at(tree, "remapped rows", "pending"),
            "remapped_rows.failure": value_at(tree, "remapped rows", "remapping failure occurred"),
            "fabric.state": value_at(tree, "fabric", "state"),
            "fabric.status": value_at(tree, "fabric", "status"),
        }
        rows.append({field: str(value) for field, value in row.items() if value is not None})
    return rows


def devices(rows: list[dict[str, str]]) -> list[Device]:
    gpus = []
    for place, row in enumerate(rows):
        index = number(row.get("index"))
        total, used = number(row.get("memory.total")), number(row.get("memory.used"))
        gpu = device(place if index is None else index, row.get("name", ""), total, used)
        lost = _LOST.search(" ".join(value for field, value in row.items() if field != "fabric.status"))
        gpu["health"] = lost[0] if lost else "OK"
        gpu["architecture"] = row["compute_cap"] if number(row.get("compute_cap")) else None
        gpu["ecc_errors"] = number(row.get("ecc.errors.uncorrected.volatile.total"))
        gpu["mig"] = row.get("mig.mode.current") == "Enabled"
        if row.get("remapped_rows.failure") in ("Yes", "1"):
            gpu["row_remapping"] = "failed"
        elif row.get("remapped_rows.pending") in ("Yes", "1"):
            gpu["row_remapping"] = "pending"
        state = row.get("fabric.state", "N/A").strip("[]")
        if state not in ("N/A", "Not Supported"):
            gpu["fabric"] = f"{state}, {row.get('fabric.status', 'N/A').strip('[]')}"
        gpus.append(gpu)
    return gpus


def parse_processes(text: str) -> dict[str, list[HoldingProcess]]:
    """The processes on each GPU, by its bus id."""
    held: dict[str, list[HoldingProcess]] = {}
    for row in parse_csv(text):
        if pid := number(row.get("pid")):
            process = holder(pid, row.get("process_name", ""), number(row.get("used_gpu_memory")))
            held.setdefault(row.get("gpu_bus_id", ""), []).append(process)
    return held


def count_slices(text: str) -> int:
    """How many MIG slices `nvidia-smi -L` shows."""
    return len(re.findall(r"^\s*MIG ", text, re.MULTILINE))


def _runs(program: str) -> bool:
    """Whether a program runs. The kernel keeps 15 characters of a program's name."""
    pids = filter(str.isdigit, os.listdir("/proc"))
    return any(text_of(f"/proc/{pid}/comm").strip() == program[:15] for pid in pids)
