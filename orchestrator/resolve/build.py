"""From a profile to a Deployment."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from orchestrator import catalog, engines
from orchestrator.findings import Finding, Refusal
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.schema.base import Secret
from orchestrator.resolve import gateway
from orchestrator.resolve.checkpoints import staging
from orchestrator.resolve.deployment import Deployment
from orchestrator.resolve.network import network
from orchestrator.resolve.placement import Placed, place
from orchestrator.resolve.requirements import requirements
from orchestrator.resolve.servers import EngineServers, env_secret, with_own_mounts
from orchestrator.spec import layout, placeholders
from orchestrator.spec.deployment import (
    FORMAT,
    DeploymentSpec,
    HostSpec,
    Probe,
    ReplicaSpec,
    RolloutSpec,
    SecretSpec,
)
from orchestrator.spec.digest import digest
from orchestrator.spec.network import DIRECT, PROXY_SECRET
from orchestrator.spec.server import ServerSpec
from orchestrator.spec.staging import HUB_TOKEN, REGISTRY_PASSWORD

# These say where a deployment runs or how the profile is written, and not what runs.
_NOT_SETTINGS = {"version", "name", "extends", "nodes", "inventory", "ssh"}
Servers = list[tuple[str, ServerSpec]]


def resolve(loaded: LoadedProfile, estimated_kv_tokens: int | None = None) -> Deployment:
    profile = loaded.profile
    if findings := list(_engine_findings(loaded)):
        raise Refusal(*findings)
    accelerator, engine = catalog.accelerator(loaded), engines.engine(profile.engine.name)
    placed = place(loaded, accelerator.devices_per_node)
    checkpoints = staging(loaded)
    builder = EngineServers(loaded, checkpoints)
    servers = [server for replica in placed for server in builder.of(replica)]
    members = {rank.machine.name: rank.machine.address for replica in placed for rank in replica.ranks}
    secrets = _secrets(loaded, servers)
    if front := gateway.gateway_parts(loaded, servers):
        servers, members, secrets = servers + front.servers, front.members | members, secrets | front.secrets
        for name in secrets.keys() & {REGISTRY_PASSWORD, PROXY_SECRET}:
            secrets[name]["hosts"] = sorted(members)
    hosts = _hosts(profile.name, placed, servers)
    document = DeploymentSpec(
        format=FORMAT,
        name=profile.name,
        release="",
        engine=profile.engine.name,
        engine_version=profile.engine.version,
        platform=accelerator.platform,
        runtime=profile.engine.runtime,
        settings=dict(_settings(profile.model_dump(mode="json", exclude=_NOT_SETTINGS))),
        estimated_kv_tokens=None,
        members=dict(sorted(members.items())),
        replicas=_replicas(servers),
        secrets=secrets,
        probe=_probe(loaded, engine.KEY_SECRET if profile.serving.api_key and front is None else None),
        rollout=RolloutSpec(
            max_unavailable=profile.rollout.max_unavailable,
            drain_seconds=profile.rollout.drain_seconds,
            keep_releases=profile.rollout.keep_releases,
            busy_gauges=[engine.RUNNING_GAUGE, engine.WAITING_GAUGE],
        ),
        requirements=requirements(loaded),
        staging=checkpoints,
        gateway=front.spec if front else None,
    )
    if (way_out := network(loaded)) != DIRECT:
        document["network"] = way_out
    # Neither the account that logs in nor a better estimate makes a new release.
    document["release"] = digest([{**document, "members": None}, list(map(digest, hosts.values()))])
    document["estimated_kv_tokens"] = estimated_kv_tokens
    return Deployment(document, hosts)


def _engine_findings(loaded: LoadedProfile) -> Iterator[Finding]:
    engine = loaded.profile.engine
    if engine.runtime == "docker" and not engine.image:
        fix = "Set engine.image, or engine.runtime: process."
        yield loaded.finding("missing-key", "engine.image", "the docker runtime needs an image", fix)
    if engine.runtime == "process" and not engine.packages:
        fix = "List every package as NAME==VERSION in engine.packages, as `pip freeze` prints them."
        yield loaded.finding("missing-key", "engine.runtime", "the process runtime needs its packages", fix)
    for variable in engine.env.keys() & placeholders.LAUNCH_VARIABLES:
        message = f"the launch script itself uses {variable}"
        yield loaded.finding("invalid-value", ("engine", "env", variable), message, "Choose another name.")
    for name in engine.files:
        if not re.fullmatch(r"\w[\w.-]{0,99}", name, re.ASCII) or name in layout.SERVER_FILES:
            fix = f"Use letters, digits and . _ - only, and none of {', '.join(layout.SERVER_FILES)}."
            yield loaded.finding(
                "invalid-value", ("engine", "files", name), f"{name!r} cannot name a file", fix
            )


def _hosts(name: str, placed: list[Placed], servers: Servers) -> dict[str, HostSpec]:
    entries = {rank.machine.name: rank.machine.entry for replica in placed for rank in replica.ranks}
    by_host: dict[str, list[ServerSpec]] = defaultdict(list)
    for host, server in servers:
        by_host[host].append(with_own_mounts(name, server))
    return {
        host: HostSpec(
            host=host,
            fabric_address=entries[host].fabric_address if host in entries else None,
            fabric_interface=entries[host].fabric_interface if host in entries else None,
            servers=by_host[host],
        )
        for host in sorted(by_host)
    }


def _replicas(servers: Servers) -> list[ReplicaSpec]:
    replicas: dict[str, ReplicaSpec] = {}
    for host, server in servers:
        if server["role"] != "guard":
            replica = ReplicaSpec(name=server["replica"], role=server["role"], hosts=[])
            replicas.setdefault(server["replica"], replica)["hosts"].append(host)
    return list(replicas.values())


def _secrets(loaded: LoadedProfile, servers: Servers) -> dict[str, SecretSpec]:
    profile = loaded.profile
    engine, login = engines.engine(profile.engine.name), profile.storage.registry_login
    readers: dict[str, set[str]] = defaultdict(set)
    for host, server in servers:
        for name in [*server["secrets"], HUB_TOKEN, REGISTRY_PASSWORD, PROXY_SECRET]:
            readers[name].add(host)
    references: dict[str, Secret | str | None] = {
        engine.KEY_SECRET: profile.serving.api_key,
        REGISTRY_PASSWORD: login.password if login else None,
        PROXY_SECRET: profile.network.proxy,
        HUB_TOKEN: None if profile.model.path and not profile.serving.speculative else profile.model.token,
        **{env_secret(variable): value for variable, value in profile.engine.env.items()},
    }
    return {
        name: SecretSpec(
            env=reference.env,
            file=reference.file,
            json_key=engine.KEY_IN_CONFIG if name == engine.KEY_SECRET else None,
            hosts=sorted(readers[name]),
        )
        for name, reference in sorted(references.items())
        if isinstance(reference, Secret) and readers[name]
    }


def _probe(loaded: LoadedProfile, api_key: str | None) -> Probe:
    health, name = loaded.profile.health, engines.model_name(loaded)
    request = {
        "model": name,
        "messages": [{"role": "user", "content": health.prompt}],
        "temperature": 0,
        # An engine refuses a request whose answer could outgrow the context.
        "max_tokens": min(health.max_tokens, max(1, (loaded.profile.serving.max_context or 4096) // 2)),
    }
    return Probe(
        model_name=name,
        request=request | engines.engine(loaded.profile.engine.name).probe_options(loaded),
        expect=health.expect,
        api_key=api_key,
        start_timeout_seconds=health.start_timeout_seconds,
        answer_timeout_seconds=health.answer_timeout_seconds,
    )


def _settings(section: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in sorted(section.items()):
        if isinstance(value, dict) and prefix != "engine.args.":
            yield from _settings(value, f"{prefix}{key}.")
        elif value is not None and value != []:
            yield f"{prefix}{key}", value
