"""The servers in front of the engines: gateways, and beside each replica a guard and a watcher."""

import ipaddress
import json
from collections.abc import Mapping
from typing import Literal, NamedTuple

from orchestrator import engines
from orchestrator.engines.common import has_role
from orchestrator.engines.task import proven_task
from orchestrator.findings import Refusal
from orchestrator.platforms.base import plain_container, read_only
from orchestrator.profile.hosts import Target, expand
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.schema.base import Secret
from orchestrator.profile.schema.gateway import Gateway
from orchestrator.resolve import checkpoints
from orchestrator.resolve.addresses import gateway_hosts
from orchestrator.resolve.ledger import Ledger
from orchestrator.resolve.meter import key_specs, meter_beside
from orchestrator.resolve.router import ROUTER_PORT_OFFSET, routers_beside
from orchestrator.resources import PACKAGE
from orchestrator.spec.addresses import PRIVATE_NETWORKS, host_port
from orchestrator.spec.deployment import GATEWAY_POOL, Address, Route, SecretSpec
from orchestrator.spec.gateway import (
    CLIENT_KEYS,
    FABRIC_VARIABLE,
    FALLBACK_KEY,
    GUARD_KEY,
    GUARD_KEY_VARIABLE,
    LISTEN_VARIABLE,
    TLS_CERTIFICATE,
    TLS_KEY,
    CaddyDownload,
    FallbackSpec,
    GatewaySpec,
    caddy_path,
    gateway_folder,
    status_log,
    verdict_folder,
)
from orchestrator.spec.layout import deployment_folder, server_folder
from orchestrator.spec.meter import key_secret
from orchestrator.spec.placeholders import FABRIC_ADDRESS
from orchestrator.spec.server import Mount, ServerSpec
from orchestrator.spec.transfer import transfer_port

GUARD_PORT_OFFSET = 100
# An upper bound. The wait itself is rollout.drain_seconds, which can thus change with no restart.
GATEWAY_STOP_SECONDS = 600


class GatewayParts(NamedTuple):
    spec: GatewaySpec
    # By pool. Gateways, meters and routers are in GATEWAY_POOL; a guard and a watcher in their engine's.
    servers: dict[str, list[tuple[str, ServerSpec]]]
    members: dict[str, Address]
    secrets: dict[str, SecretSpec]


def gateway_parts(
    loaded: LoadedProfile,
    engine_servers: Mapping[str, list[tuple[str, ServerSpec]]],
    served: list[Route],
    ledger: Ledger,
) -> GatewayParts | None:
    gateway = loaded.profile.gateway
    if gateway is None:
        return None
    spec = _spec(loaded, gateway, expand(gateway.hosts[0])[0])
    members = gateway_hosts(loaded, gateway.hosts)
    servers = {}
    for pool in loaded.pools:
        maker = _GatewayServers(pool, gateway, spec)
        heads = [(host, engine) for host, engine in engine_servers[pool.pool] if engine["port"]]
        servers[pool.pool] = [(host, server) for host, engine in heads for server in maker.beside(engine)]
    # A gateway runs as this pool does: in a container, if any pool has one.
    runs_like = next((pool for pool in loaded.pools if pool.profile.engine.runtime != "process"), loaded)
    gateways = [(host, _GatewayServers(runs_like, gateway, spec).gateway_on(host)) for host in members]
    servers[GATEWAY_POOL] = list(gateways)
    if gateway.keys:
        spec["keys"] = key_specs(loaded, gateway, served)
        servers[GATEWAY_POOL] += [(host, meter_beside(runs_like, gateway, caddy)) for host, caddy in gateways]
    with_roles = {pool.pool for pool in loaded.pools if has_role(pool)}
    if paired := [route for route in served if with_roles & route["shares"].keys()]:
        port = spec["router_port"] = gateway.router_port or _port(gateway) + ROUTER_PORT_OFFSET
        servers[GATEWAY_POOL] += [
            (host, router)
            for host, caddy in gateways
            for router in routers_beside(runs_like, gateway, caddy, port, paired)
        ]
    all_servers = [placed for own in servers.values() for placed in own]
    for host, server in all_servers:
        ledger.take_ports(loaded, host, server)
    secrets = {
        name: SecretSpec(env=secret.env, file=secret.file, json_key=None, hosts=list(members))
        for name, secret in _secrets(loaded, gateway).items()
        if secret
    }
    holders = sorted({host for host, _ in all_servers})
    secrets[GUARD_KEY] = SecretSpec(env=None, file=None, json_key=None, hosts=holders)
    return GatewayParts(spec, servers, members, secrets)


