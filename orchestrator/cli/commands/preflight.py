import shutil

import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, format_option, pool_options
from orchestrator.cli.result import Result


@click.command()
@pool_options
@format_option()
def command(source: Source) -> Result:
    """Check that the nodes can run a profile, changing nothing.

    Looks at devices, drivers, Docker, disks, ports and the network between a replica's nodes, on all nodes at
    once. Exits with 1 if a check fails. `waive: {CODE: reason}` in the profile turns a finding into a note.

    \b
    Example:
      m3deploy preflight m3-bf16-h200 --node gpu-01
    """
    from orchestrator.cli import preflight_view as view
    from orchestrator.monitor.preflight import check_site

    report = check_site(source.connected())
    table = view.table(report.nodes, shutil.get_terminal_size().columns)
    findings = output.described(output.each_fix_once(report.findings))
    return Result(report, [*table, *findings, view.summary(report)], ok=report.ok)
