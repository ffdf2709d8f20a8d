"""The settings that decide memory, with each engine's defaults filled in."""

from typing import Any, NamedTuple

from orchestrator import catalog, engines
from orchestrator.catalog.shape import Shape, section
from orchestrator.catalog.shape import shape as shape_of
from orchestrator.checks.subject import Subject
from orchestrator.engines.arguments import flag_values
from orchestrator.profile.pins import weights_pin


class Drafting(NamedTuple):
    """What speculative decoding adds."""

    layers: int = 0
    kv_heads: int = 0
    # None where a draft is named whose size nothing gives.
    weights_bytes: int | None = 0
    # Whether it uses the checkpoint's own prediction layers.
    uses_spare_layers: bool = False


class Workload(NamedTuple):
    # The longest request that the engine will be asked to hold. None where it picks what fits.
    context: int | None
    sequences: int
    batched_tokens: int
    fraction: float
    # Bytes of one number as it is computed, in the cache, and in the index cache.
    compute_bytes: int
    kv_bytes: int
    index_bytes: int
    # A cache format that `fit` does not know.
    other_cache: str | None
    loads_encoder: bool
    # vLLM's --limit-mm-per-prompt.
    media_limits: dict[str, Any]
    graphs: bool
    drafting: Drafting


def workload(subject: Subject, shape: Shape, context: int | None = None) -> Workload:
    """The profile's settings, or what they would be with another context."""
    serving = subject.profile.serving
    context = context or _context(subject, shape)
    engine = engines.engine(subject.engine)
    flags = flag_values(subject.loaded, engine.settings(subject.loaded))
    sequences, batched_tokens = _batch_defaults(subject)
    if serving.chunked_prefill is False and context:
        batched_tokens = max(batched_tokens, context)
    compute_bytes = 4 if subject.arg("dtype") in ("float32", "float") else 2
    cache_type = _cache_type(subject)
    kv_bytes = 1 if cache_type.startswith("fp8") else compute_bytes if cache_type == "auto" else 2
    is_known = cache_type.startswith("fp8") or cache_type in ("auto", "bf16", "bfloat16", "float16")
    no_media = serving.max_images == 0 and serving.max_videos == 0 and subject.engine == "vllm"
    return Workload(
        context=context,
        sequences=int(serving.max_sequences or subject.number("max-num-seqs") or sequences),
        batched_tokens=int(
            subject.number("max-num-batched-tokens", "chunked-prefill-size") or batched_tokens
        ),
        fraction=engine.memory_fraction(subject.loaded),
        compute_bytes=compute_bytes,
        kv_bytes=kv_bytes,
        index_bytes=1 if _has_fp8_index(subject, kv_bytes == 1) else 2,
        other_cache=None if is_known else f"a cache of type {cache_type}",
        loads_encoder=bool(shape.vision_parameters)
        and not (serving.text_only or no_media or subject.arg("language-model-only") is True),
        media_limits=section(flags, "limit-mm-per-prompt"),
        graphs=subject.arg("enforce-eager") is not True and subject.arg("disable-cuda-graph") is not True,
        drafting=_drafting(subject, shape),
    )


def stated_context(subject: Subject) -> int | None:
    stated = subject.profile.serving.max_context or subject.number("max-model-len", "context-length")
    return int(stated) if stated else None


def _context(subject: Subject, shape: Shape) -> int | None:
    # SGLang starts with whatever cache it has, as vLLM does when told `auto`.
    if subject.engine == "sglang" or str(subject.arg("max-model-len")) in ("auto", "-1"):
        return stated_context(subject)
    return stated_context(subject) or shape.max_context


def _batch_defaults(subject: Subject) -> tuple[int, int]:
    """vLLM's, from EngineArgs.get_batch_defaults. SGLang's prefill chunks are about as large."""
    accelerator = subject.accelerator
    gib = (accelerator.memory_mib or 0) / 1024
    if gib < 70 or accelerator.id == "a100":
        return 256, 2048
    return 1024, 16384 if gib >= 160 and not subject.is_before("0.32.0") else 8192


def _cache_type(subject: Subject) -> str:
    stated = str(subject.arg("kv-cache-dtype") or subject.profile.serving.kv_cache_dtype)
    return "fp8" if stated == "auto" and subject.model and subject.model.quantization.fp8_cache else stated


def _has_fp8_index(subject: Subject, fp8_cache: bool) -> bool:
    family = subject.accelerator.family
    if subject.engine == "vllm":
        since = {"blackwell": "0.0", "hopper": "0.32.0", "gfx942": "0.35.0", "gfx950": "0.30.0"}.get(family)
        asked = str(subject.arg("attention-config.indexer_kv_dtype")).startswith("fp8")
        return asked and since is not None and not subject.is_before(since)
    if subject.is_before("0.5.23"):
        return False
    on_trtllm = family == "blackwell" and subject.arg("attention-backend") in (None, "trtllm_mha")
    return family == "gfx950" or (fp8_cache and (family == "hopper" or on_trtllm))


def _drafting(subject: Subject, shape: Shape) -> Drafting:
    speculative = subject.profile.serving.speculative
    draft = speculative.draft if speculative else subject.arg("speculative-config.model")
    draft = draft or subject.arg("speculative-draft-model-path")
    method = str(subject.arg("speculative-config.method") or subject.arg("speculative-algorithm")).lower()
    if not draft:
        predicts = "mtp" in method or method in ("nextn", "eagle")
        return Drafting(shape.spare_layers, shape.kv_heads, 0, True) if predicts else Drafting()
    pin, known = weights_pin(subject.loaded, "draft"), catalog.draft(str(draft))
    own = shape_of(pin.config) if pin and pin.config else None
    return Drafting(
        layers=own.layers if own else 1,
        kv_heads=own.kv_heads if own else known.kv_heads if known else shape.kv_heads,
        weights_bytes=pin.weights_bytes if pin else known.weights_bytes if known else None,
    )
