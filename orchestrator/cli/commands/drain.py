from typing import TYPE_CHECKING

import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, format_option, on_call_options, yes_option
from orchestrator.cli.result import Result, Text
from orchestrator.plan.names import listed, ranges

if TYPE_CHECKING:
    from orchestrator.rollout.maintenance import Draining


@click.command()
@on_call_options(acts_on_pool=False, takes_hosts=True)
@click.option("--reason", default="", metavar="TEXT", help="Why, for `status` and `history` to show.")
@yes_option
@format_option()
def command(source: Source, hosts: set[str], reason: str, yes: bool) -> Result:
    """Take nodes out of service until `resume`, once their requests have finished.

    Their replicas and gateways stop, and their devices are free. Other commands skip them, so they may
    be switched off. Without a terminal, the last replica of a model or the only gateway needs --yes.

    \b
    Example:
      m3deploy drain prod.yaml gpu-02 --reason "replacing a fan"
    """
    from orchestrator.cli.progress import Progress
    from orchestrator.rollout.maintenance import drain

    def approve(planned: "Draining") -> None:
        effects = [f"takes {listed(planned.outages)} down until `resume`"] if planned.outages else []
        if planned.not_reached:
            effects.append(f"stops nothing on {listed(ranges(planned.not_reached))}, which was not reached")
        effect = ", and ".join(effects)
        stops = f", and stop {listed(planned.replicas)}" if planned.replicas else ""
        if effect:
            output.say(f"This {effect}.")
        question = f"Drain {listed(ranges(planned.nodes))}{stops}?"
        output.confirm(question, yes, harmless=not effect, effect=effect)

    with Progress() as progress:
        drained = drain(source.connected(strict=False), hosts, reason, approve, progress)
    return Result(drained, _text(drained))


def _text(drained: "Draining") -> Text:
    stopped = f", and stopped {listed(drained.replicas)}" if drained.replicas else ""
    yield f"Drained {listed(ranges(drained.nodes))}{stopped}. `m3deploy resume` ends this."
    if drained.not_reached:
        yield f"{listed(ranges(drained.not_reached))} may return with its servers. Drain it again then."
    if drained.other_deployments:
        yield f"Still running there: {listed(drained.other_deployments)}. Drain each before switching off."
