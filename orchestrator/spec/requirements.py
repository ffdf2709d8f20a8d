"""What `preflight` holds a node to."""

from __future__ import annotations

from typing import TypedDict

from orchestrator.spec.vendor import Vendor

MEMORY_WAIT_SECONDS = 900


class _OnlyWhereTrue(TypedDict, total=False):
    # The devices' memory is the host's; the part is known only by the profile's description.
    unified_memory: bool
    is_described: bool


class Requirements(_OnlyWhereTrue):
    """What each node of a pool must offer. Devices, ports and mounts are in each host.json."""

    accelerator: str
    vendor: Vendor
    # Whether a replica that spans nodes needs an IMEX channel, and the daemon behind it.
    imex: bool
    memory_wait_seconds: int
    # The vendor's tool reports a name that holds all the words of one of these.
    names: list[str]
    architecture: str | None
    cpu_architecture: str | None
    devices_per_node: int
    memory_mib: int | None
    memory_fraction: float
    tensor_parallel: int
    expert_parallel: bool
    # Host memory that each device's worker cannot do without.
    host_mib_per_device: int
    # The CUDA release that the engine is built for, where its tag or version tells.
    cuda: str | None
    min_driver: str | None
    tool_timeout_seconds: int
    waive: dict[str, str]
