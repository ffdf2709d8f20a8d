from orchestrator.platforms.base import RDMA_DEVICES, Share, listed, plain_container, rank_interfaces
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.spec.server import Container

DEVICE_VARIABLES: tuple[str, ...] = ("HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")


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
    # /dev/dri shows a container every GPU, so it counts them as the node does.
    return {"HIP_VISIBLE_DEVICES": listed(share.devices)} | rank_interfaces(share, "NCCL")
