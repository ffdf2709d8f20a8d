"""amd-smi, or rocm-smi where that is all there is."""

from __future__ import annotations

import json
import re
from typing import TYPE_CHECKING, Any, Mapping

from orchestrator.node.preflight.read.tools import device, holder, number, outline, reading
from orchestrator.node.system.tools import ask, ask_all, find
from orchestrator.spec.nested import value_at

if TYPE_CHECKING:
    from orchestrator.spec.facts import Accelerators, Device, HoldingProcess

_BYTES = {"B": 1, "KB": 1 << 10, "MB": 1 << 20, "GB": 1 << 30}


def read(timeout_seconds: float, with_links: bool) -> Accelerators:
    found = _amd_smi(timeout_seconds, with_links)
    if found["state"] in ("missing", "broken") and find("rocm-smi"):
        older = _rocm_smi(timeout_seconds, with_links)
        found = older if older["devices"] or found["state"] == "missing" else found
    # The kernel's own amdgpu has no version, and shows the kernel's, which is another series.
    if not re.fullmatch(r"[\d.]+", str(found["driver"])):
        found["driver"] = None
    return found


def _count_as_hip(found: Accelerators, node_ids: Mapping[int, int | None]) -> Accelerators:
    """Renumber the devices. The tools count by PCI address, and HIP in the order of the driver's nodes."""
    gpus = found["devices"]
    ids = {gpu["index"]: node_id for gpu in gpus if (node_id := node_ids.get(gpu["index"])) is not None}
    if len(set(ids.values())) < len(gpus):
        for gpu in gpus:
            gpu["tool_index"] = None
        return found
    in_hip = {index: place for place, index in enumerate(sorted(ids, key=ids.__getitem__))}
    for gpu in gpus:
        gpu["index"] = in_hip[gpu["index"]]
    gpus.sort(key=lambda gpu: gpu["index"])
    if pairs := found["pcie_pairs"]:
        found["pcie_pairs"] = [sorted(in_hip.get(index, index) for index in pair) for pair in pairs]
    return found


def _amd_smi(timeout_seconds: float, with_links: bool) -> Accelerators:
    commands = {
        "static": "amd-smi static --asic --vram --driver --json",
        "memory": "amd-smi metric --mem-usage --json",
        # On its own, because a virtual function may not have this option.
        "ecc": "amd-smi metric --ecc --json",
        "list": "amd-smi list --json",
        "process": "amd-smi process --json",
    }
    if with_links:
        commands["links"] = "amd-smi topology --json"
    answers = ask_all(commands, timeout_seconds)
    tables = {name: parse_amd_smi(answer.out) for name, answer in answers.items()}
    gpus = []
    for index, static in tables["static"].items():
        memory = value_at(tables["memory"].get(index), "mem_usage")
        total = mib(value_at(static, "vram", "size")) or mib(value_at(memory, "total_vram"))
        gpu = device(
            index, str(value_at(static, "asic", "market_name")), total, mib(value_at(memory, "used_vram"))
        )
        gpu["architecture"] = _gfx(value_at(static, "asic", "target_graphics_version"))
        gpu["ecc_errors"] = number(value_at(tables["ecc"].get(index), "ecc", "total_uncorrectable_count"))
        gpu["health"] = "OK"
        gpu["holders"] = _holders(value_at(tables["process"].get(index), "process_list"))
        gpus.append(gpu)
    driver = value_at(next(iter(tables["static"].values()), None), "driver", "version")
    found = reading("amd-smi", answers["static"], gpus, driver)
    links = [
        (index, link["gpu"], link.get("link_type"))
        for index, entry in tables.get("links", {}).items()
        for link in entry.get("links", [])
    ]
    if any(kind in ("XGMI", "PCIE") for _, _, kind in links):
        found["pcie_pairs"] = [[one, other] for one, other, kind in links if one < other and kind != "XGMI"]
    return _count_as_hip(
        found, {index: number(entry.get("node_id")) for index, entry in tables["list"].items()}
    )


