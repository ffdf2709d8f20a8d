import re

from orchestrator import catalog
from orchestrator.platforms.base import (
    LOOPBACK,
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
from orchestrator.spec.vendor import IMEX_CHANNELS, USUAL

_DEVICE_VARIABLES = ("CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES")


def container(loaded: LoadedProfile, image: str, share: Share) -> Container:
    rdma = [RDMA_DEVICES] if share.spans_nodes or share.moves_cache else []
    made: Container = plain_container(image) | {
        "gpus": [str(device) for device in share.devices],
        "devices": _imex_channels(loaded) if share.spans_nodes and needs_imex(loaded) else [],
        "devices_if_present": _device_files(loaded, share) + rdma,
        "cap_add": ["IPC_LOCK", "SYS_NICE"],
        "ulimits": {"memlock": -1, "stack": 64 << 20},
    }
    if settings := _runtime_settings(loaded):
        made["env"] = settings
    return made


def _runtime_settings(loaded: LoadedProfile) -> dict[str, str]:
    """The variables that NVIDIA's runtime reads before the launch script runs. Never a secret."""
    return {
        variable: value
        for variable, value in sorted(loaded.profile.engine.env.items())
        if variable.startswith("NVIDIA_") and variable not in _DEVICE_VARIABLES and isinstance(value, str)
    }


def needs_imex(loaded: LoadedProfile) -> bool:
    """Whether a replica needs IMEX: on a rack that NVLink joins, NCCL fails across nodes without it."""
    is_turned_off = loaded.profile.engine.env.get("NCCL_MNNVL_ENABLE") == "0"
    return catalog.accelerator(loaded).nvlink_across_nodes and not is_turned_off


def _imex_channels(loaded: LoadedProfile) -> list[str]:
    """The IMEX channels that the profile names, or the first: the others may be other tenants'."""
    numbers = re.findall(r"[0-9]+", _runtime_settings(loaded).get("NVIDIA_IMEX_CHANNELS", ""))
    return [f"{IMEX_CHANNELS}/channel{number}" for number in numbers or ["0"]]


def _device_files(loaded: LoadedProfile, share: Share) -> list[str]:
    """Devices that Docker itself knows of outlast `systemctl daemon-reload`; those of NVIDIA's hook do not.

    A file's number need not be its GPU's index, so they can be named only for a server that has them all.
    Under Podman, CDI names them.
    """
    stated = catalog.accelerator(loaded)
    usual = catalog.accelerators().get(stated.id, stated)
    has_all = len(share.devices) >= max(usual.devices_per_node, stated.devices_per_node)
    if not has_all or loaded.profile.engine.runtime == "podman":
        return []
    return [f"/dev/nvidia{suffix}" for suffix in ("ctl", "-uvm", "-uvm-tools", *share.devices)]


def env(loaded: LoadedProfile, share: Share) -> dict[str, str]:
    interfaces = rank_interfaces(share, "NCCL")
    if not share.spans_nodes:
        # DeepEP's ranks meet through NVSHMEM.
        interfaces["NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME"] = LOOPBACK
    if share.in_container:
        return interfaces
    # nvidia-smi counts by bus; CUDA, unless told, by speed.
    return {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": listed(share.devices)} | interfaces


PLATFORM = Platform(
    container=container,
    env=env,
    vendor=USUAL
    | {
        "reader": "nvidia",
        "package": "NVIDIA's driver",
        "control_device": "/dev/nvidiactl",
        "runs_cuda": True,
    },
    overhead=Overhead(driver_mib=600, context_gib=0.5, collective_gib=0.5, graphs_gib=1.0),
    device_variables=_DEVICE_VARIABLES,
    widening_variables=tuple(
        f"NVIDIA_{name}"
        for name in ("MIG_CONFIG_DEVICES", "MIG_MONITOR_DEVICES", "GDS", "MOFED", "NVSWITCH", "GDRCOPY")
    ),
    # NVIDIA's images ask for every GPU of the node unless told otherwise.
    env_without_devices={"NVIDIA_VISIBLE_DEVICES": "void"},
    kubernetes_resource="nvidia.com/gpu",
    slurm_variable="CUDA_VISIBLE_DEVICES",
    apptainer_options=("--nv",),
    needs_imex=needs_imex,
    has_connector=True,
)
