"""Where the hubs serve a checkpoint's files."""

from __future__ import annotations

from urllib.parse import quote, urlencode

from orchestrator.spec.staging import CheckpointSpec


def file_url(checkpoint: CheckpointSpec, path: str) -> str:
    revision = checkpoint["revision"] or ""
    if checkpoint["hub"] == "modelscope":
        query = urlencode({"Revision": revision, "FilePath": path})
        return f"{checkpoint['endpoint']}/api/v1/models/{checkpoint['repo']}/repo?{query}"
    return f"{checkpoint['endpoint']}/{checkpoint['repo']}/resolve/{quote(revision, safe='')}/{quote(path)}"


def sample_url(checkpoint: CheckpointSpec) -> str:
    """The address of a file which the checkpoint is sure to have."""
    files = checkpoint["files"] or {}
    return file_url(checkpoint, "config.json" if "config.json" in files or not files else min(files))
