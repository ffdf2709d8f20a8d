"""The two kinds of hash by which a listing names a file."""

from __future__ import annotations

import hashlib


def sha256_of(content: bytes) -> str:
    """A hash as listings and registries write it: sha256:HEX."""
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


class Hasher:
    """Hashes bytes in the way that `like` was made."""

    def __init__(self, like: str, size: int) -> None:
        self.kind = like.partition(":")[0]
        self._state = hashlib.sha1(b"blob %d\0" % size) if self.kind == "git" else hashlib.sha256()

    def update(self, data: bytes | memoryview) -> None:
        self._state.update(data)

    def result(self) -> str:
        return f"{self.kind}:{self._state.hexdigest()}"
