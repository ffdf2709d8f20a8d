"""Where a pack's files come from: a hub, through the client that nodes use, and a registry."""

import sys

import requests

from orchestrator.node.staging.hub import CLIENT, MAX_DAMAGED, Hub, HubAccess
from orchestrator.node.staging.parts import Part
from orchestrator.node.staging.progress import JobProgress
from orchestrator.packing.folder import PackFile
from orchestrator.packing.images import ImageBlobs
from orchestrator.packing.layout import blob_path, checkpoint_files
from orchestrator.pinning import huggingface, registry
from orchestrator.pinning.listed import PinError
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.remote import secrets
from orchestrator.resources import node_code
from orchestrator.spec.hashes import sha256_of
from orchestrator.spec.staging import CheckpointSpec

BLOCK_BYTES = 1 << 20
# Connections in a row that bring nothing new.
MAX_SETBACKS = 4


class HubSource:
    def __init__(self, checkpoint: CheckpointSpec, pool: LoadedProfile, progress: JobProgress) -> None:
        token = huggingface.token_for(checkpoint["endpoint"], secrets.value(pool, ("model", "token")))
        access = HubAccess(
            who="this machine",
            place="m3deploy's environment",
            command=lambda: [sys.executable, "-P", "-c", node_code()[CLIENT]],
            # The client inherits this process's proxy and certificates.
            route=lambda: ({}, None),
            token=token or "",
            stall_seconds=pool.profile.storage.stall_seconds,
        )
        self._checkpoint, self._hub = checkpoint, Hub(checkpoint, access, progress)

    def files(self) -> dict[str, PackFile]:
        paths, listed = checkpoint_files(self._checkpoint), self._checkpoint["files"] or {}
        return {
            path: PackFile(*listed[name], name, self._hub.fetch)
            for path, name in zip(paths, listed, strict=True)
        }

    def close(self) -> None:
        self._hub.close()


class RegistrySource:
    def __init__(self, reference: str, pool: LoadedProfile, progress: JobProgress) -> None:
        login = registry.login_for(pool, reference)
        self._repository = registry.Repository(reference, login, pool.profile.network.registries)
        self._progress = progress
        # The indexes, manifests and configs that have been read, by digest.
        self._documents: dict[str, bytes] = {}

    def read(self, kind: str, digest: str) -> bytes:
        if digest not in self._documents:
            accept = {"Accept": ", ".join(registry.MANIFEST_TYPES)}
            content = self._repository.request("GET", f"{kind}/{digest}", accept).content
            if sha256_of(content) != digest:
                raise self._damaged(digest)
            self._documents[digest] = content
        return self._documents[digest]

    def files(self, build: ImageBlobs) -> dict[str, PackFile]:
        """A build's blobs, and the documents that lead to it from the pinned digest."""
        sizes = {digest: size for size, digest in build.files.values()}
        sizes |= {digest: len(content) for digest, content in self._documents.items()}
        return {
            blob_path(digest): PackFile(size, digest, digest, self._fetch) for digest, size in sizes.items()
        }

    def close(self) -> None:
        self._repository.close()

    def _fetch(self, part: Part) -> None:
        for _ in range(MAX_DAMAGED):
            if part.checksum in self._documents:
                part.write(self._documents[part.checksum][part.have :], "registry")
            self._download(part)
            if part.settle():
                return
        raise self._damaged(part.checksum)

    def _download(self, part: Part) -> None:
        furthest, setbacks = part.have, 0
        while not part.is_full:
            said = self._continue(part)
            setbacks = 0 if part.have > furthest else setbacks + 1
            furthest = max(furthest, part.have)
            if setbacks == MAX_SETBACKS:
                message = f"{self._repository.host} keeps breaking off {part.name}"
                fix = "Run the command again later: it resumes where it stopped."
                raise PinError("registry-unreachable", message, fix, detail=said)
            self._progress.pause(setbacks)

    def _continue(self, part: Part) -> str | None:
        """Ask once for the rest of a blob. Returns what broke the connection, if anything did."""
        headers = {"Range": f"bytes={part.have}-"} if part.have else {}
        with self._repository.request("GET", f"blobs/{part.checksum}", headers, stream=True) as response:
            if response.status_code != 206:
                part.discard()
            try:
                for block in response.iter_content(BLOCK_BYTES):
                    part.write(block, "registry")
                    if part.overran:
                        break
            except requests.RequestException as error:
                return str(error)
        return None

    def _damaged(self, digest: str) -> PinError:
        message = f"{self._repository.host} sends {digest} with another hash"
        return PinError("corrupt-download", message, "Try again. If it lasts, suspect a mirror or proxy.")
