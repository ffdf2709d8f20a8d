"""A made-up vendor, as its module under platforms/."""

from orchestrator.platforms.base import Overhead, Platform, listed, plain_container
from orchestrator.spec.vendor import USUAL


def container(loaded, image, share):
    return plain_container(image) | {"devices": [f"/dev/acme{device}" for device in share.devices]}


PLATFORM = Platform(
    container=container,
    env=lambda loaded, share: {"ACME_DEVICES": listed(share.devices)},
    vendor=USUAL | {"reader": "acme_smi", "package": "Acme's driver", "idle_mib": 6000, "recent_driver": "3"},
    overhead=Overhead(driver_mib=6000),
    device_variables=("ACME_DEVICES",),
    kubernetes_resource="acme.example/chip",
)
