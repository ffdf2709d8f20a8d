"""Which of a repository's files serving needs, and whether their listing can be trusted with a disk.

This file is also copied into Kubernetes pods, so it imports no other.
"""

from __future__ import annotations

import re
from fnmatch import fnmatchcase
from typing import Dict, Iterable, Sequence, Tuple

MAX_FILES = 10_000
HASH = re.compile(r"sha256:[0-9a-f]{64}|git:[0-9a-f]{40}")

_FOR_READERS = (".md", ".pdf", ".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp", ".mp4", ".ipynb")
_OTHER_RUNTIMES = (".gguf", ".onnx", ".onnx_data", ".h5", ".msgpack", ".ot", ".tflite", ".mlmodel", ".ckpt")
_PICKLED = (".bin", ".pt", ".pth")
_OTHER_FOLDERS = re.compile(r"original|metal|onnx|openvino|coreml|runs|checkpoint-\d+")
_UNUSABLE = re.compile(r"[\x00-\x1f\x7f\\\ud800-\udfff]|(^|/)(\.{0,2}|\.m3deploy[^/]*)(/|$)")


def needed(paths: Iterable[str], include: Sequence[str] = ()) -> list[str]:
    """Everything but pages for people and second copies of the weights."""
    paths = sorted(paths)
    shards = [path for path in paths if "/" not in path and path.endswith(".safetensors")]
    left_out = _OTHER_RUNTIMES + (_PICKLED if shards else ())
    # Mistral's repositories hold the weights twice, both times as safetensors.
    has_usual_shards = any(path.startswith("model") for path in shards)

    def is_needed(path: str) -> bool:
        *folders, name = path.lower().split("/")
        name = re.sub(r"\.index\.json$", "", name)
        if any(part.startswith(".") for part in (*folders, name)):
            return False
        if name.startswith(("license", "licence", "notice")):
            return not folders
        if folders and _OTHER_FOLDERS.fullmatch(folders[0]):
            return False
        if has_usual_shards and name.startswith("consolidated"):
            return False
        return not name.endswith(_FOR_READERS + left_out)

    return [path for path in paths if is_needed(path) or any(fnmatchcase(path, wanted) for wanted in include)]


def flaw(files: Files) -> str | None:
    """Why these files cannot be written under one folder and verified, or None."""
    if not files:
        return "it holds no file that serving needs"
    if len(files) > MAX_FILES:
        return f"it holds more than {MAX_FILES:,} files"
    folders = {path[: slash.start()] for path in files for slash in re.finditer("/", path)}
    sizes: dict[str, int] = {}
    for path, (size, checksum) in files.items():
        if _UNUSABLE.search(path) or len(path) > 1024 or max(map(len, path.encode().split(b"/"))) > 255:
            return f"{path[:200]!r} is not a usable file name"
        if path in folders:
            return f"{path!r} is both a file and a folder"
        if type(size) is not int or size < 0 or not HASH.fullmatch(str(checksum)):
            return f"{path!r} has no valid size and hash"
        if sizes.setdefault(checksum, size) != size:
            return f"{path!r} has the hash of a file of another size"
    return None


def total_bytes(files: Files) -> int:
    return sum(size for size, _ in files.values())


# Path -> size and hash: "sha256:HEX", or "git:HEX" for the blob id by which a hub lists a small file.
Files = Dict[str, Tuple[int, str]]
