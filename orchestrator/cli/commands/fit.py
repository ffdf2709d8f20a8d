import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, format_option, offline_options
from orchestrator.findings import has_errors


@click.command()
@offline_options(acts_on_pool=True)
@format_option()
def command(source: Source, output_format: str) -> None:
    """Show how a device's memory divides, and the longest context that fits.

    If the profile does not fit, it lists the smallest changes that do.

    \b
    Example:
      m3deploy fit m3-bf16-h200 --set serving.max_context=1M
    """
    from orchestrator.checks.report import fit_report
    from orchestrator.cli import fit_view

    loaded = source.load()
    reports = {pool.pool: fit_report(loaded, pool) for pool in source.chosen(loaded)}
    if output_format == "json":
        output.print_json(fit_view.as_json(reports))
    else:
        for name, report in reports.items():
            if len(reports) > 1:
                click.secho(f"Pool {name}" if name == loaded.pool else f"\nPool {name}", bold=True)
            fit_view.print_text(report)
    if any(has_errors(report.findings) for report in reports.values()):
        raise SystemExit(1)
