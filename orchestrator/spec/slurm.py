"""What the Slurm jobs of one pool are told: its job.json."""

from __future__ import annotations

from typing import Any, TypedDict

from orchestrator.spec.deployment import PoolSpec, SecretSpec
from orchestrator.spec.network import NetworkSpec
from orchestrator.spec.server import ServerSpec

# The pods' helper, as a package beside the program.
HELPER = "m3helper"
# A launch script finds in these the ports that its job has chosen.
PORT_VARIABLE, RENDEZVOUS_VARIABLE = "M3_PORT", "M3_RENDEZVOUS_PORT"
# Between a job's withdrawing its endpoint and its first look at the engine's requests.
DRAIN_DELAY_SECONDS = 5


class JobSpec(TypedDict):
    deployment: str
    name: str
    # A digest of all that a job runs. Staging keeps a copy by this name, which no later render changes.
    version: str
    replicas: int
    renew: bool
    pool: PoolSpec
    # The servers of one replica, the head first. Their devices and ports only stand for the job's.
    ranks: list[ServerSpec]
    cache_folder: str
    first_port: int
    rendezvous_ports: int
    fabric_interface: str | None
    # The variable in which Slurm lists the job's devices, and those that it may set too and that must go.
    device_variable: str | None
    rival_variables: list[str]
    apptainer_options: list[str]
    helper_settings: dict[str, Any]
    secrets: dict[str, SecretSpec]
    registry_user: str | None
    network: NetworkSpec


def job_name(deployment: str, pool: str) -> str:
    return f"m3deploy.{deployment}.{pool}"
