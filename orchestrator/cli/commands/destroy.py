from functools import partial

import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, format_option, pool_options, yes_option
from orchestrator.cli.result import Result


@click.command()
@pool_options
@yes_option
@format_option()
def command(source: Source, yes: bool) -> Result:
    """Stop the deployment, and remove its containers, units, secrets and history.

    With --node, only the named nodes are touched, and with --pool only that pool's replicas. Weights, images
    and virtual environments stay; `prune` removes weights and images.

    \b
    Example:
      m3deploy destroy prod.yaml
    """
    from orchestrator.cli.progress import Progress
    from orchestrator.plan.names import listed, ranges
    from orchestrator.rollout.destroy import Removal, destroy
    from orchestrator.spec.text import counted

    if source.pool and len(source.load().pools) > 1:
        return _remove_pool(source, source.pool, yes)
    site = source.limited_to_named()
    name = site.deployment.name

    def approve(removal: Removal) -> None:
        what = f"{name} ({counted(len(removal.replicas), 'replica')}) from {listed(ranges(removal.nodes))}"
        output.confirm(f"Remove {what}?", yes)

    with Progress() as progress:
        removal = destroy(site, approve, progress)
    if not removal.nodes:
        text = f"{name} is not deployed on these nodes."
    elif removal.nodes_left:
        hosts, left = listed(ranges(removal.nodes)), listed(ranges(removal.nodes_left))
        text = f"Removed {name} from {hosts}. Its weights stay, and {left} was not touched."
    else:
        text = f"Removed {name}. Its weights stay on the nodes."
    return Result(removal, [text])


def _remove_pool(source: Source, pool: str, yes: bool) -> Result:
    from orchestrator.cli import plans
    from orchestrator.cli.progress import Progress
    from orchestrator.rollout.destroy import remove_pool

    if source.nodes:
        raise click.UsageError("Give --node to clean whole nodes, or --pool to remove a pool, not both.")
    approve = partial(plans.approve, question=f"Remove the pool {pool}", yes=yes)
    with Progress() as progress:
        removal = remove_pool(source.connected(strict=False), pool, approve, progress)
    text = f"Removed the pool {pool}. Take it out of the profile, or the next apply brings it back."
    return Result(removal, [text] if removal.replicas else [])
