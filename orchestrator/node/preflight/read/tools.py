"""What the readers have in common."""

from __future__ import annotations

import re
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast

from orchestrator.node.system.commands import TIMED_OUT, CommandResult
from orchestrator.node.system.tools import find

if TYPE_CHECKING:
    from orchestrator.spec.facts import Accelerators, Device, HoldingProcess
    from orchestrator.spec.vendor import Vendor


def read_devices(vendor: Vendor, timeout_seconds: float, with_links: bool) -> Accelerators | None:
    """Call `read` in the vendor's own reader. None if it has no devices."""
    if vendor["reader"] is None:
        return None
    reader = import_module(f".{vendor['reader']}", __package__)
    return cast("Accelerators", reader.read(timeout_seconds, with_links))


def number(cell: object) -> int | None:
    """The whole number that a cell starts with. Tools have many spellings of "not available"."""
    match = re.match(r"\s*(\d+)(?![\dx])", str(cell))
    return int(match[1]) if match else None


def outline(text: str) -> list[tuple[str, dict[str, Any]]]:
    """Indented `Key : value` text: each unindented line, with the tree below it under lower-case keys."""
    sections: list[tuple[str, dict[str, Any]]] = []
    stack: list[tuple[int, dict[str, Any]]] = []
    for line in filter(str.strip, text.splitlines()):
        depth = len(line) - len(line.lstrip())
        below: dict[str, Any] = {}
        stack = [level for level in stack if level[0] < depth]
        if stack:
            key, _, value = (part.strip() for part in line.partition(":"))
            stack[-1][1].setdefault(key.lower(), value or below)
        else:
            sections.append((line.strip(), below))
        stack.append((depth, below))
    return sections


def pcie_pairs(matrix: str) -> list[list[int]] | None:
    """The pairs of devices that only PCIe joins, from the topology matrix of nvidia-smi or npu-smi."""
    rows = re.findall(r"^\s*(?:GPU|NPU|Phy-ID)(\d+)\s+(.*\bX\b.*)", matrix, re.MULTILINE)
    indexes = [int(index) for index, _ in rows]
    pairs = [
        [int(index), other]
        for index, cells in rows
        for other, link in zip(indexes, cells.split())
        if int(index) < other and not link.startswith(("NV", "HCCS", "SIO", "UB"))
    ]
    return pairs if rows else None


def device(index: int, name: str, total_mib: int | None, used_mib: int | None) -> Device:
    return {
        "index": index,
        "tool_index": index,
        "name": name,
        "architecture": None,
        "memory_total_mib": total_mib,
        "memory_used_mib": used_mib,
        "health": None,
        "ecc_errors": None,
        "row_remapping": None,
        "mig": False,
        "fabric": None,
        "holders": [],
    }


def holder(pid: int, name: str, memory_mib: int | None = None) -> HoldingProcess:
    return {"pid": pid, "name": name, "memory_mib": memory_mib, "container": None, "ours": False}


def reading(tool: str, answer: CommandResult, devices: list[Device], driver: str | None) -> Accelerators:
    """Sum up a tool's answer. One that lists nothing is broken: each says so on a node with no devices."""
    said = "\n".join(f"{answer.out}\n{answer.err}".strip().splitlines()[-6:])[:1000]
    found: Accelerators = {
        "tool": tool,
        "state": "read",
        "complaint": None,
        "driver": driver,
        "devices": devices,
        "pcie_pairs": None,
        "mig_slices": 0,
        "switch_unmanaged": False,
        "imex_channels": [],
        "imex_daemon": False,
    }
    if not devices:
        found["complaint"] = said or f"exit status {answer.status}"
        found["state"] = "hung" if answer.status == TIMED_OUT else "broken" if find(tool) else "missing"
    return found
