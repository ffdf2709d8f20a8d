"""The address at which other nodes reach this one."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any, Mapping, TypedDict

from orchestrator.node.system.commands import run
from orchestrator.node.system.context import Node
from orchestrator.node.system.operations import operation
from orchestrator.spec.findings import Fault

if TYPE_CHECKING:
    from orchestrator.spec.facts import ProxyFacts

# Bridges and tunnels of container runtimes, whose addresses repeat on every node.
_LOCAL_ONLY = ("docker", "br-", "veth", "virbr", "cni", "flannel", "cali", "podman", "kube-")


class Interface(TypedDict):
    name: str
    address: str
    prefix: int


class Fabric(TypedDict):
    address: str
    interface: str


def interfaces() -> list[Interface]:
    """Every address of an interface that is up, but for link-local ones. IPv4 comes first."""
    found = [
        Interface(name=link["ifname"], address=entry["local"], prefix=entry["prefixlen"])
        for link in _ip("address", "show", "up")
        for entry in link.get("addr_info", [])
        if entry.get("scope") in ("global", "host")
    ]
    return sorted(found, key=lambda interface: ":" in interface["address"])


@operation
def fabric(node: Node) -> Fabric:
    return chosen_fabric(node.host["fabric_address"], node.host["fabric_interface"])


def chosen_fabric(address: str | None, name: str | None) -> Fabric:
    """Choose the fabric's interface: the profile's, else the default route's, else the first real one."""
    known = interfaces()
    if address or name:
        matching = [
            interface
            for interface in known
            if address in (None, interface["address"]) and name in (None, interface["name"])
        ]
    else:
        real = [
            interface
            for interface in known
            if interface["name"] != "lo" and not interface["name"].startswith(_LOCAL_ONLY)
        ]
        matching = on_default_route(known) or real
    if not matching:
        wanted = " on ".join(filter(None, [address, name])) or "an address beyond loopback"
        present = ", ".join(f"{interface['address']} on {interface['name']}" for interface in known)
        fix = "Set fabric_address or fabric_interface on this node to one that it has."
        raise Fault("network-interface", f"this node does not have {wanted}; it has {present}", fix)
    return Fabric(address=matching[0]["address"], interface=matching[0]["name"])


def on_default_route(known: list[Interface]) -> list[Interface]:
    """Those of the addresses whose interface has a default route, the preferred route's first."""
    routes = _ip("route", "show", "default") or _ip("-6", "route", "show", "default")
    routed = [route.get("dev") for route in sorted(routes, key=lambda route: route.get("metric", 0))]
    return [interface for device in routed for interface in known if interface["name"] == device]


def _ip(*arguments: str) -> list[dict[str, Any]]:
    # On RHEL, only root has the sbin folders on its path.
    result = run(["ip", "-json", *arguments], 10, env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"})
    if not result.ok:
        raise Fault("missing-tool", "cannot list this node's addresses", "Install iproute2.", result.err)
    return list(json.loads(result.out or "[]"))


def proxy_facts(env: Mapping[str, str]) -> ProxyFacts:
    """Report which proxy variables are set. Only the names leave the node: a value often holds a password."""
    names = ("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY")
    return {
        "variables": [name for name in names if env.get(name)],
        "exempt": env.get("no_proxy") or env.get("NO_PROXY", ""),
    }
