"""Nodes whose engines talk to each other: each one's own end of the fabric, and what lies between them."""

from __future__ import annotations

import ipaddress
import re
from typing import TYPE_CHECKING, Literal, Mapping

from orchestrator.node.preflight.judge.verdict import Verdict, listed
from orchestrator.spec.deployment import is_paired
from orchestrator.spec.placeholders import NODE_FACT

if TYPE_CHECKING:
    from orchestrator.spec.facts import Calls, FabricFacts, Facts

CHOOSE = "Set the node's fabric_address or fabric_interface to the network that the engines' nodes share."


def check_fabric(verdict: Verdict) -> None:
    fabric = verdict.facts["fabric"]
    if fabric["fault"]:
        verdict.include("fabric", [fabric["fault"]])
    elif _is_loopback(fabric["address"]):
        message = f"the fabric address is {fabric['address']}, so other nodes would dial themselves"
        verdict.add("fabric", "network-interface", message, CHOOSE)
    elif fabric["address"] not in fabric["interfaces"].get(fabric["interface"], []):
        message = f"{fabric['interface']} does not carry the fabric address {fabric['address']}"
        verdict.add("fabric", "network-interface", message, CHOOSE)
    if verdict.spans_nodes:
        _check_names(verdict, fabric)
    if verdict.vendor["network"] == "hccn":
        _check_chips(verdict, fabric)
    elif verdict.vendor["network"] == "rdma":
        _check_rdma(verdict, fabric)


def _check_names(verdict: Verdict, fabric: FabricFacts) -> None:
    env = verdict.engines[0]["env"]
    for variable, value in env.items():
        if not variable.endswith("_SOCKET_IFNAME") or NODE_FACT.search(value) or value.startswith("^"):
            continue
        if value == fabric["interface"]:
            continue
        # NCCL and its relatives take prefixes; Gloo takes whole names.
        exact = value.startswith("=") or variable.startswith("GLOO")
        names = value.lstrip("=").split(",")
        usable = [name for name, held in fabric["interfaces"].items() if not all(map(_is_loopback, held))]
        if not any(name in names if exact else name.startswith(tuple(names)) for name in usable):
            message = f"{variable} is {value}, but the node's interfaces to others are {', '.join(usable)}"
            fix = "Remove it from engine.env, and it is set to each node's fabric interface."
            verdict.add("fabric", "network-interface", message, fix)
    addresses = fabric["hostname_addresses"]
    if addresses is None:
        verdict.unknown("fabric", "the node's own name did not resolve in time", "Put it in /etc/hosts.")
    elif all(map(_is_loopback, addresses)):
        what = f"resolves to loopback ({addresses[0]})" if addresses else "does not resolve"
        message = f"the node's own name {what}, which misleads any library that is not told its interface"
        fix = "In /etc/hosts, give the name the fabric address."
        verdict.add("fabric", "network-interface", message, fix, "warning")


def _check_rdma(verdict: Verdict, fabric: FabricFacts) -> None:
    ports = fabric["rdma"]
    if ports is None:
        verdict.unknown("fabric", "ibstat gave no answer")
        return
    if not ports:
        message = "the node has no RDMA adapter, so it will talk to other nodes over TCP"
        verdict.add("fabric", "rdma-link", message, "Expect low throughput, or load its driver.", "warning")
        return
    env = verdict.engines[0]["env"]
    for_cache = _adapters_for_cache(verdict)
    if absent := sorted(set(for_cache) - {port["adapter"] for port in ports}):
        message = f"the cache is to move through {', '.join(absent)}, which this node does not have"
        fix = f"Choose among {', '.join(sorted({port['adapter'] for port in ports}))}."
        verdict.add(
            "fabric", "rdma-link", message, fix, "error" if len(absent) == len(for_cache) else "warning"
        )
    down = [port for port in ports if port["state"] != "Active"]
    if down and env.get("NCCL_IB_DISABLE") != "1":
        choice = env.get("NCCL_IB_HCA", "")
        chosen = for_cache + ([] if choice.startswith("^") else re.findall(r"(?:^=?|,)(\w+)", choice))
        needed = len(down) == len(ports) or any(port["adapter"] in chosen for port in down)
        states = ", ".join(f"{port['adapter']} ({port['physical_state']})" for port in down)
        message = f"{len(down)} of {len(ports)} RDMA ports are not active: {states}"
        fix = "Check the cables, the switch and the subnet manager, unless those ports are unused."
        verdict.add("fabric", "rdma-link", message, fix, "error" if needed else "warning")


def _adapters_for_cache(verdict: Verdict) -> list[str]:
    """The RDMA adapters that the profile names for the connector: as NAME:PORT for NIXL, or as a list."""
    if not is_paired(verdict.pool):
        return []
    if verdict.pool["transfer"]["connector"].lower().startswith("nixl"):
        return re.findall(r"(?:^|,)(\w+):\d", verdict.engines[0]["env"].get("UCX_NET_DEVICES", ""))
    names = str(verdict.pool["settings"].get("engine.args.disaggregation-ib-device", ""))
    return names.split(",") if re.fullmatch(r"[\w,]+", names) else []


