"""One ServerSpec for each rank of a replica."""

from orchestrator import engines, platforms
from orchestrator.engines.base import Launch
from orchestrator.engines.common import asks_for_key
from orchestrator.platforms.base import Share
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.resolve.checkpoints import pinned_image
from orchestrator.resolve.placement import Placed, Rank
from orchestrator.spec import layout, placeholders
from orchestrator.spec.digest import digest
from orchestrator.spec.server import Group, Mount, ServerSpec, VirtualEnv
from orchestrator.spec.staging import Staging

RENDEZVOUS_PORT = 29500
PORTS_PER_DEVICE = 20
FILES = "@{files}"


def env_secret(variable: str) -> str:
    return f"env-{variable}"


class EngineServers:
    def __init__(self, loaded: LoadedProfile, staging: Staging) -> None:
        self.loaded, self.profile = loaded, loaded.profile
        self.engine = engines.engine(self.profile.engine.name)
        self.platform = platforms.platform_of(loaded)
        self.folders = {checkpoint["role"]: checkpoint["folder"] for checkpoint in staging["checkpoints"]}
        self.in_container = self.profile.engine.runtime == "docker"
        self.image = pinned_image(loaded, self.profile.engine.image or "") if self.in_container else ""
        self.files = {
            name: loaded.texts["engine", "files", name] for name in sorted(self.profile.engine.files)
        }

    def of(self, replica: Placed) -> list[tuple[str, ServerSpec]]:
        return [(rank.machine.name, self._server(replica, index)) for index, rank in enumerate(replica.ranks)]

    def _server(self, replica: Placed, index: int) -> ServerSpec:
        profile, rank = self.profile, replica.ranks[index]
        name = f"engine-{rank.devices[0]}"
        launch = self._launch(replica, index)
        command = self.engine.command(self.loaded, launch)
        share = Share(rank.devices, spans_nodes=launch.nodes > 1)
        own = profile.engine.env
        secret_env = command.secret_env | {
            variable: env_secret(variable) for variable, value in own.items() if not isinstance(value, str)
        }
        env = self._cache_env() | command.env | self.platform.env(self.loaded, share)
        env |= {variable: value for variable, value in own.items() if isinstance(value, str)}
        watch_port = launch.rendezvous_port + PORTS_PER_DEVICE - 1
        hosts = [each.machine.name for each in replica.ranks]
        group = Group(rank=index, size=launch.nodes, head=hosts[0], watch_port=watch_port, id=digest(hosts))
        known = _known_facts(replica, rank)

        def filled(text: str) -> str:
            return placeholders.fill(text, known).replace(FILES, layout.server_folder(profile.name, name))

        server = ServerSpec(
            name=name,
            role="engine",
            replica=replica.name,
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
        if self.in_container:
            container = self.platform.container(self.loaded, self.image, share)
            server["container"] = {**container, "mounts": [*container["mounts"], *self._mounts()]}
        else:
            engine = profile.engine
            server["virtualenv"] = VirtualEnv(
                python=engine.python, packages=sorted(engine.packages), find_links=engine.find_links
            )
        return server

    def _launch(self, replica: Placed, index: int) -> Launch:
        profile, head, rank = self.profile, replica.ranks[0], replica.ranks[index]
        exposed = profile.gateway is None
        return Launch(
            model_folder=self.folders["model"],
            draft_folder=self.folders.get("draft"),
            model_name=engines.model_name(self.loaded),
            bind=profile.serving.bind if exposed else "127.0.0.1",
            port=profile.serving.port + rank.devices[0],
            rank=index,
            nodes=len(replica.ranks),
            devices_here=len(rank.devices),
            head_address=head.machine.entry.fabric_address or placeholders.HEAD_ADDRESS,
            rendezvous_port=RENDEZVOUS_PORT + PORTS_PER_DEVICE * head.devices[0],
            secret_folder=f"{layout.deployment_folder(profile.name)}/secrets",
            files_folder=FILES,
            with_key=asks_for_key(self.loaded),
        )

    def _cache_env(self) -> dict[str, str]:
        """Triton and Inductor keep their kernels outside ~/.cache, where a new container would lose them."""
        folder = "/root/.cache" if self.in_container else layout.cache_folder(self.profile.name)
        caches = {"TRITON_CACHE_DIR": f"{folder}/triton", "TORCHINDUCTOR_CACHE_DIR": f"{folder}/inductor"}
        return caches if self.in_container else caches | {"XDG_CACHE_HOME": folder}

    def _mounts(self) -> list[Mount]:
        mounts = [Mount(source=folder, target=folder, read_only=True) for folder in self.folders.values()]
        mounts.append(
            Mount(source=layout.cache_folder(self.profile.name), target="/root/.cache", read_only=False)
        )
        for own in self.profile.engine.mounts:
            mounts.append(Mount(source=own.source, target=own.target or own.source, read_only=own.read_only))
        return mounts


def _known_facts(replica: Placed, rank: Rank) -> dict[str, str]:
    """What the profile says of the fabric goes into the spec, so that changing it restarts the server."""
    facts = {
        "fabric_address": rank.machine.entry.fabric_address,
        "fabric_interface": rank.machine.entry.fabric_interface,
        "head_address": replica.ranks[0].machine.entry.fabric_address,
    }
    return {name: value for name, value in facts.items() if value}


def with_own_mounts(deployment: str, server: ServerSpec) -> ServerSpec:
    """Show a container its launch script and its secrets. Of two mounts on one target, the later wins."""
    if server["container"] is None:
        return server
    paths = [layout.server_folder(deployment, server["name"])]
    paths += [layout.secret_path(deployment, secret) for secret in server["secrets"]]
    mounts = [*server["container"]["mounts"], *(Mount(source=p, target=p, read_only=True) for p in paths)]
    by_target = {mount["target"]: mount for mount in mounts}
    return {**server, "container": {**server["container"], "mounts": list(by_target.values())}}
