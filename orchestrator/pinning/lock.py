"""`lock`: pin what a profile asks for, and write the file."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple

from orchestrator.monitor.disks import LocalAndNodeDisks
from orchestrator.monitor.site import Site
from orchestrator.pinning.changes import PinChange, entries
from orchestrator.pinning.choice import require_promoted
from orchestrator.pinning.file import save
from orchestrator.pinning.locker import Locker
from orchestrator.pinning.web import using_network
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.lockfile import Lock
from orchestrator.resolve.build import resolve


class Locked(NamedTuple):
    changed: bool
    # The file's path.
    lock: str
    pins: list[PinChange]


def lock_profile(
    loaded: LoadedProfile,
    before: Lock | None,
    excluded: tuple[str, ...],
    offline: bool,
    new_weights: bool,
    say: Callable[[str], None],
    promoted: Lock | None = None,
) -> Locked:
    """Pin what `loaded.lock` lacks. The result has to agree with the `promoted` lock, if there is one."""
    disks = LocalAndNodeDisks(loaded, lambda: Site(loaded, resolve(loaded), excluded).reading(), say)
    hash_paths = offline or any(pin.origin.path for pin in (before.weights if before else ()))
    locker = Locker(loaded, disks, offline, hash_paths, before, new_weights, say)
    with nullcontext() if offline else using_network(loaded):
        lock = locker.lock()
    if promoted:
        require_promoted(lock, promoted)
    return Locked(save(lock, before), str(lock.path), list(entries(before, lock)))
