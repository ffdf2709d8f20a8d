from typing import TYPE_CHECKING, Any

import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, format_option, pool_options
from orchestrator.spec.text import printable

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
def command(
    source: Source, rollback: bool, shared: bool, yes: bool, dry_run: bool, output_format: str
) -> None:
    """Remove the weights and images that m3deploy fetched and nobody uses.

    Whatever may be somebody else's, or in use, is kept, and the list says why. That includes model.path,
    model.source, a Hugging Face cache and any copy of a revision.

    \b
    Example:
      m3deploy prune prod.yaml --dry-run
    """
    from orchestrator.cli.site import confirm
    from orchestrator.rollout import prune
    from orchestrator.spec.prune import PruneOptions
    from orchestrator.spec.text import size_text

    is_text, options = output_format == "text", PruneOptions(rollback=rollback, shared=shared)
    site = source.connected(strict=False)
    with site.reading() as cluster:
        hosts = [host for host in cluster.hosts if any(host in own for own in site.pool_hosts.values())]
        listed = prune.survey(cluster, hosts, options)
        for item in listed:
            click.echo(_line(item), err=not is_text)
        has_unused = any(not item.kept_for for item in listed)
        if has_unused and not dry_run:
            confirm("Remove these?", yes, effect="removes weights or images")
        items = listed if dry_run else prune.remove(cluster, hosts, listed, options)
    for before, item in zip(listed, items, strict=True):
        if item.kept_for and not before.kept_for:
            click.echo(_line(item), err=not is_text)
    removed = [item for item in items if item.removed]
    freed = sum(item.freed_bytes for item in removed)
    if not is_text:
        lists = {
            "revisions": _entries(items, "revision", "folder"),
            "images": _entries(items, "image", "image"),
        }
        output.print_json({"ok": True, "changed": bool(removed), "freed_bytes": freed, **lists})
    elif not has_unused:
        click.echo("Nothing to remove.")
    elif not dry_run:
        click.echo(f"Removed {len(removed)}, which freed {size_text(freed)}.")


def _line(item: "Item") -> str:
    from orchestrator.spec.text import size_text

    remark = " (image)" if item.kind == "image" else " (unfinished)" if item.is_partial else ""
    # Images can share layers.
    frees = f"frees {'up to ' if item.kind == 'image' else ''}{size_text(item.freed_bytes)}"
    verdict = "keep" if item.kept_for else "remove"
    return printable(f"{verdict:7}{item.host}:{item.name}{remark}, {item.reason or frees}")


def _entries(items: "list[Item]", kind: str, name_key: str) -> list[dict[str, Any]]:
    return [
        {name_key if key == "name" else key: value for key, value in item._asdict().items() if key != "kind"}
        for item in items
        if item.kind == kind
    ]
