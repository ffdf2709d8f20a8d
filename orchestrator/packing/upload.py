"""Sending a pack's files to nodes. Each is hashed as it is read, and only a right one gets its last block."""

from typing import IO, NamedTuple

from orchestrator.findings import Finding, Refusal
from orchestrator.node.staging import inbox
from orchestrator.node.staging.progress import JobProgress
from orchestrator.packing.reading import Pack
from orchestrator.packing.transfer import with_progress
from orchestrator.rollout.change import Change
from orchestrator.spec.hashes import Hasher

BLOCK_BYTES = 4 << 20
# For a node to hash, or to flush, a file of many gigabytes.
DISK_SECONDS = 1800


class Upload(NamedTuple):
    # In the pack, and on the node.
    source: str
    target: str
    size: int
    checksum: str
    # What an earlier run left on the node; None if not even an empty file.
    arrived: int | None

    @property
    def rest(self) -> int:
        return self.size - (self.arrived or 0)


class Uploader:
    def __init__(self, change: Change, pack: Pack, host: str) -> None:
        self.change, self.pack, self.host = change, pack, host
        self.progress = JobProgress()

    def send(self, uploads: list[Upload]) -> int:
        """Send files to a node, and return the bytes sent. A damaged one is named, and holds up no other."""

        def show(text: str) -> None:
            self.change.stop_if_interrupted()
            self.change.progress(self.host, text)

        rests = {upload.target: max(upload.rest, 0) for upload in uploads}
        self.change.cluster.one(self.host, inbox.require_room.given(rests))
        self.progress.begin("receiving the pack", sum(upload.size for upload in uploads))
        if findings := list(filter(None, with_progress(self._send_file, uploads, self.progress, show))):
            raise Refusal(*findings)
        return self.progress.received.get("pack", 0)

    def _send_file(self, upload: Upload) -> Finding | None:
        try:
            with (self.pack.folder / upload.source).open("rb") as file:
                hasher = self._skip_arrived(upload, file)
                while True:
                    offset, block = file.tell(), file.read(BLOCK_BYTES)
                    hasher.update(block)
                    is_last = file.tell() >= upload.size or not block
                    if is_last and hasher.result() != upload.checksum:
                        return self.pack.damage(upload.source)
                    call = inbox.append.given(upload.target, offset, is_last, block)
                    self.change.cluster.one(self.host, call, DISK_SECONDS)
                    self.progress.count(len(block), "pack")
                    if is_last:
                        return None
        except OSError as error:
            return self.pack.unreadable(upload.source, error)

    def _skip_arrived(self, upload: Upload, file: IO[bytes]) -> Hasher:
        """Read past what the node has, if that is how this file begins. Returns the hash so far."""
        hasher = Hasher(upload.checksum, upload.size)
        if not upload.arrived or upload.arrived > upload.size:
            return hasher
        while block := file.read(min(BLOCK_BYTES, upload.arrived - file.tell())):
            hasher.update(block)
            self.progress.count(len(block))
        call = inbox.hash_so_far.given(upload.target, upload.checksum, upload.size)
        if self.change.cluster.one(self.host, call, DISK_SECONDS) == hasher.result():
            return hasher
        self.progress.count(-file.tell())
        file.seek(0)
        return Hasher(upload.checksum, upload.size)
