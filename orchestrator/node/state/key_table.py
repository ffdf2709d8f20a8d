"""The file in which the gateway looks up a client's key: its name, its limits and its models.

It joins the named keys' secrets to the settings in force, and is written anew when either changes.
`spec/caddy/access.py` reads it at each request, so neither change needs a reload.
"""

from __future__ import annotations

from pathlib import Path
from typing import Iterator, Mapping

from orchestrator.node.system.context import Node
from orchestrator.node.system.files import read_json, write_file, write_json
from orchestrator.spec.gateway import gateway_folder, listed_keys
from orchestrator.spec.meter import KEY_TABLE, KeySpec, key_secret

FORMAT = 1


def set_limits(node: Node, keys: Mapping[str, KeySpec]) -> None:
    """Make exactly these the named keys."""
    if keys or _limits_file(node).exists():
        write_json(_limits_file(node), {"format": FORMAT, "keys": keys})
        refresh(node)


def refresh(node: Node) -> None:
    """Write the table from the secrets as they are now."""
    if limits := read_json(_limits_file(node)):
        rows = (row for name, key in limits["keys"].items() for row in _rows(node, name, key))
        write_file(_limits_file(node).with_name(KEY_TABLE), "".join(rows), 0o600)


def _rows(node: Node, name: str, key: KeySpec) -> Iterator[str]:
    """A line for each Authorization header that bears this name."""
    limits = (key["requests_per_minute"], key["concurrent"], key["tokens_per_minute"])
    models = "*" if key["models"] is None else f",{','.join(key['models'])},"
    grant = " ".join([name, *(str(limit or 0) for limit in limits), models])
    for value in listed_keys(node.secret(key_secret(name)) or ""):
        yield from (f"\n{scheme} {value}\t{grant}" for scheme in ("Bearer", "bearer"))


def _limits_file(node: Node) -> Path:
    return node.path(gateway_folder(node.name)) / "limits.json"
