"""The beginning and the end of a change on one node."""

from __future__ import annotations

import shutil
from typing import Collection, Iterator

from orchestrator.node.gateway import authority
from orchestrator.node.runtimes import inventory, ownership
from orchestrator.node.servers import lifecycle
from orchestrator.node.staging import damage
from orchestrator.node.state import lock, record, secrets, stored
from orchestrator.node.system.context import Node
from orchestrator.node.system.files import write_file
from orchestrator.node.system.operations import operation
from orchestrator.spec.deployment import Address, releases_to_keep
from orchestrator.spec.gateway import DRAINED_FILE, gateway_folder
from orchestrator.spec.record import Drain, HistoryEntry, Record, in_force, kept_releases
from orchestrator.spec.secrets import name_of

MAX_HISTORY = 50


@operation
def install(node: Node, members: dict[str, Address] | None = None) -> None:
    """Store a release, and note all members before any server starts, so that none can be forgotten."""
    with lock.step(node), record.editing(node) as changed:
        release = node.deployment["release"]
        # A running server is compared with the files that started it, whichever m3deploy rendered those.
        if stored.find(node, release) is None:
            stored.store(node, dict(node.files), release)
        changed["members"].update({**(members or {}), **node.deployment["members"]})
        changed["installed"] = release
        damage.take_note(node)
        lifecycle.prepare_for_reboots(node)


@operation
def begin(node: Node, deployment_id: str, history: list[HistoryEntry], members: dict[str, Address]) -> None:
    """Write down a change before it touches anything. It is the last entry of `history`."""
    with lock.step(node), record.editing(node) as changed:
        changed["id"] = deployment_id
        _write_history(changed, history, members)


@operation
def finish(
    node: Node,
    history: list[HistoryEntry],
    members: dict[str, Address],
    release: str | None,
    drains: dict[str, Drain] | None = None,
) -> None:
    """Write down how a change ended. `release` is what this node now runs, or None if it is as before."""
    with lock.step(node):
        with record.editing(node) as changed:
            _write_history(changed, history, members)
            if drains:
                changed["drains"] = drains
            if release:
                changed["release"] = release
                _carry_over(node, changed, release)
            elif history[-1]["release"] != changed["release"]:
                # What the failed release had added and proven is gone, and is nothing to return to.
                for name, proven in list(changed["last_proven"].items()):
                    if proven == history[-1]["release"] and name not in changed["servers"]:
                        del changed["last_proven"][name]
        damage.take_note(node)
        _forget_what_is_old(node, changed)
        _tell_prometheus(node, changed)


@operation
def forget_proofs(node: Node, servers: list[str]) -> None:
    """Forget that these drained servers once answered, so that no failed change starts them again."""
    with lock.step(node), record.editing(node) as changed:
        for name in servers:
            changed["last_proven"].pop(name, None)


@operation
def destroy(node: Node) -> dict[str, bool]:
    """Remove the servers and the deployment's folder. Weights, images and virtual environments stay."""
    from orchestrator.node.staging.ops import cancel

    with lock.step(node):
        started = record.started(node)
        names = [*started, *inventory.strays(node, started)]
        cancel(node)
        lifecycle.remove(node, names)
        ownership.take_back(node, node.folder)
        shutil.rmtree(node.folder, ignore_errors=True)
    return {"changed": bool(names)}


def _tell_prometheus(node: Node, own: Record) -> None:
    """Have this node's gateway name the drained replicas, so that no alert calls them down."""
    gateway = own["servers"].get("gateway")
    if version := gateway and stored.find(node, gateway["release"]):
        drained = in_force(own.get("drains", {})).keys()
        names = [each["name"] for each in version.deployment["replicas"] if drained & set(each["hosts"])]
        text = "".join(f'm3deploy_drained{{name="{name}"}} 1\n' for name in names)
        write_file(node.path(gateway_folder(node.name)) / DRAINED_FILE, text)


def _write_history(changed: Record, history: list[HistoryEntry], members: dict[str, Address]) -> None:
    changed["history"], changed["generation"] = history[-MAX_HISTORY:], history[-1]["generation"]
    changed["members"] = members


def _carry_over(node: Node, changed: Record, release: str) -> None:
    """Make the servers that did not have to restart belong to the new release too."""
    stored.carry_over(node, changed["servers"], release)
    changed["last_proven"] = {
        name: entry["release"] for name, entry in changed["servers"].items() if entry["proven"]
    }


def _forget_what_is_old(node: Node, current: Record) -> None:
    """Remove the releases beyond rollout.keep_releases, and the secrets and CAs that only those needed."""
    in_use = {current["release"], *current["last_proven"].values()}
    in_use.update(entry["release"] for entry in current["servers"].values())
    newest = kept_releases(current["history"], 1)
    latest = stored.describe(node, newest[0]) if newest else None
    limit = releases_to_keep(latest["deployment"] if latest else node.deployment)
    stored.forget_all_but(node, {*in_use, current["installed"], *kept_releases(current["history"], limit)})
    secrets.settle(node, _needed_secrets(stored.versions(node), in_use), current["servers"].values())
    authority.forget_all_but(node, stored.past_members(node))


def _needed_secrets(kept: list[Node], in_use: Collection[str | None]) -> Iterator[str]:
    """The secrets' files to keep: this node's in the releases in use, and any that only older ones have."""
    live = [version.deployment["secrets"] for version in kept if version.deployment["release"] in in_use]
    names = {name_of(file) for each in live for file in each}
    sources = [(secret["env"], secret["file"]) for each in live for secret in each.values()]
    for version in kept:
        for file, secret in version.deployment["secrets"].items():
            if version.deployment["release"] in in_use:
                if version.host["host"] in secret["hosts"]:
                    yield file
            elif name_of(file) not in names and (secret["env"], secret["file"]) not in sources:
                yield file
