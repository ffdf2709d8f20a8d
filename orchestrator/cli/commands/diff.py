from dataclasses import replace

import click

from orchestrator.cli import plans
from orchestrator.cli.options import Source, complete_profile, format_option, target_option
from orchestrator.cli.result import Result
from orchestrator.plan import offline
from orchestrator.profile.layers import locate
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.render.targets import as_seen_by, rendered
from orchestrator.resolve.combine import with_pool
from orchestrator.resolve.deployment import Side
from orchestrator.resources import node_code


@click.command()
@click.argument("profiles", nargs=-1, required=True, metavar="[OLD] NEW", shell_complete=complete_profile)
@click.option("--against", metavar="GIT_REF", help="Take the old version from this commit.")
@click.option("--node", "nodes", multiple=True, metavar="HOST", help="Use this node on both sides.")
@click.option("--pool", metavar="NAME", help="Only this pool's changes.")
@click.option("--set", "sets", multiple=True, metavar="KEY=VALUE", help="Override a key of NEW. Repeatable.")
@click.option("--files", is_flag=True, help="Show the unified diff of the rendered files.")
@target_option("The target for --files.")
@click.option("--exit-code", is_flag=True, help="Exit with 3 if there are differences.")
@format_option("markdown")
def command(
    profiles: tuple[str, ...],
    against: str | None,
    nodes: tuple[str, ...],
    pool: str | None,
    sets: tuple[str, ...],
    files: bool,
    target: str,
    exit_code: bool,
) -> Result:
    """Say what a change to a profile would do, without asking any node.

    Compares two profiles, a profile with its version in git, or a profile with itself under --set.

    \b
    Example:
      m3deploy diff prod.yaml --against origin/main --format markdown
    """
    if len(profiles) > (2 if against is None else 1) or (len(profiles) == 1 and against is None and not sets):
        raise click.UsageError("Give two profiles, or one profile with --against GIT_REF or --set.")
    first, last = profiles[0], profiles[-1]
    # The old side need not have a pool that is new.
    pool_of_nodes = pool if nodes else None
    if against is not None:
        from orchestrator.plan import moved

        first, last = moved.followed(against, first)
        if not locate(last).exists() and (deleted := offline.load_at(against, first, nodes, pool_of_nodes)):
            return plans.planned(moved.deletion(deleted, against), exit_code)
    # The old side is not held to the rules: its faults may be what this change mends.
    new = Side(*Source(last, sets, nodes, pool=pool).checked_for(target))
    if pool and target != "ansible" and new.loaded.other_pools:
        raise click.UsageError(f"With --target {target}, the files hold every pool. Leave out --pool.")
    if against is None:
        loaded: LoadedProfile | None = Source(first, (), nodes, pool=pool_of_nodes).load()
    else:
        # A renamed file is the same file, and not a copy.
        loaded = offline.load_at(against, first, nodes, pool_of_nodes)
        loaded = loaded and replace(loaded, path=new.loaded.path)
    old = offline.old_side(as_seen_by(target, loaded), new.loaded, against or first) if loaded else None
    if pool:
        new = new._replace(deployment=with_pool(old.deployment if old else None, new.deployment, pool))
    patch = None
    if files:
        # Both sides have the same copy of the nodes' code, even where the old one has nothing else.
        after = rendered(target, *new)
        before = rendered(target, *old) if old else {path: after[path] for path in after.keys() & node_code()}
        patch = "".join(offline.file_differences(before, after))
    return plans.planned(offline.changes_between(old, new), exit_code, patch)
