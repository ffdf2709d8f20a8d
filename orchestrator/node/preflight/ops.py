"""Preflight's operations. Nodes read and the laptop judges; in a bundle run alone, `conclude` judges."""

from __future__ import annotations

import json
import sys
from functools import partial
from typing import TYPE_CHECKING, Any, Callable, Sequence, cast

from orchestrator.node import runtimes
from orchestrator.node.preflight.read import machine, supplies, traffic
from orchestrator.node.preflight.read.tools import read_devices
from orchestrator.node.staging.absent import needed_images
from orchestrator.node.state import record
from orchestrator.node.system.operations import operation
from orchestrator.node.system.tools import ask, text_of, together, transcript
from orchestrator.spec.containers import CONTAINER_RUNTIMES
from orchestrator.spec.deployment import partner_hosts
from orchestrator.spec.findings import Fault
from orchestrator.spec.record import Claim

if TYPE_CHECKING:
    from orchestrator.node.system.context import Node
    from orchestrator.spec.facts import Calls, Facts, Flow, HubAnswer, ImageFacts, NodeHardware
    from orchestrator.spec.vendor import Vendor

# What a report asks beside the readers' own questions. lspci shows even a device that no reader knows.
DESCRIBING_COMMANDS = ("uname -srvm", "lscpu", "lspci -nn", "ibstat", "nvidia-smi", "nvidia-smi -q")


@operation
def survey(node: Node, pool: str, listen: bool = True, in_playbook: bool = False) -> Facts:
    """Read all that one pool needs, at once. With `listen`, the ports for peers stay open until `hang_up`.

    `in_playbook`: a playbook runs this, in a process of its own, and no `ask_hub` or `ask_registry` follows.
    """
    whole, node = node, node.in_pool(pool)
    needs = node.pool["requirements"]
    timeout_seconds = needs["tool_timeout_seconds"]
    servers = node.host["servers"]
    engines = [server for server in servers if server["role"] == "engine"]
    has_partners = bool(partner_hosts(node.deployment, pool, node.host["host"]))
    on_fabric = [server for server in engines if server["group"] or has_partners]
    # The engines of all pools fill the same disks. A part with no engine counts only its own.
    all_pools = whole if engines else node
    readers: dict[str, Callable[[], object]] = {
        "machine": partial(machine.read, node),
        "ports": partial(machine.blocked_ports, servers),
        "claims": partial(record.claims, node),
        "supplies": partial(supplies.read, node, all_pools, timeout_seconds),
        "traffic": partial(traffic.read, node),
    }
    vendor = needs["vendor"]
    if engines and vendor["reader"]:
        readers["accelerators"] = partial(read_devices, vendor, timeout_seconds, needs["tensor_parallel"] > 1)
    if images := needed_images(node):
        runtime = runtimes.reader(node.container_runtime)
        readers["docker"] = partial(runtime.read, images, timeout_seconds, ask_registry=in_playbook)
    if on_fabric:
        from orchestrator.node.preflight.read import fabric

        readers["fabric"] = partial(fabric.read, node, on_fabric[0]["devices"], timeout_seconds)
    # A reader may run two tools, one after the other.
    parts, unread = together(readers, 2 * timeout_seconds + 2)
    facts = cast("Facts", {**parts, "unread": unread})
    followers = {
        "disks": partial(_finish_disks, facts, all_pools),
        "owners": partial(_find_owners, node, facts, timeout_seconds),
    }
    unread.update(together(followers, timeout_seconds)[1])
    if listen and "fabric" in facts:
        ports = [port for server in on_fabric for port in server["ports"] if port != server["port"]]
        fabric.listen(facts, ports, detach=in_playbook)
    if in_playbook and "supplies" in facts:
        facts["hub"] = ask_hub(node, pool, facts["supplies"]["hub_urls"])
    return facts


@operation
def hardware(node: Node, vendors: list[Vendor], timeout_seconds: float) -> NodeHardware:
    """Ask every vendor's tool, for a node of which nothing is known yet."""
    readings = (read_devices(vendor, timeout_seconds, with_links=False) for vendor in vendors)
    return {"memory_total_mib": machine.memory_total_mib(), "readings": list(filter(None, readings))}


@operation
def capture(node: Node, vendors: list[Vendor], timeout_seconds: float) -> dict[str, str]:
    """The raw output of each tool that is installed, by a title. A reader that fails on it loses nothing."""
    jobs: dict[str, Callable[[], object]] = {
        **{
            name: partial(runtimes.reader(runtime).read, [], timeout_seconds, ask_registry=False)
            for name, runtime in CONTAINER_RUNTIMES.items()
        },
        **{str(vendor["reader"]): partial(read_devices, vendor, timeout_seconds, True) for vendor in vendors},
        **{command: partial(ask, command, timeout_seconds) for command in DESCRIBING_COMMANDS},
    }
    results, unread = together(jobs, 3 * timeout_seconds)
    facts = {
        "python": sys.version,
        **{name: results.get(name) for name in CONTAINER_RUNTIMES},
        "unread": unread,
    }
    answers = {
        f"{command} (exit status {answer.status})": answer.out + answer.err
        for command, answer in sorted(dict(transcript).items())
    }
    return {"system": text_of("/etc/os-release"), "versions": json.dumps(facts, indent=2), **answers}