def parse_amd_smi(text: str) -> dict[int, dict[str, Any]]:
    """Each GPU's entry, from a bare list, from `gpu_data`, or from the text form."""
    document = _json_in(text)
    if document is None:
        sections = [(title, tree) for title, tree in outline(text) if re.fullmatch(r"GPU: \d+", title)]
        return {int(title.split()[1]): tree for title, tree in sections}
    entries = document.get("gpu_data", [document]) if isinstance(document, dict) else document
    return {int(entry["gpu"]): entry for entry in entries if number(value_at(entry, "gpu")) is not None}


def mib(amount: Any, unit: str = "MB") -> int | None:
    """Read MiB from {"value", "unit"}, "196592 MB" or a bare number. The tool's MB is MiB."""
    text = f"{amount.get('value')} {amount.get('unit')}" if isinstance(amount, dict) else str(amount)
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMG]?B)?", text)
    return int(float(match[1]) * _BYTES[match[2] or unit]) >> 20 if match else None


def _holders(processes: Any) -> list[HoldingProcess]:
    holders = []
    for entry in processes if isinstance(processes, list) else []:
        info = value_at(entry, "process_info")
        memory = mib(value_at(info, "memory_usage", "vram_mem"), "B")
        # Every process that has opened the driver is listed under every GPU.
        if (pid := number(value_at(info, "pid"))) and memory != 0:
            holders.append(holder(pid, str(info.get("name", "")), memory))
    return holders


def _rocm_smi(timeout_seconds: float, with_links: bool) -> Accelerators:
    options = "--showproductname --showmeminfo vram --showdriverversion --showpids"
    answer = ask(f"rocm-smi {options}{' --showtopotype' if with_links else ''} --json", timeout_seconds)
    gpus, driver, pairs = parse_rocm_smi(answer.out)
    found = reading("rocm-smi", answer, gpus, driver)
    found["pcie_pairs"] = pairs
    cards = _json_in(answer.out)
    node_ids = {gpu["index"]: number(value_at(cards, f"card{gpu['index']}", "Node ID")) for gpu in gpus}
    return _count_as_hip(found, node_ids)


def parse_rocm_smi(text: str) -> tuple[list[Device], str | None, list[list[int]] | None]:
    """The devices, the driver, and the pairs that only PCIe joins."""
    document = _json_in(text)
    sections = {
        name: {key.lower(): value for key, value in section.items()}
        for name, section in (document.items() if isinstance(document, dict) else [])
        if isinstance(section, dict)
    }
    system = sections.get("system", {})
    gpus = []
    for name, card in sections.items():
        if re.fullmatch(r"card\d+", name):
            total, used = (mib(card.get(f"vram total {kind}memory (b)"), "B") for kind in ("", "used "))
            gpu = device(int(name[4:]), card.get("card series") or card.get("device name", ""), total, used)
            gpu["architecture"] = _gfx(card.get("gfx version"))
            gpu["health"] = "OK"
            # The tool does not say which device a process uses, and so not how much of each.
            gpu["holders"] = [
                holder(int(key[3:]), value.partition(",")[0])
                for key, value in system.items()
                if re.fullmatch(r"pid\d+", key) and (used or 0) > 1024
            ]
            gpus.append(gpu)
    links = {
        (int(match[1]), int(match[2])): kind
        for key, kind in system.items()
        if (match := re.search(r"link type between drm devices (\d+) and (\d+)", key))
    }
    pairs = [list(pair) for pair, kind in links.items() if kind != "XGMI"] if links else None
    return sorted(gpus, key=lambda gpu: gpu["index"]), system.get("driver version"), pairs


def _gfx(version: Any) -> str | None:
    """Spell an architecture as usual. Some releases print gfx9010 for gfx90a, and gfx11001 for gfx1101."""
    if match := re.fullmatch(r"gfx(9|1[0-2])0?(\d)(\d\d)", str(version)):
        return f"gfx{match[1]}{match[2]}{int(match[3]):x}"
    return version if re.fullmatch(r"gfx[\da-f]+", str(version)) else None


def _json_in(text: str) -> Any:
    """Find the JSON among the warnings that both tools print around it."""
    for start in re.finditer(r"^[\[{]", text, re.MULTILINE):
        try:
            return json.JSONDecoder().raw_decode(text, start.start())[0]
        except ValueError:
            continue
    return None
