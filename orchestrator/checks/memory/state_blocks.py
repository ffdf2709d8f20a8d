"""vLLM captures its graphs only if a model with states has a block of the cache for each sequence."""

from collections.abc import Iterator

from orchestrator.checks.memory.estimate import Fit
from orchestrator.checks.memory.vllm_cache import BlockCache
from orchestrator.checks.subject import Subject
from orchestrator.findings import Finding, Severity

# Earlier releases capture fewer graphs instead.
FIRST_TO_REFUSE = "0.20.0"


def state_blocks(subject: Subject, fit: Fit, error: float = 0) -> int | None:
    """The cache's blocks if it is larger by this error. None where they do not limit the sequences."""
    if not (fit.fits and fit.cache and fit.work and isinstance(fit.layout, BlockCache)):
        return None
    mode = str(subject.arg("compilation-config.cudagraph_mode") or "FULL")
    has_full_graphs = fit.work.graphs and fit.work.generates and "FULL" in mode.upper()
    is_checked = subject.platform.has_devices and not (
        subject.platform.is_port or subject.is_before(FIRST_TO_REFUSE)
    )
    if is_checked and has_full_graphs and subject.shape and subject.shape.has_states:
        return int(max(0, fit.cache + error) // fit.layout.block_bytes)
    return None


def safe_sequences(subject: Subject, fit: Fit) -> int | None:
    """A round limit on sequences that the blocks hold, where the profile's own may be too many."""
    blocks = state_blocks(subject, fit, -fit.band)
    if blocks is None or fit.work is None or blocks >= fit.work.sequences:
        return None
    return 1 << (max(1, blocks).bit_length() - 1)


def state_findings(subject: Subject, fit: Fit) -> Iterator[Finding]:
    if not (fit.work and (safe := safe_sequences(subject, fit))):
        return
    is_sure = (state_blocks(subject, fit, fit.band) or 0) < fit.work.sequences
    severity: Severity = "error" if is_sure else "warning"
    message = (
        f"vLLM needs a block of the cache for the state of each of {fit.work.sequences:,} sequences,"
        f" and the cache has about {state_blocks(subject, fit):,}"
    )
    fix = f"Set serving.max_sequences to {safe}, or give the cache more room."
    yield subject.loaded.finding("state-cache-too-small", "serving.max_sequences", message, fix, severity)
