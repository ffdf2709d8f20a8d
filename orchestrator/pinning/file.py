"""Reading the old lock and writing the new one, without ever overwriting something else."""

from collections.abc import Sequence
from pathlib import Path

from orchestrator.findings import Finding, Refusal
from orchestrator.node.system.files import write_file
from orchestrator.profile.layers import is_bundled, locate, read_disk
from orchestrator.profile.load import load_profile
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.lockfile import HEADER, Lock, lock_path, lock_text, parse_lock, read_lock


def load_with_lock(
    reference: str, sets: Sequence[str], nodes: Sequence[str], pool: str | None, lock: Lock | None
) -> LoadedProfile:
    """Load a profile as if this were its lock."""
    path = empty_lock(reference).path

    def read(wanted: Path) -> bytes:
        if wanted != path:
            return read_disk(wanted)
        if lock is None:
            raise FileNotFoundError
        return lock_text(lock).encode()

    return load_profile(reference, sets, nodes, read, pool=pool)


def empty_lock(reference: str) -> Lock:
    profile = locate(reference)
    path = lock_path(profile, is_bundled(profile))
    if path == profile:
        raise _in_the_way(path, "is named as the profile", "Name the profile, which the lock lies beside.")
    return Lock(path, {}, [], [], is_bundled(profile))


def present_lock(reference: str, may_be_damaged: bool) -> Lock | None:
    """A profile's lock, if it has one. Refuses if another file is in its place."""
    profile = locate(reference)
    path, bundled = empty_lock(reference).path, is_bundled(profile)
    try:
        before = read_lock(profile, bundled, read_disk)
    except Refusal as refusal:
        # --update mends a lock of ours, as after a merge conflict; a newer format or a stranger's file stays.
        if refusal.findings[0].code == "format-version" or not may_be_damaged:
            raise
        if not (path.is_file() and HEADER.encode() in read_disk(path)):
            fix = "m3deploy did not write this file, and will not replace it. Move it away, or restore it."
            raise Refusal(refusal.findings[0]._replace(fix=fix)) from None
        return None
    if before is None and path.exists():
        kind = "a profile in this folder" if bundled else "the bundled profile of that name"
        raise _in_the_way(path, f"is the lock of {kind}", "Move it away, or work in another folder.")
    return before


def save(lock: Lock, before: Lock | None) -> bool:
    """Write the lock, unless the file already says the same. Returns whether it changed."""
    text = lock_text(lock)
    if before and lock_text(before) == text:
        return False
    # Nothing is written that could not be read back.
    parse_lock(text, lock.path)
    try:
        write_file(lock.path.resolve(), text)
    except OSError as error:
        raise _in_the_way(lock.path, f"cannot be written: {error.strerror}", "Check its folder.") from None
    return True


def _in_the_way(path: Path, why: str, fix: str) -> Refusal:
    return Refusal(Finding("lock-unwritable", f"{path} {why}", fix, file=str(path)))
