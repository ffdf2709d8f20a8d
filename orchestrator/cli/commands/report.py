import time
from pathlib import Path
from typing import NamedTuple

import click

from orchestrator.cli import new_file, output
from orchestrator.cli.options import Source, format_option, profile_options, require_nodes
from orchestrator.cli.result import Result
from orchestrator.findings import Finding


class WrittenReport(NamedTuple):
    file: str
    sections: list[str]
    # Why a part is missing.
    findings: list[Finding]


@click.command()
@profile_options
@click.option("--out", type=click.Path(path_type=Path), help="A new file. Default: NAME-report-TIME.txt.")
@click.option(
    "--lines", type=click.IntRange(min=0), default=2000, show_default=True, help="Lines from each log."
)
@format_option()
def command(source: Source, out: Path | None, lines: int) -> Result:
    """Write one file to send with a bug report, with secrets masked.

    It holds the profile, versions, the raw output of the vendors' tools, findings and logs. Nothing has to be
    deployed, and a node that cannot be reached is noted. It changes nothing, and sends the file nowhere.

    \b
    Example:
      m3deploy report prod.yaml --node gpu-03
    """
    from orchestrator.monitor.report import collect

    loaded = source.load()
    require_nodes(loaded)
    out = out or Path(f"{loaded.profile.name}-report-{time.strftime('%Y%m%d-%H%M%S')}.txt")
    new_file.require_free(out)
    collected = collect(loaded, source.limited_to_named, source.excluded, lines)
    new_file.write(out, collected.text.encode(errors="replace"), 0o600)
    gaps = [gap._replace(severity="warning") for gap in collected.gaps]
    summary = f"Wrote {out}. Read it before you send it: it names your hosts, and a log can hold prompts."
    return Result(WrittenReport(str(out), collected.titles, gaps), [*output.described(gaps), summary])
