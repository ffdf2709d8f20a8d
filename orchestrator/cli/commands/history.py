from typing import TYPE_CHECKING

import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, format_option, on_call_options
from orchestrator.cli.result import Result, Text
from orchestrator.spec.text import printable

if TYPE_CHECKING:
    from orchestrator.monitor.history import History


@click.command()
@on_call_options(acts_on_pool=False)
@format_option()
def command(source: Source) -> Result:
    """List who changed the deployment, when, from which commit, and how it ended.

    \b
    Example:
      m3deploy history prod.yaml
    """
    from orchestrator.monitor.history import read_history

    with source.connected(strict=False).reading(partial=True, with_drained=True) as cluster:
        history, warnings = read_history(cluster)
    output.warn(warnings)
    return Result(history, _text(history))


def _text(found: "History") -> Text:
    if not found.history:
        yield "Nothing has been applied on these nodes."
    for entry in found.history:
        heading = f"{entry['generation']:>3}  {entry['at']}  {entry['action']} of {entry['release'][:8]}"
        yield f"{heading}: {entry['outcome']}"
        origin = f"by {entry['by']}"
        if commit := entry.get("commit"):
            origin += f", from commit {commit[:12]}{' with edits' if commit.endswith('-dirty') else ''}"
        yield output.wrapped(": ".join(filter(None, [origin, entry["summary"]])), " " * 5)
    if found.in_progress:
        yield printable(f"A change is in progress, by {found.in_progress}.")
