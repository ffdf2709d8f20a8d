"""A gateway's own CA. When its node is cleaned, other nodes keep the CA for `rollback`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Collection, Dict

from orchestrator.node.state import lock
from orchestrator.node.system.context import Node
from orchestrator.node.system.files import read_json, write_file, write_json
from orchestrator.node.system.operations import operation
from orchestrator.spec.gateway import gateway_folder

# Each of these files' text. Caddy makes a new intermediate and new certificates from them.
Authority = Dict[str, str]
FILES = ("root.crt", "root.key")


def has_own(node: Node) -> bool:
    # What is inside may belong to root.
    storage = _storage(node)
    return storage.exists() and (not os.access(storage, os.X_OK) or (_own(node) / FILES[0]).exists())


def kept(node: Node) -> list[str]:
    """The other hosts whose CA this node keeps."""
    return sorted(path.stem for path in _kept(node).glob("*.json"))


@operation
def hand_over(node: Node) -> dict[str, Authority]:
    """This node's own CA and those that it keeps, by host."""
    from orchestrator.node.runtimes.ownership import take_back

    found = {host: read_json(_kept(node) / f"{host}.json")["files"] for host in kept(node)}
    if has_own(node):
        with lock.step(node):
            take_back(node, node.path(gateway_folder(node.name)))
    if all((_own(node) / name).exists() for name in FILES):
        found[node.host["host"]] = {name: (_own(node) / name).read_text(encoding="utf-8") for name in FILES}
    return found


@operation
def keep(node: Node, authorities: dict[str, Authority]) -> None:
    """Keep other hosts' CAs. This host's own goes where its gateway will find it."""
    with lock.step(node):
        for host, files in authorities.items():
            if host != node.host["host"]:
                write_json(_kept(node) / f"{host}.json", {"format": 1, "files": files}, 0o600)
            elif not has_own(node):
                # Caddy looks for the certificate, so that comes last.
                for name in reversed(FILES):
                    write_file(_own(node) / name, files[name], 0o600)


def forget_all_but(node: Node, hosts: Collection[str]) -> None:
    for host in set(kept(node)).difference(hosts):
        (_kept(node) / f"{host}.json").unlink()


def _storage(node: Node) -> Path:
    return node.path(gateway_folder(node.name)) / "storage"


def _own(node: Node) -> Path:
    return _storage(node) / "pki/authorities/local"


def _kept(node: Node) -> Path:
    return node.folder / "authorities"
