"""An image as blobs, found by following hashes from its pinned digest: index, manifest, config, layers."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from orchestrator.findings import Finding, Refusal
from orchestrator.packing.layout import blob_path
from orchestrator.profile.lockfile import DIGEST
from orchestrator.spec.listing import Files

# Gives a "manifests" or "blobs" document by its digest, having checked that.
ReadDocument = Callable[[str, str], bytes]


class ImageBlobs(NamedTuple):
    """One processor's build of an image."""

    manifest: str
    media_type: str
    config: str
    layers: list[str]
    # The manifest, the config and the layers, by their paths in a pack.
    files: Files

    def archive_index(self) -> dict[str, bytes]:
        """The files that make the blobs an archive for `docker load`, under either image store."""
        size = self.files[blob_path(self.manifest)][0]
        manifest = {"mediaType": self.media_type, "digest": self.manifest, "size": size}
        layers = [blob_path(layer) for layer in self.layers]
        documents = {
            "oci-layout": {"imageLayoutVersion": "1.0.0"},
            "index.json": {"schemaVersion": 2, "manifests": [manifest]},
            "manifest.json": [{"Config": blob_path(self.config), "Layers": layers}],
        }
        return {path: json.dumps(document).encode() for path, document in documents.items()}


def find_blobs(reference: str, architecture: str, read: ReadDocument) -> ImageBlobs | None:
    """List an image's blobs. None if the image has no build for Linux on that processor."""
    try:
        return _follow(reference.partition("@")[2], architecture, read)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        message = f"{reference} has no manifest of the OCI or Docker 2 format"
        fix = "Push the image again with a current Docker, and run `m3deploy lock --update`."
        raise Refusal(Finding("bad-listing", message, fix, detail=repr(error))) from None


def _follow(digest: str, architecture: str, read: ReadDocument) -> ImageBlobs | None:
    content = read("manifests", digest)
    manifest = json.loads(content)
    if "manifests" in manifest:
        builds = [
            build for build in manifest["manifests"] if _runs_on(build.get("platform", {}), architecture)
        ]
        # The lowest variant runs on every processor of its kind.
        plainest = min(builds, key=lambda build: build["platform"].get("variant", ""), default=None)
        return _follow(_digest(plainest), architecture, read) if plainest else None
    config = _digest(manifest["config"])
    if not _runs_on(json.loads(read("blobs", config)), architecture):
        return None
    sizes = {_digest(blob): int(blob["size"]) for blob in (manifest["config"], *manifest["layers"])}
    return ImageBlobs(
        manifest=digest,
        media_type=manifest.get("mediaType", "application/vnd.oci.image.manifest.v1+json"),
        config=config,
        layers=[_digest(layer) for layer in manifest["layers"]],
        files={blob_path(blob): (size, blob) for blob, size in (sizes | {digest: len(content)}).items()},
    )


def _runs_on(platform: dict[str, Any], architecture: str) -> bool:
    return (platform.get("os"), platform.get("architecture")) == ("linux", architecture)


def _digest(descriptor: dict[str, Any]) -> str:
    """A descriptor's digest, checked, since it becomes a path."""
    if not DIGEST.fullmatch(descriptor["digest"]):
        raise ValueError(f"{descriptor['digest']!r} is not a digest")
    return str(descriptor["digest"])
