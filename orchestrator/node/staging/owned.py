"""What in a store is m3deploy's own. A manifest alone proves nothing, since it is copied with its folder."""

from __future__ import annotations

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Iterable, Iterator

from orchestrator.node.staging.store import MANIFEST, Birth, Manifest, claims_folder, read_manifest, stamp
from orchestrator.spec.digest import digest
from orchestrator.spec.layout import repository_folder

MAX_WRITE_SECONDS = 600
# What a download keeps in its work folder: the listing and its drafts, files by hash, and a tree to publish.
_WORK_FILE = re.compile(
    r"\.?listing\.json(\.\d+\.\d+\.draft)?|(sha256|git)-[0-9a-f]{40,64}(\.link)?|tree-\w{8}"
)


def birth(tree: Path, names: Iterable[str], folder: Path) -> Birth:
    """Record the real path and inodes of `tree`, which is or will be `folder`. No copy has the same."""
    return Birth(folder=os.path.realpath(folder), inodes=sorted(_inodes(tree, names)))


def is_made_here(folder: Path, manifest: Manifest) -> bool:
    """Whether m3deploy staged this very folder, at this place."""
    if folder.is_symlink() or not is_named_by_us(folder, manifest):
        return False
    if made := manifest.get("birth"):
        return made["folder"] == os.path.realpath(folder) and _has_its_files(folder, manifest, made)
    # m3deploy 0.1 recorded no birth. It did put a folder of claims beside each revision, and a copy that
    # keeps the manifest's time cannot keep its time of change.
    written = (folder / MANIFEST).stat()
    is_original = abs(written.st_ctime - written.st_mtime) < MAX_WRITE_SECONDS
    return is_original and not folder.parent.is_symlink() and claims_folder(folder).is_dir()


def may_repair(folder: Path, manifest: Manifest) -> bool:
    """Like `is_made_here`, but another node may have mounted the store at another path."""
    real, made = folder.resolve(), manifest.get("birth")
    if made and (made["folder"] == str(real) or _has_its_files(folder, manifest, made)):
        return real.name == folder.name
    return not made and real.name == folder.name and is_named_by_us(folder, manifest)


def is_named_by_us(folder: Path, manifest: Manifest) -> bool:
    """Whether this is the name that the manifest's repository and revision are staged under."""
    is_commit = manifest["revision"] and folder.name.partition("-")[0] == manifest["revision"]
    is_version = re.fullmatch(r"[0-9a-f]{40}(-[0-9a-f]{8})?", folder.name) and is_commit
    is_content = folder.name == f"content-{digest(manifest['files'])}"
    return folder.parent.name == repository_folder(manifest["repo"]) and bool(is_version or is_content)


def foreign_files(folder: Path, manifest: Manifest) -> Iterator[str]:
    """What the folder holds that m3deploy did not put there, or that has changed since."""
    subfolders = {str(parent) for name in manifest["files"] for parent in Path(name).parents}
    pending = [folder]
    while pending:
        for path in sorted(pending.pop().iterdir()):
            name = str(path.relative_to(folder))
            if path.is_symlink():
                is_ours = (
                    name in manifest["files"] and os.path.dirname(os.readlink(path)) in manifest["linked"]
                )
            elif path.is_dir():
                is_ours = name in subfolders and not path.is_mount()
                pending += [path] if is_ours else []
            else:
                is_ours = name == MANIFEST or stamp(path) == manifest["stamps"].get(name, ())
            if not is_ours:
                yield name


def foreign_work(work: Path) -> list[str]:
    """The foreign files in a work folder. One with a manifest is a revision whose removal was cut short."""
    if work.is_symlink():
        return [work.name]
    if manifest := read_manifest(work):
        return [name for name in foreign_files(work, manifest) if not _WORK_FILE.fullmatch(name)]
    return sorted(path.name for path in work.glob("*") if not _WORK_FILE.fullmatch(path.name))


def remove_work(work: Path) -> None:
    """Remove a work folder, unless it holds anything foreign."""
    if not work.exists() or foreign_work(work):
        return
    # The manifest goes last, so that it vouches for whatever a crash leaves.
    for path in sorted(work.iterdir(), key=lambda path: path.name == MANIFEST):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
    work.rmdir()


def _has_its_files(folder: Path, manifest: Manifest, made: Birth) -> bool:
    return not _inodes(folder, manifest["files"]).isdisjoint(made["inodes"])


def _inodes(folder: Path, names: Iterable[str]) -> set[int]:
    found = set()
    for name in names:
        with suppress(OSError):
            found.add(os.lstat(folder / name).st_ino)
    return found
