"""From facts to findings. Nothing here reads or runs anything."""

from __future__ import annotations

from typing import TYPE_CHECKING, Mapping

from orchestrator.node.preflight.judge import devices, driver, host, peers, privacy, runtime, supplies
from orchestrator.node.preflight.judge.supplies import is_supplied
from orchestrator.node.preflight.judge.verdict import Verdict
from orchestrator.spec.facts import CHECKS

if TYPE_CHECKING:
    from orchestrator.spec.deployment import DeploymentSpec, HostSpec
    from orchestrator.spec.facts import Calls, Facts

__all__ = ["CHECKS", "Verdict", "is_supplied", "judge", "replica_of"]


def replica_of(deployment: DeploymentSpec, name: str) -> list[str]:
    """The hosts of the replica that spans nodes and includes this one, if there is one."""
    spanning = (replica["hosts"] for replica in deployment["replicas"] if len(replica["hosts"]) > 1)
    return next((hosts for hosts in spanning if name in hosts), [])


def judge(
    deployment: DeploymentSpec,
    spec: HostSpec,
    surveys: Mapping[str, Facts],
    calls: Calls | None,
    supplied: bool,
    for_staging: bool = False,
) -> Verdict:
    """`supplied`: some node has the weights or can get them. Staging needs no free device, port or peer."""
    verdict = Verdict(deployment, spec, surveys[spec["host"]])
    if verdict.engines and verdict.vendor["reader"] and devices.check_presence(verdict):
        devices.check_numbers(verdict)
        devices.check_health(verdict)
        devices.check_links(verdict)
        devices.check_imex(verdict)
        driver.check(verdict)
        if not for_staging:
            devices.check_idle(verdict)
    runtime.check(verdict)
    supplies.check(verdict, supplied)
    if verdict.engines:
        host.check_memory(verdict)
        host.check_proxy(verdict)
    if not for_staging:
        host.check_ports(verdict)
    privacy.check(verdict)
    if verdict.spans_nodes and verdict.begin("fabric", "fabric"):
        peers.check_fabric(verdict)
        if not for_staging:
            replica = {name: surveys.get(name) for name in replica_of(deployment, spec["host"])}
            peers.check_peers(verdict, replica, calls)
    return verdict
