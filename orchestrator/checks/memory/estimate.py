"""The memory of the device that has least room."""

from bisect import bisect_left
from itertools import accumulate, pairwise
from typing import NamedTuple

from orchestrator.catalog.shape import Shape
from orchestrator.checks.memory import cache, overhead, weights
from orchestrator.checks.memory.overhead import GIB
from orchestrator.checks.memory.workload import Workload, workload
from orchestrator.checks.subject import Subject

# Flags that spread the cache over devices in ways that `fit` does not follow.
_OTHER_LAYOUTS = ("prefill-context-parallel-size", "attn-cp-size")


class Fit(NamedTuple):
    """Bytes of one device. Whatever cannot be known is None, and `unknown` says why."""

    # As the vendor's tool shows it.
    memory: int | None = None
    weights: float | None = None
    # The engine's other needs, inside its fraction.
    overhead: float | None = None
    # Below 0 where weights and overhead are already too much.
    cache: float | None = None
    bytes_per_token: int | None = None
    # Of one data-parallel group.
    tokens: int | None = None
    work: Workload | None = None
    # The model's own limit.
    max_context: int | None = None
    unknown: str | None = None
    # Whether the profile gives the cache's size outright.
    is_exact: bool = False

    @property
    def headroom(self) -> float | None:
        """What the engine leaves alone at its start."""
        if self.memory is None or self.weights is None or self.overhead is None or self.cache is None:
            return None
        return self.memory - self.weights - self.overhead - max(0, self.cache)

    @property
    def needed(self) -> int:
        """The cache for one request of the full length."""
        return ((self.work and self.work.context) or 0) * (self.bytes_per_token or 0)

    @property
    def band(self) -> float:
        """By how much `cache` may be wrong."""
        constants = overhead.constants()
        usual = max(constants["error_gib"] * GIB, constants["error_share"] * (self.cache or 0))
        return 0.0 if self.is_exact else float(usual)

    @property
    def fits(self) -> bool | None:
        if self.cache is not None and self.cache <= 0:
            return False
        return None if self.tokens is None else self.cache is not None and self.cache >= self.needed

    @property
    def holds_any_request(self) -> bool:
        """Whether the cache holds a request as long as the model's own limit."""
        return bool(self.max_context and (self.tokens or 0) >= self.max_context)

    @property
    def full_requests(self) -> int | None:
        """How many requests of the full length one data-parallel group runs at once."""
        if self.tokens is None or self.work is None:
            return None
        context = self.work.context or min(self.tokens, self.max_context or self.tokens)
        return min(self.work.sequences, self.tokens // max(1, context))


def estimate(subject: Subject, context: int | None = None) -> Fit:
    """For the profile as it is, or as it would be with another context."""
    model, shape, mib = subject.model, subject.shape, subject.accelerator.memory_mib
    memory = mib << 20 if mib else None
    if model is None:
        return Fit(memory, unknown="the model is not in the catalog, and nothing gives its config.json")
    if shape is None:
        return Fit(memory, unknown="its config.json does not give the layers and attention heads")
    parallel = subject.profile.parallel
    if shape.heads % parallel.tensor or parallel.pipeline > shape.layers:
        # A rule of its own says why.
        return Fit(memory)
    work = workload(subject, shape, context)
    resized = weights.resized_by(subject, model, shape)
    whole = None
    if model.weights_bytes and not resized:
        whole = weights.parts(subject, model, shape, work, model.weights_bytes)
    stages = [_stage(subject, shape, work, whole, layers) for layers in _stages(shape, parallel.pipeline)]
    fullest = min(
        stages, key=lambda stage: (stage.tokens or 0, stage.cache or 0, -(stage.bytes_per_token or 0))
    )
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
    if shortest.tokens is None:
        return None
    return bisect_left(range(1, (shortest.max_context or shortest.tokens) + 1), True, key=is_too_long)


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
    """As vLLM deals layers out: those left over go to the stages before the last."""
    each, extra = divmod(shape.layers, count)
    sizes = [each + (count - 1 - extra <= stage < count - 1) for stage in range(count)]
    return [range(start, stop) for start, stop in pairwise(accumulate(sizes, initial=0))]


def _stage(subject: Subject, shape: Shape, work: Workload, whole: weights.Parts | None, layers: range) -> Fit:
    fit = Fit(work=work, max_context=shape.max_context)
    if not _unmodelled(subject, shape, work):
        per_token = cache.bytes_per_token(shape, work, subject.profile.parallel.tensor, layers)
        ways = subject.number("decode-context-parallel-size", "dcp-size") or 1
        fit = fit._replace(bytes_per_token=max(1, round(per_token / ways)))
    if whole:
        fit = fit._replace(weights=weights.on_device(subject, shape, work, whole, layers))
    if not subject.platform.has_devices:
        fit = _on_cpu(subject, fit)
    elif fit.weights is not None:
        fit = _on_accelerator(subject, shape, work, fit, samples=layers.stop == shape.layers)
    if fit.cache is None or fit.bytes_per_token is None:
        return fit
    limit = subject.number("max-total-tokens")
    if limit and limit * fit.bytes_per_token + fit.band < fit.cache:
        fit = fit._replace(cache=limit * fit.bytes_per_token, is_exact=True)
    return fit._replace(tokens=max(0, int((fit.cache or 0) // (fit.bytes_per_token or 1))))


def _on_accelerator(subject: Subject, shape: Shape, work: Workload, fit: Fit, samples: bool) -> Fit:
    visible = ((subject.accelerator.memory_mib or 0) << 20) - overhead.driver_bytes(subject)
    loaded = fit.weights or 0
    if subject.engine == "sglang":
        # The fraction is of what is free before loading. Activations and graphs come out of the rest.
        taken = overhead.context_bytes(subject) + overhead.collective_bytes(subject)
        return fit._replace(overhead=taken, cache=work.fraction * (visible - taken) - loaded)
    profiled = overhead.profiled_bytes(subject, shape, work, samples)
    if fixed := subject.number("kv-cache-memory-bytes"):
        room = visible - loaded - profiled
        return fit._replace(overhead=profiled, cache=min(fixed, room), is_exact=fixed + fit.band < room)
    return fit._replace(overhead=profiled, cache=work.fraction * visible - loaded - profiled)


def _on_cpu(subject: Subject, fit: Fit) -> Fit:
    """Here the cache has the size that the profile gives it."""
    space = subject.profile.engine.env.get("VLLM_CPU_KVCACHE_SPACE") if subject.engine == "vllm" else None
    size = subject.number("kv-cache-memory-bytes")
    size = size or (subject.number("max-total-tokens") or 0) * (fit.bytes_per_token or 0)
    if isinstance(space, str) and space.isdecimal() and len(space) < 9:
        size = int(space) * GIB
    mib = subject.accelerator.memory_mib
    if mib and fit.weights is not None and fit.work:
        room = (mib << 20) * (1 if size else fit.work.fraction) - fit.weights
        return fit._replace(overhead=0, cache=min(size or room, room), is_exact=0 < size <= room)
    return fit._replace(overhead=0, cache=size, is_exact=True) if size else fit
