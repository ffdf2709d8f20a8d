from orchestrator.platforms.base import (
    RDMA_DEVICES,
    Overhead,
    Platform,
    Share,
    listed,
    plain_container,
    rank_interfaces,
)
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.spec.server import Container
from orchestrator.spec.vendor import USUAL


def container(loaded: LoadedProfile, image: str, share: Share) -> Container:
    return plain_container(image) | {
        "devices": ["/dev/kfd", "/dev/dri"],
        "devices_if_present": [RDMA_DEVICES] if share.spans_nodes else [],
        "group_add": ["video"],
        "cap_add": ["SYS_PTRACE"],
        "security_opt": ["seccomp=unconfined"],
        "ulimits": {"memlock": -1} if share.spans_nodes else {},
        "shm_bytes": 16 << 30,
    }


def env(loaded: LoadedProfile, share: Share) -> dict[str, str]:
    # /dev/dri shows a container every GPU, so it counts them as a process does, and as preflight's reader.
    return {"HIP_VISIBLE_DEVICES": listed(share.devices)} | rank_interfaces(share, "NCCL")


PLATFORM = Platform(
    container=container,
    env=env,
    vendor=USUAL
    | {
        "reader": "amd",
        "package": "the amdgpu driver with amd-smi or rocm-smi",
        "control_device": "/dev/kfd",
        "idle_mib": 300,
        "known_by": "architecture",
        # The minimum for today's images is unconfirmed.
        "recent_driver": "6.12",
    },
    overhead=Overhead(context_gib=0.5, collective_gib=0.5, graphs_gib=1.0),
    device_variables=("HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"),
    kubernetes_resource="amd.com/gpu",
    # Apptainer shows all of /dev by itself. Its --rocm would lay the node's libraries over the image's.
    slurm_variable="ROCR_VISIBLE_DEVICES",
)
