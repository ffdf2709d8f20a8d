"""What keeps a profile from running under Slurm, or from being as safe there as under `apply`."""

import re
from collections.abc import Iterator

from orchestrator.checks.scheduled import key_in_log, names_gateway, unchecked_folders
from orchestrator.findings import Finding, Refusal, waived
from orchestrator.platforms import platform_of
from orchestrator.profile.loaded import LoadedProfile, naming_pools
from orchestrator.profile.pins import weights_origins
from orchestrator.profile.schema.slurm import Slurm, time_seconds
from orchestrator.resolve.checkpoints import pin_findings, pinned_image, weights_key
from orchestrator.spec.placeholders import FABRIC_ADDRESS
from orchestrator.spec.slurm import DRAIN_DELAY_SECONDS

# A job's name, shape and signals are m3deploy's. sbatch takes any start of an option's name for the whole.
_OWNED = (
    "job-name",
    "nodes",
    "ntasks-per-node",
    "ntasks-per-gpu",
    "signal",
    "array",
    "wrap",
    "batch",
    "wait",
)
# Slurm looks at time limits twice a minute, and the helper has to start.
_SPARE_SECONDS = 60
_LONGEST_WARNING_SECONDS = 65535


def require_safe_in_jobs(loaded: LoadedProfile) -> None:
    """Refuse what the jobs would drop, leave open or leave unpinned."""
    by_pool = {
        pool.pool: [*_unsupported(pool), *_bad_directives(pool), *waived(_risks(pool), pool.profile.waive)]
        for pool in loaded.pools
    }
    unpinned = [finding._replace(severity="error") for finding in pin_findings(loaded)]
    if errors := [finding for finding in [*naming_pools(by_pool), *unpinned] if finding.severity == "error"]:
        raise Refusal(*errors)


def job_image(loaded: LoadedProfile) -> str | None:
    """The image that Apptainer runs, or None for a plain environment."""
    engine, container = loaded.profile.engine, (loaded.profile.slurm or Slurm()).container
    if container == "none" or (container is None and engine.runtime == "process"):
        return None
    return pinned_image(loaded, engine.image or "")


def warning_seconds(loaded: LoadedProfile) -> int:
    """How long before its time limit a job starts to drain."""
    rollout = loaded.profile.rollout
    return DRAIN_DELAY_SECONDS + rollout.drain_seconds + rollout.stop_seconds + _SPARE_SECONDS


def _unsupported(loaded: LoadedProfile) -> Iterator[Finding]:
    """Report what a job cannot do. No waiver applies."""
    profile, image, platform = loaded.profile, job_image(loaded), platform_of(loaded)

    def refused(key: str, message: str, fix: str = "Remove it.") -> Finding:
        return loaded.finding("slurm-unsupported", key, message, fix)

    if names_gateway(loaded):
        message = "no gateway runs under Slurm, so its TLS, keys and routes would not apply"
        yield refused("gateway", message, "Set `gateway: null`.")
    if profile.share is not None:
        yield refused("share", "no gateway runs under Slurm, so nothing would divide the requests")
    if profile.role != "serve":
        yield refused("role", f"nothing under Slurm would pair a {profile.role} job with its counterpart")
    if profile.serving.bind not in (FABRIC_ADDRESS, "0.0.0.0", "127.0.0.1"):
        message = f"Slurm chooses the node, which need not have the address {profile.serving.bind}"
        yield refused("serving.bind", message, "Remove it, and name slurm.fabric_interface.")
    if platform.has_devices and not platform.slurm_variable:
        message = "Slurm has no standard way to tell a job which of this vendor's devices it has"
        yield refused("hardware.accelerator", message, "Use `m3deploy apply`, or Kubernetes.")
    for role, origin in weights_origins(loaded).items():
        if origin.source:
            message = "staging for Slurm does not copy weights from a node's folder"
            yield refused(f"{weights_key(role)}.source", message, "Name a shared folder, as in model.path.")
    if image is not None and (profile.engine.runtime == "process" or image.startswith("sha256:")):
        message = "Apptainer pulls its image from a registry, and this engine has no image in one"
        yield refused("engine.image", message, "Use an image in a registry, or `slurm.container: none`.")
    if image is None and any(mount.target not in (None, mount.source) for mount in profile.engine.mounts):
        yield refused("engine.mounts", "with no container, a folder cannot be shown at another path")
    limit, warning = time_seconds((profile.slurm or Slurm()).time or "0"), warning_seconds(loaded)
    if warning >= (limit or _LONGEST_WARNING_SECONDS) or warning > _LONGEST_WARNING_SECONDS:
        message = f"a job needs {warning} s to drain and stop, and cannot be warned that long before its end"
        yield refused("slurm.time", message, "Raise slurm.time, or lower rollout.drain_seconds.")


def _bad_directives(loaded: LoadedProfile) -> Iterator[Finding]:
    for name in (loaded.profile.slurm or Slurm()).directives:
        if not re.fullmatch(r"[a-z][a-z0-9-]+", name):
            message = f"{name!r} is neither a key of slurm nor a directive's name"
            fix = "Write sbatch's long option without its leading dashes, such as cpus-per-task."
            yield loaded.finding("invalid-value", ("slurm", name), message, fix)
        elif any(owned.startswith(name) for owned in _OWNED):
            message = f"--{name} would change the job's name, shape or signals, which m3deploy sets"
            fix = "Remove it. `parallel` decides a job's nodes, and `replicas` the number of jobs."
            yield loaded.finding("flag-owned", ("slurm", name), message, fix)


def _risks(loaded: LoadedProfile) -> Iterator[Finding]:
    if not loaded.profile.serving.api_key:
        message = "other accounts of the cluster reach the engine, even on loopback, and it asks for no key"
        yield loaded.finding(
            "exposed-without-key", "serving.api_key", message, "Set serving.api_key: {env: NAME}."
        )
    yield from key_in_log(loaded)
    yield from unchecked_folders(loaded)
