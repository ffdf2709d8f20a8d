"""What a request takes in the cache of one device."""

from typing import NamedTuple, Protocol

from orchestrator.catalog.layers import Attention, Layer, State
from orchestrator.catalog.shape import Shape
from orchestrator.checks.memory.workload import Workload

# In DeepSeek's sparse attention, every 128 FP8 numbers have an FP32 scale.
_SCALED_FP8_BYTES = 1 + 4 / 128


class Cache(Protocol):
    """How an engine lays out one device's pool of cache. Sizes are in bytes, and lengths in tokens."""

    @property
    def bytes_per_token(self) -> int | None:
        """What one token takes. None for a hybrid cache, in which a request's tokens differ in size."""

    def needed(self, length: int) -> float:
        """The smallest pool that holds one request."""

    def requests(self, pool: float, length: int) -> float:
        """How many requests of this length a pool holds at once."""

    def tokens(self, pool: float, length: int) -> int:
        """A pool's size as the engine logs it, when this is the longest request."""


class UniformCache(NamedTuple):
    """Every token takes the same."""

    bytes_per_token: int

    def needed(self, length: int) -> float:
        return length * self.bytes_per_token

    def requests(self, pool: float, length: int) -> float:
        return self.tokens(pool, length) / length

    def tokens(self, pool: float, length: int) -> int:
        return int(pool // self.bytes_per_token)


def kept_layers(shape: Shape, work: Workload, stage: range) -> dict[int, Attention | State]:
    """By number, the layers of a pipeline stage that keep something. The last stage holds the draft too."""
    layers: dict[int, Layer] = {number: shape.kinds[number] for number in stage}
    if stage.stop == shape.layers:
        draft = Attention(work.drafting.kv_heads, shape.head_dim, shape.value_dim)
        layers |= {shape.layers + number: draft for number in range(work.drafting.layers)}
    return {
        number: layer
        for number, layer in layers.items()
        if isinstance(layer, State) or (isinstance(layer, Attention) and layer.is_cached)
    }


def is_full(layer: Attention | State) -> bool:
    """Whether it keeps every token."""
    return isinstance(layer, Attention) and not (layer.window or layer.chunk)


def uniform(shape: Shape, work: Workload, stage: range) -> UniformCache:
    """The cache of attention layers that each keep every token."""
    layers = kept_layers(shape, work, stage).values()
    total = sum(token_bytes(shape, work, layer) for layer in layers if isinstance(layer, Attention))
    return UniformCache(max(1, round(total / work.context_ranks)))


def token_bytes(shape: Shape, work: Workload, layer: Attention) -> float:
    """The bytes of one token in one layer. An index has one head, of keys only, whole on every rank."""
    if not shape.latent_dim:
        # Beyond their count, heads are copied and not split.
        numbers = max(1, layer.kv_heads // work.tensor) * (layer.key_dim + layer.value_dim)
        return numbers * work.kv_bytes + layer.index_dim * work.index_bytes
    index = layer.index_dim * _SCALED_FP8_BYTES
    if shape.index_dim and work.kv_bytes == 1 and work.scales_latent:
        return shape.latent_dim * _SCALED_FP8_BYTES + shape.rotary_dim * 2 + index
    return (shape.latent_dim + shape.rotary_dim) * work.kv_bytes + index


def state_bytes(work: Workload, layer: State, recurrent_bytes: int, drafted: int = 0) -> float:
    """The bytes of one request's state in one layer. An FP8 cache does not shrink it."""
    copied_groups = max(0, work.tensor - layer.groups) * layer.group_width
    inputs = (layer.conv_width + copied_groups) * (layer.conv_length - 1 + drafted)
    return max(1, (inputs * work.compute_bytes + layer.recurrent * recurrent_bytes) / work.tensor)
