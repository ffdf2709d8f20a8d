"""What a node remembers of a deployment: its members, its history, and the servers that were started."""

from __future__ import annotations

from typing import Iterable, Literal, Mapping, TypedDict

from orchestrator.spec.deployment import Address

Runtime = Literal["docker", "podman", "systemd", "detached"]
RUNTIMES: tuple[Runtime, ...] = ("docker", "podman", "systemd", "detached")
Outcome = Literal["applied", "rolled back", "failed", "unfinished"]
# The actions that bring no release to the nodes.
KEEPING_RELEASE = ("restart", "drain")


class _FromCheckout(TypedDict, total=False):
    # The commit of the profile's checkout, with "-dirty" if that had been edited.
    commit: str


class HistoryEntry(_FromCheckout):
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


class _OnceProven(TypedDict, total=False):
    """Absent until then, and from the records of m3deploy 0.1."""

    kv_gib: float | None
    # Set once a cache has been seen to move to or from a prefiller or a decoder.
    has_moved_cache: bool


class Started(_OnceProven):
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


class Drain(TypedDict):
    """The last `drain` or `resume` of a host. Both are kept, since some nodes may have missed either."""

    generation: int
    at: str
    by: str
    reason: str
    is_over: bool


class _OnceDrained(TypedDict, total=False):
    drains: dict[str, Drain]


class Record(_OnceDrained):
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


# The keys that a whole record may lack.
OPTIONAL_KEYS = {*_FromCheckout.__annotations__, *_OnceProven.__annotations__, *_OnceDrained.__annotations__}


class Claim(TypedDict):
    deployment: str
    server: str
    devices: list[int]
    ports: list[int]


def latest_drains(records: Iterable[Record | None], seen: Mapping[str, Drain] = {}) -> dict[str, Drain]:
    """For each host, the last `drain` or `resume` of those in these records and those `seen` before."""
    known = [each for record in records if record for each in record.get("drains", {}).items()]
    return dict(sorted([*seen.items(), *known], key=lambda each: (each[1]["generation"], each[1]["at"])))


def in_force(drains: Mapping[str, Drain]) -> dict[str, Drain]:
    return {host: drains[host] for host in sorted(drains) if not drains[host]["is_over"]}


def drain_text(host: str, drain: Drain) -> str:
    reason = f": {drain['reason']}" if drain["reason"] else ""
    return f"{host} was drained by {drain['by']} at {drain['at']}{reason}"


def kept_releases(history: list[HistoryEntry], count: int) -> list[str]:
    """The last `count` releases that were applied, the newest first. `rollback` can lead to these."""
    applied = [entry["release"] for entry in reversed(history) if entry["outcome"] == "applied"]
    return list(dict.fromkeys(applied))[:count]
