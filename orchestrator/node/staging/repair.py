"""Changing a revision that is already staged, and nothing in it that m3deploy did not put there."""

from __future__ import annotations

import threading
from pathlib import Path

from orchestrator.node.staging import owned
from orchestrator.node.staging.store import MANIFEST, Birth, Revision, revisions
from orchestrator.node.system.files import write_json
from orchestrator.spec.findings import Fault
from orchestrator.spec.listing import Files

_editing = threading.Lock()


def withdraw(revision: Revision, name: str) -> None:
    """Take a bad file away. Other revisions that hold the very same file stop trusting it."""
    path = revision.folder / name
    if not _is_ours(revision, name):
        message = f"{path} does not have the pinned hash, and m3deploy did not put it there"
        raise Fault("corrupt-download", message, "Move it away, and run the command again.")
    with _editing:
        for folder, manifest in revisions(revision.root):
            shared = [name for name in manifest["stamps"] if _is_same(folder / name, path)]
            if shared and folder != revision.folder and owned.may_repair(folder, manifest):
                manifest["stamps"].update({name: [] for name in shared})
                write_json(folder / MANIFEST, manifest)
        path.unlink()


def remove_dropped(revision: Revision, files: Files) -> None:
    """Remove the files that were staged, are untouched, and are no longer among `files`."""
    for name, (_, checksum) in revision.manifest["files"].items() if revision.manifest else ():
        if name not in files and revision.holds(name, checksum) and _is_ours(revision, name):
            (revision.folder / name).unlink()


def birth_after(revision: Revision, files: Files) -> Birth | None:
    """The birth record after a repair, which keeps a revision's age and maker and makes no copy ours."""
    made = revision.manifest.get("birth") if revision.manifest else None
    if made and revision.manifest and owned.is_made_here(revision.folder, revision.manifest):
        return owned.birth(revision.folder, files, revision.folder)
    return made


def _is_ours(revision: Revision, name: str) -> bool:
    folder, manifest = revision.folder, revision.manifest
    if (folder / name).parent.resolve() != (folder.resolve() / name).parent:
        return False
    if manifest is None:
        # The manifest is damaged, and only the folder's name is left to go by.
        return not folder.is_symlink()
    return name in manifest["files"] and owned.may_repair(folder, manifest)


def _is_same(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return False
