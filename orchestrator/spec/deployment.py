"""The documents that the laptop and the nodes share: deployment.json and each host's host.json."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, TypedDict

from orchestrator.spec.server import (
    ServerSpec,
)
from orchestrator.spec.vendor import Vendor, of_old_release

if TYPE_CHECKING:
    from orchestrator.spec.gateway import GatewaySpec
    from orchestrator.spec.network import NetworkSpec
    from orchestrator.spec.requirements import Requirements
    from orchestrator.spec.staging import Staging

FORMAT = 1


class HostSpec(TypedDict):
    host: str
    fabric_address: str | None
    fabric_interface: str | None
    servers: list[ServerSpec]


class Address(TypedDict):
    """How SSH reaches a host."""

    hostname: str
    user: str | None
    port: int | None
    local: bool


class ReplicaSpec(TypedDict):
    """Servers that start, stop and fail together. A gateway is a replica of one."""

    name: str
    role: Literal["engine", "gateway"]
    # The head comes first.
    hosts: list[str]


class SecretSpec(TypedDict):
    """Where a secret's value comes from. With neither `env` nor `file` it is generated, once."""

    env: str | None
    file: str | None
    # If given, the file is a JSON (and so YAML) object with the value under this key.
    json_key: str | None
    hosts: list[str]


class Probe(TypedDict):
    model_name: str
    # A chat completion request, and text that its answer must hold.
    request: dict[str, Any]
    expect: str
    # The secret that holds the engine's own key.
    api_key: str | None
    start_timeout_seconds: int
    answer_timeout_seconds: int


class RolloutSpec(TypedDict):
    max_unavailable: int
    drain_seconds: int
    keep_releases: int
    # Prometheus gauges that add up to the requests in flight.
    busy_gauges: list[str]


class _WhereSet(TypedDict, total=False):
    network: NetworkSpec


class DeploymentSpec(_WhereSet):
    format: int
    name: str
    # A digest of what runs, here and in every host.json.
    release: str
    engine: str
    engine_version: str
    platform: str
    runtime: Literal["docker", "process"]
    # The merged profile as dotted keys, without nodes and ssh: what diffs speak in.
    settings: dict[str, Any]
    # What `fit` expects of one data-parallel group.
    estimated_kv_tokens: int | None
    members: dict[str, Address]
    replicas: list[ReplicaSpec]
    secrets: dict[str, SecretSpec]
    probe: Probe
    rollout: RolloutSpec
    requirements: Requirements
    staging: Staging
    gateway: GatewaySpec | None


def vendor_of(deployment: DeploymentSpec) -> Vendor:
    return deployment["requirements"].get("vendor") or of_old_release(deployment["platform"])
