from typing import TYPE_CHECKING

import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, format_option, pool_options
from orchestrator.cli.result import Result
from orchestrator.spec.text import printable, size_text

if TYPE_CHECKING:
    from orchestrator.rollout.prune import Item


@click.command()
@pool_options
@click.option("--rollback", is_flag=True, help="Also remove what this deployment keeps only to roll back to.")
@click.option(
    "--shared",
    is_flag=True,
    help="Also remove what others could be using unseen, as on a shared store. Claims still count.",
)
@click.option("--yes", "-y", is_flag=True, help="Do not ask before removing.")
@click.option("--dry-run", is_flag=True, help="Only show what would be removed.")
@format_option()
def command(source: Source, rollback: bool, shared: bool, yes: bool, dry_run: bool) -> Result:
    """Remove the weights and images that m3deploy fetched and nobody uses.

    Whatever may be somebody else's, or in use, is kept, and the list says why. That includes model.path,
    model.source, a Hugging Face cache and any copy of a revision.

    \b
    Example:
      m3deploy prune prod.yaml --dry-run
    """
    from orchestrator.rollout.prune import prune_stores
    from orchestrator.spec.prune import PruneOptions

    def approve(listed: "list[Item]") -> None:
        output.show(map(_line, listed))
        if not dry_run and any(not item.kept_for for item in listed):
            output.confirm("Remove these?", yes, effect="removes weights or images")

    options = PruneOptions(rollback=rollback, shared=shared)
    pruned = prune_stores(source.connected(strict=False), options, dry_run, approve)
    pairs = zip(pruned.listed, pruned.items, strict=True)
    lines = [_line(item) for before, item in pairs if item.kept_for and not before.kept_for]
    if all(item.kept_for for item in pruned.listed):
        lines.append("Nothing to remove.")
    elif not dry_run:
        lines.append(f"Removed {len(pruned.removed)}, which freed {size_text(pruned.freed_bytes)}.")
    return Result(pruned, lines)


def _line(item: "Item") -> str:
    remark = " (image)" if item.kind == "image" else " (unfinished)" if item.is_partial else ""
    # Images can share layers.
    frees = f"frees {'up to ' if item.kind == 'image' else ''}{size_text(item.freed_bytes)}"
    verdict = "keep" if item.kept_for else "remove"
    return printable(f"{verdict:7}{item.host}:{item.name}{remark}, {item.reason or frees}")
