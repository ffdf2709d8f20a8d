import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, format_option, pool_options, yes_option


@click.command()
@pool_options
@yes_option
@format_option()
def command(source: Source, yes: bool, output_format: str) -> None:
    """Stop the deployment, and remove its containers, units, secrets and history.

    With --node, only the named nodes are touched, and with --pool only that pool's replicas. Weights, images
    and virtual environments stay; `prune` removes weights and images.

    \b
    Example:
      m3deploy destroy prod.yaml
    """
    from orchestrator.cli.progress import Progress
    from orchestrator.cli.site import confirm
    from orchestrator.plan.names import listed, ranges
    from orchestrator.rollout.destroy import Removal, destroy
    from orchestrator.spec.text import counted

    if source.pool and len(source.load().pools) > 1:
        _remove_pool(source, source.pool, yes, output_format)
        return
    site = source.limited_to_named()
    name = site.deployment.name

    def approve(removal: Removal) -> None:
        what = f"{name} ({counted(len(removal.replicas), 'replica')}) from {listed(ranges(removal.hosts))}"
        confirm(f"Remove {what}?", yes)

    with site.reading(for_playbooks=True) as cluster, Progress() as progress:
        removal = destroy(cluster, approve, progress)
    if output_format == "json":
        fields = {"nodes": removal.hosts, "replicas": removal.replicas, "nodes_left": removal.left}
        output.print_json({"ok": True, "changed": bool(removal.hosts), **fields})
    elif not removal.hosts:
        click.echo(f"{name} is not deployed on these nodes.")
    elif removal.left:
        hosts, left = listed(ranges(removal.hosts)), listed(ranges(removal.left))
        click.echo(f"Removed {name} from {hosts}. Its weights stay, and {left} was not touched.")
    else:
        click.echo(f"Removed {name}. Its weights stay on the nodes.")


def _remove_pool(source: Source, pool: str, yes: bool, output_format: str) -> None:
    """Remove a pool by a rollout, so that its replicas are drained, and `rollback` brings them back."""
    from orchestrator.cli import plans
    from orchestrator.cli.progress import Progress
    from orchestrator.plan.live import Plan
    from orchestrator.rollout.apply import apply
    from orchestrator.rollout.one_pool import removed

    if source.nodes:
        raise click.UsageError("Give --node to clean whole nodes, or --pool to remove a pool, not both.")

    def approve(plan: Plan) -> None:
        plans.show(plan, "text", err=output_format == "json")
        if plan.changes.changed:
            plans.confirm_plan(plan, f"Remove the pool {pool}", yes)

    with source.connected(strict=False).reading(for_playbooks=True) as cluster, Progress() as progress:
        plan = apply(removed(cluster, pool), approve, progress, "remove pool")
    gone = [replica for swap in plan.swaps for replica in swap.old if replica.name not in plan.desired]
    if output_format == "json":
        nodes, left = sorted({host for replica in gone for host in replica.hosts}), list(plan.target.hosts)
        fields = {"nodes": nodes, "replicas": [replica.name for replica in gone], "nodes_left": left}
        output.print_json({"ok": True, "changed": plan.changes.changed, **fields})
    elif gone:
        click.echo(f"Removed the pool {pool}. Take it out of the profile, or the next apply brings it back.")