def _check_chips(verdict: Verdict, fabric: FabricFacts) -> None:
    chips = fabric["chips"]
    # A3 nodes may be joined by HCCS, with these ports unused.
    severity: Literal["error", "warning"] = "warning" if verdict.needs["architecture"] == "A3" else "error"
    if unset := [chip["index"] for chip in chips if chip["address"] == ""]:
        fix = "Give each chip one: hccn_tool -i CHIP -ip -s address ADDRESS netmask MASK."
        verdict.add("fabric", "npu-network", f"{listed('chip', unset)}: no network address", fix, severity)
    fix = "Check the cable, the optical module and the switch port (hccn_tool -i CHIP -link -g)."
    if down := [chip["index"] for chip in chips if chip["link"] not in ("UP", None)]:
        verdict.add("fabric", "npu-network", f"{listed('chip', down)}: the link is down", fix, severity)
    sick = [chip for chip in chips if chip["health"] not in ("Success", None) and chip["index"] not in down]
    if sick:
        message = f"{listed('chip', [chip['index'] for chip in sick])}: network health is {sick[0]['health']}"
        fix = "Check the switch, and that the chip reaches the address in `hccn_tool -i CHIP -netdetect -g`."
        verdict.add("fabric", "npu-network", message, fix, severity)
    if silent := [chip["index"] for chip in chips if None in (chip["address"], chip["link"], chip["health"])]:
        fix = "hccn_tool answers only root (ssh.become), and knows health only with a netdetect address."
        verdict.unknown("fabric", f"hccn_tool does not give the state of {listed('chip', silent)}", fix)


def check_peers(verdict: Verdict, replica: Mapping[str, Facts | None], calls: Calls | None) -> None:
    others = {name: facts for name, facts in replica.items() if name != verdict.host["host"]}
    fix = "Allow all TCP between a replica's nodes, as ranks use random ports; or correct fabric_address."
    _check_connections(verdict, "peers", others, calls, fix)
    _check_likeness(verdict, {name: facts for name, facts in others.items() if facts})
    if calls:
        _check_pings(verdict, calls)


def check_transfer(verdict: Verdict, partners: Mapping[str, Facts | None], calls: Calls | None) -> None:
    """Check the way from a prefill or decode node to those of the other role, if there are any."""
    if partners and verdict.begin("transfer", "fabric"):
        fix = (
            "Allow all TCP between the prefill and the decode nodes, both ways, as the connector also uses "
            "random ports; or correct fabric_address."
        )
        _check_connections(verdict, "transfer", partners, calls, fix)


def _check_connections(
    verdict: Verdict, check: str, others: Mapping[str, Facts | None], calls: Calls | None, fix: str
) -> None:
    verdict.begin(check)
    if deaf := [name for name, facts in others.items() if not (facts and facts.get("listening"))]:
        verdict.unknown(check, f"{', '.join(deaf)} could not be called", "Mend that node first.")
    if calls is None:
        verdict.mark(check, decided=False)
    address = verdict.facts["fabric"]["address"]
    for peer, facts in others.items():
        if not facts or "fabric" not in facts:
            continue
        # Only the later of two nodes reports what they share.
        if address and facts["fabric"]["address"] == address and peer < verdict.host["host"]:
            verdict.add(check, "network-interface", f"{peer} has the same fabric address, {address}", CHOOSE)
        if reasons := {port: why for name, port, why in (calls["failed"] if calls else []) if name == peer}:
            ports = [f"{port} (a random one)" if port == facts["listening"][-1] else port for port in reasons]
            where = f"{peer} at {facts['fabric']['address']} on {listed('port', ports)}"
            verdict.add(check, "firewall", f"cannot connect to {where}: {next(iter(reasons.values()))}", fix)


def _check_likeness(verdict: Verdict, others: Mapping[str, Facts]) -> None:
    """Check that a replica's nodes are alike. Only the later of two nodes reports a difference."""
    mine = _traits(verdict.facts)
    earlier = [name for name in others if name < verdict.host["host"]]
    for trait, value in mine.items():
        differing = [name for name in earlier if _traits(others[name]).get(trait, value) != value]
        if differing:
            message = (
                f"the {trait} is {value} here, but {_traits(others[differing[0]])[trait]} on {differing[0]}"
            )
            fix = "Make the nodes of one replica alike, or group them otherwise."
            verdict.add("peers", "node-mismatch", message, fix, "warning" if "RDMA" in trait else "error")


def _traits(facts: Facts) -> dict[str, object]:
    traits: dict[str, object] = {}
    if "accelerators" in facts and facts["accelerators"]["driver"]:
        traits["driver"] = facts["accelerators"]["driver"]
    if "machine" in facts:
        traits["CPU architecture"] = facts["machine"]["cpu_architecture"]
    if "fabric" in facts and (ports := facts["fabric"]["rdma"]) is not None:
        traits["number of active RDMA ports"] = sum(port["state"] == "Active" for port in ports)
    return traits


def _check_pings(verdict: Verdict, calls: Calls) -> None:
    pings = calls["pings"]
    if any(answered is None for *_, answered in pings):
        verdict.unknown("peers", "hccn_tool could not ping from every chip")
    lost = [ping for ping in pings if ping[3] is False]
    if not lost:
        return
    chip, peer, other, _ = lost[0]
    message = (
        f"{len(lost)} of {len(pings)} pings between chips are lost, as from chip {chip} to {peer}'s {other}"
    )
    fix = "Put the chips' ports on a switch, with routes between all their addresses."
    direct = all(answered == (own == far) for own, _, far, answered in pings)
    if direct:
        message += "; each reaches only its counterpart, as with cables that run straight between the nodes"
    # Expert parallelism has every chip talk to every other.
    fatal = (verdict.needs["expert_parallel"] or not direct) and verdict.needs["architecture"] != "A3"
    verdict.add("peers", "network-topology", message, fix, "error" if fatal else "warning")


def _is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address.partition("%")[0]).is_loopback
