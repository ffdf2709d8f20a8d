"""How SGLang divides a device's memory: its fraction holds only the weights and the cache."""

from orchestrator.catalog.shape import Shape
from orchestrator.checks.memory import overhead
from orchestrator.checks.memory.overhead import Allowance
from orchestrator.checks.memory.sglang_cache import cache as cache
from orchestrator.checks.memory.workload import Workload
from orchestrator.checks.subject import Subject
from orchestrator.profile.pins import adapter_pins

HIGHEST_FRACTION = 0.9
PROFILES_AT_START = False
OUTSIDE_FRACTION = "activations and graphs, which SGLang keeps outside it,"
PIPELINE_SETS: list[str] = []
_ADAPTER_SLOTS = 8


def default_context(subject: Subject, shape: Shape) -> int | None:
    return None


def workload(subject: Subject, work: Workload) -> Workload:
    family = subject.accelerator.family
    on_trtllm = family == "blackwell" and subject.arg("attention-backend") in (None, "trtllm_mha")
    has_fp8_index = family == "gfx950" or (work.kv_bytes == 1 and (family == "hopper" or on_trtllm))
    # Each slot for an adapter is as large as the largest of them.
    slots = subject.number("max-device-loras", "max-loras-per-batch") or _ADAPTER_SLOTS
    largest = max((pin.weights_bytes for pin in adapter_pins(subject.loaded).values() if pin), default=0)
    return work._replace(
        index_bytes=1 if has_fp8_index and not subject.is_before("0.5.23") else 2,
        adapter_bytes=slots * largest,
    )


def fp8_index_sets(subject: Subject) -> list[str]:
    return []


def pool(subject: Subject, shape: Shape, work: Workload, weights: float, samples: bool) -> Allowance:
    """What is left for the cache. SGLang's fraction is of what is free before loading."""
    taken = overhead.context_bytes(subject) + overhead.collective_bytes(subject)
    return Allowance(taken, work.fraction * (overhead.visible_bytes(subject) - taken) - weights)


def cpu_cache_bytes(subject: Subject) -> float | None:
    return None


def outside_fraction_bytes(subject: Subject, shape: Shape, work: Workload) -> float:
    return overhead.forward_bytes(shape, work, work.loads_encoder) + overhead.graph_bytes(subject, work)
