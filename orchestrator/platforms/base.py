"""What a platform module is given, and what it answers."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

from orchestrator.profile.loaded import LoadedProfile
from orchestrator.spec.placeholders import FABRIC_INTERFACE
from orchestrator.spec.server import Container, Mount

# Docker takes the folder for every RDMA device in it.
RDMA_DEVICES = "/dev/infiniband"
LOOPBACK = "lo"


class Share(NamedTuple):
    """A server's part of a node."""

    devices: list[int]
    spans_nodes: bool


class Platform(Protocol):
    """A module of this package."""

    # The variables that choose a process's devices. m3deploy sets them, and a profile must not.
    DEVICE_VARIABLES: tuple[str, ...]

    def container(self, loaded: LoadedProfile, image: str, share: Share) -> Container:
        """The vendor's devices, mounts and options. Weights, caches and secrets are added later."""

    def env(self, loaded: LoadedProfile, share: Share) -> dict[str, str]:
        """Visible devices and the fabric's variables, which may hold node facts."""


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


def renumbered(loaded: LoadedProfile, share: Share) -> str:
    """A container that is given only its own devices counts them from 0. A process does not."""
    in_container = loaded.profile.engine.runtime == "docker"
    return listed(range(len(share.devices)) if in_container else share.devices)


def rank_interfaces(share: Share, *libraries: str) -> dict[str, str]:
    """Where ranks listen for each other: on the fabric across nodes, and on loopback within one.

    Left alone, each library picks an address of its own, and trusts whoever connects to it.
    """
    interface = FABRIC_INTERFACE if share.spans_nodes else LOOPBACK
    return {f"{library}_SOCKET_IFNAME": interface for library in ("GLOO", *libraries)}
