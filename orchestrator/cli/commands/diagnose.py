from typing import BinaryIO

import click

from orchestrator.cli import output
from orchestrator.cli.options import format_option
from orchestrator.cli.result import Findings, Result
from orchestrator.diagnose import diagnose_stream
from orchestrator.findings import has_errors


@click.command()
@click.argument("logfile", type=click.File("rb"), default="-")
@format_option()
def command(logfile: BinaryIO) -> Result:
    """Name the first real cause of a failure in an engine's log.

    LOGFILE is a file, or - (the default) for standard input. Exits with 1 if the log shows a failure.

    \b
    Example:
      docker logs my-server 2>&1 | m3deploy diagnose -
    """
    if logfile.isatty():
        raise click.UsageError("Give a log file, or pipe a log in.")
    name = getattr(logfile, "name", "<stdin>")
    findings = [finding._replace(file=name) for finding in diagnose_stream(logfile)]
    text = output.described(findings) if findings else ["The server came up, and the log shows no failure."]
    return Result(Findings(findings), text, ok=not has_errors(findings))
