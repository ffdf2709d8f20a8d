"""How a checkpoint's bytes fall on the devices."""

import math
from functools import lru_cache
from typing import NamedTuple

from orchestrator.catalog import Model
from orchestrator.catalog.formats import WEIGHT_BYTES
from orchestrator.catalog.layers import Attention, State
from orchestrator.catalog.shape import Shape
from orchestrator.checks.memory.workload import Workload
from orchestrator.checks.subject import Subject

# Methods that quantize a checkpoint to 8 bits as it loads, and whether they reach beyond experts.
_ON_LOAD = {"fp8": True, "mxfp8": True, "experts_int8": False}
# The overheads allow for a table of rotary positions of up to this size.
_USUAL_ROTARY_BYTES = 256 << 20


class Parts(NamedTuple):
    """The bytes of one whole copy in device memory."""

    experts: float
    # Everything else in the layers.
    layers: float
    embeddings: float
    encoder: float


def _is_unquantized(model: Model, shape: Shape) -> bool:
    """Whether neither config.json nor the checkpoint's size shows quantized weights."""
    count = _expert_parameters(shape) * len(shape.expert_layers) + _layer_parameters(shape)
    return model.quantization.format == "bf16" and (model.weights_bytes or 0) > 1.6 * count


def resized_by(subject: Subject, model: Model, shape: Shape) -> str | None:
    """A setting that changes the weights' size in a way that `fit` does not know."""
    method = subject.arg("quantization")
    if method and _is_unquantized(model, shape) and str(method) not in (*_ON_LOAD, "ascend"):
        return f"quantization {method}"
    return "weights offloaded in groups" if subject.number("offload-group-size") else None


def is_widened(subject: Subject, model: Model) -> bool:
    platforms = model.family.widened_on
    platform = subject.accelerator.platform
    # From 0.27.1 on, vllm-ascend does so for every checkpoint with FP8 blocks.
    widens_any = platform == "ascend" and not subject.is_before("0.27.1") and bool(model.quantization.block)
    return model.quantization.format == "fp8" and (platform in platforms or widens_any)


def parts(subject: Subject, model: Model, shape: Shape, work: Workload, total_bytes: int) -> Parts:
    """Split the checkpoint's bytes among the model's parts, by the weights that the config gives each."""
    name = model.quantization.format
    expert_count = _expert_parameters(shape) * len(shape.expert_layers)
    layer_count, embedding_count = _layer_parameters(shape), _embedding_parameters(shape)
    other_count = layer_count + embedding_count
    encoder = min(shape.vision_parameters * shape.dtype_bytes, total_bytes / 2)
    rest = total_bytes - encoder
    each = WEIGHT_BYTES.get(name, shape.dtype_bytes)
    if not work.drafting.uses_spare_layers:
        rest -= _spare_bytes(shape, each, rest - expert_count * each, other_count)
    other = rest - expert_count * each
    if expert_count and not 0.5 * other_count <= other <= 1.1 * shape.dtype_bytes * other_count:
        # The format is not what the config suggests. The other weights are rarely under 8 bits.
        average = rest / (expert_count + other_count)
        other = min(rest / 2, other_count * min(shape.dtype_bytes, max(1.0, 1.5 * average)))
    embeddings = min(embedding_count * shape.dtype_bytes, other * 0.9)
    stored = Parts(rest - other, other - embeddings, embeddings, encoder if work.loads_encoder else 0)
    return Parts(
        *(size * factor for size, factor in zip(stored, _growth(subject, model, shape, work), strict=True))
    )


def _spare_bytes(shape: Shape, each: float, beside_experts: float, other_count: int) -> float:
    """The prediction layers, if the checkpoint's size shows that it has those that its config names."""
    count = shape.spare_layers * (_expert_parameters(shape) or _layer_parameters(shape) / shape.layers)
    # The tools that quantize to 4 bits mostly pass over these layers, and leave the rest 8 bits or more.
    if each < 1 and beside_experts - count * shape.dtype_bytes >= 0.9 * other_count:
        return count * shape.dtype_bytes
    return count * each if beside_experts - count * each >= 0.9 * other_count * each else 0


def _growth(subject: Subject, model: Model, shape: Shape, work: Workload) -> Parts:
    """By what factor loading changes each part."""
    if is_widened(subject, model):
        return Parts(2, 2, 1, 1)
    if model.quantization.format == "mxfp8" and work.widens_mxfp8:
        return Parts(2 / WEIGHT_BYTES["mxfp8"], 2 / WEIGHT_BYTES["mxfp8"], 1, 1)
    if model.quantization.format == "mxfp4" and shape.experts and subject.accelerator.platform == "nvidia":
        # The kernels pad a device's share of each expert.
        share = shape.expert_size / (1 if subject.profile.parallel.expert else expert_ranks(subject))
        return Parts(_padding(share, 128) * _padding(shape.expert_input, 256), 1, 1, 1)
    if not _is_unquantized(model, shape):
        return Parts(1, 1, 1, 1)
    cast, eight_bits = work.compute_bytes / shape.dtype_bytes, 1 / shape.dtype_bytes
    everywhere = _ON_LOAD.get(str(subject.arg("quantization")))
    return Parts(cast if everywhere is None else eight_bits, eight_bits if everywhere else cast, cast, cast)


