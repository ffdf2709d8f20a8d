from functools import partial
from pathlib import Path

import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, format_option, profile_options
from orchestrator.cli.result import Result
from orchestrator.spec.text import printable

EVERYTHING = "*"


class LockCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Read `lock --update prod.yaml` as moving every pin of prod.yaml, and not a pin of that name."""
        given = self.make_parser(ctx).parse_args(list(args))[0]
        if not isinstance(given.get("profile"), str):
            args = [f"--update={EVERYTHING}" if word == "--update" else word for word in args]
        return super().parse_args(ctx, args)


@click.command(cls=LockCommand)
@profile_options
@click.option(
    "--update",
    is_flag=False,
    flag_value=EVERYTHING,
    multiple=True,
    metavar="[NAME]",
    help="Move this pin, as `outdated` names it. Repeatable. With no name, move every pin.",
)
@click.option(
    "--from", "other", type=click.Path(path_type=Path), metavar="LOCK", help="Take this lock's exact pins."
)
@click.option("--offline", is_flag=True, help="Ask no hub or registry; pin folders by hash and images by id.")
@click.option(
    "--new-weights", is_flag=True, help="Pin a folder as it is now, even if it differs from the hub's hashes."
)
@format_option()
def command(
    source: Source, update: tuple[str, ...], other: Path | None, offline: bool, new_weights: bool
) -> Result:
    """Pin the weights, images and bundled parents in NAME.lock.

    The lock lies beside the profile, or for a bundled one in the working folder. Commit it. What is already
    pinned stays as it is, unless the profile now asks for something else.

    \b
    Example:
      m3deploy lock prod.yaml --update model
      m3deploy lock prod.yaml --from staging.lock
    """
    from orchestrator.pinning import choice, file
    from orchestrator.pinning.lock import lock_profile

    if update and other:
        raise click.UsageError("Give --update or --from, not both.")
    load = partial(file.load_with_lock, source.reference, source.sets, source.nodes, source.pool)
    before = file.present_lock(source.reference, may_be_damaged=EVERYTHING in update)
    start = before or file.empty_lock(source.reference)
    promoted = choice.read_other(other) if other else None
    if EVERYTHING in update:
        loaded = load(None)
    elif promoted:
        loaded = load(choice.overlaid(start, promoted))
    elif update:
        loaded = load(choice.without(start, source.load(), update))
    else:
        loaded = source.load()
    locked = lock_profile(loaded, before, source.excluded, offline, new_weights, output.say, promoted)
    pins = [printable(f"{pin.state:8}{pin.what}: {pin.pin}") for pin in locked.pins]
    summary = f"Wrote {locked.lock}." if locked.changed else f"{locked.lock} is up to date."
    return Result(locked, [*pins, summary])
