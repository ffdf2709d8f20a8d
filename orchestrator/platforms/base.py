"""What a vendor states of itself, and the parts that vendors share."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from orchestrator.profile.loaded import LoadedProfile
from orchestrator.spec.placeholders import FABRIC_INTERFACE
from orchestrator.spec.server import Container, Mount
from orchestrator.spec.vendor import Vendor

# Docker takes the folder for every RDMA device in it.
RDMA_DEVICES = "/dev/infiniband"
LOOPBACK = "lo"


class Share(NamedTuple):
    """A server's part of a node."""

    devices: list[int]
    spans_nodes: bool
    in_container: bool
    # Whether it is a prefiller or a decoder, whose cache crosses the fabric.
    moves_cache: bool = False


class Overhead(NamedTuple):
    """What `fit` charges each device. docs/memory.md says what each was checked against."""

    # Shown by the vendor's tool, but not to the engine.
    driver_mib: int = 0
    # The runtime's own share, taken before SGLang measures what is free.
    context_gib: float = 0
    # Communication buffers, for each doubling of a replica's devices up to eight.
    collective_gib: float = 0
    # Captured graphs, which vLLM charges to its fraction since 0.21.
    graphs_gib: float = 0


class Platform(NamedTuple):
    """Everything that differs between vendors. Each vendor's module defines one, named PLATFORM."""

    # From the profile, the image and the share: the vendor's devices, mounts and options.
    # Weights, caches and secrets are added later.
    container: Callable[[LoadedProfile, str, Share], Container]
    # The variables for visible devices and the fabric, which may hold node facts.
    env: Callable[[LoadedProfile, Share], dict[str, str]]
    # What the nodes are told, for preflight and the wait for memory.
    vendor: Vendor
    overhead: Overhead = Overhead()
    # The variables that choose a process's devices. m3deploy sets them, and a profile must not.
    device_variables: tuple[str, ...] = ()
    # The variables with which a profile can give a container further device files.
    widening_variables: tuple[str, ...] = ()
    # For a container that runs the engine's image, and is to get no device.
    env_without_devices: Mapping[str, str] = {}
    # The device plugin's name for one device.
    kubernetes_resource: str | None = None
    # The variable in which Slurm lists a job's devices, and what Apptainer needs to show them.
    slurm_variable: str | None = None
    apptainer_options: tuple[str, ...] = ()
    # Whether a replica that spans nodes needs an IMEX channel.
    needs_imex: Callable[[LoadedProfile], bool] = lambda loaded: False
    # Set if the vendor has its own port of the engine, with other models and kernels: the prefix of
    # that port's environment variables.
    port_prefix: str | None = None
    has_fp8_cache: bool = True
    # Whether the connectors that prefill and decode pools are given work on its devices.
    has_connector: bool = False

    @property
    def has_devices(self) -> bool:
        return self.vendor["reader"] is not None

    @property
    def is_port(self) -> bool:
        return self.port_prefix is not None


def plain_container(image: str) -> Container:
    return Container(
        image=image,
        keep_entrypoint=False,
        gpus=[],
        devices=[],
        devices_if_present=[],
        mounts=[],
        group_add=[],
        cap_add=[],
        security_opt=[],
        ulimits={},
        shm_bytes=None,
    )


def read_only(paths: Iterable[str]) -> list[Mount]:
    return [Mount(source=path, target=path, read_only=True) for path in paths]


def listed(devices: Iterable[int]) -> str:
    return ",".join(map(str, devices))


def renumbered(share: Share) -> str:
    """The devices' numbers as a server sees them. A container counts its own from 0; a process does not."""
    return listed(range(len(share.devices)) if share.in_container else share.devices)


def rank_interfaces(share: Share, *libraries: str) -> dict[str, str]:
    """Where ranks listen for each other: on the fabric across nodes, and on loopback within one.

    Left alone, each library picks an address of its own, and trusts whoever connects to it.
    """
    interface = FABRIC_INTERFACE if share.spans_nodes else LOOPBACK
    return {f"{library}_SOCKET_IFNAME": interface for library in ("GLOO", *libraries)}
