from typing import NamedTuple

import click

from orchestrator.cli.options import Source, format_option, on_call_options, yes_option
from orchestrator.cli.result import Result


class Resumed(NamedTuple):
    changed: bool
    nodes: list[str]
    # Those that have a server on these nodes, and serve.
    replicas: list[str]


@click.command()
@on_call_options(acts_on_pool=False, takes_hosts=True)
@yes_option
@format_option()
def command(source: Source, hosts: set[str], yes: bool) -> Result:
    """Bring drained nodes up to date, prove their replicas, and route to them.

    They get the release that was last applied, with today's secrets. Changes to the profile are not applied.
    If that fails, they stay drained.

    \b
    Example:
      m3deploy resume prod.yaml gpu-02
    """
    from orchestrator.cli import plans
    from orchestrator.cli.progress import Progress
    from orchestrator.plan.live import Plan
    from orchestrator.plan.names import listed, ranges
    from orchestrator.rollout.maintenance import resume

    names = listed(ranges(hosts))

    def approve(plan: Plan) -> None:
        stops_others = any(hosts.isdisjoint(replica.hosts) for swap in plan.swaps for replica in swap.old)
        plans.approve(plan, f"Resume {names}", yes, harmless=not stops_others)

    with Progress() as progress:
        plan = resume(source.connected(strict=False), hosts, approve, progress)
    if plan is None:
        return Result(Resumed(False, sorted(hosts), []), [f"{names} is not drained."])
    serving = [name for name, replica in plan.desired.items() if hosts.intersection(replica.hosts)]
    text = f"Resumed {names}. " + (
        f"Serving again: {listed(serving)}." if serving else "Nothing runs there yet."
    )
    return Result(Resumed(True, sorted(hosts), serving), [text])
