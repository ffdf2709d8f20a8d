"""What differs between the engines in how they use memory."""

from importlib import import_module
from typing import Protocol, cast

from orchestrator.catalog.shape import Shape
from orchestrator.checks.memory.cache import Cache
from orchestrator.checks.memory.overhead import Allowance
from orchestrator.checks.memory.workload import Workload
from orchestrator.checks.subject import Subject


class EngineMemory(Protocol):
    """A module of this package, which an engine names in its MEMORY_MODEL."""

    # The highest memory fraction that is ever suggested.
    HIGHEST_FRACTION: float
    # Whether it measures a full batch as it starts, so that fewer sequences or frames leave more cache.
    PROFILES_AT_START: bool
    # In words, what `outside_fraction_bytes` counts.
    OUTSIDE_FRACTION: str
    # Arguments for --set that a pipeline may need.
    PIPELINE_SETS: list[str]

    def default_context(self, subject: Subject, shape: Shape) -> int | None:
        """The request that must fit if the profile names no length. None if the engine takes what fits."""

    def workload(self, subject: Subject, work: Workload) -> Workload:
        """The workload, with this engine's own choices."""

    def fp8_index_sets(self, subject: Subject) -> list[str]:
        """Arguments for --set that make a sparse model's index FP8 too, beside an FP8 cache."""

    def cache(self, subject: Subject, shape: Shape, work: Workload, stage: range) -> Cache:
        """The cache of a device that holds these layers."""

    def pool(
        self, subject: Subject, shape: Shape, work: Workload, weights: float, samples: bool
    ) -> Allowance:
        """What is left for the cache on an accelerator. Only the last pipeline stage samples."""

    def cpu_cache_bytes(self, subject: Subject) -> float | None:
        """The size of the cache on a CPU, if the profile gives it in bytes."""

    def outside_fraction_bytes(self, subject: Subject, shape: Shape, work: Workload) -> float:
        """What the engine needs of the memory that its fraction leaves."""


def engine_memory(subject: Subject) -> EngineMemory:
    return cast(EngineMemory, import_module(f".{subject.engine_module.MEMORY_MODEL}", __package__))
