"""From a profile to a Deployment: each pool, then its placement, then the routes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from orchestrator.findings import Refusal
from orchestrator.platforms.base import read_only
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.schema.base import Secret
from orchestrator.resolve import gateway, routes
from orchestrator.resolve.checkpoints import staging
from orchestrator.resolve.deployment import Deployment, released
from orchestrator.resolve.ledger import Ledger
from orchestrator.resolve.network import network
from orchestrator.resolve.placement import place
from orchestrator.resolve.pool import Pool, on_nodes, settings
from orchestrator.resolve.secrets import pool_secrets, secret_files
from orchestrator.spec import layout
from orchestrator.spec.deployment import (
    FORMAT,
    GATEWAY_POOL,
    DeploymentSpec,
    HostSpec,
    PoolSpec,
    ReplicaSpec,
    SecretSpec,
    gateway_pool,
    is_deployment_setting,
)
from orchestrator.spec.network import DIRECT, PROXY_SECRET
from orchestrator.spec.server import ServerSpec
from orchestrator.spec.staging import REGISTRY_PASSWORD

Placed = tuple[str, ServerSpec]
Servers = list[Placed]


def resolve(loaded: LoadedProfile) -> Deployment:
    profile = loaded.profile
    ledger = Ledger()
    files = secret_files(loaded)
    # In the order of their names, so that reordering a profile's pools makes no new release.
    pools = [
        Pool(one, on_nodes(one), files[one.pool]) for one in sorted(loaded.pools, key=lambda one: one.pool)
    ]
    servers = {pool.loaded.pool: _placed(pool, ledger, is_alone=len(pools) == 1) for pool in pools}
    specs = {pool.loaded.pool: routes.routable(pool.loaded, pool.spec) for pool in pools}
    if problems := routes.problems(loaded, specs, gateway.fallback(loaded)):
        raise Refusal(*problems)
    served = routes.routes_of(specs)
    members = {name: machine.address for name, machine in ledger.machines.items()}
    secrets = _joined(
        secret for pool in loaded.pools for secret in pool_secrets(pool, files[pool.pool], servers[pool.pool])
    )
    if gateway_parts := gateway.gateway_parts(loaded, servers, served, ledger):
        specs[GATEWAY_POOL] = gateway_pool(specs)
        servers = {name: servers.get(name, []) + gateway_parts.servers[name] for name in specs}
        members, secrets = gateway_parts.members | members, secrets | gateway_parts.secrets
    login = profile.storage.registry_login
    for_downloads = {REGISTRY_PASSWORD: login and login.password, PROXY_SECRET: profile.network.proxy}
    for file, secret in for_downloads.items():
        if isinstance(secret, Secret):
            secrets[file] = SecretSpec(env=secret.env, file=secret.file, json_key=None, hosts=sorted(members))
    document = DeploymentSpec(
        format=FORMAT,
        name=profile.name,
        release="",
        settings={key: value for key, value in settings(loaded) if is_deployment_setting(key)},
        members=dict(sorted(members.items())),
        pools=dict(sorted(specs.items())),
        replicas=_replicas(servers),
        routes=served,
        secrets=secrets,
        staging=staging(loaded),
        gateway=gateway_parts.spec if gateway_parts else None,
    )
    if (way_out := network(loaded)) != DIRECT:
        document["network"] = way_out
    return released(document, _hosts(profile.name, ledger, list(_with_runtimes(servers, specs))))


def _placed(pool: Pool, ledger: Ledger, is_alone: bool) -> Servers:
    """A pool's engines, each with its host."""
    servers = [
        (rank.host, server)
        for replica in place(pool.loaded, ledger, "node" if is_alone else f"{pool.loaded.pool}-node")
        for rank, server in zip(replica.ranks, pool.servers(replica), strict=True)
    ]
    for host, server in servers:
        ledger.take_ports(pool.loaded, host, server)
    return servers


def _joined(secrets: Iterable[tuple[str, SecretSpec]]) -> dict[str, SecretSpec]:
    """Join the pools' secrets. A secret that several pools read goes to the hosts of all."""
    joined: dict[str, SecretSpec] = {}
    for file, secret in secrets:
        earlier = joined[file]["hosts"] if file in joined else []
        joined[file] = {**secret, "hosts": sorted({*earlier, *secret["hosts"]})}
    return dict(sorted(joined.items()))


def _with_runtimes(by_pool: Mapping[str, Servers], specs: Mapping[str, PoolSpec]) -> Iterator[Placed]:
    """Mark the containers that run under Podman. A gateway takes the runtime of its host's engines."""
    of_engines = {
        host: specs[pool]["runtime"]
        for pool, servers in by_pool.items()
        for host, server in servers
        if server["role"] == "engine" and server["container"]
    }
    for pool, servers in by_pool.items():
        own = specs[pool]["runtime"]
        for host, server in servers:
            runtime = of_engines.get(host, own) if pool == GATEWAY_POOL else own
            if server["container"] and runtime == "podman":
                yield host, {**server, "container": {**server["container"], "runtime": runtime}}
            else:
                yield host, server


def _hosts(name: str, ledger: Ledger, servers: Servers) -> dict[str, HostSpec]:
    entries = {host: machine.entry for host, machine in ledger.machines.items()}
    by_host: dict[str, list[ServerSpec]] = defaultdict(list)
    for host, server in servers:
        by_host[host].append(_with_own_mounts(name, server))
    return {
        host: HostSpec(
            host=host,
            fabric_address=entries[host].fabric_address if host in entries else None,
            fabric_interface=entries[host].fabric_interface if host in entries else None,
            servers=by_host[host],
        )
        for host in sorted(by_host)
    }


def _replicas(by_pool: Mapping[str, Servers]) -> list[ReplicaSpec]:
    replicas: dict[str, ReplicaSpec] = {}
    for pool, servers in by_pool.items():
        for host, server in servers:
            if server["role"] != "guard":
                replica = ReplicaSpec(name=server["replica"], pool=pool, role=server["role"], hosts=[])
                replicas.setdefault(server["replica"], replica)["hosts"].append(host)
    return list(replicas.values())


def _with_own_mounts(deployment: str, server: ServerSpec) -> ServerSpec:
    """Mount a container's launch script and its secrets. Of two mounts on one target, the later wins."""
    if server["container"] is None:
        return server
    paths = [layout.server_folder(deployment, server["name"])]
    paths += [layout.secret_path(deployment, secret) for secret in server["secrets"]]
    mounts = [*server["container"]["mounts"], *read_only(paths)]
    by_target = {mount["target"]: mount for mount in mounts}
    return {**server, "container": {**server["container"], "mounts": list(by_target.values())}}
