"""A profile that has been read: everything after this is free of I/O."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.findings import Finding, Severity
from orchestrator.profile.lockfile import Lock
from orchestrator.profile.schema import Profile
from orchestrator.profile.source import Key, Position, Value


def _key(key: str | Key) -> Key:
    return tuple(key.split(".")) if isinstance(key, str) else key


@dataclass(frozen=True)
class LoadedProfile:
    profile: Profile
    # The file, and whether it is one of m3deploy's own.
    path: Path
    bundled: bool
    tree: Value
    lock: Lock | None = None
    # The bundled profiles that its files extend: each one's merged settings, by name.
    bundled_parents: dict[str, Value] = field(default_factory=dict)
    # The merged settings after each file that it extends, the furthest parent first, with no --set.
    # A bundled profile and its own parents are one stage, as they are in a lock.
    stages: tuple[Value, ...] = ()
    # The local files that the profile names, by key: ("model", "config") and ("engine", "files", NAME).
    texts: dict[Key, str] = field(default_factory=dict)

    @property
    def pools(self) -> tuple["LoadedProfile", ...]:
        return (self,)

    def is_set(self, key: str | Key) -> bool:
        return self.tree.nearest(_key(key))[1]

    def position(self, key: str | Key) -> Position:
        """Where a key is set, or else its nearest ancestor."""
        return self.tree.nearest(_key(key))[0].position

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
