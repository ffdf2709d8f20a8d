"""What is missing on both Kubernetes and Slurm: a gateway, and the nodes' own checks of the weights."""

from collections.abc import Iterator

from orchestrator import engines
from orchestrator.findings import Finding
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.pins import weights_origins, weights_pin
from orchestrator.resolve.checkpoints import weights_key


def names_gateway(loaded: LoadedProfile) -> bool:
    """Whether the profile asks for a gateway. Pools with roles are given one that it does not name."""
    return bool(loaded.profile.gateway) and loaded.is_set("gateway")


def key_in_log(loaded: LoadedProfile) -> Iterator[Finding]:
    """Report an engine that logs its key. It is an error here, since only `m3deploy logs` masks the key."""
    for finding in engines.engine(loaded.profile.engine.name).limits(loaded):
        if finding.code == "key-in-log":
            message = f"{finding.message}, which all who may read that log would see"
            yield finding._replace(severity="error", message=message, fix="Use SGLang 1.0.1 or later.")


def unchecked_folders(loaded: LoadedProfile) -> Iterator[Finding]:
    """Report each model.path whose hashes are in the lock, since no pod or job compares them."""
    for role, origin in weights_origins(loaded).items():
        if origin.path and weights_pin(loaded, role):
            message = f"the lock holds the hashes of {origin.path}, and this target does not check them"
            fix = "Use a repository, whose download is checked, or waive unchecked-weights."
            yield loaded.finding("unchecked-weights", weights_key(role), message, fix)
