"""What a node has to know of its devices' vendor. Each module of `platforms` states its own."""

from __future__ import annotations

import re
from typing import Literal, TypedDict

# Through these files, NVIDIA's GPUs share memory with those of other nodes.
IMEX_CHANNELS = "/dev/nvidia-caps-imex-channels"


class Vendor(TypedDict):
    # The module under node/preflight/read/ that runs the vendor's tool. None where there are no devices.
    reader: str | None
    # What to install where that tool is missing.
    package: str
    # What a process must be able to open, where there is no container to pass it in.
    control_device: str | None
    # What the driver itself holds of an idle device.
    idle_mib: int
    # Which of the two tells the part. A name can vary from one release of the tool to the next.
    known_by: Literal["name", "architecture"]
    # False if the tool has no count of memory errors, because its health covers them.
    counts_ecc: bool
    # What joins the devices of different nodes: RDMA adapters, or each chip's own port.
    network: Literal["rdma", "hccn"] | None
    # Whether the driver has to suit the CUDA release that the engine is built for.
    runs_cuda: bool
    # Otherwise, a driver older than this one gets a warning.
    recent_driver: str | None


USUAL = Vendor(
    reader=None,
    package="the vendor's driver",
    control_device=None,
    idle_mib=0,
    known_by="name",
    counts_ecc=True,
    network="rdma",
    runs_cuda=False,
    recent_driver=None,
)


def name_words(name: str) -> list[str]:
    """The words of a device's name, by which the catalog and preflight both know a part."""
    return re.findall(r"[0-9A-Z]+", name.upper())
