"""A model's dimensions, from its config.json."""

from typing import NamedTuple

from orchestrator.catalog.config import Config, count, listed, section, text_section
from orchestrator.catalog.layers import (
    KIND_KEYS,
    Attention,
    FeedForward,
    Layer,
    State,
    UnmodelledError,
    layer_kinds,
)
from orchestrator.resources import catalog_file

MAX_LAYERS = 4096


class Shape(NamedTuple):
    # One for each layer.
    kinds: tuple[Layer, ...]
    heads: int
    kv_heads: int
    head_dim: int
    value_dim: int
    hidden: int
    vocabulary: int | None
    tied_embeddings: bool
    # The longest request that the engines accept without an override.
    max_context: int | None
    # Bytes of an unquantized weight in the checkpoint.
    dtype_bytes: int
    # Multi-head latent attention: what is cached in place of heads. Both are 0 otherwise.
    latent_dim: int
    rotary_dim: int
    query_rank: int
    # The width of sparse attention's index.
    index_dim: int
    experts: int
    expert_size: int
    # The width that an expert reads and writes.
    expert_input: int
    expert_layers: frozenset[int]
    shared_expert_size: int
    dense_size: int
    dense_layers: int
    # In a feed-forward network: three with a gate, and two without.
    matrices: int
    # Layers for multi-token prediction, which are in the checkpoint and are not loaded.
    spare_layers: int
    vision_parameters: int
    # The numbers in its table of rotary positions.
    rotary_table: int
    # Whether every token sees every other, as in most embedding models, so that nothing is kept.
    is_encoder: bool
    # What `fit` does not model about the cache, if anything.
    unmodelled: str | None

    @property
    def layers(self) -> int:
        return len(self.kinds)

    @property
    def has_own_index(self) -> bool:
        """Whether it has sparse attention whose index is cached apart from any latent."""
        return bool(self.index_dim) and not self.latent_dim

    @property
    def has_states(self) -> bool:
        return any(isinstance(kind, State) for kind in self.kinds)


def shape(whole: Config) -> Shape | None:
    """Read a model's dimensions from its config. None if it lacks the layers, the heads or their width."""
    config = text_section(whole)
    config = (
        catalog_file("config-defaults.yaml")["model_types"].get(str(config.get("model_type")), {}) | config
    )
    layers = count(config, "num_hidden_layers", "n_layer", "num_layers", "n_layers")
    layers = layers or len(listed(config, *KIND_KEYS))
    heads = count(config, "num_attention_heads", "n_head", "n_heads")
    hidden = count(config, "hidden_size", "n_embd", "d_model")
    latent_dim = count(config, "kv_lora_rank")
    head_keys = ("qk_nope_head_dim",) if latent_dim else ("head_dim", "kv_channels", "attention_head_dim")
    head_dim = count(config, *head_keys) or hidden // max(heads, 1)
    if not (0 < layers <= MAX_LAYERS and heads and head_dim):
        return None
    hidden = hidden or heads * head_dim
    is_encoder = config.get("is_causal") is False or config.get("use_bidirectional_attention") is True
    usual = Attention(
        kv_heads=_kv_heads(config) or heads,
        key_dim=head_dim,
        value_dim=count(config, "v_head_dim") or head_dim,
        index_dim=count(section(config, "sparse_attention_config"), "sparse_index_dim")
        or count(config, "index_head_dim"),
        is_cached=not is_encoder,
    )
    kinds, unmodelled = _kinds(config, layers, usual)
    experts = count(config, "num_local_experts", "n_routed_experts", "num_experts", "moe_num_experts")
    expert_size = count(config, "moe_intermediate_size", "expert_hidden_dim", "intermediate_size")
    expert_layers, dense_layers = _feed_forward_layers(config, kinds, has_experts=bool(experts))
    rotary_dim = count(config, "qk_rope_head_dim") if latent_dim else 0
    return Shape(
        kinds=kinds,
        heads=heads,
        kv_heads=usual.kv_heads,
        head_dim=head_dim,
        value_dim=usual.value_dim,
        hidden=hidden,
        vocabulary=count(config, "vocab_size", "padded_vocab_size") or None,
        tied_embeddings=config.get("tie_word_embeddings") is True,
        max_context=_max_context(config),
        dtype_bytes=4 if (config.get("dtype") or config.get("torch_dtype")) == "float32" else 2,
        latent_dim=latent_dim,
        rotary_dim=rotary_dim,
        query_rank=count(config, "q_lora_rank"),
        index_dim=usual.index_dim,
        experts=experts,
        expert_size=expert_size if experts else 0,
        expert_input=count(config, "moe_latent_size", "routed_expert_hidden_size") or hidden,
        expert_layers=expert_layers,
        shared_expert_size=_shared_expert_size(config, expert_size),
        dense_size=count(
            config, "dense_intermediate_size", "intermediate_size_mlp", "intermediate_size", "ffn_hidden_size"
        ),
        dense_layers=dense_layers,
        matrices=2 if config.get("mlp_hidden_act") == "relu2" else 3,
        spare_layers=count(config, "num_nextn_predict_layers", "mtp_num_hidden_layers"),
        vision_parameters=_vision_parameters(section(whole, "vision_config")),
        rotary_table=count(config, "max_position_embeddings")
        * (rotary_dim or count(config, "rotary_dim") or head_dim),
        is_encoder=is_encoder,
        unmodelled=unmodelled,
    )


