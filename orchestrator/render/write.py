"""A bundle on disk. Its manifest tells our files from anyone else's, and which of them were edited."""

import hashlib
import json
import os
import stat
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

from orchestrator.findings import Finding, Refusal
from orchestrator.node.system.files import write_file
from orchestrator.render.templates import as_document

MANIFEST = ".m3deploy-files"
FORMAT = 2

# The SHA-256 of each file as it was rendered. Format 1 listed only the paths.
Hashes = dict[str, str | None]


def stale(files: Mapping[str, str], folder: Path) -> dict[str, str]:
    """Each path that `write_bundle` would touch, with what is wrong with it."""
    own = _own_files(folder)
    states = {path: "left over" for path in own if path not in files and os.path.lexists(folder / path)}
    for path, text in {**files, MANIFEST: _manifest(_hashes(files))}.items():
        content = _content(folder / path)
        if content != text.encode():
            states[path] = "missing" if content is None else "differs"
        elif path.endswith(".sh") and not (folder / path).stat().st_mode & stat.S_IXUSR:
            states[path] = "not executable"
    return dict(sorted(states.items()))


def lost_edits(files: Mapping[str, str], folder: Path) -> list[Finding]:
    """A warning for each of our files that was edited, and that `write_bundle` would replace or remove."""
    findings = []
    for path, rendered_hash in sorted(_own_files(folder).items()):
        content = _content(folder / path)
        if content is None or _hash(content) == rendered_hash:
            continue
        if path in files and content == files[path].encode():
            continue
        cause = "was edited" if rendered_hash else "is from an m3deploy that kept no hashes, so may be edited"
        message = f"this file {cause}, and render {'replaces' if path in files else 'removes'} it"
        fix = "Make such changes in the profile, or in a file of your own beside the rendered ones."
        findings.append(Finding("edited-file", message, fix, "warning", file=str(folder / path)))
    return findings


def write_bundle(files: Mapping[str, str], folder: Path) -> dict[str, str]:
    """Write the files, and return what was stale. Writes nothing if somebody else's file is in the way."""
    try:
        own, states, hashes = _own_files(folder), stale(files, folder), _hashes(files)
        if not states:
            return states
        _refuse_foreign_files(list(states), {*own, MANIFEST}, folder)
        # Claimed first, so that an interrupted render still knows its files.
        write_file(folder / MANIFEST, _manifest(hashes | own))
        for path, state in states.items():
            if state == "left over":
                _remove(folder, path)
            elif path != MANIFEST:
                _write(folder / path, files[path])
        write_file(folder / MANIFEST, _manifest(hashes))
    except OSError as error:
        message = f"cannot write {error.filename or folder}: {error.strerror}"
        raise Refusal(
            Finding("file-unwritable", message, "Give --out a folder that you can write.")
        ) from None
    return states


def _refuse_foreign_files(paths: list[str], own: set[str], folder: Path) -> None:
    root = Path(os.path.realpath(folder))
    parents = set(map(os.path.dirname, paths))
    linked = {parent for parent in parents if Path(os.path.realpath(folder / parent)) != root / parent}

    def is_foreign(path: str) -> bool:
        file = folder / path
        is_ours = path in own and file.is_file() and not file.is_symlink()
        return os.path.dirname(path) in linked or (os.path.lexists(file) and not is_ours)

    if foreign := list(filter(is_foreign, paths)):
        message = f"{folder} holds files or links that m3deploy did not write: {', '.join(foreign[:5])}"
        raise Refusal(Finding("foreign-file", message, "Move them away, or render into another folder."))


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _hashes(files: Mapping[str, str]) -> Hashes:
    return {path: _hash(text.encode()) for path, text in files.items()}


def _manifest(hashes: Hashes) -> str:
    return as_document({"format": FORMAT, "files": hashes})


def _own_files(folder: Path) -> Hashes:
    content = _content(folder / MANIFEST)
    if content is None:
        return {}
    try:
        document = json.loads(content)
        listed = dict.fromkeys(document["files"]) if document["format"] == 1 else dict(document["files"])
        hashes = {PurePosixPath(path): checksum for path, checksum in listed.items()}
        escapes = any(path.is_absolute() or ".." in path.parts for path in hashes)
        if document["format"] in (1, FORMAT) and not escapes:
            return {str(path): checksum for path, checksum in hashes.items()}
    except (ValueError, KeyError, TypeError):
        pass
    message = "this list of rendered files is damaged, or comes from a newer m3deploy"
    fix = "Restore it from version control, or render into an empty folder."
    raise Refusal(Finding("file-unreadable", message, fix, file=str(folder / MANIFEST)))


def _content(path: Path) -> bytes | None:
    try:
        return path.read_bytes() if path.is_file() else None
    except OSError as error:
        message = f"cannot read {path}: {error.strerror}"
        raise Refusal(Finding("file-unreadable", message, "Check --out and its permissions.")) from None


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # A new file, so that a hard link to the old one, as in a backup, keeps its content.
    path.unlink(missing_ok=True)
    path.write_bytes(text.encode())
    if path.suffix == ".sh":
        path.chmod(0o755)


def _remove(folder: Path, path: str) -> None:
    (folder / path).unlink()
    with suppress(OSError):
        for parent in PurePosixPath(path).parents[:-1]:
            (folder / parent).rmdir()
