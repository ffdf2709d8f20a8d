"""Device memory that is neither weights nor cache."""

import math
from typing import Any, NamedTuple

from orchestrator.catalog.shape import Shape
from orchestrator.checks.memory.workload import Workload
from orchestrator.checks.subject import Subject
from orchestrator.resources import catalog_file

GIB = 2**30


class Allowance(NamedTuple):
    """Bytes of one device."""

    overhead: float
    # What is left for the cache, and the size that the profile gives it, if any.
    room: float
    stated: float | None = None


def constants() -> dict[str, Any]:
    return dict(catalog_file("memory.yaml"))


def context_bytes(subject: Subject) -> float:
    return subject.platform.overhead.context_gib * GIB


def driver_bytes(subject: Subject) -> int:
    own = subject.accelerator.driver_mib
    return (subject.platform.overhead.driver_mib if own is None else own) << 20


def visible_bytes(subject: Subject) -> int:
    """What the engine takes for the device's whole memory."""
    return ((subject.accelerator.memory_mib or 0) << 20) - driver_bytes(subject)


def collective_bytes(subject: Subject) -> float:
    doublings = math.log2(min(8, subject.profile.parallel.devices))
    return subject.platform.overhead.collective_gib * GIB * doublings


def graph_bytes(subject: Subject, work: Workload) -> float:
    return subject.platform.overhead.graphs_gib * GIB if work.graphs else 0


def forward_bytes(shape: Shape, work: Workload, with_encoder: bool) -> float:
    """The activations of one full batch, with a usual vision encoder's if asked."""
    encoder = constants()["encoder_gib"] * GIB if with_encoder else 0
    return float(constants()["hidden_copies"] * batch_bytes(shape, work) + encoder)


def batch_bytes(shape: Shape, work: Workload) -> int:
    return work.batched_tokens * shape.hidden * work.compute_bytes
