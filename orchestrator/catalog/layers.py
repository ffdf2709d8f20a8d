"""What each of a model's layers keeps of a request, from its config.json."""

from typing import NamedTuple

from orchestrator.catalog.config import Config, count, listed, section

# The keys that name each layer's kind, and the kind that each of their words means.
KIND_KEYS = ("layer_types", "layers_block_type", "hybrid_override_pattern")
_WORDS = {
    "full": ("full_attention", "attention", "deepseek_sparse_attention", "*"),
    "window": ("sliding_attention",),
    "chunk": ("chunked_attention",),
    "state": ("linear_attention", "mamba", "conv", "M"),
    "dense": ("mlp", "-"),
    "experts": ("moe", "E"),
}
_KINDS = {word: kind for kind, words in _WORDS.items() for word in words}
_STATE_KEYS = ("mamba_d_state", "ssm_state_size", "ssm_cfg", "state_size", "linear_attn_config")
_OTHER_CACHES = {
    "compressed attention": ("compress_ratios", "compress_rates"),
    "caches shared between layers": ("use_cla",),
    "layers of different shapes": ("num_key_value_heads_per_layer", "per_layer_config"),
    "cross-attention": ("cross_attention_layers", "is_encoder_decoder"),
}
DTYPE_BYTES = {"float32": 4, "bfloat16": 2, "float16": 2}


class Attention(NamedTuple):
    """Keeps keys and values for each token."""

    kv_heads: int
    key_dim: int
    value_dim: int
    # It sees only this many of the last tokens, or only those of the same chunk. 0 for all.
    window: int = 0
    chunk: int = 0
    # Sparse attention keeps one more key, unless the layer shares another's index.
    index_dim: int = 0
    # An encoder keeps nothing, nor does a layer that reads another's cache.
    is_cached: bool = True


class State(NamedTuple):
    """Linear attention or a state-space layer, which keeps as much for a request of any length."""

    # It keeps the last inputs of a convolution of this width and length, and the recurrent numbers.
    conv_width: int
    conv_length: int
    recurrent: int
    # The width of its output, before that is projected.
    width: int
    # Bytes of a recurrent number, where the model fixes them.
    recurrent_bytes: int | None = None
    # Only in Mamba: the groups within conv_width, which are copied to ranks beyond their count.
    groups: int = 0
    group_width: int = 0
    # Only in Mamba: the tokens that its kernel takes at once.
    scan_tokens: int = 0


class FeedForward(NamedTuple):
    """A layer that is nothing else, and keeps nothing."""

    has_experts: bool


Layer = Attention | State | FeedForward


class UnmodelledError(Exception):
    """Names what `fit` does not know of a model's layers."""


def layer_kinds(config: Config, layers: int, usual: Attention, max_context: int | None) -> tuple[Layer, ...]:
    """Describe each layer. `usual` is the attention that the config's plain keys describe."""
    if other := next((name for name, keys in _OTHER_CACHES.items() if any(map(config.get, keys))), None):
        raise UnmodelledError(other)
    words = _pattern(config, layers, max_context)
    if len(words) < layers:
        raise UnmodelledError("a list of layers that is too short")
    if "state" not in words and any(map(config.get, _STATE_KEYS)):
        raise UnmodelledError("state-space layers of this kind")
    return tuple(_layer(config, words[layer], usual, layer, layers) for layer in range(layers))


def _pattern(config: Config, layers: int, max_context: int | None) -> list[str]:
    """Each layer's kind, in whichever way the model's family gives it."""
    if named := list(map(str, listed(config, *KIND_KEYS))):
        if other := sorted(set(named) - _KINDS.keys()):
            raise UnmodelledError(f"layers of type {', '.join(other)}")
        return [_KINDS[word] for word in named]
    if marks := listed(config, "hybrid_layer_pattern"):
        return ["window" if mark else "full" for mark in marks]
    if marks := listed(config, "attn_type_list"):
        return ["full" if mark else "state" for mark in marks]
    if linear := listed(section(config, "linear_attn_config"), "kda_layers"):
        return ["state" if layer + 1 in linear else "full" for layer in range(layers)]
    if count(config, "attention_chunk_size") and (marks := listed(config, "no_rope_layers")):
        return ["chunk" if mark else "full" for mark in marks]
    return _periodic_pattern(config, layers, max_context)


