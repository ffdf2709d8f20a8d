"""Whether servers could start here. A rollout asks before it stops what they are to replace."""

from __future__ import annotations

from orchestrator.node import runtimes
from orchestrator.node.runtimes import inventory
from orchestrator.node.state import record, secrets, stored
from orchestrator.node.system import network
from orchestrator.node.system.context import Node
from orchestrator.node.system.files import write_file
from orchestrator.node.system.operations import operation
from orchestrator.spec import layout
from orchestrator.spec.findings import Fault
from orchestrator.spec.secrets import name_of
from orchestrator.spec.server import ServerSpec, facts_in
from orchestrator.spec.staging import Missing, needs

ROOM_BYTES = 1 << 16


@operation
def check(node: Node, servers: dict[str, str]) -> None:
    """Raise the fault that would keep one of these servers, each in its release, from starting."""
    # Stopping and starting both write the record.
    write_file(node.folder / "room", " " * ROOM_BYTES)
    (node.folder / "room").unlink()
    for name, absent in lacking(node, servers).items():
        fix = "Run `m3deploy stage` with that release's profile, which verifies and repairs it."
        raise Fault("not-staged", f"{name} could not start without {', '.join(absent)}", fix)
    for name, release in servers.items():
        version = stored.at(node, release)
        server = version.server(name)
        require_start(version, server)
        refuse_claimed(version, server)
        if facts_in(server) & {"fabric_address", "fabric_interface", "head_address"}:
            network.fabric(version)


@operation
def lacking(node: Node, servers: dict[str, str]) -> dict[str, list[str]]:
    """For those of these servers that cannot start, each in its release, what has yet to be staged."""
    from orchestrator.node.staging.ops import missing

    absent: dict[tuple[str, ...], Missing] = {}
    found = {}
    for name, release in servers.items():
        version = stored.at(node, release).beside(name)
        key = (release, *version.pools)
        absent[key] = absent.get(key) or missing(version)
        found[name] = needs(version.server(name), absent[key])
    return {name: parts for name, parts in found.items() if parts}


def require_start(node: Node, server: ServerSpec) -> None:
    """Refuse to start a server unless its weights are verified, its name is free and its secrets are here."""
    name = server["name"]
    if server["role"] == "engine":
        from orchestrator.node.staging.ops import require_whole

        require_whole(node.beside(name))
    started = record.started(node)
    containers = runtimes.containers(node.container_runtime)
    is_taken = server["container"] and name not in started and containers.inspect(node, [name])
    if is_taken and name not in inventory.strays(node, started):
        message = (
            f"a container named {layout.unit_name(node.name, name)} exists, and m3deploy did not make it"
        )
        raise Fault("name-taken", message, "Remove or rename that container.")
    held, known = secrets.held(node, salt=""), secrets.versions(node)
    for file in server["secrets"]:
        if file not in held:
            raise Fault("secret-unset", f"this node lacks the secret {file}", "Set it, and apply again.")
        if name_of(file) in known and not held[file]["version"]:
            message = f"this node holds an old value of the secret {file}"
            raise Fault("old-secret", message, "Set it, and run `m3deploy apply`.")


def claimed_devices(node: Node, server: ServerSpec) -> list[int]:
    return server["devices"] if node.pool_of(server["name"])["requirements"]["vendor"]["reader"] else []


def refuse_claimed(node: Node, server: ServerSpec) -> None:
    for claim in record.claims(node):
        if claim["deployment"] != node.name:
            fix = f"Give this deployment other devices or ports, or destroy {claim['deployment']}."
            if taken := sorted(set(claimed_devices(node, server)) & set(claim["devices"])):
                raise Fault("device-claimed", f"{claim['deployment']} has devices {taken}", fix)
            if taken := sorted(set(server["ports"]) & set(claim["ports"])):
                raise Fault("port-in-use", f"{claim['deployment']} has ports {taken}", fix)
