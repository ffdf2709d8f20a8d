from orchestrator.platforms.base import (
    RDMA_DEVICES,
    Overhead,
    Platform,
    Share,
    plain_container,
    rank_interfaces,
    renumbered,
)
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.spec.server import Container
from orchestrator.spec.vendor import USUAL


def container(loaded: LoadedProfile, image: str, share: Share) -> Container:
    # The vendor's own command is privileged. These are the files that its Kubernetes device plugin passes.
    channels = [f"/dev/cambricon_ipcm{device}" for device in share.devices]
    return plain_container(image) | {
        "keep_entrypoint": True,
        "devices": [*(f"/dev/cambricon_dev{device}" for device in share.devices), "/dev/cambricon_ctl"],
        "devices_if_present": channels + ([RDMA_DEVICES] if share.spans_nodes else []),
        "ulimits": {"memlock": -1},
        "shm_bytes": 64 << 30,
    }


def env(loaded: LoadedProfile, share: Share) -> dict[str, str]:
    return {"MLU_VISIBLE_DEVICES": renumbered(share)} | rank_interfaces(share, "CNCL")


PLATFORM = Platform(
    container=container,
    env=env,
    vendor=USUAL
    | {"reader": "cambricon", "package": "Cambricon's driver", "control_device": "/dev/cambricon_ctl"},
    overhead=Overhead(context_gib=0.5, collective_gib=0.5),
    device_variables=("MLU_VISIBLE_DEVICES",),
    kubernetes_resource="cambricon.com/mlu",
    port_prefix="VLLM_MLU_",
)
