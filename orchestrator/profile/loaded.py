"""A profile that has been read, pool by pool: everything after this is free of I/O."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from orchestrator.findings import Finding, Severity
from orchestrator.profile.lockfile import EngineRelease, Lock
from orchestrator.profile.schema import Profile
from orchestrator.profile.source import Key, Position, Value
from orchestrator.spec.deployment import MAIN_POOL


def _key(key: str | Key) -> Key:
    return tuple(key.split(".")) if isinstance(key, str) else key


@dataclass(frozen=True)
class LoadedProfile:
    """One pool's keys, which include the deployment's. A profile is loaded as its first pool."""

    profile: Profile
    # The file, and whether it is one of m3deploy's own.
    path: Path
    bundled: bool
    tree: Value
    # The top level's merged keys, with `pools` as it is written.
    top: Value
    lock: Lock | None = None
    # The bundled profiles that its files extend: each one's merged settings, by name.
    bundled_parents: dict[str, Value] = field(default_factory=dict)
    # The merged settings after each file that it extends, the furthest parent first, with no --set.
    # A bundled profile and its own parents are one stage, as they are in a lock.
    stages: tuple[Value, ...] = ()
    # The local files that the profile names, by key: ("model", "config") and ("engine", "files", NAME).
    texts: dict[Key, str] = field(default_factory=dict)
    # The default from which engine.image was filled in, as the lock keeps it.
    default_release: dict[str, EngineRelease] = field(default_factory=dict)
    pool: str = MAIN_POOL
    # Only the first pool, as `load_profile` returns it, has these.
    other_pools: tuple["LoadedProfile", ...] = ()

    @property
    def pools(self) -> tuple["LoadedProfile", ...]:
        """Each pool by itself, in the profile's order."""
        return (replace(self, other_pools=()), *self.other_pools)

    @property
    def has_nodes(self) -> bool:
        return all(pool.profile.nodes for pool in self.pools)

    def waivers(self, pool: str) -> dict[str, str]:
        """A pool's `waive`. A pool that the profile lacks, such as the gateway's, gets what all waive."""
        each = [loaded.profile.waive for loaded in self.pools if loaded.pool == pool] or [
            loaded.profile.waive for loaded in self.pools
        ]
        return {code: reason for code, reason in each[0].items() if all(code in other for other in each)}

    def for_set(self, text: str) -> str:
        """KEY=VALUE as --set needs it to reach this pool."""
        return f"pools.{self.pool}.{text}" if self.top.has(("pools", self.pool)) else text

    def inherits(self, key: str) -> bool:
        """Whether this pool leaves a key to the top level."""
        return not any(self.top.has(("pools", self.pool, *_key(own))) for own in (key, "extends"))

    def is_set(self, key: str | Key) -> bool:
        return self.tree.has(_key(key))

    def position(self, key: str | Key) -> Position:
        """Where a key is set, or else its nearest ancestor."""
        # A gateway that no file sets is at the top level, and not at each pool in turn.
        tree = self.top if _key(key)[:1] == ("gateway",) else self.tree
        return tree.nearest(_key(key))[0].position

    def finding(
        self, code: str, key: str | Key, message: str, fix: str, severity: Severity = "error"
    ) -> Finding:
        return self.position(key).finding(code, message, fix)._replace(severity=severity)

    def local_path(self, key: str | Key) -> Path:
        """A path on this machine. A relative one starts at the file that sets it."""
        value = self.tree.nearest(_key(key))[0]
        # `--set` has no line, and its paths start at the working folder.
        folder = Path(value.position.file).parent if value.position.line else Path()
        return folder / os.path.expanduser(str(value.data))


def naming_pools(by_pool: Mapping[str, Iterable[Finding]]) -> list[Finding]:
    """Each finding once. One that does not hold for every pool says for which it does."""
    pools: dict[Finding, list[str]] = {}
    for pool, findings in by_pool.items():
        for finding in dict.fromkeys(findings):
            pools.setdefault(finding, []).append(pool)
    named = []
    for finding, names in pools.items():
        where = f"in the {'pools' if len(names) > 1 else 'pool'} {', '.join(names)}: "
        is_in_all = len(names) == len(by_pool)
        named.append(finding if is_in_all else finding._replace(message=where + finding.message))
    return named
