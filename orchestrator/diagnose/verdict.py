"""Follow a log through its starts, and pick the first real cause from under the errors that it set off."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from orchestrator.diagnose.evidence import advice_from
from orchestrator.diagnose.scan import Event
from orchestrator.diagnose.signatures import Kind
from orchestrator.findings import Finding

# An exception's message can run over this many lines.
MESSAGE_LINES = 4
# A dying server still answers a few requests. An error this close before its death is the reason.
DYING_LINES = 100
# Lower is better evidence.
WEAKNESS = {Kind.CAUSE: 0, Kind.EXCEPTION: 0, Kind.SYMPTOM: 1, Kind.DEAD: 2, Kind.TROUBLE: 2, Kind.HINT: 3}
# The clues that each sign of life shows to have been harmless.
OUTLIVES = {
    Kind.SERVING: (Kind.EXCEPTION,),
    Kind.ANSWERING: (Kind.EXCEPTION, Kind.SYMPTOM, Kind.CAUSE),
    Kind.PROGRESS: (Kind.EXCEPTION, Kind.SYMPTOM, Kind.CAUSE),
}

UNKNOWN = "unknown-failure"
UNKNOWN_FIX = (
    "Read the lines shown: they are the first sign of trouble. For more, set VLLM_LOGGING_LEVEL: DEBUG under "
    "engine.env (SGLang: log-level: debug under engine.args), and on several nodes read every node's log."
)
INCONCLUSIVE = Finding(
    "log-inconclusive",
    "The log shows no failure, and no sign that the server became ready.",
    "It may still be loading. If it has stopped, look for the reason in `dmesg` and on the other nodes.",
    "note",
)


class Clue(NamedTuple):
    kind: Kind
    line: int
    finding: Finding
    # For a known cause: an error before it that no signature matches.
    earlier: Finding | None = None


def judge(events: Iterable[Event]) -> list[Finding]:
    """Give the log's cause as an error, then whatever else is worth knowing."""
    log = WholeLog()
    for start in _split_into_starts(events):
        log.add(start)
    return log.findings()


class Start:
    """What the server has shown since it last started or became ready: the first clue of each kind."""

    def __init__(self) -> None:
        self.clues: dict[Kind, Clue] = {}
        # The latest clues after which the server went on.
        self.survived: dict[Kind, Clue] = {}
        # The first line at error level since the last progress.
        self.trouble: Clue | None = None
        self.seen: set[Kind] = set()

    def see(self, event: Event) -> None:
        self.seen.add(event.kind)
        if event.kind is Kind.PROGRESS:
            self.trouble = None
        if event.kind is Kind.TROUBLE:
            self.trouble = self.trouble or _clue(event)
        elif event.kind in OUTLIVES and Kind.DEAD not in self.clues:
            outlived = [kind for kind in OUTLIVES[event.kind] if kind in self.clues]
            self.survived |= {kind: self.clues.pop(kind) for kind in outlived}
        elif event.kind in WEAKNESS and event.kind not in self.clues and not self._is_shutdown_noise(event):
            self.clues[event.kind] = _clue(event)
            if event.kind is Kind.DEAD:
                self._blame_recent_errors(event.line)

    def _is_shutdown_noise(self, event: Event) -> bool:
        had_failed = bool(self.clues.keys() - {Kind.HINT})
        return Kind.STOPPING in self.seen and not had_failed and event.kind is not Kind.CAUSE

    def _blame_recent_errors(self, death_line: int) -> None:
        for kind, clue in list(self.survived.items()):
            if death_line - clue.line <= DYING_LINES:
                self.clues.setdefault(kind, self.survived.pop(kind))

    def failures(self) -> list[Clue]:
        """Pick the clues that explain how this start ended, and leave out the errors that they set off."""
        exception = self.clues.get(Kind.EXCEPTION)
        known = self.clues.get(Kind.CAUSE) or self.clues.get(Kind.SYMPTOM)
        if known and exception and exception.line < known.line - MESSAGE_LINES:
            if known.kind is Kind.CAUSE:
                return [known._replace(earlier=exception.finding)]
            return [exception, known]
        if known and (exception or known.kind is Kind.CAUSE):
            return [known]
        failure = known or exception or self.clues.get(Kind.DEAD)
        return [clue for clue in (failure, self.clues.get(Kind.HINT)) if clue]


def _split_into_starts(events: Iterable[Event]) -> Iterator[Start]:
    start = Start()
    for event in events:
        start.see(event)
        if event.kind in (Kind.STARTING, Kind.READY):
            yield start
            start = Start()
    yield start


class WholeLog:
    """The clues of every start. They are kept by code, so that days of restarts take no more memory."""

    def __init__(self) -> None:
        self.standing: dict[str, Clue] = {}
        self.overcome: dict[str, Clue] = {}
        self.trouble: Clue | None = None
        self.has_served = False

    def add(self, start: Start) -> None:
        if start.seen & {Kind.READY, Kind.ANSWERING, Kind.SERVING}:
            self.has_served = True
        if Kind.PROGRESS in start.seen or not self.trouble:
            self.trouble = start.trouble
        self.overcome |= {clue.finding.code: clue for clue in start.survived.values()}
        for clue in start.failures():
            best = self.standing.get(clue.finding.code)
            if best is None or WEAKNESS[clue.kind] < WEAKNESS[best.kind]:
                self.standing[clue.finding.code] = clue
        if Kind.READY in start.seen:
            self.overcome = self.standing | self.overcome
            self.standing = {}

    def findings(self) -> list[Finding]:
        clues = _best_first(self.standing.values())
        if self.has_served and clues and clues[0].kind is Kind.HINT:
            return [_warning(clue.finding, "The server is running, but: ") for clue in clues]
        past = [clue for code, clue in self.overcome.items() if code != UNKNOWN and code not in self.standing]
        warnings = [_warning(clue.finding, "The server got past this: ") for clue in _best_first(past)]
        return [*self._outcome(clues), *warnings]

    def _outcome(self, clues: list[Clue]) -> Iterator[Finding]:
        if clues:
            cause, *others = clues
            yield cause.finding
            if cause.earlier:
                message = "Before that came an error that no signature matches. It may be the real cause."
                yield cause.earlier._replace(severity="warning", message=message)
            known = [clue.finding for clue in others if clue.finding.code != UNKNOWN]
            yield from (_warning(finding, "Also in this log: ") for finding in known)
        elif not self.has_served:
            yield self.trouble.finding if self.trouble else INCONCLUSIVE


def _clue(event: Event) -> Clue:
    evidence = event.evidence()
    if known := event.signature:
        fix = " ".join([known.fix, *advice_from(evidence, known.advice)])
        finding = Finding(known.code, known.message, fix)
    else:
        message = "The server failed, and the cause is unknown: no signature matches its error."
        finding = Finding("unknown-failure", message, UNKNOWN_FIX)
    return Clue(event.kind, event.line, finding._replace(line=event.line, detail=evidence))


def _best_first(clues: Iterable[Clue]) -> list[Clue]:
    return sorted(clues, key=lambda clue: (WEAKNESS[clue.kind], clue.line))


def _warning(finding: Finding, opening: str) -> Finding:
    return finding._replace(severity="warning", message=opening + finding.message)
