"""A change's progress on standard error: a live line for each node, or plain lines for a log."""

import re
import sys
import time
from typing import TYPE_CHECKING, Self

import click

from orchestrator.cli import output
from orchestrator.findings import Finding
from orchestrator.spec.text import duration_text, printable

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

# In a log, a node that goes on with one thing gets a line this often.
REPEAT_SECONDS = 15
MAX_LIVE_NODES = 20


class Progress:
    def __init__(self) -> None:
        self._nodes: dict[str, str] = {}
        self._printed: dict[str, tuple[str, float]] = {}
        self._live: Live | None = None
        self._step_began = time.monotonic()
        # Only a step in which the nodes work is timed. Another may have waited for an answer.
        self._is_timed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._end_step()

    def say(self, text: str) -> None:
        self._end_step()
        output.say(click.style(text, bold=True))

    def findings(self, findings: list[Finding]) -> None:
        self._stop_live_lines()
        output.print_early(findings)

    def progress(self, host: str, text: str) -> None:
        text, self._is_timed = printable(text), True
        if sys.stderr.isatty():
            self._nodes = {**self._nodes, host: text}
            self._show()
            return
        phase, now = re.split(r"[,:;]", text)[0], time.monotonic()
        last_phase, last_time = self._printed.get(host, ("", 0))
        if phase != last_phase or now - last_time >= REPEAT_SECONDS:
            self._printed[host] = phase, now
            output.say(f"  {host}: {text[:200]}")

    def _show(self) -> None:
        from rich.console import Console
        from rich.live import Live

        if self._live is None:
            console = Console(stderr=True, markup=False, emoji=False, highlight=False)
            self._live = Live(console=console, get_renderable=self._lines, refresh_per_second=4)
            self._live.start()

    def _lines(self) -> "RenderableType":
        from rich.text import Text

        nodes = sorted(self._nodes.items())
        lines = [f"  {host}: {text}" for host, text in nodes[:MAX_LIVE_NODES]]
        lines += [f"  and {len(nodes) - MAX_LIVE_NODES} more nodes"] if len(nodes) > MAX_LIVE_NODES else []
        # The last drawing stays on the screen, above the time that the step took.
        lines += [f"  {self._elapsed()} so far"] if self._live else []
        return Text("\n".join(lines), no_wrap=True, overflow="ellipsis")

    def _elapsed(self) -> str:
        return duration_text(time.monotonic() - self._step_began)

    def _end_step(self) -> None:
        self._stop_live_lines()
        if self._is_timed:
            output.say(f"  took {self._elapsed()}")
        self._step_began, self._is_timed = time.monotonic(), False

    def _stop_live_lines(self) -> None:
        live, self._live = self._live, None
        if live:
            live.stop()
        self._nodes, self._printed = {}, {}
