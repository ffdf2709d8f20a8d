"""What an estimate means for a profile. Only a shortfall beyond the estimate's error is an error."""

from collections.abc import Iterator

from orchestrator.checks.memory import overhead
from orchestrator.checks.memory.estimate import Fit
from orchestrator.checks.memory.overhead import GIB
from orchestrator.checks.memory.workload import stated_context
from orchestrator.checks.subject import Subject
from orchestrator.findings import Finding, Severity

SHORTFALLS = ("weights-do-not-fit", "kv-cache-too-small")
_CAUSES = ("hardware.accelerator", "parallel.tensor", "serving.memory_fraction", "model.repo")
_DESCRIBE = "Run `m3deploy lock`, or set model.config and model.weights_bytes."


def gib(size: float | None) -> str:
    return f"{(size or 0) / GIB:.1f} GiB"


def memory_findings(subject: Subject, fit: Fit) -> Iterator[Finding]:
    loaded = subject.loaded
    if fit.fits is False:
        yield _shortfall(subject, fit)
    elif fit.fits and fit.needed and (fit.cache or 0) - fit.needed < fit.band:
        message = f"{_need(subject, fit)}; the margin is within the estimate's error of {gib(fit.band)}"
        fix = "If the engine refuses to start, lower serving.max_context or raise serving.memory_fraction."
        yield loaded.finding("kv-cache-tight", "serving.max_context", message, fix, "warning")
    elif fit.fits and subject.engine == "sglang" and not fit.needed and not fit.holds_any_request:
        message = f"the cache holds about {fit.tokens:,} tokens, so SGLang will reject longer requests"
        fix = "Set serving.max_context to a length that fits, so that clients are told the real limit."
        yield loaded.finding("kv-cache-tight", "serving.max_context", message, fix, "warning")
    if fit.unknown and fit.fits is None:
        is_described = subject.model and subject.model.weights_bytes
        fix = "Read the cache's size in the engine's start-up log." if is_described else _DESCRIBE
        yield loaded.finding("fit-unknown", "model", f"memory is not checked: {fit.unknown}", fix, "note")
    if fit.work and fit.work.drafting.weights_bytes is None and fit.fits:
        message = "the draft's weights are not counted, as nothing gives their size"
        yield loaded.finding("fit-unknown", "serving.speculative", message, "Run `m3deploy lock`.", "note")
    yield from _outside_fraction(subject, fit)


def _shortfall(subject: Subject, fit: Fit) -> Finding:
    assert fit.cache is not None and fit.work is not None
    is_sure = fit.needed - fit.cache > fit.band
    severity: Severity = "error" if is_sure else "warning"
    doubt = (
        "" if is_sure else f"; that is within the estimate's error of {gib(fit.band)}, so it may still start"
    )
    if fit.cache > 0:
        message = f"{_need(subject, fit)}, enough for {fit.tokens:,} tokens{doubt}"
        fix = "Lower serving.max_context, or give the cache more room."
        key = subject.blame("serving.max_context", *_CAUSES)
        return subject.loaded.finding("kv-cache-too-small", key, message, fix, severity)
    share = (fit.weights or 0) + fit.cache
    message = (
        f"the weights take {gib(fit.weights)} of each {subject.accelerator.title}, which has"
        f" {gib(fit.memory)}; a fraction of {fit.work.fraction:g} leaves {gib(max(0, share))} for"
        f" weights and cache{doubt}"
    )
    fix = "Use more devices, larger ones, or a smaller checkpoint."
    return subject.loaded.finding("weights-do-not-fit", subject.blame(*_CAUSES), message, fix, severity)


def _need(subject: Subject, fit: Fit) -> str:
    assert fit.work is not None
    why = "" if stated_context(subject) else " (the model's limit, as serving.max_context is not set)"
    return (
        f"one request of {fit.work.context:,} tokens{why} needs {gib(fit.needed)} of cache on each device,"
        f" and about {gib(fit.cache)} is left"
    )


def _outside_fraction(subject: Subject, fit: Fit) -> Iterator[Finding]:
    if not subject.platform.has_devices or not (fit.work and subject.shape and fit.headroom):
        return
    spare = fit.headroom - overhead.driver_bytes(subject)
    if subject.engine == "sglang":
        needed = overhead.forward_bytes(subject.shape, fit.work, fit.work.loads_encoder)
        needed += overhead.graph_bytes(subject, fit.work)
        what = "activations and graphs, which SGLang keeps outside it,"
    else:
        needed, what = overhead.context_bytes(subject), "the runtime's own context"
    if spare < needed and not fit.is_exact and fit.fits is not False:
        message = (
            f"a fraction of {fit.work.fraction:g} leaves {gib(spare)}, and {what} may take {gib(needed)}"
        )
        fix = "Lower serving.memory_fraction."
        # vLLM wants its whole fraction to be free, after its own context has taken some.
        severity: Severity = "error" if subject.engine == "vllm" and fit.work.fraction == 1 else "warning"
        yield subject.loaded.finding("out-of-memory", "serving.memory_fraction", message, fix, severity)
