import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, format_option, profile_options, yes_option


@click.command()
@profile_options
@yes_option
@format_option()
def command(source: Source, yes: bool, output_format: str) -> None:
    """Break the lock of a change that hangs.

    This is seldom needed: the lock ends with its holder, within 30 s if the link was cut. The holder's
    next step is refused, and the next `apply` finishes its work.

    \b
    Example:
      m3deploy unlock prod.yaml
    """
    from orchestrator.cli.site import confirm
    from orchestrator.rollout.unlock import unlock

    with source.connected(strict=False).reading() as cluster:
        who = unlock(cluster, lambda question: confirm(question, yes))
    if output_format == "json":
        output.print_json({"ok": True, "changed": bool(who), "holders": who})
    else:
        click.echo(f"Took the lock from {', '.join(who)}." if who else "Nobody holds the lock.")
