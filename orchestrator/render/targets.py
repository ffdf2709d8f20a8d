"""What --target chooses between. Only the chosen one's code is imported."""

from orchestrator.profile.loaded import LoadedProfile
from orchestrator.resolve.deployment import Deployment


def require_safe(target: str, loaded: LoadedProfile) -> None:
    """Refuse what the rules allow on nodes, but not on this target."""
    if target == "kubernetes":
        from orchestrator.checks.kubernetes import require_safe_in_cluster

        require_safe_in_cluster(loaded)


def rendered(target: str, loaded: LoadedProfile, deployment: Deployment) -> dict[str, str]:
    if target == "kubernetes":
        from orchestrator.render.kubernetes import manifests

        return manifests(loaded, deployment)
    from orchestrator.render.bundle import render_bundle

    return render_bundle(deployment, loaded.profile.ssh)
