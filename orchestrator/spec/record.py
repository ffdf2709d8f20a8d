"""What a node remembers of a deployment: its members, its history, and the servers that were started."""

from __future__ import annotations

from typing import Literal, TypedDict

from orchestrator.spec.deployment import Address

Runtime = Literal["docker", "systemd", "detached"]
RUNTIMES: tuple[Runtime, ...] = ("docker", "systemd", "detached")
Outcome = Literal["applied", "rolled back", "failed", "unfinished"]


class HistoryEntry(TypedDict):
    """One line of `history`. It is written as unfinished when the change begins."""

    generation: int
    release: str
    action: str
    outcome: Outcome
    by: str
    at: str
    summary: str
    # The release that ran before.
    replaces: str | None


class OnceProven(TypedDict, total=False):
    """Absent until then, and from the records of m3deploy 0.1."""

    kv_gib: float | None


class Started(OnceProven):
    """A server that m3deploy started."""

    release: str
    runtime: Runtime
    proven: bool
    # By this node's clock. 0 if it is not known.
    proven_at: float
    # What the node filled in, and each secret's stamp, as the server started.
    facts: dict[str, str]
    secrets: dict[str, int]
    # The devices and ports that no other deployment may take.
    devices: list[int]
    ports: list[int]
    kv_tokens: int | None


class Record(TypedDict):
    format: int
    # Tells deployments of one name apart. None until `apply` has begun a change here.
    id: str | None
    members: dict[str, Address]
    generation: int
    history: list[HistoryEntry]
    # The release that this node was last brought up to, and the one that it last received.
    release: str | None
    installed: str | None
    servers: dict[str, Started]
    # For each server, the release in which it last gave a correct answer.
    last_proven: dict[str, str]


class Claim(TypedDict):
    deployment: str
    server: str
    devices: list[int]
    ports: list[int]


def kept_releases(history: list[HistoryEntry], count: int) -> list[str]:
    """The last `count` releases that were applied, the newest first. `rollback` can lead to these."""
    applied = [entry["release"] for entry in reversed(history) if entry["outcome"] == "applied"]
    return list(dict.fromkeys(applied))[:count]
