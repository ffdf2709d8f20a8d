"""A profile and its lock while they are being chosen. Nothing here writes a file."""

from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

from orchestrator.engines.arguments import overlaid
from orchestrator.findings import Finding, Refusal
from orchestrator.monitor.disks import LocalAndNodeDisks
from orchestrator.pinning.locker import Locker
from orchestrator.pinning.web import using_network
from orchestrator.profile.layers import read_disk
from orchestrator.profile.load import load_profile
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.lockfile import lock_path, lock_text
from orchestrator.profile.merge import assignment
from orchestrator.profile.schema import Profile
from orchestrator.profile.yaml_text import block
from orchestrator.remote.cluster import Cluster


class Choice(NamedTuple):
    # As for --set. There are none where it only tells the operator something.
    set: list[str]
    why: str


class Starter:
    def __init__(self, path: Path, given: Sequence[str]) -> None:
        """`given` are the operator's own settings, as for --set. No choice overrides them."""
        self.path, self.lock_path = path.resolve(), lock_path(path.resolve(), bundled=False)
        self.given = list(given)
        self.choices: list[Choice] = []
        self.lock_text: str | None = None

    def is_given(self, key: str) -> bool:
        return any(assignment(text).nearest(tuple(key.split(".")))[1] for text in self.given)

    def withdraw(self, key: str) -> None:
        """Drop one of the operator's settings, so that a choice can restate it."""
        self.given = [text for text in self.given if not text.startswith(f"{key}=")]

    def choose(self, why: str, *sets: str) -> None:
        own = [text for text in sets if not self.is_given(text.partition("=")[0])]
        if own or not sets:
            self.choices.append(Choice(own, why))

    def text(self, *trial: str) -> str:
        sets = [*(text for choice in self.choices for text in choice.set), *trial, *self.given]
        document: dict[str, Any] = reduce(overlaid, (assignment(text).plain() for text in sets))
        ordered = {key: document[key] for key in Profile.model_fields if key in document}
        return block(ordered | document)

    def load(self, *trial: str) -> LoadedProfile:
        """The profile as it stands, with these further settings."""
        files = {self.path: self.text(*trial), self.lock_path: self.lock_text}

        def read(path: Path) -> bytes:
            if path not in files:
                return read_disk(path)
            if (text := files[path]) is None:
                raise FileNotFoundError
            return text.encode()

        return load_profile(str(self.path), read=read)

    def lock(self) -> None:
        """Pin what is not pinned yet."""
        loaded = self.load()
        disks = LocalAndNodeDisks(loaded, _no_nodes, lambda text: None)
        with using_network(loaded):
            self.lock_text = lock_text(Locker(loaded, disks).lock())


def _no_nodes() -> Cluster:
    fix = "Start from the hub's copy, then name the folder or archive in the profile and run `m3deploy lock`."
    raise Refusal(Finding("invalid-value", "`init` reads no folder or archive on a node", fix))
