"""Everything that can be known to be wrong from the profile alone."""

import shlex
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from orchestrator.checks.access import access_findings, gateway_findings, port_findings
from orchestrator.checks.adapters import adapter_findings
from orchestrator.checks.flags import flag_findings
from orchestrator.checks.hardware import hardware_findings
from orchestrator.checks.known_bad import known_bad_findings
from orchestrator.checks.memory import overhead
from orchestrator.checks.memory.estimate import Fit, estimate
from orchestrator.checks.memory.overhead import GIB
from orchestrator.checks.memory.suggestions import Suggestion, Trials, suggestions
from orchestrator.checks.memory.verdict import SHORTFALLS, memory_findings
from orchestrator.checks.model import model_findings
from orchestrator.checks.pairs import lone_roles, pair_findings, partners, unsupported_roles
from orchestrator.checks.remote_code import remote_code_findings
from orchestrator.checks.shell_habits import shell_habit_findings
from orchestrator.checks.split import split_findings
from orchestrator.checks.subject import Subject, subject
from orchestrator.checks.task import task_findings
from orchestrator.checks.waivers import apply_waivers
from orchestrator.findings import Finding, Refusal, has_errors
from orchestrator.profile.layers import is_bundled
from orchestrator.profile.loaded import LoadedProfile, naming_pools
from orchestrator.resolve.build import resolve
from orchestrator.resolve.checkpoints import pin_findings
from orchestrator.resolve.deployment import Deployment
from orchestrator.resolve.routes import capacity_findings

_RULES = (
    model_findings,
    task_findings,
    adapter_findings,
    hardware_findings,
    split_findings,
    known_bad_findings,
    shell_habit_findings,
)
_SEVERITIES = ("error", "warning", "note")


class Checked(NamedTuple):
    findings: list[Finding]
    # None if the profile cannot be resolved.
    deployment: Deployment | None


class Review(NamedTuple):
    whole: Checked
    # The same findings, for each pool that they concern.
    by_pool: dict[str, list[Finding]]
    # By pool, the errors that only forbid starting its engines. Empty if there is any other error.
    against_starting: dict[str, list[Finding]]


class _Inspection(NamedTuple):
    """What the rules find, by pool."""

    about_starting: dict[str, list[Finding]]
    about_access: dict[str, list[Finding]]
    # What keeps the profile from resolving.
    obstacles: list[Finding]
    deployment: Deployment | None


def check(loaded: LoadedProfile, suggest: bool = True) -> Checked:
    """Every finding of every pool, errors first, with each pool's waivers applied. It never raises."""
    return review(loaded, suggest).whole


def review(loaded: LoadedProfile, suggest: bool = True) -> Review:
    """As `check`, with the findings sorted out by pool too."""
    found = _inspect(loaded, list(lone_roles(loaded)))
    by_pool: dict[str, list[Finding]] = {}
    against_starting: dict[str, list[Finding]] = {}
    for pool in loaded.pools:
        starting = [
            _with_changes(loaded, pool, finding) if suggest else finding
            for finding in found.about_starting[pool.pool]
        ]
        # What keeps the profile from resolving cannot be waived.
        waivable = [
            finding
            for finding in [*starting, *found.about_access[pool.pool]]
            if finding not in found.obstacles
        ]
        own = apply_waivers(pool, waivable)
        by_pool[pool.pool] = [_at_own_line(pool, finding) for finding in own]
        against_starting[pool.pool] = [
            _at_own_line(pool, finding)
            for finding in own
            if finding in starting and finding.severity == "error"
        ]
    obstacles = [_at_own_line(loaded, finding) for finding in found.obstacles]
    findings = [*obstacles, *naming_pools(by_pool)]
    findings = sorted(dict.fromkeys(findings), key=lambda finding: _SEVERITIES.index(finding.severity))
    others = {
        name: [finding for finding in own if finding not in against_starting[name]]
        for name, own in by_pool.items()
    }
    only_starting = not found.obstacles and not any(map(has_errors, others.values()))
    by_pool = {name: list(dict.fromkeys([*obstacles, *own])) for name, own in by_pool.items()}
    deferred = against_starting if only_starting and has_errors(findings) else {}
    return Review(Checked(findings, found.deployment), by_pool, deferred)


def fit(loaded: LoadedProfile) -> Fit:
    """Estimate a device's memory. Refuses an unknown accelerator or an unusable model.config."""
    return estimate(subject(loaded))


def problems(pool: LoadedProfile) -> list[Finding]:
    """What the rules find in one pool by itself, before any waiver."""
    found = _inspect(pool, [])
    return [*found.about_starting[pool.pool], *found.about_access[pool.pool], *found.obstacles]


