"""SGLang's cache, which is split at the start into a pool for each kind of layer."""

from math import inf
from typing import NamedTuple

from orchestrator.catalog.layers import DTYPE_BYTES, Attention, State
from orchestrator.catalog.shape import Shape
from orchestrator.checks.memory.cache import Cache, is_full, kept_layers, state_bytes, token_bytes, uniform
from orchestrator.checks.memory.workload import Workload
from orchestrator.checks.subject import Subject

# The defaults of --swa-full-tokens-ratio and --mamba-full-memory-ratio.
_WINDOW_RATIO = 0.8
_STATE_RATIO = 0.9
# A request's window is trimmed only after this many more tokens.
_EVICTION_TOKENS = 128


class WindowPool(NamedTuple):
    token_bytes: float = 0
    # Its size in tokens: so many for each token of the full pool, plus a fixed number.
    ratio: float = 0
    fixed_tokens: int = 0
    # What one request holds of it, at most.
    request_tokens: int = 0


class StatePool(NamedTuple):
    slot_bytes: float = 0
    # Its size: a share of all the cache, or else a fixed number of slots.
    share: float = 0
    fixed_slots: int = 0
    request_slots: int = 1

    def slots(self, pool: float) -> int:
        """How many states a pool of this size has room for, beside one for padding."""
        return self.fixed_slots or max(0, int(pool * self.share / self.slot_bytes) - 1)


class SplitCache(NamedTuple):
    # Of one token in the layers that keep them all.
    full_bytes: float
    window: WindowPool
    states: StatePool | None
    bytes_per_token: None = None

    @property
    def _cell_bytes(self) -> float:
        """What each token of the full pool takes, with its part of the window pool."""
        return self.full_bytes + self.window.ratio * self.window.token_bytes

    def needed(self, length: int) -> float:
        tokens = length
        if self.window.ratio:
            tokens = max(length, round(min(length, self.window.request_tokens) / self.window.ratio))
        size = tokens * self._cell_bytes + self.window.fixed_tokens * self.window.token_bytes
        if self.states is None:
            return size
        if self.states.fixed_slots:
            return size + (self.states.fixed_slots + 1) * self.states.slot_bytes
        least_states = (self.states.request_slots + 1) * self.states.slot_bytes
        return max(size / (1 - self.states.share), least_states / self.states.share)

    def requests(self, pool: float, length: int) -> float:
        tokens, window = self.tokens(pool, length), self.window
        window_tokens = window.fixed_tokens + window.ratio * tokens
        return min(
            tokens / length,
            window_tokens / min(length, window.request_tokens) if window.token_bytes else inf,
            self.states.slots(pool) // self.states.request_slots if self.states else inf,
        )

    def tokens(self, pool: float, length: int) -> int:
        states = (self.states.slots(pool) + 1) * self.states.slot_bytes if self.states else 0
        rest = pool - states - self.window.fixed_tokens * self.window.token_bytes
        return max(0, int(round(rest / self._cell_bytes, 3)))


def cache(subject: Subject, shape: Shape, work: Workload, stage: range) -> Cache:
    layers = kept_layers(shape, work, stage).values()
    attention = [layer for layer in layers if isinstance(layer, Attention)]
    states = [layer for layer in layers if isinstance(layer, State)]
    has_window_pool = any(map(is_full, attention)) and _allows_window_pool(subject)
    local = [layer for layer in attention if has_window_pool and not is_full(layer)]
    if not (local or states):
        return uniform(shape, work, stage)
    full_bytes = sum(token_bytes(shape, work, layer) for layer in attention if layer not in local)
    return SplitCache(
        max(1, full_bytes / work.context_ranks),
        _window_pool(subject, shape, work, local) if local else WindowPool(),
        _state_pool(subject, work, states) if states else None,
    )


def _allows_window_pool(subject: Subject) -> bool:
    architecture = str(subject.model and subject.model.architecture)
    if architecture.startswith(("Gemma2", "Gemma3")) and subject.is_before("1.0.0"):
        return False
    if architecture.startswith("Gemma3") and subject.accelerator.family == "hopper":
        return False
    return subject.arg("disable-hybrid-swa-memory") is not True


def _window_pool(subject: Subject, shape: Shape, work: Workload, layers: list[Attention]) -> WindowPool:
    size = sum(token_bytes(shape, work, layer) for layer in layers)
    page = int(subject.number("page-size") or 1)
    held = max(layer.window or layer.chunk for layer in layers) + _EVICTION_TOKENS + 2 * page
    if requests := _requests_without_prefix_cache(subject):
        return WindowPool(size, fixed_tokens=requests * held + 2 * work.batched_tokens, request_tokens=held)
    return WindowPool(size, subject.number("swa-full-tokens-ratio") or _WINDOW_RATIO, request_tokens=held)


def _state_pool(subject: Subject, work: Workload, layers: list[State]) -> StatePool:
    asked = DTYPE_BYTES.get(str(subject.arg("mamba-ssm-dtype")))
    size = sum(state_bytes(work, layer, asked or layer.recurrent_bytes or 4) for layer in layers)
    ratio = subject.number("mamba-full-memory-ratio") or _STATE_RATIO
    parallel = subject.profile.parallel
    stated = int(subject.number("max-mamba-cache-size") or 0) // (parallel.data if parallel.expert else 1)
    slots = 1
    if _has_prefix_cache(subject):
        # The prefix cache keeps earlier states, and two more while batches overlap.
        overlaps = subject.arg("disable-overlap-schedule") is not True
        slots = 5 if overlaps and subject.arg("mamba-radix-cache-strategy") != "no_buffer" else 3
    drafted = work.drafting.tokens + 1 if work.drafting.tokens else 0
    fixed = stated or _requests_without_prefix_cache(subject)
    return StatePool(size * (1 + drafted / slots), ratio / (1 + ratio), fixed, slots)


def _has_prefix_cache(subject: Subject) -> bool:
    if subject.profile.role == "decode":
        return subject.arg("disaggregation-decode-enable-radix-cache") is True
    return (
        subject.profile.serving.prefix_caching is not False and subject.arg("disable-radix-cache") is not True
    )


def _requests_without_prefix_cache(subject: Subject) -> int:
    """With no prefix cache and a limit on requests, the smaller pools hold just that many. Else 0."""
    limit = subject.profile.serving.max_sequences or subject.number("max-running-requests") or 0
    return 0 if _has_prefix_cache(subject) else int(limit)
