"""Writing hashed files into a pack's folder, and nothing over a file that `pack` did not write."""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from orchestrator.findings import Finding, Refusal
from orchestrator.node.staging.hashing import matches
from orchestrator.node.staging.parts import Part
from orchestrator.node.staging.progress import JobProgress
from orchestrator.node.staging.store import size_of
from orchestrator.packing.layout import INDEX, read_index, write_index
from orchestrator.packing.transfer import with_progress
from orchestrator.spec.digest import digest
from orchestrator.spec.text import size_text, summary

PARTIAL = ".m3deploy-partial"


class PackFile(NamedTuple):
    size: int
    checksum: str
    # What its source calls it.
    name: str
    # Writes the rest of the part, and returns once its hash is right.
    fetch: Callable[[Part], None]


class PackFolder:
    def __init__(self, path: Path, progress: JobProgress, show: Callable[[str], None]) -> None:
        self.path, self.progress, self.show = path, progress, show

    def fill(self, files: Mapping[str, PackFile]) -> int:
        """Make the folder hold these files. Returns how many bytes had to be fetched."""
        self.path.mkdir(parents=True, exist_ok=True)
        with self._locked():
            ours = read_index(self.path) if os.path.lexists(self.path / INDEX) else set()
            self._require_room(files)
            whole = self._find_whole(files)
            wanted = [path for path in files if path not in whole]
            self._require_vacant([path for path in wanted if path not in ours])
            write_index(self.path, ours | files.keys())
            (self.path / PARTIAL).mkdir(exist_ok=True)
            self.progress.begin("downloading", sum(files[path].size for path in wanted))
            with_progress(lambda path: self._fetch(path, files[path]), wanted, self.progress, self.show)
            if not any((self.path / PARTIAL).iterdir()):
                (self.path / PARTIAL).rmdir()
        return sum(self.progress.received.values())

    @contextmanager
    def _locked(self) -> Iterator[None]:
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                message = f"another `m3deploy pack` is writing {self.path}"
                raise Refusal(Finding("file-unwritable", message, "Wait for it to end.")) from None
            yield
        finally:
            os.close(descriptor)

    def _partial(self, path: str, file: PackFile) -> Path:
        return self.path / PARTIAL / digest([path, file.checksum])

    def _require_room(self, files: Mapping[str, PackFile]) -> None:
        needed, free = 0, shutil.disk_usage(self.path).free
        for path, file in files.items():
            written = size_of(self.path / path) or size_of(self._partial(path, file)) or 0
            needed += max(0, file.size - written)
        if needed > free:
            message = f"{self.path} has {size_text(free)} free, and {size_text(needed)} are still to come"
            raise Refusal(Finding("disk-full", message, "Free some space, or pack to a larger disk."))

    def _find_whole(self, files: Mapping[str, PackFile]) -> set[str]:
        """Hash what an earlier run left."""

        def is_whole(path: str) -> bool:
            return matches(self.path / path, files[path].size, files[path].checksum, self.progress.count)

        present = [path for path in files if (self.path / path).is_file()]
        self.progress.begin("checking what is there", sum(files[path].size for path in present))
        verdicts = with_progress(is_whole, present, self.progress, self.show)
        return {path for path, verdict in zip(present, verdicts, strict=True) if verdict}

    def _require_vacant(self, paths: list[str]) -> None:
        if taken := [path for path in paths if os.path.lexists(self.path / path)]:
            message = f"{self.path} has files in the way that m3deploy did not write: {summary(taken)}"
            raise Refusal(Finding("file-unwritable", message, "Move them away, or pack to another folder."))

    def _fetch(self, path: str, file: PackFile) -> None:
        target = self.path / path
        # If there is one, it is ours and damaged, and its room is needed.
        target.unlink(missing_ok=True)
        part = Part(file.name, file.size, file.checksum, self._partial(path, file), self.progress)
        part.resume()
        is_whole = part.verified or (part.size == 0 and part.settle())
        if not is_whole:
            file.fetch(part)
        target.parent.mkdir(parents=True, exist_ok=True)
        part.path.replace(target)
