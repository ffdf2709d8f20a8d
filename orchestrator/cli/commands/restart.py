import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, format_option, pool_options, replica_option, yes_option


@click.command()
@pool_options
@replica_option
@yes_option
@format_option()
def command(source: Source, replicas: tuple[str, ...], yes: bool, output_format: str) -> None:
    """Restart replicas as they are, in the same rolling way as `apply`.

    Changes to the profile are not applied. A gateway restarts only if it is named.

    \b
    Example:
      m3deploy restart prod.yaml --replica gpu-02:0
    """
    from orchestrator.cli.progress import Progress
    from orchestrator.cli.site import confirm
    from orchestrator.plan.names import listed
    from orchestrator.rollout.restart import Restart, restart

    def approve(planned: Restart) -> None:
        if planned.downtime:
            click.echo("Endpoint: goes down during the restart, since nothing else serves.", err=True)
        confirm(f"Restart {listed(planned.names)}?", yes)

    with source.connected(strict=False).reading(for_playbooks=True) as cluster, Progress() as progress:
        restarted = restart(cluster, replicas, approve, progress)
    if output_format == "json":
        output.print_json({"ok": True, "restarted": restarted})
    else:
        click.echo(f"Restarted {listed(restarted)}.")
