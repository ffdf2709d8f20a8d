"""Where the hubs serve a checkpoint's files."""

from __future__ import annotations

from urllib.parse import quote, urlencode

from orchestrator.spec.staging import CheckpointSpec, config_name


def file_url(checkpoint: CheckpointSpec, path: str) -> str:
    revision = checkpoint["revision"] or ""
    if checkpoint["hub"] == "modelscope":
        query = urlencode({"Revision": revision, "FilePath": path})
        return f"{checkpoint['endpoint']}/api/v1/models/{checkpoint['repo']}/repo?{query}"
    return f"{checkpoint['endpoint']}/{checkpoint['repo']}/resolve/{quote(revision, safe='')}/{quote(path)}"


def sample_url(checkpoint: CheckpointSpec) -> str:
    """The address of a file which the checkpoint is sure to have."""
    files, config = checkpoint["files"] or {}, config_name(checkpoint["role"])
    return file_url(checkpoint, config if config in files or not files else min(files))
