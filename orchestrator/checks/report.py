"""All that `fit` has to say about a profile."""

from typing import NamedTuple

from orchestrator import checks
from orchestrator.checks.memory.estimate import Fit, estimate, longest_context
from orchestrator.checks.memory.suggestions import Suggestion
from orchestrator.checks.memory.verdict import SHORTFALLS
from orchestrator.checks.subject import Subject, subject
from orchestrator.findings import Finding
from orchestrator.profile.loaded import LoadedProfile

_ABOUT_MEMORY = (*SHORTFALLS, "kv-cache-tight", "out-of-memory", "fit-unknown", "tp-divisibility")


class FitReport(NamedTuple):
    subject: Subject
    fit: Fit
    longest_context: int | None
    findings: list[Finding]
    suggestions: list[Suggestion]
    # The codes of errors that `validate` would add.
    other_errors: list[str]


def fit_report(loaded: LoadedProfile, pool: LoadedProfile | None = None) -> FitReport:
    """For one of a profile's pools, by default the first."""
    pool = pool or loaded.pools[0]
    about = subject(pool)
    fit, findings = estimate(about), checks.review(loaded, suggest=False).by_pool[pool.pool]
    others = (each.code for each in findings if each.severity == "error" and each.code not in _ABOUT_MEMORY)
    return FitReport(
        subject=about,
        fit=fit,
        longest_context=longest_context(about),
        findings=[finding for finding in findings if finding.code in _ABOUT_MEMORY],
        suggestions=checks.changes_that_fit(pool) if fit.fits is False else [],
        other_errors=list(dict.fromkeys(others)),
    )