def _padding(width: float, step: int) -> float:
    return math.ceil(width / step) * step / width if width else 1


def on_device(subject: Subject, shape: Shape, work: Workload, whole: Parts, layers: range) -> float:
    """The bytes of weights on one device of the pipeline stage that holds these layers."""
    parallel = subject.profile.parallel
    is_first, is_last = layers.start == 0, layers.stop == shape.layers
    # Half of the embeddings are the input's, in the first stage, and half the output's, in the last.
    embedding_share = (0.5 if is_first else 0) + (0.5 if is_last else 0)
    encoder = whole.encoder if is_first else 0
    draft = (work.drafting.weights_bytes or 0) if is_last else 0
    expert_share = len(shape.expert_layers.intersection(layers)) / max(1, len(shape.expert_layers))
    copies_encoder = subject.arg("mm-encoder-tp-mode") == "data" or subject.arg("mm-enable-dp-encoder")
    total = (
        whole.experts * expert_share / expert_ranks(subject)
        + whole.layers * len(layers) / shape.layers * _layer_share(shape, parallel.tensor)
        + whole.embeddings * embedding_share / parallel.tensor
        + encoder / (1 if copies_encoder else parallel.tensor)
        + draft / parallel.tensor
        + work.adapter_bytes * len(layers) / shape.layers / parallel.tensor
        + max(0, shape.rotary_table * work.compute_bytes - _USUAL_ROTARY_BYTES)
    )
    return max(0.0, total - (subject.number("cpu-offload-gb") or 0) * 2**30)


def expert_ranks(subject: Subject) -> int:
    """The devices that hold one copy of the experts among them."""
    parallel = subject.profile.parallel
    is_shared = parallel.expert or subject.engine_module.GROUPS_SHARE_EXPERTS
    return parallel.tensor * (parallel.data if is_shared else 1)


def _expert_parameters(shape: Shape) -> int:
    """The parameters of one layer's experts."""
    return shape.matrices * shape.experts * shape.expert_size * shape.expert_input


def _embedding_parameters(shape: Shape) -> int:
    return (shape.vocabulary or 0) * shape.hidden * (1 if shape.tied_embeddings else 2)


def _attention_layers(shape: Shape) -> list[Attention]:
    return [kind for kind in shape.kinds if isinstance(kind, Attention)]


# A search for the longest context asks for these three again at each step.
@lru_cache(maxsize=32)
def _layer_parameters(shape: Shape) -> int:
    width = shape.dense_layers * shape.dense_size + len(shape.expert_layers) * shape.shared_expert_size
    feed_forward = shape.matrices * shape.hidden * width
    attention = sum(shape.heads * _head_parameters(shape, layer) for layer in _attention_layers(shape))
    # A state's inputs, its gate and its output.
    states = [kind for kind in shape.kinds if isinstance(kind, State)]
    linear = shape.hidden * sum((layer.conv_width or 3 * layer.width) + 2 * layer.width for layer in states)
    return feed_forward + attention + linear + _kv_parameters(shape) + _unsplit_parameters(shape)


def _head_parameters(shape: Shape, layer: Attention) -> int:
    """The parameters of one head's queries and output."""
    output = shape.hidden * layer.value_dim
    if not shape.latent_dim:
        return shape.hidden * layer.key_dim + output
    query = (shape.query_rank or shape.hidden) * (layer.key_dim + shape.rotary_dim)
    return query + shape.latent_dim * (layer.key_dim + layer.value_dim) + output


@lru_cache(maxsize=32)
def _kv_parameters(shape: Shape) -> int:
    widths = (layer.kv_heads * (layer.key_dim + layer.value_dim) for layer in _attention_layers(shape))
    return 0 if shape.latent_dim else shape.hidden * sum(widths)


@lru_cache(maxsize=32)
def _unsplit_parameters(shape: Shape) -> int:
    """The parameters that every rank holds whole: routers, index keys, and latent projections."""
    latent = shape.latent_dim + shape.rotary_dim + shape.query_rank if shape.latent_dim else 0
    routers = len(shape.expert_layers) * shape.experts
    return shape.hidden * (routers + sum(latent + layer.index_dim for layer in _attention_layers(shape)))


def _layer_share(shape: Shape, tensor: int) -> float:
    """One rank's share of a layer. More than 1 / tensor, since some weights are copied to several ranks."""
    total, kv, unsplit = _layer_parameters(shape), _kv_parameters(shape), _unsplit_parameters(shape)
    return ((total - kv - unsplit) / tensor + kv / min(tensor, shape.kv_heads) + unsplit) / max(1, total)
