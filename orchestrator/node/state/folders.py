"""A server's folder: its launch script, the node's facts, and the files that came with it."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Mapping

from orchestrator.node.system.context import Node
from orchestrator.node.system.files import write_file
from orchestrator.spec import layout, placeholders
from orchestrator.spec.server import ServerSpec


def variables(facts: Mapping[str, str]) -> dict[str, str]:
    return {placeholders.fact_variable(fact): value for fact, value in facts.items()}


def write(node: Node, server: ServerSpec, facts: Mapping[str, str]) -> None:
    folder = path(node, server["name"])
    launcher = {layout.LAUNCHER: node.code[f"node/{layout.LAUNCHER}"]} if server["group"] else {}
    for name, text in {**_contents(node, server, facts), **launcher}.items():
        write_file(folder / name, text)


def altered(node: Node, server: ServerSpec, facts: Mapping[str, str]) -> list[str]:
    folder = path(node, server["name"])
    return [
        name
        for name, text in _contents(node, server, facts).items()
        if not (folder / name).is_file() or (folder / name).read_bytes() != text.encode()
    ]


def remove(node: Node, name: str) -> None:
    shutil.rmtree(path(node, name), ignore_errors=True)


def names(node: Node) -> set[str]:
    """The servers that have a folder."""
    return {folder.name for folder in path(node, "").glob("*")}


def path(node: Node, name: str) -> Path:
    return node.path(layout.server_folder(node.name, name))


def _contents(node: Node, server: ServerSpec, facts: Mapping[str, str]) -> dict[str, str]:
    lines = "".join(f"{variable}='{value}'\n" for variable, value in sorted(variables(facts).items()))
    return {**server["files"], layout.SCRIPT: node.files[f"{server['name']}.sh"], layout.FACTS: lines}
