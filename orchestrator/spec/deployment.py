"""The documents that the laptop and the nodes share: deployment.json and each host's host.json."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, Mapping, TypedDict

from orchestrator.spec.server import ServerSpec

if TYPE_CHECKING:
    from orchestrator.spec.engine_traits import EngineTraits
    from orchestrator.spec.gateway import GatewaySpec
    from orchestrator.spec.network import NetworkSpec
    from orchestrator.spec.requirements import Requirements
    from orchestrator.spec.staging import CheckpointSpec, Staging
    from orchestrator.spec.transfer import Transfer

FORMAT = 2
# The one pool of a profile with no `pools`, and the pool of the gateways.
MAIN_POOL, GATEWAY_POOL = "main", "gateway"
# These keys of a profile hold for every pool, and only its top level sets them.
DEPLOYMENT_KEYS: tuple[tuple[str, ...], ...] = (
    ("name",),
    ("ssh",),
    ("storage",),
    ("network",),
    ("gateway",),
    ("serving", "api_key"),
    ("slurm", "folder"),
)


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
    # Here and in no ServerSpec, so that a replica which moves to another pool does not restart.
    pool: str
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


class Question(TypedDict):
    """A request with a known answer, which spec/answers.py judges by `expect`."""

    request: dict[str, Any]
    expect: str


class _UnlessPlainChat(TypedDict, total=False):
    # A key of answers.TASKS. Left out for chat.
    task: str
    # By the name under which the engine lists each adapter.
    adapters: dict[str, Question]


class Probe(Question, _UnlessPlainChat):
    model_name: str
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


class _OfOlderReleases(TypedDict, total=False):
    # The format that this pool was rendered in, where `upgrade` has brought it to today's.
    from_format: int


class _WhereEstimated(TypedDict, total=False):
    # What `fit` expects of one device, for a hybrid cache: the engines' counts of tokens mean little there.
    estimated_kv_gib: float
    # The share by which either estimate may be wrong.
    estimated_kv_error: float


class _Routing(TypedDict, total=False):
    # Its percentage of its model's requests.
    share: float
    aliases: list[str]
    # With the role prefill or decode. The pools of both roles that have one model name are a pair.
    transfer: Transfer


class PoolSpec(_OfOlderReleases, _WhereEstimated, _Routing):
    """What a set of equal replicas has in common, wherever they run."""

    role: Literal["serve", "prefill", "decode", "gateway"]
    engine: str
    engine_version: str
    engine_traits: EngineTraits
    platform: str
    runtime: Literal["docker", "podman", "process"]
    # The pool's merged keys, dotted, without its nodes: what diffs speak in.
    settings: dict[str, Any]
    # What `fit` expects of one data-parallel group.
    estimated_kv_tokens: int | None
    probe: Probe
    rollout: RolloutSpec
    requirements: Requirements
    checkpoints: list[CheckpointSpec]


class _OtherNames(TypedDict, total=False):
    aliases: list[str]
    # The model, if this name is one of its adapters.
    adapter_of: str


class Route(_OtherNames):
    """The pools that serve one name."""

    model_name: str
    # Each pool's percentage of the requests. Those with None divide the rest, as one set of replicas.
    shares: dict[str, float | None]


class _WhereSet(TypedDict, total=False):
    network: NetworkSpec


class DeploymentSpec(_WhereSet):
    format: int
    name: str
    # A digest of what runs, here and in every host.json.
    release: str
    # The keys that hold for every pool, dotted, without ssh.
    settings: dict[str, Any]
    members: dict[str, Address]
    # In the order of their names.
    pools: dict[str, PoolSpec]
    replicas: list[ReplicaSpec]
    routes: list[Route]
    secrets: dict[str, SecretSpec]
    staging: Staging
    gateway: GatewaySpec | None


def is_deployment_setting(dotted_key: str) -> bool:
    return any(tuple(dotted_key.split(".")[: len(key)]) == key for key in DEPLOYMENT_KEYS)


def gateway_pool(behind: Mapping[str, PoolSpec]) -> PoolSpec:
    """The gateways' pool. They wait as long as the slowest pool behind them, and ask its first's question."""
    pools = [behind[name] for name in sorted(behind)]
    first = pools[0]
    waive = {
        code: reason
        for code, reason in first["requirements"]["waive"].items()
        if all(code in pool["requirements"]["waive"] for pool in pools)
    }
    return PoolSpec(
        role="gateway",
        engine="caddy",
        engine_version="",
        engine_traits=first["engine_traits"],
        platform="cpu",
        runtime=min((pool["runtime"] for pool in pools), key=("docker", "podman", "process").index),
        settings={},
        estimated_kv_tokens=None,
        probe=first["probe"],
        rollout={
            **first["rollout"],
            "drain_seconds": max(pool["rollout"]["drain_seconds"] for pool in pools),
        },
        requirements={**first["requirements"], "waive": waive},
        checkpoints=[],
    )


def engine_pools(deployment: DeploymentSpec) -> dict[str, PoolSpec]:
    return {name: pool for name, pool in deployment["pools"].items() if pool["role"] != "gateway"}


def is_paired(pool: PoolSpec) -> bool:
    """Whether a pool only prefills or only decodes. Only such a pool has the field `transfer`."""
    return "transfer" in pool


def paired_pools(deployment: DeploymentSpec) -> dict[str, PoolSpec]:
    return {name: pool for name, pool in deployment["pools"].items() if is_paired(pool)}


def gateway_hosts(deployment: DeploymentSpec) -> list[str]:
    return [replica["hosts"][0] for replica in deployment["replicas"] if replica["role"] == "gateway"]


def pool_names(deployment: DeploymentSpec) -> dict[str, str]:
    """The pool of each replica."""
    return {replica["name"]: replica["pool"] for replica in deployment["replicas"]}


def pool_of(deployment: DeploymentSpec, replica: str) -> PoolSpec:
    return deployment["pools"][pool_names(deployment)[replica]]


def partner_hosts(deployment: DeploymentSpec, pool: str, host: str) -> dict[str, str]:
    """The other hosts with which a prefill or decode pool on this one moves caches, each with its pool."""
    own = deployment["pools"][pool]
    partners = {
        name
        for name, other in deployment["pools"].items()
        if {own["role"], other["role"]} == {"prefill", "decode"}
        and own["probe"]["model_name"] == other["probe"]["model_name"]
    }
    return {
        other: replica["pool"]
        for replica in (deployment["replicas"] if partners else [])
        if replica["pool"] in partners
        for other in replica["hosts"]
        if other != host
    }


def pools_on(deployment: DeploymentSpec, host: HostSpec) -> list[str]:
    """The pools that have a server on a host, engines' before the gateway's."""
    names = pool_names(deployment)
    present = {names[server["replica"]] for server in host["servers"]}
    return sorted(present, key=lambda name: (name == GATEWAY_POOL, name))


def part_of(deployment: DeploymentSpec, host: HostSpec, pool: str) -> HostSpec:
    """A host as if it ran only one of its pools."""
    names = pool_names(deployment)
    return {**host, "servers": [server for server in host["servers"] if names[server["replica"]] == pool]}


def engine_keys(deployment: DeploymentSpec) -> set[str]:
    """The secrets' files from which engines read serving.api_key. None behind a gateway."""
    return {file for pool in deployment["pools"].values() if (file := pool["probe"]["api_key"])}


def releases_to_keep(deployment: DeploymentSpec) -> int:
    return max(pool["rollout"]["keep_releases"] for pool in deployment["pools"].values())


def drain_seconds(deployment: DeploymentSpec, replica: str) -> int:
    """How long a replica's requests may take to finish. One that is no longer listed gets the longest."""
    pool = pool_names(deployment).get(replica)
    return max(
        spec["rollout"]["drain_seconds"] for name, spec in deployment["pools"].items() if pool in (name, None)
    )
