"""Device memory that is neither weights nor cache."""

import math
from typing import Any

from orchestrator.catalog.files import document
from orchestrator.catalog.shape import Shape
from orchestrator.checks.memory.vision import encoder_run
from orchestrator.checks.memory.weights import expert_ranks
from orchestrator.checks.memory.workload import Workload
from orchestrator.checks.subject import Subject

GIB = 2**30
# For a config that does not say; recent models have between 128K and 260K words.
USUAL_VOCABULARY = 150_000


def constants() -> dict[str, Any]:
    return dict(document("memory.yaml"))


def context_bytes(subject: Subject) -> float:
    return subject.platform.overhead.context_gib * GIB


def driver_bytes(subject: Subject) -> int:
    return subject.platform.overhead.driver_mib << 20


def collective_bytes(subject: Subject) -> float:
    doublings = math.log2(min(8, subject.profile.parallel.devices))
    return subject.platform.overhead.collective_gib * GIB * doublings


def graph_bytes(subject: Subject, work: Workload) -> float:
    return subject.platform.overhead.graphs_gib * GIB if work.graphs else 0


def forward_bytes(shape: Shape, work: Workload, with_encoder: bool) -> float:
    """The activations of one full batch, with a usual vision encoder's if asked."""
    encoder = constants()["encoder_gib"] * GIB if with_encoder else 0
    return float(constants()["hidden_copies"] * _batch_bytes(shape, work) + encoder)


def profiled_bytes(subject: Subject, shape: Shape, work: Workload, samples: bool) -> float:
    """What vLLM measures as it starts: the encoder, one full batch, then sampling for every sequence."""
    logits = (
        min(work.sequences, work.batched_tokens) * (shape.vocabulary or USUAL_VOCABULARY) if samples else 0
    )
    encoder = encoder_run(subject, shape, work)
    forward = forward_bytes(shape, work, with_encoder=encoder is None)
    peak = max(forward, logits * constants()["sampler_bytes_per_logit"])
    if encoder:
        peak = max(encoder.peak, encoder.kept + peak)
    groups = expert_ranks(subject) // subject.profile.parallel.tensor if shape.experts else 1
    # Experts that groups share take in, and give out, the other groups' batches too.
    gathered = 2 * (groups - 1) * _batch_bytes(shape, work)
    graphs = 0 if subject.is_before("0.21.0") else graph_bytes(subject, work)
    return float(peak + gathered + collective_bytes(subject) + graphs)


def _batch_bytes(shape: Shape, work: Workload) -> int:
    return work.batched_tokens * shape.hidden * work.compute_bytes
