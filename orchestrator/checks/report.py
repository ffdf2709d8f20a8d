"""All that `fit` has to say about a profile."""

from collections.abc import Iterable
from typing import NamedTuple

from orchestrator import checks
from orchestrator.checks.memory.estimate import Fit, estimate, longest_context
from orchestrator.checks.memory.suggestions import Suggestion
from orchestrator.checks.memory.verdict import SHORTFALLS
from orchestrator.checks.pairs import partners
from orchestrator.checks.subject import Subject, subject
from orchestrator.findings import Finding
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.resolve.deployment import Deployment

_ABOUT_MEMORY = (
    *SHORTFALLS,
    "kv-cache-tight",
    "state-cache-too-small",
    "out-of-memory",
    "fit-unknown",
    "tp-divisibility",
)


class Totals(NamedTuple):
    """Of all of a pool's replicas."""

    nodes: int
    devices: int
    replicas: int
    # Requests of the full length at once. None for prefillers, which keep no request.
    requests: int | None


class FitReport(NamedTuple):
    subject: Subject
    fit: Fit
    longest_context: int | None
    # None if the profile cannot be placed.
    totals: Totals | None
    findings: list[Finding]
    suggestions: list[Suggestion]
    # The codes of errors that `validate` would add.
    other_errors: list[str]


def fit_reports(loaded: LoadedProfile, pools: Iterable[LoadedProfile]) -> dict[str, FitReport]:
    """Gather what `fit` shows for these of a profile's pools, by name."""
    review = checks.review(loaded, suggest=False)
    return {pool.pool: _report(loaded, pool, review) for pool in pools}


def _report(loaded: LoadedProfile, pool: LoadedProfile, review: checks.Review) -> FitReport:
    about = subject(pool)
    fit = estimate(about)
    findings, deployment = review.by_pool[pool.pool], review.whole.deployment
    others = (each.code for each in findings if each.severity == "error" and each.code not in _ABOUT_MEMORY)
    return FitReport(
        subject=about,
        fit=fit,
        longest_context=longest_context(about),
        totals=_totals(pool, fit, deployment) if deployment else None,
        findings=[finding for finding in findings if finding.code in _ABOUT_MEMORY],
        suggestions=checks.changes_that_fit(pool, partners(loaded, pool)) if fit.fits is False else [],
        other_errors=list(dict.fromkeys(others)),
    )


def _totals(pool: LoadedProfile, fit: Fit, deployment: Deployment) -> Totals:
    replicas, parallel = len(deployment.replicas_of(pool.pool)), pool.profile.parallel
    each = None if pool.profile.role == "prefill" else fit.full_requests
    return Totals(
        nodes=len(deployment.pool_hosts[pool.pool]),
        devices=replicas * parallel.devices,
        replicas=replicas,
        requests=None if each is None else replicas * parallel.data * each,
    )
