"""Whether the model can be cut the way `parallel` asks."""

from collections.abc import Callable, Iterator

from orchestrator.catalog.shape import Shape
from orchestrator.checks.memory.weights import expert_ranks
from orchestrator.checks.subject import Subject
from orchestrator.engines.flags import by_version, is_before
from orchestrator.findings import Finding, Severity

# The narrowest part for which an engine can repeat a block's scale.
_FINEST_BLOCK = 32
# From here on, vLLM can pad an expert's share to whole blocks, if moe-backend is given.
_FIRST_TO_PAD_BLOCKS = "0.31.0"


def split_findings(subject: Subject) -> Iterator[Finding]:
    shape, loaded, parallel = subject.shape, subject.loaded, subject.profile.parallel
    if shape is None:
        return
    if not _splits_heads(shape, parallel.tensor):
        if shape.heads % parallel.tensor:
            message = f"{shape.heads} attention heads cannot be shared evenly among {parallel.tensor} devices"
        else:
            message = f"{shape.kv_heads} KV heads can be neither split nor copied {parallel.tensor} ways"
        sizes = _tensor_fix(shape, lambda size: True)
        fix = f"{sizes} parallel.pipeline or replicas can take up other devices."
        # On a CPU, SGLang adds heads until they can be shared.
        is_padded = subject.engine == "sglang" and subject.accelerator.platform == "cpu"
        severity: Severity = "warning" if is_padded else "error"
        yield loaded.finding("tp-divisibility", "parallel.tensor", message, fix, severity)
    else:
        yield from _blocks(subject, shape)
    if parallel.pipeline > shape.layers:
        message = f"{shape.layers} layers cannot fill {parallel.pipeline} pipeline stages"
        yield loaded.finding("layout", "parallel.pipeline", message, "Lower parallel.pipeline.")
    yield from _experts(subject, shape)


def _splits_heads(shape: Shape, tensor: int) -> bool:
    kv_heads = 1 if shape.latent_dim else shape.kv_heads
    return shape.heads % tensor == 0 and (kv_heads % tensor == 0 or tensor % kv_heads == 0)


def _tensor_fix(shape: Shape, works: Callable[[int], bool]) -> str:
    sizes = [str(size) for size in range(1, 33) if _splits_heads(shape, size) and works(size)]
    return f"Set parallel.tensor to one of {', '.join(sizes)}." if sizes else ""


def _blocks(subject: Subject, shape: Shape) -> Iterator[Finding]:
    block = subject.model.quantization.block if subject.model else None
    # The other vendors' ports convert the weights as they load them.
    if not block or subject.platform.is_port or not subject.platform.has_devices:
        return
    parallel = subject.profile.parallel
    groups = expert_ranks(subject) // parallel.tensor
    spread_over = int(subject.number("ep-size") or (expert_ranks(subject) if parallel.expert else 1))
    cuts = max(1, int(expert_ranks(subject) // max(1, spread_over)))
    if shape.expert_layers and cuts > 1 and shape.expert_size % (cuts * block):
        message = _cut_message("each expert", shape.expert_size, cuts, block)
        sizes = _tensor_fix(shape, lambda size: shape.expert_size % (size * groups * block) == 0)
        fix = (
            f"Set parallel.expert: true, which keeps experts whole. {sizes.replace('Set', 'Or set')}".strip()
        )
        key = subject.blame("parallel.tensor", "parallel.expert", "parallel.data")
        severity: Severity = "error"
        if _adapts_blocks(subject, shape, cuts, block):
            message += "; this engine can refine or pad the blocks, which may be slower"
            severity = "warning"
        yield subject.loaded.finding("quant-block-divisibility", key, message, fix, severity)
    dense_cuts = int(subject.number("moe-dense-tp-size") or parallel.tensor)
    if len(shape.expert_layers) < shape.layers and dense_cuts > 1 and shape.dense_size % (dense_cuts * block):
        message = _cut_message("a dense layer", shape.dense_size, dense_cuts, block)
        fix = _tensor_fix(shape, lambda size: size == 1 or shape.dense_size % (size * block) == 0)
        yield subject.loaded.finding("quant-block-divisibility", "parallel.tensor", message, fix)


def _adapts_blocks(subject: Subject, shape: Shape, cuts: int, block: int) -> bool:
    """Whether the engine has a way to load experts whose share on a device is not whole blocks."""
    if subject.engine == "sglang" and subject.accelerator.platform == "amd":
        # AITER pads them.
        return True
    if subject.model and subject.model.quantization.method not in (None, "fp8"):
        return False
    may_be_newer = by_version(subject.loaded) == "warning"
    if subject.engine == "vllm":
        # A shared expert is loaded as a dense layer, which is neither refined nor padded.
        if subject.accelerator.platform == "nvidia" and _cuts_shared_expert(subject, shape, block):
            return False
        can_pad = may_be_newer or not subject.is_before(_FIRST_TO_PAD_BLOCKS)
        if subject.arg("moe-backend") not in (None, "auto") and can_pad:
            return True
    version = subject.profile.engine.version
    can_refine = may_be_newer or not is_before(version, subject.engine_module.FIRST_TO_REFINE_BLOCKS)
    return can_refine and shape.expert_size % (cuts * _FINEST_BLOCK) == 0


def _cuts_shared_expert(subject: Subject, shape: Shape, block: int) -> bool:
    return shape.shared_expert_size % (subject.profile.parallel.tensor * block) != 0


def _cut_message(what: str, width: int, cuts: int, block: int) -> str:
    return (
        f"{what} is cut {cuts} ways, and {width} / {cuts} = {width / cuts:g}"
        f" is not a whole number of {block}-wide FP8 blocks"
    )


def _experts(subject: Subject, shape: Shape) -> Iterator[Finding]:
    if not subject.profile.parallel.expert:
        return
    ranks = int(subject.number("ep-size") or expert_ranks(subject)) or 1
    redundant = int(subject.number("ep-num-redundant-experts") or 0)
    # Only SGLang needs equal shares, and only there does `expert` mean something for a dense model.
    if subject.engine == "vllm" and not shape.experts:
        message = "parallel.expert is set, but this model has no experts"
        # A config that counts its experts under a key of its own would be misjudged.
        severity: Severity = "error" if subject.model and subject.model.checkpoint else "warning"
        yield subject.loaded.finding("layout", "parallel.expert", message, "Set it to false.", severity)
    elif subject.engine == "sglang" and (shape.experts + redundant) % ranks:
        message = f"{shape.experts} experts cannot be shared evenly among {ranks} devices"
        fix = "Choose parallel.tensor and parallel.data whose product divides that number."
        yield subject.loaded.finding("tp-divisibility", "parallel.expert", message, fix)