def _port(gateway: Gateway) -> int:
    return gateway.port or (8080 if gateway.tls.mode == "off" else 8443)


def _secrets(loaded: LoadedProfile, gateway: Gateway) -> dict[str, Secret | None]:
    return {
        CLIENT_KEYS: loaded.profile.serving.api_key,
        FALLBACK_KEY: gateway.fallback.api_key if gateway.fallback else None,
        TLS_CERTIFICATE: gateway.tls.certificate,
        TLS_KEY: gateway.tls.key,
        **{key_secret(name): named.key for name, named in sorted(gateway.keys.items())},
    }


def _spec(loaded: LoadedProfile, gateway: Gateway, first: Target) -> GatewaySpec:
    bind = ipaddress.ip_address(gateway.bind)
    name = next(iter(gateway.names), first.hostname if bind.is_unspecified else gateway.bind)
    scheme = "http" if gateway.tls.mode == "off" else "https"
    settings = GatewaySpec(
        endpoint=f"{scheme}://{host_port(name, _port(gateway))}/v1",
        client_keys=CLIENT_KEYS if loaded.profile.serving.api_key else None,
        tls=gateway.tls.mode,
        names=gateway.names,
        allow=gateway.allow,
        max_request_bytes=gateway.max_request_mib * 2**20,
        routes=sorted(set(gateway.routes)),
        fallback=fallback(loaded),
        download=_download(loaded, gateway),
    )
    if gateway.max_held_mib:
        settings["max_held_bytes"] = gateway.max_held_mib * 2**20
    if gateway.max_replica_requests:
        settings["max_replica_requests"] = gateway.max_replica_requests
    if gateway.routing == "conversation":
        settings["routing"] = gateway.routing
    if gateway.origins:
        settings["origins"] = sorted(set(gateway.origins))
    return settings


def fallback(loaded: LoadedProfile) -> FallbackSpec | None:
    wanted = loaded.profile.gateway and loaded.profile.gateway.fallback
    if not wanted:
        return None
    spec = FallbackSpec(url=wanted.url, with_key=bool(wanted.api_key))
    if wanted.models:
        spec["models"] = sorted(set(wanted.models))
    return spec


def _download(loaded: LoadedProfile, gateway: Gateway) -> CaddyDownload | None:
    if all(pool.profile.engine.runtime != "process" for pool in loaded.pools):
        return None
    if gateway.download is None:
        message = "the process runtime has no image to take Caddy from"
        fix = (
            "Set gateway.download to {url: ..., checksum: ...}: a Linux archive of Caddy 2.11.2 or "
            "later, with its line of that release's checksums file."
        )
        raise Refusal(loaded.finding("gateway-program", "gateway", message, fix))
    return CaddyDownload(url=gateway.download.url, checksums=gateway.download.checksum)


def watcher_files() -> dict[str, str]:
    """The watcher's source, by its path in the watcher's folder."""
    sources = {"watch.py": "node/gateway/watch.py", "orchestrator/spec/metrics.py": "spec/metrics.py"}
    return {path: (PACKAGE / source).read_text(encoding="utf-8") for path, source in sources.items()}


