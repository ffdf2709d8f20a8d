from contextlib import nullcontext
from functools import partial

import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, format_option, profile_options
from orchestrator.spec.text import printable


@click.command()
@profile_options
@click.option("--update", is_flag=True, help="Pin everything anew, the bundled parents too.")
@click.option("--offline", is_flag=True, help="Ask no hub or registry; pin folders by hash and images by id.")
@click.option(
    "--new-weights", is_flag=True, help="Pin a folder as it is now, even if it differs from the hub's hashes."
)
@format_option()
def command(source: Source, update: bool, offline: bool, new_weights: bool, output_format: str) -> None:
    """Pin the weights, images and bundled parents in NAME.lock.

    The lock lies beside the profile, or for a bundled one in the working folder. Commit it. What is already
    pinned stays as it is, unless the profile now asks for something else.

    \b
    Example:
      m3deploy lock prod.yaml --update
    """
    from orchestrator.cli.site import Site
    from orchestrator.monitor.disks import LocalAndNodeDisks
    from orchestrator.pinning.changes import entries
    from orchestrator.pinning.file import load_for_locking, save
    from orchestrator.pinning.locker import Locker
    from orchestrator.pinning.web import way_out
    from orchestrator.remote import secrets
    from orchestrator.resolve.build import resolve

    loaded, before = load_for_locking(source.reference, source.sets, source.nodes, update)
    hash_paths = offline or any(pin.origin.path for pin in (before.weights if before else ()))
    say = partial(click.echo, err=True)
    locker = Locker(
        loaded,
        secrets.value,
        LocalAndNodeDisks(
            loaded,
            lambda: Site(loaded, resolve(loaded), source.excluded).reading(),
            say,
        ),
        offline=offline,
        hash_paths=hash_paths,
        before=before,
        new_weights=new_weights,
        say=say,
    )
    with nullcontext() if offline else way_out(loaded, secrets.value(loaded, ("network", "proxy"))):
        lock = locker.lock()
    changed = save(lock, before)
    pins = list(entries(before, lock))
    if output_format == "json":
        listed = [pin._asdict() for pin in pins]
        output.print_json({"ok": True, "changed": changed, "lock": str(lock.path), "pins": listed})
        return
    for pin in pins:
        click.echo(printable(f"{pin.state:8}{pin.what}: {pin.pin}"))
    click.echo(f"Wrote {lock.path}." if changed else f"{lock.path} is up to date.")
