"""cnmon."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from orchestrator.node.preflight.read.tools import device, holder, number, reading
from orchestrator.node.system.tools import ask

if TYPE_CHECKING:
    from orchestrator.spec.facts import Accelerators, Device

_CARD = re.compile(
    r"^\| *(?P<index>\d+) +\S+ +(?P<name>MLU\S*)[^|]*\|[^|]*\|[^|]*?(?P<ecc>\S+) *\|\s*\n"
    r"\|[^|]*\| *(?P<used>\S+) *MiB */ *(?P<total>\S+) *MiB",
    re.MULTILINE,
)
_PROCESS = re.compile(r"^\| *(\d+) +\S+ +(\d+) +(\S+).*?(\d+) *MiB *\|", re.MULTILINE)


def read(timeout_seconds: float, with_links: bool) -> Accelerators:
    answer = ask("cnmon", timeout_seconds)
    return reading("cnmon", answer, *parse(answer.out))


def parse(text: str) -> tuple[list[Device], str | None]:
    upper, _, lower = text.partition("Processes:")
    cards = {}
    for match in _CARD.finditer(upper):
        card = device(int(match["index"]), match["name"], number(match["total"]), number(match["used"]))
        card["ecc_errors"] = number(match["ecc"])
        card["health"] = "OK"
        cards[match["index"]] = card
    for index, pid, name, memory in _PROCESS.findall(lower):
        if index in cards:
            cards[index]["holders"].append(holder(int(pid), name, int(memory)))
    driver = re.search(r"Driver v?(\d\S*)", upper)
    return list(cards.values()), driver[1] if driver else None