def _kinds(config: Config, layers: int, usual: Attention) -> tuple[tuple[Layer, ...], str | None]:
    """Each layer's kind, and what is not modelled. If anything is not, every layer counts as a usual one."""
    if section(config, "quantization_config").get("moe_quant_algo") and "sparse_attention_config" in config:
        return (usual,) * layers, "the cache of MiniMax-M3.1, which only shares M3's architecture name"
    try:
        return layer_kinds(config, layers, usual, _max_context(config)), None
    except UnmodelledError as error:
        return (usual,) * layers, str(error) if usual.is_cached else None


def _kv_heads(config: Config) -> int:
    if config.get("multi_query") is True and not config.get("new_decoder_architecture"):
        return 1
    keys = (
        "num_key_value_heads",
        "num_kv_heads",
        "n_head_kv",
        "multi_query_group_num",
        "num_attention_groups",
    )
    return count(config, *keys)


def _feed_forward_layers(
    config: Config, kinds: tuple[Layer, ...], has_experts: bool
) -> tuple[frozenset[int], int]:
    """The layers with experts, and how many have a dense network."""
    if config.get("model_type") == "nemotron_h":
        # Here they are layers of their own.
        with_experts = frozenset(number for number, kind in enumerate(kinds) if kind == FeedForward(True))
        return with_experts, kinds.count(FeedForward(False))
    first = count(config, "first_k_dense_replace")
    step = count(config, "decoder_sparse_step", "interleave_moe_layer_step") or 1
    marks = listed(config, "moe_layer_freq") or [has_experts] * len(kinds)
    with_experts = frozenset(
        layer
        for layer, mark in enumerate(marks[: len(kinds)] if has_experts else [])
        if mark
        and layer >= first
        and (layer + 1) % step == 0
        and layer not in listed(config, "mlp_only_layers")
    )
    return with_experts, len(kinds) - len(with_experts)


def _shared_expert_size(config: Config, expert_size: int) -> int:
    if config.get("enable_moe_block"):
        # Gemma 4 keeps its dense network beside the experts.
        return count(config, "intermediate_size")
    keys = (
        "shared_intermediate_size",
        "shared_expert_intermediate_size",
        "moe_shared_expert_intermediate_size",
    )
    return count(config, *keys) or count(config, "n_shared_experts", "num_shared_experts") * expert_size


def _max_context(config: Config) -> int | None:
    """Derive the context limit as vLLM does: the smallest stated length, stretched by RoPE scaling."""
    keys = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "max_sequence_length")
    length = min(filter(None, (count(config, key) for key in keys)), default=0)
    rope = section(config, "rope_scaling") or section(config, "rope_parameters")
    kind, factor = rope.get("rope_type") or rope.get("type"), rope.get("factor")
    stretches = kind not in (None, "default", "su", "longrope", "llama3")
    if stretches and count(rope, "factor") and "gemma3" not in str(config.get("model_type")):
        original = count(rope, "original_max_position_embeddings") if kind == "yarn" else 0
        length = int((original or length) * float(str(factor)))
    return max(length, count(config, "model_max_length")) or None


def _vision_parameters(vision: Config) -> int:
    width = count(vision, "embed_dim", "hidden_size")
    inner = count(vision, "intermediate_size") or 4 * width
    return count(vision, "num_hidden_layers", "depth") * (4 * width * width + 2 * width * inner)
