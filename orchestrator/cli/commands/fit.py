import click

from orchestrator.cli.options import Source, format_option, offline_options
from orchestrator.cli.result import Result
from orchestrator.findings import has_errors


@click.command()
@offline_options(acts_on_pool=True)
@format_option()
def command(source: Source) -> Result:
    """Show how a device's memory divides, and the longest context that fits.

    If the profile does not fit, it lists the smallest changes that do.

    \b
    Example:
      m3deploy fit m3-bf16-h200 --set serving.max_context=1M
    """
    from orchestrator.checks.report import fit_reports
    from orchestrator.cli import fit_view

    loaded = source.load()
    reports = fit_view.FitReports(fit_reports(loaded, source.chosen(loaded)))
    ok = not any(has_errors(report.findings) for report in reports.by_pool.values())
    return Result(reports, reports.text(), ok=ok)
