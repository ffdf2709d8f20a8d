"""What --target chooses between. Only the chosen one's code is imported."""

from orchestrator.findings import Finding
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.render.scheduled import without_nodes
from orchestrator.resolve.deployment import Deployment


def as_seen_by(target: str, loaded: LoadedProfile) -> LoadedProfile:
    """Only the bundle goes to the profile's nodes. Elsewhere a scheduler picks them."""
    return loaded if target == "ansible" else without_nodes(loaded)


def require_safe(target: str, loaded: LoadedProfile) -> list[Finding]:
    """Refuse what the rules allow on nodes, but not on this target. Returns the target's warnings."""
    if target == "kubernetes":
        from orchestrator.checks.kubernetes import require_safe_in_cluster

        return require_safe_in_cluster(loaded)
    if target == "slurm":
        from orchestrator.checks.slurm import require_safe_in_jobs

        require_safe_in_jobs(loaded)
    return []


def rendered(target: str, loaded: LoadedProfile, deployment: Deployment) -> dict[str, str]:
    if target == "kubernetes":
        from orchestrator.render.kubernetes import manifests

        return manifests(loaded, deployment)
    if target == "slurm":
        from orchestrator.render.slurm import job_files

        return job_files(loaded, deployment)
    from orchestrator.render.bundle import render_bundle

    return render_bundle(deployment, loaded.profile.ssh)