@operation
def survey_pools(node: Node) -> dict[str, Facts]:
    """For the bundle alone: a survey for each of this node's pools."""
    return {pool: survey(node, pool, in_playbook=True) for pool in node.pools}


@operation
def plain_traffic(node: Node, pool: str, copies_images: bool = False) -> list[Flow]:
    """Read only the unencrypted traffic, which also matters on a node where nothing starts."""
    return traffic.read(node.in_pool(pool), copies_images)


@operation
def require_privacy(node: Node) -> None:
    """Raise a Fault if unencrypted traffic would use a public address. For stage.yml, which can run alone."""
    from orchestrator.node.preflight.judge import privacy

    for part in map(node.in_pool, node.pools):
        if privacy.CODE not in part.pool["requirements"]["waive"]:
            privacy.require(traffic.read(part))


@operation
def ask_hub(node: Node, pool: str, urls: list[str], secrets: dict[str, str] | None = None) -> list[HubAnswer]:
    """Ask the hub for the weights, unless that would give the token away, which the privacy check reports."""
    from orchestrator.node.preflight.judge import privacy
    from orchestrator.node.staging import reach

    node = node.in_pool(pool)
    if privacy.CODE not in node.pool["requirements"]["waive"] and privacy.findings(traffic.to_hub(node)):
        return []
    return reach.ask(node, urls, secrets or {}, node.pool["requirements"]["tool_timeout_seconds"])


@operation
def ask_registry(node: Node, pool: str, images: list[str]) -> dict[str, ImageFacts]:
    timeout_seconds = node.in_pool(pool).pool["requirements"]["tool_timeout_seconds"]
    return runtimes.reader(node.container_runtime).read(images, timeout_seconds, ask_registry=True)["images"]


@operation
def call_peers(node: Node, pool: str, peers: dict[str, Facts]) -> Calls:
    from orchestrator.node.preflight.read import fabric

    timeout_seconds = node.in_pool(pool).pool["requirements"]["tool_timeout_seconds"]
    return fabric.call(node.host["host"], peers, timeout_seconds)


@operation
def hang_up(node: Node, keeper_pids: Sequence[int] = ()) -> None:
    from orchestrator.node.preflight.read import fabric

    fabric.hang_up(keeper_pids)


@operation
def conclude(node: Node, surveys: dict[str, dict[str, Facts]]) -> dict[str, Any]:
    """Judge this node by every host's surveys: a Fault that lists its errors, or else its warnings."""
    from orchestrator.node.preflight.judge import is_supplied, judge, partners_of, peers, peers_of

    findings = []
    for pool in node.pools:
        part = node.in_pool(pool)
        own = {host: by_pool[pool] for host, by_pool in surveys.items() if pool in by_pool}
        called = peers_of(node.deployment, part.host, surveys)
        calls = call_peers(node, pool, called) if len(called) > 1 else None
        verdict = judge(node.deployment, part.host, own, calls, is_supplied(own), whole=node.host)
        peers.check_transfer(verdict, partners_of(node.deployment, part.host, surveys), calls)
        findings += [
            finding for _, finding in verdict.findings if finding["code"] not in verdict.needs["waive"]
        ]
    lines = [f"{each['severity']}[{each['code']}] {each['message']}. Fix: {each['fix']}" for each in findings]
    if first := next((finding for finding in findings if finding["severity"] == "error"), None):
        raise Fault(first["code"], first["message"], first["fix"], "\n".join(lines))
    return {"warnings": lines}


def _finish_disks(facts: Facts, node: Node) -> None:
    """Charge the engines' absent images to the runtime's disk, and look for a larger disk if one is short."""
    if "supplies" not in facts:
        return
    disks = facts["supplies"]["disks"]
    images = facts["docker"]["images"] if "docker" in facts else {}
    engines = [server for server in node.host["servers"] if server["role"] == "engine"]
    large = {server["container"]["image"] for server in engines if server["container"]}
    local = runtimes.images(node.container_runtime)

    def is_present(name: str) -> bool:
        """The facts have only the surveyed pool's images."""
        return images[name]["present"] if name in images else bool(local.inspect(name))

    if images and (absent := [name for name in large if not is_present(name)]):
        supplies.add(disks, facts["docker"]["image_root"], 0, len(absent), by_daemon=True)
    supplies.suggest(disks)


def _find_owners(node: Node, facts: Facts, timeout_seconds: float) -> None:
    devices = facts["accelerators"]["devices"] if "accelerators" in facts else []
    deployed = any(claim["deployment"] == node.name for claim in facts.get("claims", []))
    if deployed or facts.get("ports") or any(device["holders"] for device in devices):
        from orchestrator.node.preflight.read import owners

        facts["serving"] = owners.identify(node, facts, timeout_seconds)
        if facts["serving"] and not deployed and "claims" in facts:
            # The record is lost. What runs is stopped first, and may hold any of these.
            facts["claims"] += [
                Claim(
                    deployment=node.name,
                    server=server["name"],
                    devices=server["devices"],
                    ports=server["ports"],
                )
                for server in node.host["servers"]
            ]
