"""What `preflight` holds a node to."""

from __future__ import annotations

from typing import TypedDict


class Requirements(TypedDict):
    """What every engine node must offer. Devices, ports and mounts are in each host.json."""

    accelerator: str
    # The vendor's tool reports a name that holds one of these as a whole word.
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
