"""Secrets, as files of mode 0600, and which version of each is the latest.

Every node is told of every version, though only some hold the value. So a node that was away is known
to hold an old value, and no clock has to say so.
"""

from __future__ import annotations

import json
import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Callable, Iterable

from orchestrator.node.state import key_table
from orchestrator.node.state.lock import step
from orchestrator.node.system.context import Node
from orchestrator.node.system.files import read_json, write_file, write_json
from orchestrator.node.system.operations import operation
from orchestrator.spec.gateway import CLIENT_KEYS, listed_keys
from orchestrator.spec.meter import key_name
from orchestrator.spec.record import Started
from orchestrator.spec.secrets import AS_CONFIG, HeldSecret, SecretVersion, fingerprint, is_version, name_of

FORMAT = 1
MASK = "********"
# Masking anything shorter would garble a log and give the secret away by its gaps.
MIN_MASKED_LENGTH = 4


@operation
def versions(node: Node) -> dict[str, SecretVersion]:
    """The latest version of each secret, as far as this node knows."""
    try:
        return dict(read_json(_versions_file(node))["versions"])
    except (ValueError, LookupError, TypeError):
        return {}


def held(node: Node, salt: str) -> dict[str, HeldSecret]:
    """What this node holds, by file."""
    known, found = versions(node), {}
    for path in _files(_folder(node)):
        value, version = _value(path), known.get(name_of(path.name))
        keys = listed_keys(value) if name_of(path.name) == CLIENT_KEYS else []
        found[path.name] = HeldSecret(
            fingerprint=fingerprint(salt, value),
            version=version["id"] if version and is_version(version, value) else None,
            keys=[fingerprint(salt, key) for key in keys],
        )
    return found


@operation
def deliver(node: Node, values: dict[str, str], news: dict[str, SecretVersion]) -> None:
    """Note the latest versions, and write these files of the deployment's secrets."""
    with step(node):
        known = versions(node)
        if {**known, **news} != known:
            write_json(_versions_file(node), {"format": FORMAT, "versions": {**known, **news}}, 0o600)
        for file, value in values.items():
            # A key that is being revoked is no longer the release's.
            json_key = None if key_name(file) else node.deployment["secrets"][file]["json_key"]
            _write(node, file, json.dumps({json_key: value}) if json_key else value)
        key_table.refresh(node)


@operation
def reveal(node: Node, files: list[str]) -> dict[str, str]:
    """The values that this node holds, for the laptop to pass on to a node that lacks them."""
    return {path.name: _value(path) for path in _files(_folder(node)) if path.name in files}


def settle(node: Node, needed: Iterable[str], running: Iterable[Started]) -> None:
    """Remove the files that are not needed, and the replaced values that no running server has read."""
    keep = set(needed)
    read = {f"{file}.{stamp}" for server in running for file, stamp in server["secrets"].items()}
    read -= {f"{file}.{stamp}" for file, stamp in stamps(node, keep).items()}
    unneeded = [path for path in _files(_folder(node)) if path.name not in keep]
    unread = [path for path in _set_aside(node) if path.name not in read]
    for path in [*unneeded, *unread]:
        path.unlink()


def stamps(node: Node, files: Iterable[str]) -> dict[str, int]:
    """A stamp for each secret, which changes with its value and tells nothing about it."""
    present = {path.name: _stamp(path) for path in _files(_folder(node))}
    return {file: present.get(file, 0) for file in files}


def api_keys(node: Node, file: str | None, server: Started) -> list[str]:
    """The keys that an engine may want: today's, and the one that it read as it started."""
    if not file:
        return []
    paths = [_folder(node) / file, _replaced(node) / f"{file}.{server['secrets'].get(file)}"]
    return [_value(path, file) for path in paths if path.exists()]


def masker(node: Node) -> Callable[[str], str]:
    """A function that masks this node's secrets in a text, the replaced ones too."""
    words: set[str] = set()
    with suppress(OSError):
        for path in [*_files(_folder(node)), *_set_aside(node)]:
            content = path.read_text(encoding="utf-8", errors="replace")
            words.update([*(line.strip() for line in content.splitlines()), *listed_keys(content)])
            with suppress(ValueError, AttributeError):
                words.update(map(str, json.loads(content).values()))
    # An engine logs its settings as Python or JSON would write them.
    words |= {spelling(word)[1:-1] for word in words for spelling in (repr, json.dumps)}
    longest_first = sorted((word for word in words if len(word) >= MIN_MASKED_LENGTH), key=len, reverse=True)
    # A key that has since been replaced is in old logs still.
    named = r"""(?<=api_key=')[^']+|(?<=api_key': ')[^']+|(?<=api_key': \[')[^']+"""
    pattern = re.compile("|".join([*map(re.escape, longest_first), named]))
    return lambda text: pattern.sub(MASK, text)


def _write(node: Node, file: str, content: str) -> None:
    """Replace a file. The old one is set aside, for servers that have read it and for masking their logs."""
    path = _folder(node) / file
    if node.secret(file) == content:
        return
    for folder in (_folder(node), _replaced(node)):
        folder.mkdir(mode=0o700, exist_ok=True)
    if path.exists():
        with suppress(FileExistsError):
            os.link(path, _replaced(node) / f"{file}.{_stamp(path)}")
    earlier = {_stamp(old): old.read_text(encoding="utf-8") for old in _replaced(node).glob(f"{file}.[0-9]*")}
    # A value that returns gets its stamp back, so that the servers which read it need no restart.
    unused = max([time.time_ns(), *(stamp + 1 for stamp in earlier)])
    stamp = next((stamp for stamp, text in earlier.items() if text == content), unused)
    write_file(path, content, 0o600)
    os.utime(path, ns=(stamp, stamp))


def _value(path: Path, file: str | None = None) -> str:
    content = path.read_text(encoding="utf-8", errors="replace")
    if (file or path.name).endswith(AS_CONFIG):
        with suppress(ValueError, AttributeError):
            (value,) = json.loads(content).values()
            return str(value)
    return content


def _stamp(path: Path) -> int:
    return path.stat().st_mtime_ns


def _folder(node: Node) -> Path:
    return node.folder / "secrets"


def _replaced(node: Node) -> Path:
    return node.folder / "secrets-replaced"


def _versions_file(node: Node) -> Path:
    return node.folder / "secret-versions.json"


def _set_aside(node: Node) -> list[Path]:
    return sorted(node.folder.glob("secrets-*/*"))


def _files(folder: Path) -> list[Path]:
    return sorted(folder.iterdir()) if folder.is_dir() else []