def changes_that_fit(pool: LoadedProfile, paired: Sequence[LoadedProfile] = ()) -> list[Suggestion]:
    """Find changes with which a pool fits, and still works with the `paired` pools of the other role."""
    trials = Trials(subject(pool), problems, paired=paired)
    return [change._replace(sets=trials.for_set(change)) for change in suggestions(trials)]


def as_options(suggestion: Suggestion) -> str:
    return " ".join(f"--set {shlex.quote(text)}" for text in suggestion.sets)


def _inspect(loaded: LoadedProfile, obstacles: list[Finding]) -> _Inspection:
    """Apply the rules. `obstacles` are those that are already known."""
    subjects: dict[str, Subject] = {}
    starting: dict[str, list[Finding]] = {}
    access: dict[str, list[Finding]] = {}
    fits: dict[str, Fit] = {}
    pins = _attempt(partial(pin_findings, loaded), obstacles) or []
    for pool in loaded.pools:
        access[pool.pool] = [*access_findings(pool), *gateway_findings(pool), *pins]
        flags = _attempt(partial(flag_findings, pool), obstacles) or []
        starting[pool.pool] = [*remote_code_findings(pool), *flags]
        if about := _attempt(partial(subject, pool), obstacles):
            subjects[pool.pool] = about
            obstacles += unsupported_roles(about)
            memory = fits[pool.pool] = estimate(about)
            from_rules = [finding for rule in _RULES for finding in rule(about)]
            starting[pool.pool] = [*from_rules, *memory_findings(about, memory), *starting[pool.pool]]
    if len(subjects) < len(loaded.pools):
        return _Inspection(starting, access, obstacles, None)
    for pool in loaded.pools:
        # Both pools get it, so that it blocks a plan which starts an engine of either.
        for partner in partners(loaded, pool):
            starting[pool.pool] += pair_findings(subjects[pool.pool], subjects[partner.pool])
    if deployment := _attempt(partial(resolve, loaded), obstacles):
        _note_estimates(deployment, fits)
        for pool in loaded.pools:
            access[pool.pool] += [*port_findings(pool, deployment), *capacity_findings(pool, deployment)]
    return _Inspection(starting, access, obstacles, None if obstacles else deployment)


def _note_estimates(deployment: Deployment, fits: dict[str, Fit]) -> None:
    """Record each pool's estimated cache, for `plan` and `status`. It is no part of the release's name."""
    for name, memory in fits.items():
        pool = deployment.spec["pools"][name]
        pool["estimated_kv_tokens"] = memory.tokens
        if memory.cache and memory.cache > 0:
            # Even a size that the profile states is only estimated in tokens.
            least = overhead.constants()["error_share"]
            pool["estimated_kv_error"] = round(max(memory.band / memory.cache, least), 3)
        if memory.layout and memory.bytes_per_token is None and memory.cache is not None:
            pool["estimated_kv_gib"] = round(memory.cache / GIB, 2)


Result = TypeVar("Result")


def _attempt(step: Callable[[], Result], obstacles: list[Finding]) -> Result | None:
    """Run a step. If it is refused, add its findings to `obstacles` and return None."""
    try:
        return step()
    except Refusal as refusal:
        obstacles += refusal.findings
        return None


def _with_changes(loaded: LoadedProfile, pool: LoadedProfile, finding: Finding) -> Finding:
    """Replace the fix of a memory shortfall with the changes that were tried and fit."""
    if finding.code not in SHORTFALLS or finding.code in pool.profile.waive:
        return finding
    changes = changes_that_fit(pool, partners(loaded, pool))
    options = [f"{each.change} ({as_options(each)})" for each in changes]
    return finding._replace(fix=f"It fits with {'; or with '.join(options)}.") if options else finding


def _at_own_line(loaded: LoadedProfile, finding: Finding) -> Finding:
    """Move a finding off a bundled parent's line, which the operator cannot edit."""
    if loaded.bundled or not finding.line or not finding.file:
        return finding
    file, lock = Path(finding.file), loaded.lock
    if is_bundled(file):
        origin = f" (inherited from {file.stem}, line {finding.line})"
    elif lock and lock.parents and file == lock.path and finding.code != "stale-lock":
        above = [name for name, parent in lock.parents.items() if (parent.position.line or 0) <= finding.line]
        origin = f" (inherited from {above[-1]}, as {file.name} holds it)"
    else:
        return finding
    position = loaded.position("extends")
    message = finding.message + (origin if finding.severity != "note" else "")
    return finding._replace(file=position.file, line=position.line, message=message)
