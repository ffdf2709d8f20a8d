import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, format_option, profile_options
from orchestrator.spec.text import printable


@click.command()
@profile_options
@format_option()
def command(source: Source, output_format: str) -> None:
    """List who changed the deployment, when, and how it ended.

    \b
    Example:
      m3deploy history prod.yaml
    """
    from orchestrator.monitor.history import read_history

    with source.connected(strict=False).reading(partial=True) as cluster:
        entries, holder, failures = read_history(cluster)
    output.print_findings([finding._replace(severity="warning") for finding in failures], err=True)
    if output_format == "json":
        output.print_json({"ok": True, "history": entries, "in_progress": holder})
    elif not entries:
        click.echo("Nothing has been applied on these nodes.")
    for entry in entries if output_format == "text" else []:
        heading = f"{entry['generation']:>3}  {entry['at']}  {entry['action']} of {entry['release'][:8]}"
        click.echo(f"{heading}: {entry['outcome']}")
        click.echo(output.wrapped(": ".join(filter(None, [f"by {entry['by']}", entry["summary"]])), " " * 5))
    if holder and output_format == "text":
        click.echo(printable(f"A change is in progress, by {holder}."))