def _periodic_pattern(config: Config, layers: int, max_context: int | None) -> list[str]:
    """Each layer's kind, where the config lists none and gives a period or a first windowed layer."""
    window = count(config, "sliding_window") if config.get("use_sliding_window") is not False else 0
    for kind, period in (
        ("state", count(config, "full_attention_interval")),
        ("chunk", count(config, "attention_chunk_size") and count(config, "no_rope_layer_interval")),
        ("window", window and count(config, "sliding_window_pattern")),
    ):
        if period:
            return [kind if (layer + 1) % period else "full" for layer in range(layers)]
    is_windowed = window and window < (max_context or window + 1)
    first_windowed = count(config, "max_window_layers") if is_windowed else layers
    return ["full" if layer < first_windowed else "window" for layer in range(layers)]


def _layer(config: Config, kind: str, usual: Attention, layer: int, layers: int) -> Layer:
    if kind in ("dense", "experts"):
        return FeedForward(has_experts=kind == "experts")
    if kind == "state":
        return _state(config, usual)
    blocks = listed(config, "block_configs")
    if layer < len(blocks) and isinstance(blocks[layer], dict):
        # A model that was pruned layer by layer.
        if not (group := count(section(blocks[layer], "attention"), "n_heads_in_group")):
            return FeedForward(has_experts=False)
        usual = usual._replace(kv_heads=max(1, count(config, "num_attention_heads") // group))
    usual = usual._replace(
        index_dim=usual.index_dim if _has_index(config, layer) else 0,
        is_cached=usual.is_cached and layer < layers - count(config, "num_kv_shared_layers"),
    )
    if kind == "chunk":
        return usual._replace(chunk=count(config, "attention_chunk_size"))
    if kind == "window":
        return usual._replace(
            kv_heads=count(config, "swa_num_key_value_heads") or usual.kv_heads,
            key_dim=count(config, "swa_head_dim") or usual.key_dim,
            value_dim=count(config, "swa_v_head_dim") or usual.value_dim,
            window=count(config, "sliding_window", "sliding_window_size"),
        )
    own_heads = count(config, "num_global_key_value_heads") if config.get("attention_k_eq_v") else 0
    return usual._replace(
        kv_heads=own_heads or usual.kv_heads,
        key_dim=count(config, "global_head_dim") or usual.key_dim,
        value_dim=count(config, "global_head_dim") or usual.value_dim,
    )


def _has_index(config: Config, layer: int) -> bool:
    if marks := listed(section(config, "sparse_attention_config"), "sparse_attention_freq"):
        return layer < len(marks) and bool(marks[layer])
    if marks := listed(config, "index_topk_pattern", "indexer_types"):
        return layer >= len(marks) or marks[layer] not in ("S", "shared")
    first_shared = count(config, "index_skip_topk_offset") or 2
    return max(layer - first_shared + 1, 0) % (count(config, "index_topk_freq") or 1) == 0


def _state(config: Config, usual: Attention) -> State:
    stated = DTYPE_BYTES.get(str(config.get("mamba_ssm_cache_dtype") or config.get("mamba_ssm_dtype")))
    if key_heads := count(config, "linear_num_key_heads"):
        # A gated delta net, as in Qwen3.5.
        key_dim = count(config, "linear_key_head_dim")
        width = count(config, "linear_num_value_heads") * count(config, "linear_value_head_dim")
        length = count(config, "linear_conv_kernel_dim")
        return State(2 * key_heads * key_dim + width, length, width * key_dim, width, stated)
    if kimi := section(config, "linear_attn_config"):
        width = count(kimi, "num_heads") * count(kimi, "head_dim")
        length = count(kimi, "short_conv_kernel_size")
        return State(3 * width, length, width * count(kimi, "head_dim"), width, recurrent_bytes=4)
    if heads := count(config, "mamba_num_heads", "mamba_n_heads"):
        width = heads * count(config, "mamba_head_dim", "mamba_d_head")
        size = count(config, "ssm_state_size", "mamba_d_state")
        groups = count(config, "n_groups", "mamba_n_groups")
        length = count(config, "conv_kernel", "mamba_d_conv")
        scan = count(config, "mamba_chunk_size", "chunk_size") or 256
        return State(width + 2 * groups * size, length, width * size, width, stated, groups, 2 * size, scan)
    if length := count(config, "conv_L_cache"):
        return State(count(config, "hidden_size"), length, 0, count(config, "hidden_size"))
    if config.get("attn_type_list") or config.get("model_type") == "minimax":
        # MiniMax-M1's lightning attention.
        width = count(config, "num_attention_heads") * usual.key_dim
        return State(0, 1, width * usual.key_dim, width)
    raise UnmodelledError("linear or state-space layers of this kind")
