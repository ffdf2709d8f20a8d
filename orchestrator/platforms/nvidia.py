from orchestrator import catalog
from orchestrator.platforms.base import (
    LOOPBACK,
    RDMA_DEVICES,
    Share,
    listed,
    plain_container,
    rank_interfaces,
)
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.spec.server import Container

DEVICE_VARIABLES: tuple[str, ...] = ("CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES")


def container(loaded: LoadedProfile, image: str, share: Share) -> Container:
    return plain_container(image) | {
        "gpus": [str(device) for device in share.devices],
        "devices_if_present": _device_files(loaded, share) + ([RDMA_DEVICES] if share.spans_nodes else []),
        "cap_add": ["IPC_LOCK", "SYS_NICE"],
        "ulimits": {"memlock": -1, "stack": 64 << 20},
    }


def _device_files(loaded: LoadedProfile, share: Share) -> list[str]:
    """Devices that Docker itself knows of outlast `systemctl daemon-reload`; those of NVIDIA's hook do not.

    A file's number need not be its GPU's index, so they can be named only for a server that has them all.
    """
    usual = catalog.accelerators()[loaded.profile.hardware.accelerator].devices_per_node
    if len(share.devices) < max(usual, loaded.profile.hardware.devices_per_node or 0):
        return []
    return [f"/dev/nvidia{suffix}" for suffix in ("ctl", "-uvm", "-uvm-tools", *share.devices)]


def env(loaded: LoadedProfile, share: Share) -> dict[str, str]:
    interfaces = rank_interfaces(share, "NCCL")
    if not share.spans_nodes:
        # DeepEP's ranks meet through NVSHMEM.
        interfaces["NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME"] = LOOPBACK
    if loaded.profile.engine.runtime == "docker":
        return interfaces
    # nvidia-smi counts by bus; CUDA, unless told, by speed.
    return {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": listed(share.devices)} | interfaces
