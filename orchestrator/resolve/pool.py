"""A pool before it is placed: its PoolSpec, and its servers for whichever place a replica is given."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from orchestrator import catalog, engines, platforms
from orchestrator.engines.base import Launch
from orchestrator.engines.common import asks_for_key, has_role
from orchestrator.findings import Finding, Refusal
from orchestrator.platforms.base import Share, read_only
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.source import Key
from orchestrator.resolve.checkpoints import pinned_image, pool_checkpoints, weights_root
from orchestrator.resolve.probe import probe
from orchestrator.resolve.requirements import requirements
from orchestrator.resolve.secrets import TOKEN_KEY
from orchestrator.spec import layout, placeholders
from orchestrator.spec.deployment import PoolSpec, RolloutSpec, is_deployment_setting
from orchestrator.spec.digest import digest
from orchestrator.spec.server import Group, Mount, ServerSpec, VirtualEnv
from orchestrator.spec.staging import adapter_role
from orchestrator.spec.transfer import TRANSFER_PORT_OFFSET, Transfer

RENDEZVOUS_PORT = 29500
PORTS_PER_DEVICE = 20
FILES = "@{files}"
# These say where a pool runs or how the profile is written, and not what runs.
_NOT_SETTINGS = {"version", "name", "extends", "nodes", "inventory", "ssh", "pools", "role"}


class Surroundings(NamedTuple):
    """What a target gives all of a pool's servers."""

    # None for a virtual environment.
    image: str | None
    bind: str
    weights_root: str


class RankPlace(NamedTuple):
    devices: list[int]
    port: int
    # Empty where a scheduler chooses.
    host: str = ""
    # What the profile says of the fabric. It goes into the spec, so that changing it restarts the server.
    facts: Mapping[str, str] = {}


class ReplicaPlace(NamedTuple):
    """Where one replica runs, as placement or a target's scheduler decides it."""

    # The head comes first.
    ranks: list[RankPlace]
    cache_folder: str
    rendezvous_port: int = RENDEZVOUS_PORT
    is_ipv6: bool = False

    @property
    def name(self) -> str:
        return f"{self.ranks[0].host}:{self.ranks[0].devices[0]}"


def on_nodes(loaded: LoadedProfile) -> Surroundings:
    """A pool's surroundings under `apply`."""
    profile = loaded.profile
    in_container = profile.engine.runtime != "process"
    return Surroundings(
        image=pinned_image(loaded, profile.engine.image or "") if in_container else None,
        bind="127.0.0.1" if profile.gateway else profile.serving.bind,
        weights_root=weights_root(loaded),
    )


