"""The settings that decide memory, with defaults filled in."""

from typing import Any, NamedTuple

from orchestrator import catalog, engines
from orchestrator.catalog.config import section
from orchestrator.catalog.shape import Shape
from orchestrator.catalog.shape import shape as shape_of
from orchestrator.checks.subject import Subject
from orchestrator.profile.pins import weights_pin


class Drafting(NamedTuple):
    """What speculative decoding adds."""

    layers: int = 0
    kv_heads: int = 0
    # None where a draft is named whose size nothing gives.
    weights_bytes: int | None = 0
    # Whether it uses the checkpoint's own prediction layers.
    uses_spare_layers: bool = False
    # Drafted at each step.
    tokens: int = 0


class Workload(NamedTuple):
    # The longest request that the engine will be asked to hold. None where it picks what fits.
    context: int | None
    sequences: int
    batched_tokens: int
    fraction: float
    # The ranks that split a layer's heads, and those that split a request's tokens.
    tensor: int
    context_ranks: int
    # Bytes of one number as it is computed, in the cache, and in the index cache.
    compute_bytes: int
    kv_bytes: int
    index_bytes: int
    # Whether sparse attention keeps an FP8 latent with scales, and its rotary part in 16 bits.
    scales_latent: bool
    # Whether MXFP8 weights become BF16 as they load.
    widens_mxfp8: bool
    # A cache format that `fit` does not know.
    other_cache: str | None
    loads_encoder: bool
    # vLLM's --limit-mm-per-prompt.
    media_limits: dict[str, Any]
    graphs: bool
    # Whether it samples tokens, as a model that embeds or ranks does not.
    generates: bool
    drafting: Drafting
    # What the engine sets aside for LoRA adapters, over all the devices of a data-parallel group.
    adapter_bytes: float = 0


def workload(subject: Subject, shape: Shape, context: int | None) -> Workload:
    """The batch sizes and number formats, as far as they hold for every engine."""
    serving = subject.profile.serving
    flags = engines.flags_of(subject.loaded)
    sequences, batched_tokens = _batch_defaults(subject)
    if serving.chunked_prefill is False and context:
        batched_tokens = max(batched_tokens, context)
    compute_bytes = 4 if subject.arg("dtype") in ("float32", "float") else 2
    cache_type = _cache_type(subject)
    unquantized_bytes = compute_bytes if cache_type == "auto" else 2
    is_known = cache_type.startswith("fp8") or cache_type in ("auto", "bf16", "bfloat16", "float16")
    return Workload(
        context=context,
        sequences=int(serving.max_sequences or subject.number("max-num-seqs") or sequences),
        batched_tokens=int(
            subject.number("max-num-batched-tokens", "chunked-prefill-size") or batched_tokens
        ),
        fraction=subject.engine_module.memory_fraction(subject.loaded),
        tensor=subject.profile.parallel.tensor,
        context_ranks=int(subject.number("decode-context-parallel-size", "dcp-size") or 1) or 1,
        compute_bytes=compute_bytes,
        kv_bytes=1 if cache_type.startswith("fp8") else unquantized_bytes,
        index_bytes=2,
        scales_latent=True,
        widens_mxfp8=False,
        other_cache=None if is_known else f"a cache of type {cache_type}",
        loads_encoder=bool(shape.vision_parameters)
        and not (serving.text_only or subject.arg("language-model-only") is True),
        media_limits=section(flags, "limit-mm-per-prompt"),
        graphs=subject.arg("enforce-eager") is not True and subject.arg("disable-cuda-graph") is not True,
        generates=not (
            shape.is_encoder or flags.get("runner") == "pooling" or flags.get("is-embedding") is True
        ),
        drafting=_drafting(subject, shape),
    )


def stated_context(subject: Subject) -> int | None:
    stated = subject.profile.serving.max_context or subject.number("max-model-len", "context-length")
    return int(stated) if stated else None


def _batch_defaults(subject: Subject) -> tuple[int, int]:
    """vLLM's default batch, from EngineArgs.get_batch_defaults. SGLang's chunks are about as large."""
    accelerator = subject.accelerator
    gib = (accelerator.memory_mib or 0) / 1024
    if gib < 70 or accelerator.id == "a100" or (accelerator.id == "gb10" and not subject.is_before("0.35.0")):
        return 256, 2048
    return 1024, 16384 if gib >= 160 and not subject.is_before("0.32.0") else 8192


def _cache_type(subject: Subject) -> str:
    stated = str(subject.arg("kv-cache-dtype") or subject.profile.serving.kv_cache_dtype)
    return "fp8" if stated == "auto" and subject.model and subject.model.quantization.fp8_cache else stated


def _drafting(subject: Subject, shape: Shape) -> Drafting:
    speculative = subject.profile.serving.speculative
    draft = speculative.draft if speculative else subject.arg("speculative-config.model")
    draft = draft or subject.arg("speculative-draft-model-path")
    method = str(subject.arg("speculative-config.method") or subject.arg("speculative-algorithm")).lower()
    stated_tokens = subject.number("speculative-config.num_speculative_tokens", "speculative-num-steps")
    tokens = speculative.tokens if speculative else int(stated_tokens or 0)
    if not draft:
        if "mtp" in method or method in ("nextn", "eagle"):
            return Drafting(shape.spare_layers, shape.kv_heads, uses_spare_layers=True, tokens=tokens)
        return Drafting(tokens=tokens)
    pin, known = weights_pin(subject.loaded, "draft"), catalog.draft(str(draft))
    own = shape_of(pin.config) if pin and pin.config else None
    layers, kv_heads = 1, known.kv_heads if known else shape.kv_heads
    if own:
        layers, kv_heads = own.layers, own.kv_heads
    sized = pin or known
    return Drafting(layers, kv_heads, sized.weights_bytes if sized else None, tokens=tokens)
