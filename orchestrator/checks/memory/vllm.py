"""How vLLM divides a device's memory: the cache gets what its measured peak leaves of its fraction."""

from orchestrator.catalog.config import count
from orchestrator.catalog.shape import Shape
from orchestrator.checks.memory import overhead
from orchestrator.checks.memory.overhead import GIB, Allowance
from orchestrator.checks.memory.vision import encoder_run
from orchestrator.checks.memory.vllm_cache import cache as cache
from orchestrator.checks.memory.weights import expert_ranks
from orchestrator.checks.memory.workload import Workload
from orchestrator.checks.subject import Subject
from orchestrator.engines import flags_of

HIGHEST_FRACTION = 0.95
PROFILES_AT_START = True
OUTSIDE_FRACTION = "the runtime's own context"
PIPELINE_SETS = ["engine.args.async-scheduling=false"]
# For a config that does not say; recent models have between 128K and 260K words.
_USUAL_VOCABULARY = 150_000
_FIRST_WITH_FP8_INDEX = {"blackwell": "0.0", "hopper": "0.32.0", "gfx942": "0.35.0", "gfx950": "0.30.0"}


def default_context(subject: Subject, shape: Shape) -> int | None:
    return None if str(subject.arg("max-model-len")) in ("auto", "-1") else shape.max_context


def workload(subject: Subject, work: Workload) -> Workload:
    serving, family = subject.profile.serving, subject.accelerator.family
    since = _FIRST_WITH_FP8_INDEX.get(family)
    asks_fp8_index = str(subject.arg("attention-config.indexer_kv_dtype")).startswith("fp8")
    loads_encoder = work.loads_encoder and not (serving.max_images == 0 and serving.max_videos == 0)
    quirks = overhead.constants()["vllm_models"].get(subject.model and subject.model.architecture, {})
    ignores_fp8 = subject.is_before(quirks.get("fp8_cache_since", "0.0"))
    least_batch = 0
    if loads_encoder and serving.max_videos != 0 and not subject.number("max-num-batched-tokens"):
        least_batch = quirks.get("least_batch", 0)
    backend = str(subject.arg("attention-backend") or subject.arg("attention-config.backend")).upper()
    uses_flashmla = backend.startswith("FLASHMLA") or subject.arg("kv-cache-dtype") == "fp8_ds_mla"
    return work._replace(
        batched_tokens=max(work.batched_tokens, least_batch),
        kv_bytes=work.compute_bytes if ignores_fp8 else work.kv_bytes,
        index_bytes=1 if asks_fp8_index and since and not subject.is_before(since) else 2,
        scales_latent=family != "blackwell" or uses_flashmla,
        widens_mxfp8=_widens_mxfp8(subject),
        loads_encoder=loads_encoder,
        adapter_bytes=_adapter_parameters(subject) * work.compute_bytes,
    )


def _adapter_parameters(subject: Subject) -> float:
    """The parameters set aside for adapters: in each slot, two matrices for every linear layer."""
    shape = subject.shape
    if shape is None or not subject.profile.serving.adapters:
        return 0
    flags = flags_of(subject.loaded)
    attention = 4 * shape.hidden + 2 * (shape.heads + shape.kv_heads) * shape.head_dim
    dense = shape.dense_layers * (shape.hidden + shape.dense_size)
    experts = len(shape.expert_layers) * shape.experts * (shape.expert_input + shape.expert_size)
    slots, rank = (subject.number(flag) or count(flags, flag) for flag in ("max-loras", "max-lora-rank"))
    return slots * rank * (shape.layers * attention + shape.matrices * (dense + experts))


def _widens_mxfp8(subject: Subject) -> bool:
    """Whether MXFP8 weights are widened. ROCm has kernels only for gfx950 and, in later AITER, gfx942."""
    accelerator, env = subject.accelerator, subject.profile.engine.env
    if accelerator.platform != "amd" or "mxfp8" not in accelerator.slower:
        return False
    has_kernel = env.get("VLLM_ROCM_USE_AITER") == "1" and not subject.is_before("0.35.0")
    return not has_kernel and env.get("VLLM_MXFP8_EMULATION_DEQUANT_AT_LOAD") != "0"


def fp8_index_sets(subject: Subject) -> list[str]:
    is_usual = subject.accelerator.family == "blackwell"
    return ["engine.args.attention-config.indexer_kv_dtype=fp8"] if is_usual else []


def pool(subject: Subject, shape: Shape, work: Workload, weights: float, samples: bool) -> Allowance:
    visible, profiled = overhead.visible_bytes(subject), _profiled_bytes(subject, shape, work, samples)
    if fixed := subject.number("kv-cache-memory-bytes"):
        return Allowance(profiled, visible - weights - profiled, fixed)
    return Allowance(profiled, work.fraction * visible - weights - profiled)


def cpu_cache_bytes(subject: Subject) -> float | None:
    space = subject.profile.engine.env.get("VLLM_CPU_KVCACHE_SPACE")
    if isinstance(space, str) and space.isdecimal() and len(space) < 9:
        return int(space) * GIB
    return subject.number("kv-cache-memory-bytes")


def outside_fraction_bytes(subject: Subject, shape: Shape, work: Workload) -> float:
    return overhead.context_bytes(subject)


def _profiled_bytes(subject: Subject, shape: Shape, work: Workload, samples: bool) -> float:
    """What vLLM measures as it starts: the encoder, one full batch, then sampling for every sequence."""
    encoder = encoder_run(subject, shape, work)
    peak = overhead.forward_bytes(shape, work, with_encoder=encoder is None)
    if samples and work.generates:
        logits = min(work.sequences, work.batched_tokens) * (shape.vocabulary or _USUAL_VOCABULARY)
        peak = max(peak, logits * _bytes_per_logit(subject))
    if encoder:
        peak = max(encoder.peak, encoder.kept + peak)
    groups = expert_ranks(subject) // work.tensor if shape.experts else 1
    # Experts that groups share take in, and give out, the other groups' batches too.
    gathered = 2 * (groups - 1) * overhead.batch_bytes(shape, work)
    graphs = 0 if subject.is_before("0.21.0") else overhead.graph_bytes(subject, work)
    return peak + gathered + overhead.collective_bytes(subject) + graphs


def _bytes_per_logit(subject: Subject) -> float:
    sampler = overhead.constants()["sampler"]
    is_cautious = subject.model and subject.model.architecture in sampler["cautious"]
    sorts = subject.is_before(sampler["kernel_since"]) or subject.platform.is_port
    return float(sampler["sorting_bytes" if sorts or is_cautious else "kernel_bytes"])
