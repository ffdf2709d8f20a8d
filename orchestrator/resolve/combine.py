"""--pool: a deployment in which one pool is new, and all else stays as it runs."""

from collections.abc import Iterator, Mapping

from orchestrator.findings import Finding, Refusal
from orchestrator.resolve.deployment import Deployment, released
from orchestrator.resolve.routes import conflicts, routes_of
from orchestrator.spec.deployment import (
    GATEWAY_POOL,
    DeploymentSpec,
    HostSpec,
    ReplicaSpec,
    SecretSpec,
    gateway_pool,
)
from orchestrator.spec.pairing import pair_part
from orchestrator.spec.server import ServerSpec

# Each pool's replicas, with the release that they are taken from.
Parts = Mapping[str, tuple[Deployment, list[ReplicaSpec]]]


def with_pool(running: Deployment | None, source: Deployment, pool: str) -> Deployment:
    """What runs, with `pool` as it is in `source`. Where nothing runs, that pool and the gateway alone."""
    own = source.replicas_of(pool)
    if not own:
        raise needs_whole(f"that release has no pool {pool}")
    if running is None:
        return _combined(source, {pool: (source, own), **_others(source, {GATEWAY_POOL}, own)})
    if bool(running.spec["gateway"]) != bool(source.spec["gateway"]):
        raise needs_whole("a gateway comes or goes, which changes every pool")
    elsewhere = {
        replica["name"]: replica["pool"] for replica in source.spec["replicas"] if replica["pool"] != pool
    }
    if moved := [replica["name"] for replica in running.replicas_of(pool) if replica["name"] in elsewhere]:
        raise needs_whole(f"{moved[0]} moves from the pool {pool} to {elsewhere[moved[0]]}")
    others = _others(running, running.spec["pools"].keys() - {pool}, own)
    return _combined(running, {pool: (source, own), **others})


def without_pool(running: Deployment, pool: str) -> Deployment:
    return _combined(running, _others(running, running.spec["pools"].keys() - {pool}, []))


def _others(deployment: Deployment, pools: set[str], taken: list[ReplicaSpec]) -> Parts:
    """These pools, less the replicas that move to another."""
    names = {replica["name"] for replica in taken}
    left = {
        pool: [replica for replica in deployment.replicas_of(pool) if replica["name"] not in names]
        for pool in pools
    }
    return {pool: (deployment, replicas) for pool, replicas in left.items() if replicas}


def _combined(base: Deployment, parts: Parts) -> Deployment:
    """Make one deployment of these parts, with the deployment-wide settings of `base`.

    Everything is ordered as in `resolve`, so that an equal deployment gets the same release name.
    """
    parts = {pool: parts[pool] for pool in sorted(parts, key=lambda pool: (pool == GATEWAY_POOL, pool))}
    pools = {pool: origin.spec["pools"][pool] for pool, (origin, _) in parts.items() if pool != GATEWAY_POOL}
    _require_whole_pairs(parts)
    routes = routes_of(pools)
    gateway = base.spec["gateway"]
    staging = base.spec["staging"]
    if gateway:
        for _, cause, _ in conflicts(pools, gateway["fallback"]):
            raise needs_whole(cause)
        pools[GATEWAY_POOL] = gateway_pool(pools)
        downloads = (part.spec["gateway"]["download"] for part, _ in parts.values() if part.spec["gateway"])
        gateway = {**gateway, "download": gateway["download"] or next(filter(None, downloads), None)}
    hosts = _hosts(parts)
    members = {host: origin.spec["members"][host] for origin, host in _origins(parts)}
    stagings = [origin.spec["staging"] for origin, _ in parts.values()]
    archives = {image: path for staging in stagings for image, path in staging["archives"].items()}
    architectures = {
        image: name for staging in stagings for image, name in staging.get("architectures", {}).items()
    }
    document: DeploymentSpec = {
        **base.spec,
        "members": dict(sorted(members.items())),
        "pools": dict(sorted(pools.items())),
        "replicas": [replica for _, replicas in parts.values() for replica in replicas],
        "routes": routes,
        "secrets": _secrets(parts),
        "staging": {**staging, "archives": archives, "architectures": architectures},
        "gateway": gateway,
    }
    return released(document, hosts)


def _require_whole_pairs(parts: Parts) -> None:
    """Refuse to leave a prefill or decode pool with no partner, or with one that it cannot talk to."""
    sides = {
        pool: part
        for pool, (origin, _) in parts.items()
        if (part := pair_part(origin.spec, origin.spec["pools"][pool]))
    }
    for pool, own in sides.items():
        if not any(other.model_name == own.model_name and other.role != own.role for other in sides.values()):
            raise needs_whole(f"the {own.role} pool {pool} would have no partner")
        if strangers := [name for name, other in sides.items() if not own.can_serve_with(other)]:
            raise needs_whole(
                f"the pools {pool} and {strangers[0]} could no longer move the cache between them"
            )


def _origins(parts: Parts) -> Iterator[tuple[Deployment, str]]:
    """Each host of each part, with that part's release."""
    return (
        (origin, host)
        for origin, replicas in parts.values()
        for replica in replicas
        for host in replica["hosts"]
    )


def _hosts(parts: Parts) -> dict[str, HostSpec]:
    hosts: dict[str, HostSpec] = {}
    for origin, replicas in parts.values():
        names = {replica["name"] for replica in replicas}
        for host, server in origin.servers():
            if server["replica"] in names:
                beside = hosts.setdefault(host, {**origin.hosts[host], "servers": []})["servers"]
                if other := next((neighbour for neighbour in beside if _collide(neighbour, server)), None):
                    message = f"{server['replica']} and {other['replica']} need the same device or port"
                    raise needs_whole(message)
                beside.append(server)
    return dict(sorted(hosts.items()))


def _collide(one: ServerSpec, other: ServerSpec) -> bool:
    return bool({*one["devices"]} & {*other["devices"]} or {*one["ports"]} & {*other["ports"]})


def _secrets(parts: Parts) -> dict[str, SecretSpec]:
    secrets: dict[str, SecretSpec] = {}
    for origin, host in _origins(parts):
        for file, secret in origin.spec["secrets"].items():
            if host in secret["hosts"]:
                known = secrets.setdefault(file, {**secret, "hosts": []})
                if (known["env"], known["file"]) != (secret["env"], secret["file"]):
                    raise needs_whole(f"the secret {file} has a new source, and another pool has it too")
                known["hosts"] = sorted({*known["hosts"], host})
    return dict(sorted(secrets.items()))


def needs_whole(reason: str) -> Refusal:
    return Refusal(Finding("pool-entangled", f"one pool cannot change alone: {reason}", "Leave out --pool."))
