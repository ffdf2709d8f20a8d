"""What an estimate means for a profile. Only a shortfall beyond the estimate's error is an error."""

from collections.abc import Iterator

from orchestrator.checks.memory import overhead
from orchestrator.checks.memory.engines import engine_memory
from orchestrator.checks.memory.estimate import Fit
from orchestrator.checks.memory.overhead import GIB
from orchestrator.checks.memory.state_blocks import state_findings
from orchestrator.checks.memory.workload import stated_context
from orchestrator.checks.subject import Subject
from orchestrator.findings import Finding, Severity

SHORTFALLS = ("weights-do-not-fit", "kv-cache-too-small")
_CAUSES = ("hardware.accelerator", "parallel.tensor", "serving.memory_fraction", "model.repo")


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
    elif fit.fits and _promises_too_much(subject, fit):
        title = subject.engine_module.TITLE
        message = (
            f"the cache holds about {fit.longest_request:,} tokens, so {title} will reject longer requests"
        )
        fix = "Set serving.max_context to a length that fits, so that clients are told the real limit."
        yield loaded.finding("kv-cache-tight", "serving.max_context", message, fix, "warning")
    if fit.unknown and fit.fits is None:
        fix = _how_to_know(subject)
        yield loaded.finding("fit-unknown", "model", f"memory is not checked: {fit.unknown}", fix, "note")
    if fit.work and fit.work.drafting.weights_bytes is None and fit.fits:
        message = "the draft's weights are not counted, as nothing gives their size"
        yield loaded.finding("fit-unknown", "serving.speculative", message, "Run `m3deploy lock`.", "note")
    yield from state_findings(subject, fit)
    yield from _outside_fraction(subject, fit)


def _promises_too_much(subject: Subject, fit: Fit) -> bool:
    """Whether clients are told the model's own limit, which the cache does not hold."""
    shortens_itself = subject.arg("max-model-len") is not None
    return bool(fit.layout) and not (fit.needed or shortens_itself) and fit.longest_request != fit.max_context


def _how_to_know(subject: Subject) -> str:
    if subject.model and subject.model.weights_bytes:
        if not subject.accelerator.memory_mib:
            return "Set hardware.memory_mib to what the engine may use of the node's memory."
        return "Read the cache's size in the engine's start-up log."
    # A folder on the nodes is read only by this form of the command.
    command = "lock --offline" if subject.profile.model.path else "lock"
    return f"Run `m3deploy {command}`, or set model.config and model.weights_bytes."


def _shortfall(subject: Subject, fit: Fit) -> Finding:
    assert fit.cache is not None and fit.work is not None
    is_sure = fit.needed - fit.cache > fit.band
    severity: Severity = "error" if is_sure else "warning"
    doubt = (
        "" if is_sure else f"; that is within the estimate's error of {gib(fit.band)}, so it may still start"
    )
    if fit.cache > 0 and fit.needed:
        message = f"{_need(subject, fit)}, enough for {fit.longest_request:,} tokens{doubt}"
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
    engine = engine_memory(subject)
    needed, what = engine.outside_fraction_bytes(subject, subject.shape, fit.work), engine.OUTSIDE_FRACTION
    if subject.accelerator.unified_memory:
        needed += overhead.constants()["unified_host_gib"] * GIB
        what += " and the host, whose memory this is,"
    if spare < needed and not fit.is_exact and fit.fits is not False:
        message = (
            f"a fraction of {fit.work.fraction:g} leaves {gib(spare)}, and {what} may take {gib(needed)}"
        )
        fix = "Lower serving.memory_fraction."
        # An engine that profiles wants its whole fraction to be free, after its own context has taken some.
        severity: Severity = "error" if engine.PROFILES_AT_START and fit.work.fraction == 1 else "warning"
        yield subject.loaded.finding("out-of-memory", "serving.memory_fraction", message, fix, severity)
