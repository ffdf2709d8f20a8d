"""hccn_tool: the network port that each Ascend chip has to itself."""

from __future__ import annotations

import re
from functools import partial
from typing import TYPE_CHECKING

from orchestrator.node.system.tools import ask, text_of, together

if TYPE_CHECKING:
    from orchestrator.spec.facts import Chip

CONFIGURATION = "/etc/hccn.conf"


def read(indexes: list[int], timeout_seconds: float) -> list[Chip]:
    # The tool answers only root. The file at least has the addresses.
    configured = parse_configuration(text_of(CONFIGURATION))
    chips: list[Chip] = [
        {"index": index, "address": configured.get(index), "link": None, "health": None} for index in indexes
    ]

    def fill_in(chip: Chip) -> None:
        def get(what: str) -> str:
            answer = ask(f"hccn_tool -i {chip['index']} -{what} -g", timeout_seconds)
            return answer.out + answer.err

        if (address := parse_address(get("ip"))) is not None:
            chip["address"] = address
        chip["link"] = parse_status(get("link"))
        chip["health"] = parse_status(get("net_health"))

    together({chip["index"]: partial(fill_in, chip) for chip in chips}, timeout_seconds)
    return [chip.copy() for chip in chips]


def ping(index: int, address: str, timeout_seconds: float) -> bool | None:
    return parse_ping(ask(f"hccn_tool -i {index} -ping -g address {address}", timeout_seconds).out)


def parse_address(text: str) -> str | None:
    if match := re.search(r"^ipaddr: *([\d.]+)", text, re.MULTILINE):
        return match[1]
    return "" if "no ip was preset" in text else None


def parse_status(text: str) -> str | None:
    """Read a port's status. None for Init, which it shows until it has an address to probe."""
    match = re.search(r"status: *(\w.*)", text)
    return match[1].strip() if match and match[1].strip() != "Init" else None


def parse_ping(text: str) -> bool | None:
    match = re.search(r"packets transmitted, *(\d+) received", text)
    return int(match[1]) > 0 if match else None


def parse_configuration(text: str) -> dict[int, str]:
    pairs = re.findall(r"^address_(\d+)=([\d.]+)", text, re.MULTILINE)
    return {int(index): address for index, address in pairs}
