"""What really runs on this node. Nothing here changes it."""

from __future__ import annotations

import socket
import time
from contextlib import suppress
from typing import Any, Iterator, Mapping

from orchestrator.node.gateway import authority
from orchestrator.node.runtimes import needs
from orchestrator.node.runtimes.inventory import all_instances
from orchestrator.node.state import folders, lock, record, secrets, stored
from orchestrator.node.system import network
from orchestrator.node.system.context import Node
from orchestrator.node.system.operations import operation
from orchestrator.spec.deployment import pool_names
from orchestrator.spec.findings import Fault, NodeFinding
from orchestrator.spec.gateway import Upstream, Worker, verdict_folder
from orchestrator.spec.observed import Instance, ObservedNode, ObservedServer, ServerVersion
from orchestrator.spec.pairing import pair_part
from orchestrator.spec.record import Started
from orchestrator.spec.server import ServerSpec, own_address
from orchestrator.spec.transfer import transfer_port


@operation
def look(node: Node, salt: str = "") -> ObservedNode:
    own = record.read_own(node)
    started, last_proven = (own["servers"], own["last_proven"]) if own else ({}, {})
    releases = {*last_proven.values(), *(entry["release"] for entry in started.values())}
    versions = {release: version for release in releases if (version := stored.find(node, release))}
    instances = all_instances(node, started)
    servers = {
        name: _seen(versions[entry["release"]], name, entry, instances.get(name))
        for name, entry in started.items()
        if entry["release"] in versions
    }
    unknown = sorted({*started, *instances} - servers.keys())
    gateway = next((seen for seen in servers.values() if seen["spec"]["role"] == "gateway"), None)
    holder = lock.holder(node)
    return ObservedNode(
        record=own,
        is_record_damaged=record.is_damaged(node),
        holder=lock.described(holder) if holder and holder["token"] != node.token else None,
        servers=servers,
        strays={name: name in instances and instances[name]["running"] for name in unknown},
        last_proven={
            name: _version(versions[release], release, name)
            for name, release in last_proven.items()
            if release in versions
        },
        secrets=secrets.held(node, salt),
        secret_versions=secrets.versions(node),
        routes=_routes(versions[gateway["release"]]) if gateway else None,
        has_authority=authority.has_own(node),
        kept_authorities=authority.kept(node),
    )


def spec_of(node: Node, started: Mapping[str, Started], name: str) -> ServerSpec | None:
    version = stored.find(node, started[name]["release"]) if name in started else None
    return version.server(name) if version else None


def upstream(node: Node, server: ServerSpec) -> Upstream | None:
    if not node.deployment["gateway"] or server["role"] != "engine" or server["port"] is None:
        return None
    from orchestrator.node.gateway.ops import upstream_port
    from orchestrator.spec.routes import with_duty

    replica = server["replica"]
    place = Upstream(address=network.fabric(node)["address"], port=upstream_port(node.host, replica))
    pool = node.pool_of(server["name"])
    if pool["role"] == "prefill" or pool["role"] == "decode":
        transfer = pool["transfer"]
        bootstrap_port = transfer_port(server) if transfer["has_bootstrap"] else None
        place["worker"] = Worker(
            role=pool["role"], connector=transfer["connector"], bootstrap_port=bootstrap_port
        )
    return with_duty(place, node.deployment, replica)


def _version(node: Node, release: str, name: str) -> ServerVersion:
    pool = node.pool_of(name)
    model_name, part = pool["probe"]["model_name"], pair_part(node.deployment, pool)
    return ServerVersion(
        release=release, spec=node.server(name), model_name=model_name, part=part._asdict() if part else None
    )


def _seen(node: Node, name: str, entry: Started, instance: Instance | None) -> ObservedServer:
    server, facts = node.server(name), entry["facts"]
    drift = [f"its {file} was edited or removed" for file in folders.altered(node, server, facts)]
    if "fabric_address" in facts and facts["fabric_address"] not in (
        interface["address"] for interface in network.interfaces()
    ):
        drift.append(f"the node no longer has the address {facts['fabric_address']}")
    if instance is None:
        drift = ["it was removed"]
    else:
        drift += [*instance["drift"], *([] if instance["running"] else [f"it {instance['state']}"])]
    ejected = bool(node.deployment["gateway"]) and (node.path(verdict_folder(node.name)) / name).exists()
    if ejected:
        drift.append("it hangs or fails requests, and the gateway has ejected it")
    listening = bool(instance and instance["running"]) and _listens(server, facts)
    start_timeout = node.pool_of(name)["probe"]["start_timeout_seconds"]
    if instance and not listening and (instance["uptime_seconds"] or 0) > start_timeout:
        drift.append(f"it does not listen after {start_timeout} s")
    doubtful = server["role"] == "engine" and _loaded_doubtful_weights(node.beside(name), entry, instance)
    if doubtful:
        drift.append("its weights were not as verified when it loaded them")
    stamps = secrets.stamps(node, entry["secrets"])
    reached = None
    with suppress(Fault):
        reached = upstream(node, server)
    return ObservedServer(
        **_version(node, entry["release"], name),
        pool=pool_names(node.deployment)[server["replica"]],
        version=node.pool_of(name)["engine_version"],
        proven=entry["proven"],
        has_moved_cache=entry.get("has_moved_cache", False),
        instance=instance,
        listening=listening,
        obstacles=list(_obstacles(node, name, instance)) if instance and not listening else [],
        ejected=ejected,
        doubtful_weights=doubtful,
        drift=drift,
        stale_secrets=[secret for secret, stamp in stamps.items() if stamp != entry["secrets"][secret]],
        upstream=reached,
        health=None,
    )


def _obstacles(node: Node, name: str, instance: Instance) -> Iterator[NodeFinding]:
    absent = needs.absent(node, name)
    then = "If the server does not then come back by itself, run `m3deploy apply`."
    if devices := [path for path in absent if path.startswith("/dev/")]:
        message = f"{name} cannot start: the node has no {', '.join(devices)}"
        fix = f"Load the vendor's driver; after a kernel upgrade, it may have to be built again. {then}"
        yield Fault("device-access", message, fix).finding
    if paths := [path for path in absent if path not in devices]:
        message = f"{name} cannot start: {', '.join(paths)} is missing or not mounted"
        yield Fault("mount-missing", message, f"Mount it or put it back. {then}").finding
    if instance["refusal"] and not absent:
        fix = f"Mend what it names. {then}"
        yield Fault("start-failed", f"the runtime could not start {name}", fix, instance["refusal"]).finding


def _loaded_doubtful_weights(node: Node, entry: Started, instance: Instance | None) -> bool:
    from orchestrator.node.staging.damage import doubtful_periods

    if not instance or instance["uptime_seconds"] is None:
        return False
    started_at = time.time() - instance["uptime_seconds"]
    # One that has restarted by itself was not watched, and may have taken the longest time to load.
    has_restarted = started_at > entry["proven_at"] + 1
    longest = node.pool["probe"]["start_timeout_seconds"]
    loaded_at = started_at + longest if has_restarted else entry["proven_at"]
    return any(since <= loaded_at and started_at <= until for since, until in doubtful_periods(node))


def _listens(server: ServerSpec, facts: Mapping[str, str]) -> bool:
    if server["port"] is None or server["role"] != "engine":
        return True
    with suppress(OSError), socket.create_connection((own_address(server, facts), server["port"]), 2):
        return True
    return False


def _routes(node: Node) -> Any:
    from orchestrator.node.gateway.ops import routed

    return routed(node)
