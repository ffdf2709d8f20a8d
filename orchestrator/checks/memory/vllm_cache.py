"""vLLM's cache, in which all kinds of layer draw from one pool of equal blocks."""

from collections import defaultdict
from math import ceil, lcm
from typing import NamedTuple

from orchestrator.catalog.layers import DTYPE_BYTES, Attention, State
from orchestrator.catalog.shape import Shape
from orchestrator.checks.memory.cache import Cache, is_full, kept_layers, state_bytes, token_bytes, uniform
from orchestrator.checks.memory.workload import Workload
from orchestrator.checks.subject import Subject

_LATENT_KERNEL_TOKENS = 128


class LayerGroup(NamedTuple):
    """Layers of one kind, which share their blocks."""

    # In one block. 0 if the blocks do not grow in number with the request.
    block_tokens: int
    # The most tokens that it holds at once. None for all of them.
    most_tokens: int | None = None
    extra_blocks: int = 0

    def blocks(self, length: int) -> int:
        held = min(length, self.most_tokens or length)
        return (ceil(held / self.block_tokens) if self.block_tokens else 0) + self.extra_blocks


class BlockCache(NamedTuple):
    block_bytes: float
    groups: list[LayerGroup]
    bytes_per_token: None = None

    def needed(self, length: int) -> float:
        return self.block_bytes * sum(group.blocks(length) for group in self.groups)

    def requests(self, pool: float, length: int) -> float:
        return pool // self.block_bytes * self.block_bytes / self.needed(length)

    def tokens(self, pool: float, length: int) -> int:
        return int(self.requests(pool, length) * length)


def cache(subject: Subject, shape: Shape, work: Workload, stage: range) -> Cache:
    kinds: dict[Attention | State, list[int]] = defaultdict(list)
    for number, layer in kept_layers(shape, work, range(shape.layers)).items():
        kinds[_as_stored(subject, work, layer)].append(number)
    if all(map(is_full, kinds)):
        return uniform(shape, work, stage)
    sizes = {kind: _size(subject, shape, work, kind) for kind in kinds}
    block_tokens, page = _page(subject, shape, sizes)
    # Every group has as many layers as the rarest kind, and a short one is padded.
    fewest, most = min(map(len, kinds.values())), max(map(len, kinds.values()))
    group_size = most if most < 1.5 * fewest else fewest
    here = kept_layers(shape, work, stage).keys()
    groups, fullest = [], 1
    for kind, numbers in kinds.items():
        count = ceil(len(numbers) / group_size)
        fullest = max(fullest, *(len(here & numbers[first::count]) for first in range(count)))
        if isinstance(kind, State):
            groups += count * [_state_group(subject, work, kind, block_tokens)]
        else:
            # A kind with a smaller page gets longer blocks where the sizes divide, and is padded otherwise.
            own = _block_step(subject, kind) if kind.window else block_tokens
            pages, rest = divmod(page, own * sizes[kind])
            groups += count * [
                _attention_group(subject, shape, work, kind, own if rest else own * int(pages))
            ]
    return BlockCache(page * fullest, groups)


def _as_stored(subject: Subject, work: Workload, layer: Attention | State) -> Attention | State:
    """A layer as vLLM caches it. Without the hybrid manager, every attention layer keeps every token."""
    if isinstance(layer, State):
        return layer
    is_off = subject.arg("disable-hybrid-kv-cache-manager") is True or (layer.chunk and work.drafting.layers)
    return layer._replace(window=0, chunk=0) if is_off else layer


def _size(subject: Subject, shape: Shape, work: Workload, kind: Attention | State) -> float:
    """In one layer, the bytes of a token or of a state."""
    if isinstance(kind, Attention):
        return token_bytes(shape, work, kind)
    asked = DTYPE_BYTES.get(str(subject.arg("mamba-ssm-cache-dtype")))
    return state_bytes(work, kind, asked or kind.recurrent_bytes or work.compute_bytes, work.drafting.tokens)


def _block_step(subject: Subject, kind: Attention | State) -> int:
    """The tokens of this kind's smallest block."""
    is_old = subject.is_before("0.35.0")
    if is_old and isinstance(kind, Attention) and kind.window:
        return 16
    return int(subject.number("block-size") or (16 if is_old else 64))


def _page(subject: Subject, shape: Shape, sizes: dict[Attention | State, float]) -> tuple[int, float]:
    """The tokens of a block of full attention, and the bytes of every block in one layer."""
    attention = {kind: size for kind, size in sizes.items() if isinstance(kind, Attention)}
    states = {kind: size for kind, size in sizes.items() if isinstance(kind, State)}
    step = max(_block_step(subject, kind) for kind in sizes)
    if not states:
        return step, max(_block_step(subject, kind) * size for kind, size in attention.items())
    if not attention:
        return step, max(states.values())
    # The block grows until it holds a whole state, in steps that suit every kernel.
    scanned = [kind.scan_tokens for kind in states if _keeps_every_state(subject, kind)]
    step = lcm(step, _LATENT_KERNEL_TOKENS if shape.latent_dim else 1, *scanned)
    token = max(attention.values())
    block_tokens = step * ceil(max(states.values()) / (step * token))
    return block_tokens, block_tokens * token


def _attention_group(
    subject: Subject, shape: Shape, work: Workload, kind: Attention, block_tokens: int
) -> LayerGroup:
    in_flight = work.batched_tokens * _batches_in_flight(subject, shape)
    if kind.window:
        # The window need not start where a block does.
        return LayerGroup(block_tokens, kind.window - 1 + in_flight, extra_blocks=1)
    if kind.chunk:
        return LayerGroup(block_tokens, kind.chunk + in_flight)
    return LayerGroup(block_tokens * work.context_ranks)


def _state_group(subject: Subject, work: Workload, kind: State, block_tokens: int) -> LayerGroup:
    if _keeps_every_state(subject, kind):
        return LayerGroup(block_tokens, extra_blocks=work.drafting.tokens)
    return LayerGroup(0, extra_blocks=(2 if _caches_states(subject) else 1) + work.drafting.tokens)


def _caches_states(subject: Subject) -> bool:
    """Whether prefix caching is on, for a model with states."""
    stated = subject.profile.serving.prefix_caching
    stated = subject.arg("enable-prefix-caching") if stated is None else stated
    return not subject.is_before("0.32.0") if stated is None else bool(stated)


def _keeps_every_state(subject: Subject, kind: State) -> bool:
    """Whether a Mamba layer's prefix cache keeps a state for each block of tokens, and not only the last."""
    usual = "all" if subject.is_before("0.32.0") else "align"
    return (
        bool(kind.scan_tokens)
        and _caches_states(subject)
        and (subject.arg("mamba-cache-mode") or usual) == "all"
    )


def _batches_in_flight(subject: Subject, shape: Shape) -> int:
    stages = subject.profile.parallel.pipeline
    if subject.is_before("0.26.0"):
        return 1
    has_old_runner = subject.is_before("0.32.0") and (shape.experts or shape.has_states)
    overlaps = subject.arg("async-scheduling") is not False and not (stages > 1 and has_old_runner)
    return stages + 1 if overlaps else stages
