"""Hashes of files, on every core."""

from __future__ import annotations

import os
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Callable, Iterable, TypeVar

from orchestrator.spec.hashes import Hasher

# Small enough to stay in a core's cache between the read and the hash.
BLOCK_BYTES = 256 << 10
MAX_READERS = 32

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def read_into(hasher: Hasher, path: Path, count: Callable[[int], None] | None = None) -> int:
    """Add a file's bytes to a hash. Returns how many there were."""
    buffer = memoryview(bytearray(BLOCK_BYTES))
    total = 0
    with path.open("rb", buffering=0) as file:
        while length := file.readinto(buffer):
            hasher.update(buffer[:length])
            total += length
            if count:
                count(length)
    return total


def matches(path: Path, size: int, checksum: str, count: Callable[[int], None] | None = None) -> bool:
    """Whether a file has this hash. One that cannot be read does not."""
    hasher = Hasher(checksum, size)
    try:
        return path.stat().st_size == size == read_into(hasher, path, count) and hasher.result() == checksum
    except OSError:
        return False


def size_and_hash(path: Path, like: str = "sha256") -> tuple[int, str]:
    """The file's size, and its hash of the kind that `like` is."""
    hasher = Hasher(like, path.stat().st_size)
    return read_into(hasher, path), hasher.result()


def in_parallel(work: Callable[[Item], Outcome], items: Iterable[Item], threads: int = 0) -> list[Outcome]:
    """Work in threads, by default one to a core, as hashlib releases the GIL. Raises the first failure."""
    pool = ThreadPoolExecutor(threads or min(os.cpu_count() or 1, MAX_READERS))
    futures = [pool.submit(work, item) for item in items]
    try:
        for future in wait(futures, return_when=FIRST_EXCEPTION).done:
            future.result()
        return [future.result() for future in futures]
    finally:
        for future in futures:
            future.cancel()
        pool.shutdown(wait=False)
