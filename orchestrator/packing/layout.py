"""A pack's folder. Its index only lists what `pack` wrote: the lock alone says which bytes are right."""

from pathlib import Path, PurePosixPath

from orchestrator.findings import Finding, Refusal
from orchestrator.node.system.files import read_document, write_json
from orchestrator.spec.listing import Files
from orchestrator.spec.staging import CheckpointSpec

FORMAT = 1
INDEX = "m3deploy-pack.json"
WHEELS = "wheels"


def checkpoint_files(checkpoint: CheckpointSpec) -> Files:
    """A checkpoint's files by their paths in a pack, where they lie as in a node's store."""
    folder = "/".join(PurePosixPath(checkpoint["folder"]).parts[-2:])
    return {f"weights/{folder}/{name}": entry for name, entry in (checkpoint["files"] or {}).items()}


def blob_path(digest: str) -> str:
    return f"blobs/{digest.replace(':', '/')}"


def read_index(folder: Path) -> set[str]:
    """The paths that `pack` has written in a folder, or set out to write."""
    path = folder / INDEX
    index = read_document(path) or {}
    if index.get("format", FORMAT) != FORMAT:
        message = f"this m3deploy reads pack format {FORMAT}, and {path} has {index['format']}"
        raise Refusal(Finding("format-version", message, f"Install the m3deploy in {folder / WHEELS}."))
    files = index.get("files")
    if "format" not in index or not isinstance(files, list):
        problem = "is damaged, or m3deploy did not write it" if path.exists() else "does not exist"
        fix = "Name the folder that `m3deploy pack` wrote. If this file is damaged, remove it and pack again."
        raise Refusal(Finding("bad-pack", f"{path} {problem}", fix))
    return set(map(str, files))


def write_index(folder: Path, paths: set[str]) -> None:
    write_json(folder / INDEX, {"format": FORMAT, "files": sorted(paths)})
