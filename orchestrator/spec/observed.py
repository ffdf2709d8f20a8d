"""What a node reports of the servers that really run on it."""

from __future__ import annotations

from typing import Any, TypedDict

from orchestrator.spec.findings import NodeFinding
from orchestrator.spec.gateway import Upstream
from orchestrator.spec.record import Record
from orchestrator.spec.secrets import HeldSecret, SecretVersion
from orchestrator.spec.server import ServerSpec


class Instance(TypedDict):
    running: bool
    # In the runtime's own words, such as "exited with 1".
    state: str
    # The runtime's words, if it could not start the server at all.
    refusal: str | None
    restarts: int
    pid: int | None
    uptime_seconds: int | None
    # How it differs from what m3deploy started.
    drift: list[str]


class ServerVersion(TypedDict):
    release: str
    spec: ServerSpec
    # The name that its pool serves.
    model_name: str
    # The fields of a PairPart, if its pool has a role.
    part: dict[str, Any] | None


class ServerHealth(TypedDict):
    """How a server did when it was asked a question."""

    problem: NodeFinding | None
    # That a gateway's certificate has expired, or will soon.
    certificate: NodeFinding | None
    running: int | None
    waiting: int | None


class ObservedServer(ServerVersion):
    pool: str
    # The engine's.
    version: str
    proven: bool
    has_moved_cache: bool
    # None if its container, unit or process is gone.
    instance: Instance | None
    listening: bool
    # What keeps it from starting, such as a device or a mount that has not come after a reboot.
    obstacles: list[NodeFinding]
    # Whether it hangs or fails requests, so that the gateway sends it nothing.
    ejected: bool
    # Whether its weights were damaged, or changed and not yet verified, as it loaded them.
    doubtful_weights: bool
    drift: list[str]
    # Secrets that have changed since it read them.
    stale_secrets: list[str]
    # Where a gateway reaches its replica.
    upstream: Upstream | None
    # None unless it was asked.
    health: ServerHealth | None


class ObservedNode(TypedDict):
    record: Record | None
    is_record_damaged: bool
    # Who is changing the deployment now, unless it is this session.
    holder: str | None
    servers: dict[str, ObservedServer]
    # Whether each runs, of the deployment's servers whose record or release is lost.
    strays: dict[str, bool]
    last_proven: dict[str, ServerVersion]
    secrets: dict[str, HeldSecret]
    secret_versions: dict[str, SecretVersion]
    # None where no gateway has been started.
    routes: dict[str, Upstream] | None
    # Whether a gateway's CA is here, and the other hosts whose CA is kept here.
    has_authority: bool
    kept_authorities: list[str]
