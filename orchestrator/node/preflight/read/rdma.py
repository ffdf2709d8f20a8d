"""InfiniBand and RoCE ports."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.node.preflight.read.tools import outline
from orchestrator.node.system.commands import TIMED_OUT
from orchestrator.node.system.tools import ask, text_of

if TYPE_CHECKING:
    from orchestrator.spec.facts import RdmaPort


def read(timeout_seconds: float) -> list[RdmaPort] | None:
    answer = ask("ibstat", timeout_seconds)
    if answer.status == TIMED_OUT:
        return None
    # ibstat is in a package of diagnostics that many nodes lack.
    return parse_ibstat(answer.out) or from_sysfs(Path("/sys/class/infiniband"))


def parse_ibstat(text: str) -> list[RdmaPort]:
    return [
        {
            "adapter": title.split("'")[1],
            "state": port.get("state", ""),
            "physical_state": port.get("physical state", ""),
        }
        for title, tree in outline(text)
        if title.startswith("CA '")
        for name, port in tree.items()
        if name.startswith("port ") and isinstance(port, dict)
    ]


def from_sysfs(folder: Path) -> list[RdmaPort]:
    def value(port: Path, name: str) -> str:
        """A port's file, without the number before a state such as "4: ACTIVE"."""
        return text_of(str(port / name)).rpartition(":")[2].strip()

    return [
        {
            "adapter": port.parent.parent.name,
            "state": value(port, "state").capitalize(),
            "physical_state": value(port, "phys_state"),
        }
        for port in sorted(folder.glob("*/ports/*"))
    ]
