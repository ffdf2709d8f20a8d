"""Devices and ports that a deployment needs, and another has."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations
from pathlib import Path

from orchestrator.findings import Finding, Severity
from orchestrator.plan.names import spans
from orchestrator.resolve.deployment import Deployment, Side
from orchestrator.spec.deployment import pool_names, pool_of
from orchestrator.spec.record import Claim
from orchestrator.spec.server import ServerSpec


def between_profiles(sides: Mapping[str, Side]) -> Iterator[tuple[str, Finding]]:
    """Each clash among some profiles, with the later of its two. Those of one name are one deployment."""
    placed = [
        (name, side) for name, side in sides.items() if side.loaded.has_nodes and not side.loaded.bundled
    ]
    for (other_name, other), (name, side) in combinations(placed, 2):
        claims = _claims_on_hosts_of(side.deployment, other.deployment)
        severity: Severity = "warning" if _lends_nodes(side, other) or _lends_nodes(other, side) else "error"
        for clash in clashes(side.deployment, side.deployment.servers(), claims):
            message = f"{clash.message}, of {other_name}"
            found = side.loaded.finding(clash.code, "nodes", message, clash.fix, severity)
            yield name, found._replace(node=clash.node)


def _lends_nodes(parent: Side, child: Side) -> bool:
    """Whether one profile has its nodes from the other, which may be only a parent, and never applied."""
    return Path(child.loaded.position("nodes").file).resolve() == parent.loaded.path.resolve()


def _claims_on_hosts_of(target: Deployment, other: Deployment) -> dict[str, list[Claim]]:
    """What another deployment will hold on the target's machines, by the target's names for them."""

    def machine(deployment: Deployment, host: str) -> tuple[str, int]:
        address = deployment.spec["members"][host]
        return address["hostname"].lower(), address["port"] or 22

    by_machine = defaultdict(list)
    for host, server in other.servers():
        by_machine[machine(other, host)].append(_claim(other, server))
    return {host: by_machine[machine(target, host)] for host in target.hosts}


def clashes(
    target: Deployment, servers: Iterable[tuple[str, ServerSpec]], claims: Mapping[str, list[Claim]]
) -> Iterator[Finding]:
    """An error for each host and deployment that has what one of these servers needs."""
    devices: dict[tuple[str, str], set[int]] = defaultdict(set)
    ports: dict[tuple[str, str], set[int]] = defaultdict(set)
    fixes = {}
    for host, server in servers:
        wanted = _claim(target, server)
        others = [claim for claim in claims.get(host, []) if claim["deployment"] != target.name]
        for claim in others:
            key = host, claim["deployment"]
            if shared := set(wanted["devices"]).intersection(claim["devices"]):
                devices[key] |= shared
                fixes[key] = _other_devices(target, host, server, others)
            if shared := set(wanted["ports"]).intersection(claim["ports"]):
                ports[key] |= shared
    for (host, other), held in devices.items():
        yield Finding("gpu-busy", _held("device", held, other), fixes[host, other], node=host)
    # A replica's ports follow from its devices, so these go with a change of those.
    for host, other in sorted(ports.keys() - devices.keys()):
        fix = "Choose another port (serving.port, gateway.port), or another node."
        yield Finding("port-in-use", _held("port", ports[host, other], other), fix, node=host)


def _claim(deployment: Deployment, server: ServerSpec) -> Claim:
    has_devices = pool_of(deployment.spec, server["replica"])["requirements"]["vendor"]["reader"]
    devices = server["devices"] if has_devices else []
    return Claim(deployment=deployment.name, server=server["name"], devices=devices, ports=server["ports"])


def _held(noun: str, numbers: set[int], other: str) -> str:
    return f"{noun}{'s' if len(numbers) > 1 else ''} {spans(numbers)}: held by the deployment {other}"


def _other_devices(target: Deployment, host: str, server: ServerSpec, others: list[Claim]) -> str:
    """The fix: the line that gives a server's pool the devices which nobody else has."""
    pools = pool_names(target.spec)
    pool = pools[server["replica"]]
    taken = {index for claim in others for index in claim["devices"]}
    for neighbour in target.hosts[host]["servers"]:
        taken.update(neighbour["devices"] if pools[neighbour["replica"]] != pool else [])
    count = target.spec["pools"][pool]["requirements"]["devices_per_node"]
    free = [index for index in range(count) if index not in taken]
    size = len(server["devices"])
    if len(free) < size:
        return f"A replica needs {size} here, and {len(free)} are free. Choose another node, or make room."
    whole_replicas = free[: len(free) - len(free) % size]
    return f"Give this node's entry the free ones, with `devices: {json.dumps(whole_replicas)}`."
