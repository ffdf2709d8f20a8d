"""Starting and stopping servers. The record is written first, so that a kill leaves nothing unknown."""

from __future__ import annotations

from contextlib import suppress
from typing import Iterable

from orchestrator.node import runtimes
from orchestrator.node.runtimes import inventory, needs
from orchestrator.node.runtimes.ownership import take_back
from orchestrator.node.servers import logs, observe, readiness
from orchestrator.node.staging.ops import linked_folders
from orchestrator.node.state import folders, lock, record, secrets, stored
from orchestrator.node.system import network
from orchestrator.node.system.commands import at_once
from orchestrator.node.system.context import Node
from orchestrator.node.system.operations import operation
from orchestrator.spec import layout
from orchestrator.spec.record import Started
from orchestrator.spec.server import ServerSpec, facts_in


@operation
def start(node: Node, servers: dict[str, str], head_addresses: dict[str, str]) -> dict[str, bool]:
    """Start each server in its release. `head_addresses` has the heads of replicas that span nodes."""
    with lock.step(node):
        remove(node, servers)
        at_once(lambda name: _start(stored.at(node, servers[name]), name, head_addresses), list(servers))
    return {"changed": True}


@operation
def stop(node: Node, servers: list[str]) -> dict[str, bool]:
    with lock.step(node):
        remove(node, servers)
    return {"changed": True}


@operation
def carry_over(node: Node, servers: dict[str, str]) -> None:
    """Make these running servers part of the given releases, in which they are the same."""
    with lock.step(node), record.editing(node) as changed:
        for name, release in servers.items():
            stored.carry_over(node, {name: changed["servers"][name]}, release)


@operation
def address(node: Node, release: str) -> str:
    """Where the other ranks find a head on this node."""
    return network.fabric(stored.at(node, release))["address"]


def prepare_for_reboots(node: Node) -> None:
    """Give what a start gives to the servers that an earlier m3deploy started. They go on running."""
    started = record.started(node)
    for name, entry in started.items():
        version, server = stored.find(node, entry["release"]), observe.spec_of(node, started, name)
        if not version or not server or not folders.path(node, name).is_dir():
            continue
        if not needs.file(node, name).exists():
            needs.note(version, server, linked_folders(version) if server["role"] == "engine" else [])
        if server["container"]:
            runtimes.containers(version.container_runtime).start_at_boot(node, name)


def remove(node: Node, names: Iterable[str]) -> None:
    started = record.started(node)
    specs = {name: observe.spec_of(node, started, name) for name in names}
    run_by = {name: entry["runtime"] for name, entry in started.items()}
    if specs.keys() - started.keys():
        run_by.update(inventory.strays(node, started))

    def remove_one(name: str) -> None:
        server = specs[name]
        if name in started and not started[name]["proven"]:
            with suppress(OSError):  # a full disk must not keep a failed server on its devices
                logs.keep(node, name)
        runtimes.supervisor(run_by[name]).remove(node, name, server["stop_timeout_seconds"] if server else 30)
        folders.remove(node, name)
        with record.editing(node) as changed:
            changed["servers"].pop(name, None)

    ours = [name for name in specs if name in run_by]
    if gateway := specs.get("gateway"):
        from orchestrator.node.gateway.ops import drain

        drain(node, gateway["stop_timeout_seconds"])
    # A gateway or guard lets its requests finish, which needs the engine behind it.
    before_engines = [name for name in ours if (server := specs[name]) and server["role"] != "engine"]
    at_once(remove_one, before_engines)
    at_once(remove_one, [name for name in ours if name not in before_engines])


def _start(node: Node, name: str, head_addresses: dict[str, str]) -> None:
    server = node.server(name)
    runtime = runtimes.choose(server)
    readiness.require_start(node, server)
    facts = _facts(node, server, head_addresses)
    with lock.flocked(node.root / "claims.lock"), record.editing(node) as changed:
        readiness.refuse_claimed(node, server)
        changed["servers"][name] = Started(
            release=node.deployment["release"],
            runtime=runtime,
            proven=False,
            proven_at=0,
            facts=facts,
            secrets=secrets.stamps(node, server["secrets"]),
            devices=readiness.claimed_devices(node, server),
            ports=server["ports"],
            kv_tokens=None,
        )
    folders.write(node, server, facts)
    if server["role"] != "engine":
        from orchestrator.node.gateway.ops import prepare

        prepare(node, server)
    elif not server["container"]:
        take_back(node, node.path(layout.cache_folder(node.name)))
    linked = linked_folders(node) if server["role"] == "engine" else []
    runtimes.supervisor(runtime).start(node, server, folders.variables(facts), linked)


def _facts(node: Node, server: ServerSpec, head_addresses: dict[str, str]) -> dict[str, str]:
    facts, needed = {"state": str(node.root)}, facts_in(server)
    if needed & {"fabric_address", "fabric_interface", "head_address"}:
        fabric = network.fabric(node)
        facts.update(fabric_address=fabric["address"], fabric_interface=fabric["interface"])
        facts["head_address"] = (
            head_addresses[server["group"]["head"]] if server["group"] else fabric["address"]
        )
    if server["virtualenv"]:
        from orchestrator.node.runtimes import virtualenv

        facts["virtualenv"] = str(virtualenv.folder(node, server["virtualenv"]))
    return facts
