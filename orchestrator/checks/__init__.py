"""Everything that can be known to be wrong from the profile alone."""

import shlex
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple, TypeVar

from orchestrator.checks.access import access_findings, port_findings
from orchestrator.checks.flags import flag_findings
from orchestrator.checks.hardware import hardware_findings
from orchestrator.checks.known_bad import known_bad_findings
from orchestrator.checks.memory.estimate import Fit, estimate
from orchestrator.checks.memory.suggestions import Suggestion, suggestions
from orchestrator.checks.memory.verdict import SHORTFALLS, memory_findings
from orchestrator.checks.model import model_findings
from orchestrator.checks.remote_code import remote_code_findings
from orchestrator.checks.shell_habits import shell_habit_findings
from orchestrator.checks.split import split_findings
from orchestrator.checks.subject import Subject, subject
from orchestrator.checks.waivers import apply_waivers
from orchestrator.findings import Finding, Refusal
from orchestrator.profile.load import is_bundled
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.resolve import gateway
from orchestrator.resolve.build import resolve
from orchestrator.resolve.checkpoints import pin_findings
from orchestrator.resolve.deployment import Deployment

_RULES = (model_findings, hardware_findings, split_findings, known_bad_findings, shell_habit_findings)
_SEVERITIES = ("error", "warning", "note")


class Checked(NamedTuple):
    findings: list[Finding]
    # None if the profile cannot be resolved.
    deployment: Deployment | None


def check(loaded: LoadedProfile, suggest: bool = True) -> Checked:
    """Every finding, errors first, with the profile's waivers applied. It never raises."""
    findings, obstacles, deployment = _inspect(loaded)
    if suggest:
        findings = [_with_changes(loaded, finding) for finding in findings]
    # No waiver can make a deployment of what has none.
    findings = [*obstacles, *apply_waivers(loaded, [f for f in findings if f not in obstacles])]
    findings = [_at_own_line(loaded, finding) for finding in dict.fromkeys(findings)]
    return Checked(sorted(findings, key=lambda finding: _SEVERITIES.index(finding.severity)), deployment)


def fit(loaded: LoadedProfile) -> Fit:
    """Raises a Refusal if the accelerator is unknown or model.config is unusable."""
    return estimate(subject(loaded))


def changes_that_fit(loaded: LoadedProfile) -> list[Suggestion]:
    def problems(changed: LoadedProfile) -> list[Finding]:
        findings, obstacles, _ = _inspect(changed)
        return findings + obstacles

    now = subject(loaded)
    return suggestions(now, estimate(now), problems)


def as_options(suggestion: Suggestion) -> str:
    return " ".join(f"--set {shlex.quote(text)}" for text in suggestion.sets)


def _inspect(loaded: LoadedProfile) -> tuple[list[Finding], list[Finding], Deployment | None]:
    """What the rules find, what keeps the profile from resolving, and the deployment."""
    findings = [*access_findings(loaded), *remote_code_findings(loaded), *gateway.rules(loaded)]
    obstacles: list[Finding] = []
    findings += _attempt(lambda: flag_findings(loaded), obstacles) or []
    findings += _attempt(lambda: pin_findings(loaded), obstacles) or []
    about = _attempt(lambda: subject(loaded), obstacles)
    if about is None:
        return findings, obstacles, None
    memory = estimate(about)
    findings = [*_rule_findings(about), *memory_findings(about, memory), *findings]
    deployment = _attempt(lambda: resolve(loaded, memory.tokens), obstacles)
    if deployment:
        findings += port_findings(loaded, deployment)
    return findings, obstacles, None if obstacles else deployment


def _rule_findings(about: Subject) -> Iterable[Finding]:
    return (finding for rule in _RULES for finding in rule(about))


Result = TypeVar("Result")


def _attempt(step: Callable[[], Result], obstacles: list[Finding]) -> Result | None:
    try:
        return step()
    except Refusal as refusal:
        obstacles += refusal.findings
        return None


def _with_changes(loaded: LoadedProfile, finding: Finding) -> Finding:
    if finding.code not in SHORTFALLS or finding.code in loaded.profile.waive:
        return finding
    options = [f"{each.change} ({as_options(each)})" for each in changes_that_fit(loaded)]
    return finding._replace(fix=f"It fits with {'; or with '.join(options)}.") if options else finding


def _at_own_line(loaded: LoadedProfile, finding: Finding) -> Finding:
    """A line of a bundled parent is not the operator's to edit, nor a review tool's to annotate."""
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
