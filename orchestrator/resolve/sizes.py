"""How large a download is, as far as it can be known offline."""

from orchestrator import catalog
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.spec.staging import CheckpointSpec


def download_bytes(loaded: LoadedProfile, checkpoint: CheckpointSpec) -> int | None:
    """The lock's figure, else the profile's or the catalog's."""
    given = loaded.profile.model.weights_bytes if checkpoint["role"] == "model" else None
    return checkpoint["total_bytes"] or given or catalog.repository_bytes(checkpoint["repo"] or "")
