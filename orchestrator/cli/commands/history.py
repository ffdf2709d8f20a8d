from typing import TYPE_CHECKING

import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, format_option, profile_options
from orchestrator.cli.result import Result, Text
from orchestrator.spec.text import printable

if TYPE_CHECKING:
    from orchestrator.monitor.history import History


@click.command()
@profile_options
@format_option()
def command(source: Source) -> Result:
    """List who changed the deployment, when, and how it ended.

    \b
    Example:
      m3deploy history prod.yaml
    """
    from orchestrator.monitor.history import read_history

    with source.connected(strict=False).reading(partial=True) as cluster:
        history, warnings = read_history(cluster)
    output.warn(warnings)
    return Result(history, _text(history))


def _text(found: "History") -> Text:
    if not found.history:
        yield "Nothing has been applied on these nodes."
    for entry in found.history:
        heading = f"{entry['generation']:>3}  {entry['at']}  {entry['action']} of {entry['release'][:8]}"
        yield f"{heading}: {entry['outcome']}"
        yield output.wrapped(": ".join(filter(None, [f"by {entry['by']}", entry["summary"]])), " " * 5)
    if found.in_progress:
        yield printable(f"A change is in progress, by {found.in_progress}.")