class _GatewayServers:
    """Makes the specs of gateways, guards and watchers, with one pool's runtime and engine."""

    def __init__(self, loaded: LoadedProfile, gateway: Gateway, spec: GatewaySpec) -> None:
        self.profile, self.gateway = loaded.profile, gateway
        download = None if self.profile.engine.runtime != "process" else spec["download"]
        self.image = None if download else checkpoints.pinned_image(loaded, gateway.image)
        self.program = caddy_path(download) if download else "caddy"
        self.verdicts = verdict_folder(self.profile.name)
        question = json.dumps(proven_task(loaded).smallest_request)
        self.watcher_files = watcher_files() | {"question.json": question + "\n"}
        engine = engines.engine(self.profile.engine.name)
        self.transfer = engine.transfer(loaded, engines.flags_of(loaded)) if has_role(loaded) else None
        self.health_path = engine.HEALTH_PATH
        self.progress_metrics = engine.traits(loaded)["progress_metrics"]

    def gateway_on(self, host: str) -> ServerSpec:
        folder, port = gateway_folder(self.profile.name), _port(self.gateway)
        everywhere = ipaddress.ip_address(self.gateway.bind).is_unspecified
        # The whole folder, as a container would go on seeing the old file after a key is replaced.
        secrets = f"{deployment_folder(self.profile.name)}/secrets"
        mounts = [_writable(folder), *read_only([secrets])]
        server = self._caddy("gateway", "gateway", f"{host}:gateway", port, folder, "caddy.json", mounts)
        server["env"][LISTEN_VARIABLE] = host_port("" if everywhere else self.gateway.bind, port)
        server["bind"] = self.gateway.bind
        server["stop_timeout_seconds"] = GATEWAY_STOP_SECONDS
        return server

    def beside(self, engine: ServerSpec) -> list[ServerSpec]:
        return [self._guard(engine), self._watcher(engine)]

    def _guard(self, engine: ServerSpec) -> ServerSpec:
        from orchestrator.spec.caddy import guard

        first_port, engine_port = self.profile.serving.port, engine["port"] or 0
        port = (self.gateway.guard_port or first_port + GUARD_PORT_OFFSET) + engine_port - first_port
        name = engine["name"].replace("engine", "guard")
        mounts = [_writable(self.verdicts)]
        config_file = f"{server_folder(self.profile.name, name)}/caddy.json"
        server = self._caddy(name, "guard", engine["replica"], port, self.verdicts, config_file, mounts)
        document = guard.configuration(
            replica=engine["replica"],
            port=port,
            engine_port=engine_port,
            health_path=self.health_path,
            verdict=engine["name"],
            scrapers=self.gateway.metrics_allow or list(PRIVATE_NETWORKS),
            is_paired=self.transfer is not None,
        )
        if self.transfer and self.transfer["has_bootstrap"]:
            guard.add_relay(document, transfer_port(engine))
            server["env"][FABRIC_VARIABLE] = FABRIC_ADDRESS
        server["files"]["caddy.json"] = json.dumps(document, sort_keys=True) + "\n"
        return server

    def _watcher(self, engine: ServerSpec) -> ServerSpec:
        """A watcher needs Python, so it runs in the engine's image or environment, without devices."""
        verdict = f"{self.verdicts}/{engine['name']}"
        statuses = f"{self.verdicts}/{status_log(engine['name'])}"
        arguments = [str(engine["port"]), verdict, statuses, str(self.gateway.hang_seconds)]
        name = engine["name"].replace("engine", "watch")
        # It imports from its own folder and the standard library, and from nowhere else.
        argv = [
            "python3",
            "-BEsS",
            f"{server_folder(self.profile.name, name)}/watch.py",
            *arguments,
            *self.progress_metrics,
        ]
        server = _server(name, "guard", engine["replica"], argv)
        server["files"] = dict(self.watcher_files)
        server["virtualenv"] = engine["virtualenv"]
        if engine["container"]:
            mounts = [_writable(self.verdicts)]
            server["container"] = plain_container(engine["container"]["image"]) | {"mounts": mounts}
        return server

    def _caddy(
        self,
        name: str,
        role: Literal["guard", "gateway"],
        replica: str,
        port: int,
        folder: str,
        config_file: str,
        mounts: list[Mount],
    ) -> ServerSpec:
        command = [self.program, "run", "--config", config_file]
        server = _server(name, role, replica, ["sh", "-c", 'cd "$0" && exec "$@"', folder, *command])
        server["secret_env"] = {GUARD_KEY_VARIABLE: GUARD_KEY}
        server["secrets"] = [GUARD_KEY]
        server["bind"] = "0.0.0.0"
        server["port"] = port
        server["ports"] = [port]
        server["container"] = plain_container(self.image) | {"mounts": mounts} if self.image else None
        return server


def _server(name: str, role: Literal["guard", "gateway"], replica: str, argv: list[str]) -> ServerSpec:
    return ServerSpec(
        name=name,
        role=role,
        replica=replica,
        group=None,
        argv=argv,
        env={},
        secret_env={},
        secrets=[],
        files={},
        devices=[],
        bind="127.0.0.1",
        port=None,
        ports=[],
        stop_timeout_seconds=5,
        container=None,
        virtualenv=None,
    )


def _writable(folder: str) -> Mount:
    return Mount(source=folder, target=folder, read_only=False)
