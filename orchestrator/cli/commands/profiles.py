import click

from orchestrator.cli import output
from orchestrator.cli.options import format_option


@click.command()
@click.option("--verbose", "-v", is_flag=True, help="Also show each one's model, source and caveats.")
@format_option()
def command(verbose: bool, output_format: str) -> None:
    """List the bundled profiles, and how far each has been proven.

    \b
    Example:
      m3deploy profiles --verbose
    """
    from orchestrator.catalog.bundled import STATUSES, bundled_profiles

    listed = bundled_profiles()
    if output_format == "json":
        output.print_json({"profiles": [each.as_json() for each in listed]})
        return
    header = ["NAME", "DEVICES", "NODES", "ENGINE", "STATUS", *(["MODEL", "SOURCE"] if verbose else [])]
    rows = [
        [
            *(each.name, " + ".join(f"{pool.devices} x {pool.accelerator}" for pool in each.pools)),
            *(str(each.nodes), each.engine or "several", each.status),
            *(each.model or "", "; ".join(filter(None, [each.source, each.note]))),
        ][: len(header)]
        for each in listed
    ]
    output.print_table(header, rows)
    click.echo("\n" + "\n".join(f"{status}: {meaning}" for status, meaning in STATUSES.items()))
    click.echo("This project has run nothing on an accelerator.")
