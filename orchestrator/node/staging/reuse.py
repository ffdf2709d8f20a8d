"""Files on this node that may hold the bytes that a revision needs."""

from __future__ import annotations

import os
import pwd
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from orchestrator.node.staging.store import Revision, part_name, revisions, size_of, stamp
from orchestrator.node.system.context import Node
from orchestrator.spec.listing import Files


class Candidate(NamedTuple):
    path: Path
    # A verified one is ours, and untouched since it was hashed.
    kind: Literal["verified", "cache", "other"]


def cache_entries(node: Node, revision: Revision) -> list[Path]:
    """Where huggingface_hub keeps this repository, for this account and the one that ran sudo."""
    env = os.environ
    homes = [os.path.expanduser("~")]
    with suppress(KeyError):
        homes.append(pwd.getpwnam(env["SUDO_USER"]).pw_dir)
    named = [*node.deployment["staging"]["caches"], str(revision.root)]
    named += [env[name] for name in ("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HOME") if env.get(name)]
    named += [f"{env['XDG_CACHE_HOME']}/huggingface"] if env.get("XDG_CACHE_HOME") else []
    named += [f"{home}/.cache/huggingface" for home in homes]
    entry = "models--" + (revision.checkpoint["repo"] or "").replace("/", "--")
    paths = [Path(folder, below, entry) for folder in dict.fromkeys(named) for below in ("", "hub")]
    return list(filter(os.path.isdir, paths))


def candidates(node: Node, revision: Revision, files: Files) -> dict[str, list[Candidate]]:
    """Local files that could be reused, by hash, the best first. Only sizes are compared here."""
    sizes = {checksum: size for size, checksum in files.values()}
    found: dict[str, list[Candidate]] = {checksum: [] for checksum in sizes}

    def add(checksum: str, path: Path, kind: Literal["verified", "cache", "other"]) -> None:
        if size_of(path) == sizes[checksum] and os.path.isfile(path):
            found[checksum].append(Candidate(Path(os.path.realpath(path)), kind))

    for folder, manifest in revisions(revision.root):
        for path, (_, checksum) in manifest["files"].items():
            if checksum in sizes and folder != revision.folder:
                untouched = stamp(folder / path) == manifest["stamps"].get(path)
                is_link = (folder / path).is_symlink()
                add(checksum, folder / path, "cache" if is_link else "verified" if untouched else "other")
    checkpoint = revision.checkpoint
    entries = cache_entries(node, revision)
    # A run that died while publishing leaves its files in a tree-* folder.
    folders = list(revision.work.glob("tree-*"))
    folders += [Path(checkpoint["source"])] if checkpoint["source"] else []
    for path, (_, checksum) in files.items():
        for entry in entries:
            add(checksum, entry / "blobs" / checksum.partition(":")[2], "cache")
            add(checksum, entry / "snapshots" / (checkpoint["revision"] or "") / path, "cache")
        for folder in folders:
            add(checksum, folder / path, "other")
    return {
        checksum: sorted(dict.fromkeys(options), key=lambda option: option.kind != "verified")
        for checksum, options in found.items()
    }


def absent_bytes(node: Node, revision: Revision) -> tuple[int, int]:
    """The bytes that must come from elsewhere, and those that must be written, judging by sizes alone."""
    files = revision.files
    if files is None:
        guess = max(0, (revision.checkpoint["total_bytes"] or 0) - _probably_here(node, revision))
        return guess, guess
    absent = {
        checksum: size for path, (size, checksum) in files.items() if size_of(revision.folder / path) != size
    }
    options = candidates(node, revision, files) if absent else {}
    device = next(
        os.stat(at).st_dev for at in (revision.folder, *revision.folder.parents) if os.path.exists(at)
    )
    to_fetch = to_write = 0
    for checksum, size in absent.items():
        rest = max(0, size - (size_of(revision.work / part_name(checksum)) or 0))
        to_fetch += 0 if options[checksum] else rest
        is_free = any(kind == "cache" or os.stat(path).st_dev == device for path, kind in options[checksum])
        to_write += 0 if is_free else rest
    return to_fetch, to_write


def _probably_here(node: Node, revision: Revision) -> int:
    """Guess from another copy of the repository how many bytes are here. The job checks again."""
    copies = [folder for folder, _ in revisions(revision.root) if folder.parent == revision.folder.parent]
    copies += [entry / "blobs" for entry in cache_entries(node, revision)]
    return max((sum(size_of(path) or 0 for path in folder.glob("*")) for folder in copies), default=0)


def has_files(node: Node, revision: Revision) -> bool:
    source = revision.checkpoint["source"]
    has_source = source is not None and os.path.isdir(source)
    return has_source or any(revision.folder.parent.glob("*/*")) or bool(cache_entries(node, revision))
