"""Shards against their own headers and their index. A hash cannot show damage done before the upload."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Mapping

# The safetensors library's own limit.
MAX_HEADER_BYTES = 100_000_000
INDEX_SUFFIX = ".safetensors.index.json"
_MALFORMED = (ValueError, KeyError, TypeError, IndexError, AttributeError, RecursionError)


class _Damaged(Exception):
    pass


def damage(files: Mapping[str, Path]) -> list[str]:
    """What is wrong with a checkpoint, given where each of its files lies."""
    flaws, tensors = [], {}
    for name in sorted(files):
        if name.endswith(".safetensors"):
            try:
                tensors[name] = _tensors(files[name])
            except _Damaged as error:
                flaws.append(f"{name} {error}")
    for name in sorted(files):
        if name.endswith(INDEX_SUFFIX) and "/" not in name:
            flaws += _index_damage(name, files, tensors)
    return flaws


def _tensors(path: Path) -> set[str]:
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        start = file.read(8)
        if start == b"version ":
            raise _Damaged("is a Git LFS pointer, not the weights")
        length = int.from_bytes(start, "little")
        if not 2 <= length <= min(MAX_HEADER_BYTES, size - 8):
            raise _Damaged(f"has no whole safetensors header in its {size:,} bytes")
        try:
            header = json.loads(file.read(length))
            header.pop("__metadata__", None)
            promised = 8 + length + max((entry["data_offsets"][1] for entry in header.values()), default=0)
        except _MALFORMED:
            raise _Damaged("has a damaged safetensors header") from None
    if size != promised:
        raise _Damaged(f"has {size:,} bytes, but its header describes {promised:,}")
    return set(header)


def _index_damage(name: str, files: Mapping[str, Path], tensors: Mapping[str, set[str]]) -> list[str]:
    """What is wrong with a shard index. Its total_size is ignored: MiniMax-M3's is 15 GB off."""
    listed: dict[str, set[str]] = {}
    try:
        for tensor, shard in json.loads(files[name].read_bytes())["weight_map"].items():
            listed.setdefault(os.path.normpath(shard), set()).add(tensor)
    except _MALFORMED:
        return [f"{name} is not a safetensors index"]
    # Some quantized repositories keep the original's index beside one file of their own, which engines load.
    if "model.safetensors" in files and not listed.keys() & files.keys():
        return []
    flaws = []
    for shard, wanted in sorted(listed.items()):
        if shard not in files:
            flaws.append(f"{shard} is missing, though {name} lists it")
        elif shard in tensors and wanted and not wanted & tensors[shard]:
            flaws.append(f"{shard} holds none of the tensors that {name} lists for it, such as {min(wanted)}")
    return flaws
