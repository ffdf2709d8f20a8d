from orchestrator.platforms.base import (
    Overhead,
    Platform,
    Share,
    plain_container,
    rank_interfaces,
    read_only,
    renumbered,
)
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.spec.placeholders import FABRIC_ADDRESS
from orchestrator.spec.server import Container
from orchestrator.spec.vendor import USUAL

_CONTROL_DEVICES = ["/dev/davinci_manager", "/dev/devmm_svm", "/dev/hisi_hdc"]
_DRIVER = [
    "/usr/local/dcmi",
    "/usr/local/bin/npu-smi",
    "/usr/local/Ascend/driver/lib64",
    "/usr/local/Ascend/driver/version.info",
    "/usr/local/Ascend/driver/tools/hccn_tool",
    "/etc/ascend_install.info",
]
# Ranks finish loading many minutes apart, and the early ones must wait.
_PATIENCE = {
    "HCCL_CONNECT_TIMEOUT": "7200",
    "ASCEND_CONNECT_TIMEOUT": "10000",
    "ASCEND_TRANSFER_TIMEOUT": "10000",
}


def container(loaded: LoadedProfile, image: str, share: Share) -> Container:
    return plain_container(image) | {
        # It sets up CANN's environment.
        "keep_entrypoint": True,
        "devices": [f"/dev/davinci{device}" for device in share.devices] + _CONTROL_DEVICES,
        "mounts": read_only(_DRIVER),
        "shm_bytes": 100 << 30,
    }


def env(loaded: LoadedProfile, share: Share) -> dict[str, str]:
    always = {"ASCEND_RT_VISIBLE_DEVICES": renumbered(share)} | rank_interfaces(share, "HCCL", "TP")
    if not share.spans_nodes:
        return always
    return always | {"HCCL_IF_IP": FABRIC_ADDRESS} | _PATIENCE


PLATFORM = Platform(
    container=container,
    env=env,
    vendor=USUAL
    | {
        "reader": "ascend",
        "package": "the Ascend driver (HDK)",
        "control_device": "/dev/davinci_manager",
        "idle_mib": 3500,
        "counts_ecc": False,
        "network": "hccn",
        # Older drivers are reported to work with releases that name 26.0.RC1.
        "recent_driver": "26.0",
    },
    overhead=Overhead(driver_mib=3400, collective_gib=0.4),
    device_variables=("ASCEND_RT_VISIBLE_DEVICES", "ASCEND_VISIBLE_DEVICES"),
    kubernetes_resource="huawei.com/Ascend910",
    port_prefix="VLLM_ASCEND_",
    has_fp8_cache=False,
)