class Pool:
    def __init__(self, loaded: LoadedProfile, around: Surroundings, secret_files: Mapping[Key, str]) -> None:
        if findings := list(_engine_findings(loaded)):
            raise Refusal(*findings)
        self.loaded, self.profile = loaded, loaded.profile
        self.around, self.secret_files = around, secret_files
        self.engine = engines.engine(self.profile.engine.name)
        self.platform = platforms.platform_of(loaded)
        self.spec = self._spec()
        self.folders = {checkpoint["role"]: checkpoint["folder"] for checkpoint in self.spec["checkpoints"]}
        if has_role(loaded):
            self.spec["transfer"] = self._transfer()
        self.files = {
            name: loaded.texts["engine", "files", name] for name in sorted(self.profile.engine.files)
        }
        self._servers_by_place: dict[str, list[ServerSpec]] = {}

    def servers(self, place: ReplicaPlace) -> list[ServerSpec]:
        """One replica's servers, the head first.

        Replicas whose places differ only in their hosts share their servers' lists and maps, which are
        worked out once. Copy one before changing it.
        """
        key = repr(place._replace(ranks=[rank._replace(host="") for rank in place.ranks]))
        if key not in self._servers_by_place:
            self._servers_by_place[key] = [self._server(place, index) for index in range(len(place.ranks))]
        return [_on_hosts(server, place) for server in self._servers_by_place[key]]

    def _spec(self) -> PoolSpec:
        loaded, profile, engine = self.loaded, self.profile, self.engine
        return PoolSpec(
            role=profile.role,
            engine=profile.engine.name,
            engine_version=profile.engine.version,
            engine_traits=engine.traits(loaded),
            platform=catalog.accelerator(loaded).platform,
            runtime=profile.engine.runtime,
            settings={key: value for key, value in settings(loaded) if not is_deployment_setting(key)},
            estimated_kv_tokens=None,
            probe=probe(loaded, engine.KEY_SECRET if asks_for_key(loaded) else None),
            rollout=RolloutSpec(
                max_unavailable=profile.rollout.max_unavailable,
                drain_seconds=profile.rollout.drain_seconds,
                keep_releases=profile.rollout.keep_releases,
                busy_gauges=[engine.RUNNING_GAUGE, engine.WAITING_GAUGE],
            ),
            requirements=requirements(loaded),
            checkpoints=pool_checkpoints(loaded, self.around.weights_root, self.secret_files.get(TOKEN_KEY)),
        )

    def _transfer(self) -> Transfer:
        engine = self.profile.engine
        transfer = self.engine.transfer(self.loaded, engines.flags_of(self.loaded))
        shared = {
            "engine.name": engine.name,
            "engine.version": engine.version,
            # It holds the revision, and vLLM compares it as text.
            "the model's folder": self.folders["model"],
            "the draft's folder": self.folders.get("draft"),
            "the connector": transfer["connector"],
        }
        return {**transfer, "must_match": shared | transfer["must_match"]}

    def _server(self, replica: ReplicaPlace, index: int) -> ServerSpec:
        """One rank's server, without the names that `_on_hosts` fills in."""
        profile = self.profile
        rank = replica.ranks[index]
        image = self.around.image
        name = f"engine-{rank.devices[0]}"
        launch = self._launch(replica, index)
        command = self.engine.command(self.loaded, launch)
        share = Share(
            rank.devices,
            spans_nodes=launch.nodes > 1,
            in_container=image is not None,
            moves_cache=has_role(self.loaded),
        )
        own = profile.engine.env
        secret_env = command.secret_env | {
            variable: self.secret_files["engine", "env", variable]
            for variable, value in own.items()
            if not isinstance(value, str)
        }
        env = self._cache_env(replica.cache_folder) | command.env | self.platform.env(self.loaded, share)
        env |= {variable: value for variable, value in own.items() if isinstance(value, str)}
        watch_port = launch.rendezvous_port + PORTS_PER_DEVICE - 1
        group = Group(rank=index, size=launch.nodes, head="", watch_port=watch_port, id="")
        folder = layout.server_folder(profile.name, name)

        def filled(text: str) -> str:
            return placeholders.fill(text, rank.facts).replace(FILES, folder) if "@{" in text else text

        server = ServerSpec(
            name=name,
            role="engine",
            replica="",
            group=group if share.spans_nodes else None,
            argv=[filled(word) for word in command.argv],
            env={variable: filled(env[variable]) for variable in sorted(env) if variable not in secret_env},
            secret_env=dict(sorted(secret_env.items())),
            secrets=sorted({*secret_env.values(), *command.secrets}),
            files=self.files | command.files,
            devices=rank.devices,
            bind=filled(launch.bind),
            port=launch.port if command.serves_http and index == 0 else None,
            ports=sorted({*command.ports, *([watch_port] if share.spans_nodes and index == 0 else [])}),
            stop_timeout_seconds=profile.rollout.stop_seconds,
            container=None,
            virtualenv=None,
        )
        if image is not None:
            container = self.platform.container(self.loaded, image, share)
            server["container"] = {
                **container,
                "mounts": [*container["mounts"], *self._mounts(replica.cache_folder)],
            }
        else:
            engine = profile.engine
            server["virtualenv"] = VirtualEnv(
                python=engine.python, packages=sorted(engine.packages), find_links=engine.find_links
            )
        return server

    def _launch(self, replica: ReplicaPlace, index: int) -> Launch:
        profile, rank = self.profile, replica.ranks[index]
        return Launch(
            model_folder=self.folders["model"],
            draft_folder=self.folders.get("draft"),
            model_name=engines.model_name(self.loaded),
            bind=self.around.bind,
            port=rank.port,
            rank=index,
            nodes=len(replica.ranks),
            devices_here=len(rank.devices),
            head_address=rank.facts.get("head_address", placeholders.HEAD_ADDRESS),
            rendezvous_port=replica.rendezvous_port,
            secret_folder=f"{layout.deployment_folder(profile.name)}/secrets",
            files_folder=FILES,
            with_key=asks_for_key(self.loaded),
            is_ipv6=replica.is_ipv6,
            adapter_folders={name: self.folders[adapter_role(name)] for name in profile.serving.adapters},
            transfer_port=replica.ranks[0].port + TRANSFER_PORT_OFFSET,
        )

    def _cache_env(self, cache_folder: str) -> dict[str, str]:
        """Variables that keep Triton's and Inductor's kernels where a new container finds them."""
        in_container = self.around.image is not None
        folder = "/root/.cache" if in_container else cache_folder
        caches = {"TRITON_CACHE_DIR": f"{folder}/triton", "TORCHINDUCTOR_CACHE_DIR": f"{folder}/inductor"}
        return caches if in_container else caches | {"XDG_CACHE_HOME": folder}

    def _mounts(self, cache_folder: str) -> list[Mount]:
        mounts = read_only(self.folders.values())
        mounts.append(Mount(source=cache_folder, target="/root/.cache", read_only=False))
        for own in self.profile.engine.mounts:
            mounts.append(Mount(source=own.source, target=own.target or own.source, read_only=own.read_only))
        return mounts


def _on_hosts(server: ServerSpec, place: ReplicaPlace) -> ServerSpec:
    """Fill in what depends on the replica's hosts."""
    if group := server["group"]:
        hosts = [rank.host for rank in place.ranks]
        group = {**group, "head": hosts[0], "id": digest(hosts)}
    return {**server, "replica": place.name, "group": group}


def _engine_findings(loaded: LoadedProfile) -> Iterator[Finding]:
    engine = loaded.profile.engine
    if engine.runtime != "process" and not engine.image:
        fix = "Set engine.image, or engine.runtime: process."
        message = f"the {engine.runtime} runtime needs an image"
        yield loaded.finding("missing-key", "engine.image", message, fix)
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


def settings(loaded: LoadedProfile) -> Iterator[tuple[str, Any]]:
    """A pool's keys and the deployment's, dotted."""
    return _dotted(loaded.profile.model_dump(mode="json", exclude=_NOT_SETTINGS))


def _dotted(section: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in sorted(section.items()):
        if isinstance(value, dict) and prefix != "engine.args.":
            yield from _dotted(value, f"{prefix}{key}.")
        elif value is not None and value != []:
            yield f"{prefix}{key}", value
