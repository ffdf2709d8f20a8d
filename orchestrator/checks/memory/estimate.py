"""The memory of the device that has least room."""

from bisect import bisect_left
from itertools import accumulate, pairwise
from math import inf
from typing import NamedTuple

from orchestrator.catalog.shape import Shape
from orchestrator.checks.memory import overhead, weights
from orchestrator.checks.memory.cache import Cache
from orchestrator.checks.memory.engines import engine_memory
from orchestrator.checks.memory.overhead import GIB, Allowance
from orchestrator.checks.memory.workload import Workload, stated_context, workload
from orchestrator.checks.subject import Subject

# Flags that spread the cache over devices in ways that `fit` does not follow.
_OTHER_LAYOUTS = ("prefill-context-parallel-size", "attn-cp-size")
# For a model that states no limit of its own.
_LONGEST_CONTEXT = 2**31


class Fit(NamedTuple):
    """Bytes of one device. Whatever cannot be known is None, and `unknown` says why."""

    # As the vendor's tool shows it.
    memory: int | None = None
    weights: float | None = None
    # The engine's other needs, inside its fraction.
    overhead: float | None = None
    # Below 0 where weights and overhead are already too much.
    cache: float | None = None
    # What requests take of it. None too for a model that keeps nothing.
    layout: Cache | None = None
    work: Workload | None = None
    # The model's own limit.
    max_context: int | None = None
    unknown: str | None = None
    # Whether the profile gives the cache's size outright.
    is_exact: bool = False
    # An encoder, such as most embedding models, has no cache.
    keeps_nothing: bool = False

    @property
    def headroom(self) -> float | None:
        """What the engine leaves alone at its start."""
        if self.memory is None or self.weights is None or self.overhead is None or self.cache is None:
            return None
        return self.memory - self.weights - self.overhead - max(0, self.cache)

    @property
    def bytes_per_token(self) -> int | None:
        if self.layout:
            return self.layout.bytes_per_token
        return 0 if self.keeps_nothing else None

    @property
    def needed(self) -> float:
        """The cache for one request of the full length."""
        return self.layout.needed(self.work.context) if self.layout and self.work and self.work.context else 0

    @property
    def band(self) -> float:
        """By how much `cache` may be wrong."""
        constants = overhead.constants()
        usual = max(constants["error_gib"] * GIB, constants["error_share"] * (self.cache or 0))
        return 0.0 if self.is_exact else float(usual)

    @property
    def fits(self) -> bool | None:
        if self.cache is None:
            return None
        if self.cache < 0:
            return False
        if self.layout is None:
            return self.keeps_nothing or None
        return self.cache >= max(self.needed, self.layout.needed(1))

    @property
    def longest_request(self) -> int:
        """The longest request that this cache holds, within the model's limit."""
        layout, lengths = self.layout, range(1, (self.max_context or _LONGEST_CONTEXT) + 1)
        if layout is None:
            return (self.max_context or 0) if self.fits else 0
        return bisect_left(lengths, True, key=lambda length: layout.needed(length) > (self.cache or 0))

    @property
    def context(self) -> int:
        """The length of a full request: the profile's, or else the longest that fits."""
        return (self.work and self.work.context) or self.longest_request or 1

    @property
    def tokens(self) -> int | None:
        """The cache of one data-parallel group, as the engine logs it."""
        if self.layout is None or self.cache is None:
            return None
        return self.layout.tokens(max(0, self.cache), self.context)

    @property
    def held_requests(self) -> float:
        """How many requests of the full length the cache holds."""
        if self.layout is None:
            return inf if self.fits else 0
        return self.layout.requests(max(0, self.cache or 0), self.context)

    @property
    def full_requests(self) -> int | None:
        """How many requests of the full length one data-parallel group runs at once."""
        if self.work is None or self.cache is None or not (self.layout or self.keeps_nothing):
            return None
        return int(min(self.work.sequences, self.held_requests))


def estimate(subject: Subject, context: int | None = None) -> Fit:
    """Divide a device's memory, for the profile as it is or with another context."""
    model, shape, mib = subject.model, subject.shape, subject.accelerator.memory_mib
    memory = mib << 20 if mib else None
    if model is None:
        return Fit(memory, unknown="the model is not in the catalog, and nothing gives its config.json")
    if shape is None:
        return Fit(memory, unknown="its config.json does not give the layers and attention heads")
    parallel = subject.profile.parallel
    if shape.heads % parallel.tensor or parallel.pipeline > shape.layers:
        # The rules in split.py report this.
        return Fit(memory)
    engine = engine_memory(subject)
    context = context or stated_context(subject) or engine.default_context(subject, shape)
    work = engine.workload(subject, workload(subject, shape, context))
    resized = weights.resized_by(subject, model, shape)
    whole = None
    if model.weights_bytes and not resized:
        whole = weights.parts(subject, model, shape, work, model.weights_bytes)
    stages = [_stage(subject, shape, work, whole, layers) for layers in _stages(shape, parallel.pipeline)]
    fullest = min(stages, key=_room)
    return fullest._replace(memory=memory, unknown=_unknown(subject, shape, work, fullest, resized))


