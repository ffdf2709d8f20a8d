from orchestrator.platforms.base import RDMA_DEVICES, Share, plain_container, rank_interfaces, renumbered
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.spec.server import Container

DEVICE_VARIABLES: tuple[str, ...] = ("MLU_VISIBLE_DEVICES",)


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
    return {"MLU_VISIBLE_DEVICES": renumbered(loaded, share)} | rank_interfaces(share, "CNCL")
