import re
from typing import TYPE_CHECKING

import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, format_option, offline_options
from orchestrator.cli.result import Result, Text

if TYPE_CHECKING:
    from orchestrator.pinning.outdated import Outdated


@click.command()
@offline_options()
@format_option()
def command(source: Source) -> Result:
    """Report newer model revisions and engine releases, changing nothing.

    Exits with 0 if nothing is newer, with 3 if something is, and with 1 if a hub or registry gave no answer.

    \b
    Example:
      m3deploy outdated prod.yaml --format json
    """
    from orchestrator.pinning.file import load_with_lock
    from orchestrator.pinning.outdated import outdated

    unlocked = load_with_lock(source.reference, source.sets, source.nodes, source.pool, None)
    found = outdated(source.load(), unlocked)
    return Result(found, _text(found), ok=not found.findings, differs=any(pin.fix for pin in found.pins))


def _text(found: "Outdated") -> Text:
    rows = (
        [pin.name, _short(pin.pinned), _short(pin.latest) if pin.fix or not pin.latest else "up to date"]
        for pin in found.pins
    )
    yield from output.table(["PIN", "PINNED", "LATEST"], rows)
    yield from (output.outline(f"{pin.name}: {pin.fix}") for pin in found.pins if pin.fix)
    yield from output.described(found.findings)


def _short(version: str | None) -> str:
    return re.sub(r"\b([0-9a-f]{12})[0-9a-f]{28,}", r"\1", version or "not checked")