def longest_context(subject: Subject, with_margin: bool = False) -> int | None:
    """The longest context that fits. A longer one can also shrink the cache, so each length is tried.

    The margin is the estimate's error, or half the cache if that is less.
    """

    def is_too_long(context: int) -> bool:
        fit = estimate(subject, context)
        cache = fit.cache or 0
        return fit.needed > (max(cache - fit.band, cache / 2) if with_margin else cache)

    shortest = estimate(subject, 1)
    if shortest.full_requests is None:
        return None
    return bisect_left(range(1, shortest.longest_request + 1), True, key=is_too_long)


def _room(stage: Fit) -> tuple[float, float, float]:
    """Orders pipeline stages by the requests that they hold, and where that is not known by their bytes."""
    needed = (
        stage.layout.needed(stage.context if stage.needed else stage.max_context or 1) if stage.layout else 0
    )
    return max(0, stage.cache or 0) / needed if needed else 0, stage.cache or 0, -needed


def _unknown(subject: Subject, shape: Shape, work: Workload, fit: Fit, resized: str | None) -> str | None:
    if unmodelled := _unmodelled(subject, shape, work) or resized:
        return f"fit does not model {unmodelled}"
    if fit.weights is None:
        return "nothing gives the size of the weights"
    return "nothing gives the memory of this machine" if fit.cache is None else None


def _unmodelled(subject: Subject, shape: Shape, work: Workload) -> str | None:
    layouts = (flag for flag in _OTHER_LAYOUTS if (subject.number(flag) or 1) > 1)
    return shape.unmodelled or work.other_cache or next(layouts, None)


def _stages(shape: Shape, count: int) -> list[range]:
    """Deal the layers to pipeline stages as vLLM does: those left over go to the stages before the last."""
    each, extra = divmod(shape.layers, count)
    longer_stages = range(count - 1 - extra, count - 1)
    sizes = [each + 1 if stage in longer_stages else each for stage in range(count)]
    return [range(start, stop) for start, stop in pairwise(accumulate(sizes, initial=0))]


def _stage(subject: Subject, shape: Shape, work: Workload, whole: weights.Parts | None, layers: range) -> Fit:
    engine = engine_memory(subject)
    fit = Fit(work=work, max_context=shape.max_context, keeps_nothing=shape.is_encoder)
    if not (shape.is_encoder or _unmodelled(subject, shape, work)):
        fit = fit._replace(layout=engine.cache(subject, shape, work, layers))
    if whole:
        fit = fit._replace(weights=weights.on_device(subject, shape, work, whole, layers))
    tokens = subject.number("max-total-tokens")
    limit = fit.layout.needed(int(tokens)) if tokens and fit.layout else None
    if not subject.platform.has_devices:
        return _on_cpu(subject, fit, work, engine.cpu_cache_bytes(subject) or limit)
    if fit.weights is None or not subject.accelerator.memory_mib:
        return fit
    pool = engine.pool(subject, shape, work, fit.weights, samples=layers.stop == shape.layers)
    pool = pool._replace(stated=pool.stated or limit)
    return _with_pool(fit, pool, doubt=fit._replace(cache=pool.stated).band)


def _on_cpu(subject: Subject, fit: Fit, work: Workload, stated: float | None) -> Fit:
    """The estimate for a CPU, where the cache has the size that the profile gives it."""
    if (mib := subject.accelerator.memory_mib) and fit.weights is not None:
        return _with_pool(
            fit, Allowance(0, (mib << 20) * (1 if stated else work.fraction) - fit.weights, stated)
        )
    return _with_pool(fit, Allowance(0, inf, stated)) if stated else fit


def _with_pool(fit: Fit, pool: Allowance, doubt: float = 0) -> Fit:
    """Apply a cache size that the profile states. It is exact where the room for it is beyond doubt."""
    size = 0 if fit.keeps_nothing else pool.stated or inf
    return fit._replace(
        overhead=pool.overhead, cache=min(size, pool.room), is_exact=size + doubt <= pool.room
    )
