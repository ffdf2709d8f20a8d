"""Prompts, keys and weights travel unencrypted only to private addresses."""

from __future__ import annotations

import ipaddress
from typing import TYPE_CHECKING, Iterable

from orchestrator.spec.addresses import PRIVATE_NETWORKS
from orchestrator.spec.findings import Fault, NodeFinding

if TYPE_CHECKING:
    from orchestrator.node.preflight.judge.verdict import Verdict
    from orchestrator.spec.facts import Flow

CODE = "public-network"
_PRIVATE_FABRIC = "Set the node's fabric_address or fabric_interface to a private network, such as a VPN's."
# For each kind of flow: what it carries, and how to keep that private.
_FLOWS = {
    "ranks": ("prompts between ranks", _PRIVATE_FABRIC),
    "cache": ("prompts' caches between prefill and decode", _PRIVATE_FABRIC),
    "guard": ("prompts and a key from the gateway", _PRIVATE_FABRIC),
    "weights": ("weights between nodes", _PRIVATE_FABRIC),
    "archives": ("image archives between nodes", _PRIVATE_FABRIC),
    "clients": ("clients' prompts and keys", "Add a gateway, or give serving.bind a private address."),
    "gateway": ("clients' prompts and keys", "Remove `tls: off`, or give gateway.bind a private address."),
    "hub": ("model.token", "Use https in model.endpoint."),
    "fallback": ("prompts for the fallback", "Use https in gateway.fallback.url."),
}


def check(verdict: Verdict) -> None:
    if "traffic" in verdict.facts["unread"]:
        # Unlike another check's, this one's failure would not show later.
        message = f"cannot tell where unencrypted traffic would go: {verdict.facts['unread']['traffic']}"
        verdict.begin("privacy")
        verdict.add("privacy", CODE, message, "Check that the node's `ip address` and its DNS answer.")
    elif flows := verdict.facts["traffic"]:
        verdict.begin("privacy")
        verdict.include("privacy", findings(flows))


def findings(flows: Iterable[Flow]) -> list[NodeFinding]:
    """Report each public address that unencrypted traffic would use."""
    kinds_at: dict[str, list[str]] = {}
    for flow in flows:
        if is_public(flow["address"]):
            kinds_at.setdefault(flow["address"], []).append(flow["kind"])
    return [_finding(address, list(dict.fromkeys(kinds))) for address, kinds in kinds_at.items()]


def require(flows: Iterable[Flow]) -> None:
    """Raise a Fault if unencrypted traffic would use a public address."""
    if found := findings(flows):
        raise Fault(CODE, found[0]["message"], found[0]["fix"])


def _finding(address: str, kinds: list[str]) -> NodeFinding:
    carried = ", and ".join(_FLOWS[kind][0] for kind in kinds)
    remedies = " ".join(dict.fromkeys(_FLOWS[kind][1] for kind in kinds))
    return NodeFinding(
        code=CODE,
        message=f"{address} is a public address, and {carried} would use it unencrypted",
        fix=f"{remedies} If that network is yours alone, waive {CODE}.",
        severity="error",
        detail=None,
    )


def is_public(text: str) -> bool:
    """Whether the internet routes an address. ipaddress.is_global differs between the nodes' Pythons."""
    address = ipaddress.ip_address(text.partition("%")[0])
    if isinstance(address, ipaddress.IPv6Address):
        address = address.ipv4_mapped or address
    return not any(address in ipaddress.ip_network(network) for network in PRIVATE_NETWORKS)
