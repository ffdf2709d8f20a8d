"""npu-smi."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from orchestrator.node.preflight.read.tools import device, holder, number, pcie_pairs, reading
from orchestrator.node.system.tools import ask_all, text_of

if TYPE_CHECKING:
    from orchestrator.spec.facts import Accelerators, Device

VERSION_FILE = "/usr/local/Ascend/driver/version.info"


def read(timeout_seconds: float, with_links: bool) -> Accelerators:
    commands = {"chips": "npu-smi info", **({"links": "npu-smi info -t topo"} if with_links else {})}
    answers = ask_all(commands, timeout_seconds)
    chips, version = parse(answers["chips"].out)
    found = reading("npu-smi", answers["chips"], chips, parse_version(text_of(VERSION_FILE)) or version)
    found["pcie_pairs"] = pcie_pairs(answers["links"].out) if with_links else None
    return found


def parse(text: str) -> tuple[list[Device], str | None]:
    """Read the devices and the driver from `npu-smi info`, by its bars: each release has its own widths."""
    upper, lower = [*re.split(r"^.*Process id.*$", text, maxsplit=1, flags=re.MULTILINE), ""][:2]
    rows = [cells for cells in _rows(upper) if len(cells) >= 3]
    chips: dict[tuple[str, str], Device] = {}
    for first, second in zip(rows, rows[1:]):
        # A chip is two rows: "card name | health | ...", then "chip [device] | bus | ... used / total".
        named = re.fullmatch(r"(\d+)\s+(\S*[A-Za-z]\S*)", " ".join(first[:-2]))
        ids = " ".join(second[:-2]).split()
        if not named or not all(map(str.isdigit, ids)):
            continue
        used, total = [("", ""), *re.findall(r"(\S+?)\s*/\s*(\S+)", second[-1])][-1]
        chip = device(int(ids[1] if len(ids) > 1 else named[1]), named[2], number(total), number(used))
        chip["health"] = None if first[-2].upper() in ("UNKNOWN", "NA") else first[-2]
        chips[named[1], ids[0] if ids else "0"] = chip
    for cells in _rows(lower):
        if len(cells) >= 4 and cells[1].isdigit():
            card, place = [*cells[0].split(), "0"][:2]
            if (card, place) in chips:
                chips[card, place]["holders"].append(holder(int(cells[1]), cells[2], number(cells[3])))
    version = re.search(r"Version: *(\S+)", text)
    return list(chips.values()), version[1] if version else None


def parse_version(text: str) -> str | None:
    match = re.search(r"^Version=(\S+)", text, re.MULTILINE)
    return match[1] if match else None


def _rows(text: str) -> list[list[str]]:
    lines = (line.strip() for line in text.splitlines())
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines if line.startswith("|")]
