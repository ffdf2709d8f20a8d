"""A pack as `stage --from` reads it: nothing in it is believed before its hash matches the lock."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from orchestrator.findings import Finding, Refusal
from orchestrator.packing.contents import contents
from orchestrator.packing.images import ImageBlobs, find_blobs
from orchestrator.packing.layout import blob_path, read_index
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.spec.hashes import sha256_of
from orchestrator.spec.listing import Files

_REPAIR = "Copy it again from where the pack was made. There, `m3deploy pack` also checks and repairs it."
_REPACK = "Run `m3deploy pack` with this profile and lock. Into the same folder, it adds only what is new."


class Pack:
    def __init__(self, folder: Path, loaded: LoadedProfile) -> None:
        self.checkpoints = [checkpoint for checkpoint, _ in contents(loaded).checkpoints]
        self.folder, self._listed = folder, read_index(folder)

    def require_files(self, files: Files, what: str) -> None:
        """Name every file that is missing or has the wrong size, before a byte is sent."""
        self._require_listed(files, what)
        if findings := list(self._size_findings(files)):
            raise Refusal(*findings)

    def image(self, reference: str, architecture: str) -> ImageBlobs:
        fix = f"Run `m3deploy pack` with --arch {architecture}. Into the same folder, it adds only that."
        wrong_cpu = Finding(
            "cpu-architecture", f"{self.folder} holds no {architecture} build of {reference}", fix
        )

        def read(kind: str, digest: str) -> bytes:
            if blob_path(digest) not in self._listed:
                raise Refusal(wrong_cpu)
            return self._read_blob(digest)

        self._require_listed([blob_path(reference.partition("@")[2])], reference)
        blobs = find_blobs(reference, architecture, read)
        if blobs is None:
            raise Refusal(wrong_cpu._replace(fix="Pin an image or an index for this CPU."))
        self.require_files(blobs.files, reference)
        return blobs

    def damage(self, path: str, how: str = "does not have the pinned hash") -> Finding:
        return Finding("bad-pack", f"{self.folder / path} {how}", _REPAIR)

    def unreadable(self, path: str, error: OSError) -> Finding:
        is_missing = isinstance(error, FileNotFoundError)
        return self.damage(path, "is missing" if is_missing else f"cannot be read: {error.strerror}")

    def _require_listed(self, paths: Iterable[str], what: str) -> None:
        if not self._listed.issuperset(paths):
            raise Refusal(Finding("bad-pack", f"{self.folder} was not packed with {what}", _REPACK))

    def _size_findings(self, files: Files) -> Iterator[Finding]:
        for path, (size, _) in files.items():
            try:
                if (found := (self.folder / path).stat().st_size) != size:
                    yield self.damage(path, f"has {found:,} bytes, and not the pinned {size:,}")
            except OSError as error:
                yield self.unreadable(path, error)

    def _read_blob(self, digest: str) -> bytes:
        path = blob_path(digest)
        try:
            content = (self.folder / path).read_bytes()
        except OSError as error:
            raise Refusal(self.unreadable(path, error)) from None
        if sha256_of(content) != digest:
            raise Refusal(self.damage(path))
        return content
