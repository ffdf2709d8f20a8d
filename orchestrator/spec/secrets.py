"""Versions of a secret, which can be compared without its value."""

from __future__ import annotations

import hashlib
from typing import Iterable, TypedDict

# Ends the name of a file that holds its value under a key, for an engine that reads it as its config.
AS_CONFIG = ".yaml"


class SecretVersion(TypedDict):
    """One value that a secret was given."""

    id: str
    # Of the value, salted with the id.
    fingerprint: str
    # The id of every version that was known when this one was made.
    replaces: list[str]


class HeldSecret(TypedDict):
    """A secret's file on a node, without its value."""

    fingerprint: str
    # The id of its version, if that is the latest which this node knows.
    version: str | None
    # For serving.api_key, the fingerprint of each key.
    keys: list[str]


def name_of(file: str) -> str:
    """The secret that a file holds. serving.api_key is one secret, whichever form an engine keeps it in."""
    return file[: -len(AS_CONFIG)] if file.endswith(AS_CONFIG) else file


def fingerprint(salt: str, value: str) -> str:
    return hashlib.sha256((salt + value).encode()).hexdigest()


def is_version(version: SecretVersion, value: str) -> bool:
    return fingerprint(version["id"], value) == version["fingerprint"]


def latest(known: Iterable[SecretVersion]) -> list[SecretVersion]:
    """The versions that no other replaces: several after changes that reached no node in common."""
    by_id = {version["id"]: version for version in known}
    replaced = {old for version in by_id.values() for old in version["replaces"]}
    return [by_id[name] for name in sorted(by_id.keys() - replaced)]


def version_for(value: str, known: list[SecretVersion], fresh_id: str) -> SecretVersion:
    """The latest version if it has this value, and otherwise a new one that replaces all known."""
    newest = latest(known)
    if len(newest) == 1 and is_version(newest[0], value):
        return newest[0]
    replaces = sorted({old for version in known for old in [version["id"], *version["replaces"]]})
    return SecretVersion(id=fresh_id, fingerprint=fingerprint(fresh_id, value), replaces=replaces)
