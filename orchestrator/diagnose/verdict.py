"""Follow a log through its starts, and pick the first fatal error from under those that it set off."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from orchestrator.diagnose.evidence import Excerpt, advice_from
from orchestrator.diagnose.kinds import UNKNOWN, finding_by_kind
from orchestrator.diagnose.reading import last_complaint
from orchestrator.diagnose.scan import Event, is_exception
from orchestrator.diagnose.signatures import Kind, Signature, catalog, mentions
from orchestrator.findings import Finding

# An exception's message can run over this many lines, and quote another exception within the first few.
MESSAGE_LINES = 25
QUOTING_LINES = 4
# A dying server still answers a few requests. An error this close before its death is the reason.
DYING_LINES = 100
# How weak each kind of clue is as evidence. The lowest wins.
WEAKNESS = {Kind.CAUSE: 0, Kind.EXCEPTION: 0, Kind.SYMPTOM: 1, Kind.DYING: 2, Kind.DEAD: 2, Kind.HINT: 3}
# The clues that each sign of life shows to have been harmless.
OUTLIVES = {
    Kind.SERVING: (Kind.EXCEPTION,),
    Kind.STEP: (Kind.EXCEPTION, Kind.SYMPTOM),
    Kind.ANSWERING: (Kind.EXCEPTION, Kind.SYMPTOM, Kind.CAUSE),
    Kind.PROGRESS: (Kind.EXCEPTION, Kind.SYMPTOM, Kind.CAUSE),
}
DEATHS = {Kind.DYING, Kind.DEAD}

INCONCLUSIVE = Finding(
    "log-inconclusive",
    "The log shows no failure, and no sign that the server became ready.",
    "It may still be loading. If it has stopped, look for the reason in `dmesg` and on the other nodes.",
    "note",
)


class Clue(NamedTuple):
    kind: Kind
    excerpt: Excerpt
    signature: Signature | None = None
    # Another error of the same start, which may be the real cause.
    rival: "Clue | None" = None

    @property
    def line(self) -> int:
        return self.excerpt.number

    @property
    def code(self) -> str:
        return self.signature.code if self.signature else UNKNOWN

    def finding(self) -> Finding:
        excerpt = last_complaint(self.excerpt) if self.kind is Kind.DEAD else self.excerpt
        if known := self.signature:
            fix = " ".join([known.fix, *advice_from(excerpt.shown(), known.advice)])
            finding = Finding(known.code, known.message, fix)
        else:
            finding = finding_by_kind(excerpt)
        return finding._replace(line=excerpt.number, detail=excerpt.shown())

    def warning(self, opening: str) -> Finding:
        finding = self.finding()
        return finding._replace(severity="warning", message=opening + finding.message)


class Start:
    """What the server has shown since it last started or became ready: the first clue of each kind."""

    def __init__(self) -> None:
        self.clues: dict[Kind, Clue] = {}
        # The latest clues after which the server went on.
        self.survived: dict[Kind, Clue] = {}
        # The first line at error level since the last progress.
        self.trouble: Clue | None = None
        # The exception that was caught, to raise another in its place.
        self.replaced: Clue | None = None
        self.seen: set[Kind] = set()

    def see(self, event: Event) -> None:
        self.seen.add(event.kind)
        if event.kind is Kind.PROGRESS:
            self.trouble = None
        if event.kind is Kind.TROUBLE:
            self.trouble = self.trouble or _clue(event)
        elif event.kind is Kind.ABORT:
            self.see(event._replace(kind=Kind.EXCEPTION))
            self.see(event._replace(kind=Kind.DEAD))
        elif event.kind is Kind.CHAINED:
            exception = self.clues.get(Kind.EXCEPTION)
            if exception and event.line - exception.line <= MESSAGE_LINES:
                self.replaced = exception
        elif event.kind in OUTLIVES and not self.clues.keys() & DEATHS:
            outlived = [kind for kind in OUTLIVES[event.kind] if kind in self.clues]
            self.survived |= {kind: self.clues.pop(kind) for kind in outlived}
        elif event.kind in WEAKNESS and event.kind not in self.clues and not self._is_noise(event):
            self.clues[event.kind] = _clue(event)
            if event.kind is Kind.DEAD:
                self._blame_recent_errors(event.line)

    def _is_noise(self, event: Event) -> bool:
        """Whether an error only follows from a death, or from a stop that was asked for."""
        if event.kind is Kind.EXCEPTION and Kind.DEAD in self.clues:
            return mentions(event.excerpt().line, catalog().aftermath)
        had_failed = bool(self.clues.keys() - {Kind.HINT})
        return Kind.STOPPING in self.seen and not had_failed and event.kind is not Kind.CAUSE

    def _blame_recent_errors(self, death_line: int) -> None:
        if Kind.DYING in self.clues and Kind.EXCEPTION in self.clues:
            return
        for kind, clue in list(self.survived.items()):
            if death_line - clue.line <= DYING_LINES:
                self.clues.setdefault(kind, self.survived.pop(kind))

    def failures(self) -> list[Clue]:
        """Pick the clues that explain how this start ended, and leave out the errors that they set off."""
        if dying := self.clues.get(Kind.DYING):
            self._blame_recent_errors(dying.line)
        exception = self.clues.get(Kind.EXCEPTION)
        known = self.clues.get(Kind.CAUSE) or self.clues.get(Kind.SYMPTOM)
        if known and exception and not self._explains(known, exception):
            if known.kind is Kind.SYMPTOM:
                return [exception, known]
            if self._was_fatal(exception, known):
                return [exception._replace(rival=known)]
            return [known._replace(rival=exception)]
        if known and (exception or known.kind is Kind.CAUSE):
            return [known]
        deaths = _best_first(self.clues[kind] for kind in self.clues.keys() & DEATHS)
        failure = known or exception or next(iter(deaths), None)
        return [clue for clue in (failure, self.clues.get(Kind.HINT)) if clue]

    def _explains(self, known: Clue, exception: Clue) -> bool:
        """Whether a signature came before an exception, or is part of the same error."""
        distance = known.line - exception.line
        if known.kind is Kind.CAUSE and self.replaced is exception:
            return True
        if is_exception(known.excerpt.line):
            return distance <= (0 if self._was_fatal(exception, known) else QUOTING_LINES)
        return distance <= (MESSAGE_LINES if known.kind is Kind.CAUSE else QUOTING_LINES)

    def _was_fatal(self, exception: Clue, later: Clue) -> bool:
        """Whether the engine announced an exception as its end, or was dead before the later error."""
        dying, dead = self.clues.get(Kind.DYING), self.clues.get(Kind.DEAD)
        return bool((dying and dying.line <= exception.line) or (dead and dead.line < later.line))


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
        for clue in start.failures():
            best = self.standing.get(clue.code)
            if best is None or WEAKNESS[clue.kind] < WEAKNESS[best.kind]:
                self.standing[clue.code] = clue
        self.overcome |= {clue.code: clue for clue in start.survived.values()}
        if Kind.READY in start.seen:
            self.overcome = self.standing | self.overcome
            self.standing = {}

    def causes(self) -> list[Finding]:
        """Give the error that ended the server, and its rival as a warning. Nothing for a healthy log."""
        clues = _best_first(self.standing.values())
        if not clues:
            return [self.trouble.finding()] if self.trouble and not self.has_served else []
        cause = clues[0]
        if self.has_served and cause.kind is Kind.HINT:
            return []
        if cause.rival is None:
            return [cause.finding()]
        is_earlier = cause.rival.line < cause.line
        opening = "An earlier error may be the real cause: " if is_earlier else "A later error: "
        return [cause.finding(), cause.rival.warning(opening)]

    def findings(self) -> list[Finding]:
        """Give the log's cause as an error, then whatever else is worth knowing."""
        causes = self.causes()
        if not (causes or self.has_served):
            causes = [INCONCLUSIVE]
        named = {UNKNOWN, *(finding.code for finding in causes)}
        others = [clue for code, clue in self.standing.items() if code not in named]
        past = [clue for code, clue in self.overcome.items() if code not in named | self.standing.keys()]
        opening = "Also in this log: " if causes else "The server is running, but: "
        return [
            *causes,
            *(clue.warning(opening) for clue in _best_first(others)),
            *(clue.warning("The server got past this: ") for clue in _best_first(past)),
        ]


def judge(events: Iterable[Event]) -> WholeLog:
    log = WholeLog()
    for start in _split_into_starts(events):
        log.add(start)
    return log


def _split_into_starts(events: Iterable[Event]) -> Iterator[Start]:
    start = Start()
    for event in events:
        start.see(event)
        if event.kind in (Kind.STARTING, Kind.READY):
            yield start
            start = Start()
    yield start


def _clue(event: Event) -> Clue:
    return Clue(event.kind, event.excerpt(), event.signature)


def _best_first(clues: Iterable[Clue]) -> list[Clue]:
    return sorted(clues, key=lambda clue: (WEAKNESS[clue.kind], clue.line))
