"""What preflight holds the nodes to."""

import re

from orchestrator import catalog, platforms
from orchestrator.engines import engine
from orchestrator.engines.flags import is_before
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.spec.requirements import Requirements


def requirements(loaded: LoadedProfile) -> Requirements:
    profile = loaded.profile
    accelerator, platform = catalog.accelerator(loaded), platforms.platform_of(loaded)
    needs = Requirements(
        accelerator=accelerator.id,
        vendor=platform.vendor,
        imex=platform.needs_imex(loaded),
        memory_wait_seconds=profile.rollout.memory_wait_seconds,
        names=accelerator.names,
        architecture=accelerator.architecture,
        cpu_architecture=accelerator.cpu_arch,
        devices_per_node=accelerator.devices_per_node,
        memory_mib=accelerator.memory_mib,
        memory_fraction=engine(profile.engine.name).memory_fraction(loaded),
        tensor_parallel=profile.parallel.tensor,
        expert_parallel=profile.parallel.expert,
        host_mib_per_device=_host_mib_per_device(loaded),
        cuda=_cuda(loaded) if platform.vendor["runs_cuda"] else None,
        min_driver=profile.preflight.min_driver,
        tool_timeout_seconds=profile.preflight.tool_timeout_seconds,
        waive=dict(profile.waive),
    )
    if accelerator.unified_memory:
        needs["unified_memory"] = True
    if accelerator.id not in catalog.accelerators():
        needs["is_described"] = True
    return needs


def _host_mib_per_device(loaded: LoadedProfile) -> int:
    profile = loaded.profile
    if not platforms.platform_of(loaded).has_devices:
        model = catalog.model(loaded)
        weights_bytes = (model.weights_bytes if model else profile.model.weights_bytes) or 0
        return weights_bytes // (profile.parallel.tensor * profile.parallel.pipeline) >> 20
    offloaded = str(profile.engine.args.get("cpu-offload-gb", 0))
    return int(float(offloaded) * 1024) if re.fullmatch(r"\d{1,6}(\.\d+)?", offloaded) else 0


def _cuda(loaded: LoadedProfile) -> str | None:
    chosen = loaded.profile.engine
    build = (
        (chosen.image or "").partition("@")[0] if chosen.runtime != "process" else " ".join(chosen.packages)
    )
    if match := re.search(r"[-+:.]cu(1\d)(\d?)\b", build):
        return f"{match[1]}.{match[2] or 0}"
    return None if is_before(chosen.version, engine(chosen.name).FIRST_FOR_CUDA_13) else "13.0"
