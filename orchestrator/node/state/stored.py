"""The releases that a node keeps: its own part of each, and on some nodes the other nodes' parts too."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Collection, Mapping, TypedDict

from orchestrator.node.state import lock
from orchestrator.node.system.context import Node
from orchestrator.node.system.files import read_json, write_json
from orchestrator.node.system.operations import operation
from orchestrator.spec.deployment import DeploymentSpec, HostSpec
from orchestrator.spec.findings import Fault
from orchestrator.spec.record import Started
from orchestrator.spec.upgrade import upgraded


class Release(TypedDict):
    deployment: DeploymentSpec
    hosts: list[HostSpec]


def store(node: Node, files: dict[str, str], release: str) -> None:
    write_json(_own_file(node, release), files)


def find(node: Node, release: str) -> Node | None:
    """The same node, with the files of a release. None if it lacks them, or they are damaged."""
    files = _document(_own_file(node, release))
    is_whole = isinstance(files, dict) and files.keys() >= {"deployment.json", "host.json"}
    return node.with_files(files) if is_whole else None


def at(node: Node, release: str) -> Node:
    """As `find`, for a release that the node must have."""
    version = find(node, release)
    if version is None:
        message = f"{_own_file(node, release)} is missing or damaged"
        raise Fault("state-damaged", message, "Run `m3deploy apply`, which replaces its servers.")
    return version


def carry_over(node: Node, started: Mapping[str, Started], release: str) -> None:
    """Move those of a record's entries to `release` whose servers are the same there."""
    new = at(node, release)
    files = dict(new.files)
    for name, entry in started.items():
        old = find(node, entry["release"])
        if old and old.server(name) in new.host["servers"]:
            # It goes on being compared with the files that started it, if another m3deploy rendered those.
            files.update({file: text for file, text in old.files.items() if file.startswith(f"{name}.")})
            entry["release"] = release
    if files != new.files:
        store(node, files, release)


def versions(node: Node) -> list[Node]:
    """This node in each release of which it keeps its own part."""
    found = (find(node, path.stem) for path in sorted(node.folder.glob("releases/*.json")))
    return [version for version in found if version]


@operation
def describe(node: Node, release: str) -> Release | None:
    """A release as far as this node knows it."""
    own, copy = find(node, release), _document(_copy_file(node, release))
    if isinstance(copy, dict) and copy.keys() >= {"deployment", "hosts"}:
        return Release(deployment=upgraded(copy["deployment"]), hosts=copy["hosts"])
    # Beside a record of format 1, a copy is only the list of hosts.
    others = copy if isinstance(copy, list) else []
    return Release(deployment=own.deployment, hosts=[*others, own.host]) if own else None


@operation
def keep_copies(node: Node, releases: list[Release]) -> None:
    """Keep every node's part of these releases, so that `rollback` can bring back a node that was cleaned."""
    with lock.step(node):
        for release in releases:
            write_json(_copy_file(node, release["deployment"]["release"]), release)


@operation
def whole_releases(node: Node) -> list[str]:
    """The releases of which this node knows every node's part."""
    return [
        release["deployment"]["release"]
        for release in _described(node)
        if {host["host"] for host in release["hosts"]} >= release["deployment"]["members"].keys()
    ]


@operation
def past_members(node: Node) -> list[str]:
    """The nodes to which `rollback` can lead."""
    return sorted({host for release in _described(node) for host in release["deployment"]["members"]})


def forget_all_but(node: Node, releases: Collection[str | None]) -> None:
    for path in _files(node):
        if path.stem not in releases:
            path.unlink(missing_ok=True)


def _described(node: Node) -> list[Release]:
    found = (describe(node, name) for name in sorted({path.stem for path in _files(node)}))
    return [release for release in found if release]


def _files(node: Node) -> list[Path]:
    return [*node.folder.glob("releases/*.json"), *node.folder.glob("copies/*.json")]


def _own_file(node: Node, release: str) -> Path:
    return node.folder / "releases" / f"{release}.json"


def _copy_file(node: Node, release: str) -> Path:
    return node.folder / "copies" / f"{release}.json"


def _document(path: Path) -> Any:
    try:
        return read_json(path)
    except ValueError:
        return None
