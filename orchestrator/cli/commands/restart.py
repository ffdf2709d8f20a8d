from typing import NamedTuple

import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, format_option, on_call_options, replica_option, yes_option
from orchestrator.cli.result import Result


class Restarted(NamedTuple):
    restarted: list[str]


@click.command()
@on_call_options()
@replica_option
@yes_option
@format_option()
def command(source: Source, replicas: tuple[str, ...], yes: bool) -> Result:
    """Restart replicas as they are, in the same rolling way as `apply`.

    Changes to the profile are not applied. A gateway restarts only if it is named.

    \b
    Example:
      m3deploy restart prod.yaml --replica gpu-02:0
    """
    from orchestrator.cli.progress import Progress
    from orchestrator.plan.names import listed
    from orchestrator.rollout.restart import Restart, restart

    def approve(planned: Restart) -> None:
        if planned.downtime:
            output.say("Endpoint: goes down during the restart, since nothing else serves.")
        output.confirm(f"Restart {listed(planned.names)}?", yes)

    with source.connected(strict=False).reading(for_playbooks=True) as cluster, Progress() as progress:
        restarted = restart(cluster, replicas, approve, progress)
    return Result(Restarted(restarted), [f"Restarted {listed(restarted)}."])
