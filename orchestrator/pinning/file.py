"""Reading the old lock and writing the new one, without ever overwriting something else."""

from collections.abc import Sequence
from pathlib import Path

from orchestrator.findings import Finding, Refusal
from orchestrator.node.system.files import write_file
from orchestrator.profile.layers import is_bundled, locate, read_disk
from orchestrator.profile.load import load_profile
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.lockfile import HEADER, Lock, lock_path, lock_text, parse_lock, read_lock


def load_for_locking(
    reference: str, sets: Sequence[str], nodes: Sequence[str], pool: str | None, update: bool
) -> tuple[LoadedProfile, Lock | None]:
    """Load a profile and its present lock. With `update`, the profile is read as if it had no lock."""
    profile = locate(reference)
    bundled = is_bundled(profile)
    path = lock_path(profile, bundled)
    if path == profile:
        raise _in_the_way(path, "is named as the profile", "Name the profile, which the lock lies beside.")

    def without_lock(wanted: Path) -> bytes:
        if wanted == path:
            raise FileNotFoundError
        return read_disk(wanted)

    loaded = load_profile(reference, sets, nodes, without_lock if update else read_disk, pool=pool)
    try:
        before = read_lock(profile, bundled, read_disk)
    except Refusal as refusal:
        # --update mends a lock of ours, as after a merge conflict; a newer format or a stranger's file stays.
        if refusal.findings[0].code == "format-version":
            raise
        if not (path.is_file() and HEADER.encode() in read_disk(path)):
            fix = "m3deploy did not write this file, and will not replace it. Move it away, or restore it."
            raise Refusal(refusal.findings[0]._replace(fix=fix)) from None
        return loaded, None
    if before is None and path.exists():
        kind = "a profile in this folder" if bundled else "the bundled profile of that name"
        raise _in_the_way(path, f"is the lock of {kind}", "Move it away, or work in another folder.")
    return loaded, before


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
