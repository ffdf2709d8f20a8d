import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, format_option, profile_options
from orchestrator.cli.result import Result
from orchestrator.spec.text import printable


@click.command()
@profile_options
@click.option("--update", is_flag=True, help="Pin everything anew, the bundled parents too.")
@click.option("--offline", is_flag=True, help="Ask no hub or registry; pin folders by hash and images by id.")
@click.option(
    "--new-weights", is_flag=True, help="Pin a folder as it is now, even if it differs from the hub's hashes."
)
@format_option()
def command(source: Source, update: bool, offline: bool, new_weights: bool) -> Result:
    """Pin the weights, images and bundled parents in NAME.lock.

    The lock lies beside the profile, or for a bundled one in the working folder. Commit it. What is already
    pinned stays as it is, unless the profile now asks for something else.

    \b
    Example:
      m3deploy lock prod.yaml --update
    """
    from orchestrator.pinning.file import load_for_locking
    from orchestrator.pinning.lock import lock_profile

    loaded, before = load_for_locking(source.reference, source.sets, source.nodes, source.pool, update)
    locked = lock_profile(loaded, before, source.excluded, offline, new_weights, output.say)
    pins = [printable(f"{pin.state:8}{pin.what}: {pin.pin}") for pin in locked.pins]
    summary = f"Wrote {locked.lock}." if locked.changed else f"{locked.lock} is up to date."
    return Result(locked, [*pins, summary])
