"""From facts to findings. Nothing here reads or runs anything."""

from __future__ import annotations

from typing import TYPE_CHECKING, Mapping

from orchestrator.node.preflight.judge import devices, driver, host, peers, privacy, runtime, supplies
from orchestrator.node.preflight.judge.supplies import is_supplied
from orchestrator.node.preflight.judge.verdict import Verdict
from orchestrator.spec.deployment import partner_hosts, pool_names

if TYPE_CHECKING:
    from orchestrator.spec.deployment import DeploymentSpec, HostSpec
    from orchestrator.spec.facts import Calls, Facts

__all__ = ["Verdict", "check_devices", "is_supplied", "judge", "partners_of", "peers_of"]


def _replica_hosts(deployment: DeploymentSpec, host: HostSpec) -> list[str]:
    """The hosts of the replica that spans nodes and includes one of these servers, if there is one."""
    names = {server["replica"] for server in host["servers"] if server["group"]}
    return next((replica["hosts"] for replica in deployment["replicas"] if replica["name"] in names), [])


def partners_of(
    deployment: DeploymentSpec, spec: HostSpec, surveys: Mapping[str, Mapping[str, Facts]]
) -> dict[str, Facts | None]:
    """The facts of each host that moves caches with these servers. `surveys` is by host, then by pool."""
    pool = _pool(deployment, spec)
    partners = partner_hosts(deployment, pool, spec["host"])
    return {name: surveys.get(name, {}).get(other) for name, other in partners.items()}


def peers_of(
    deployment: DeploymentSpec, spec: HostSpec, surveys: Mapping[str, Mapping[str, Facts]]
) -> dict[str, Facts]:
    """The facts of this host, and of each that it has to reach: its replica's, and the other role's."""
    pool = _pool(deployment, spec)
    replica = {
        name: surveys.get(name, {}).get(pool) for name in _replica_hosts(deployment, spec) or [spec["host"]]
    }
    return {
        name: facts for name, facts in {**partners_of(deployment, spec, surveys), **replica}.items() if facts
    }


def judge(
    deployment: DeploymentSpec,
    spec: HostSpec,
    surveys: Mapping[str, Facts],
    calls: Calls | None,
    supplied: bool,
    for_staging: bool = False,
    whole: HostSpec | None = None,
) -> Verdict:
    """Judge one pool's part of a host. Staging needs no free device, port or peer.

    `supplied`: some node has the pool's weights or can get them. `whole`: the host with all its pools.
    """
    verdict = Verdict(deployment, spec, surveys[spec["host"]])
    check_devices(verdict, for_staging)
    runtime.check(verdict)
    supplies.check(verdict, supplied)
    if verdict.engines:
        host.check_memory(verdict, whole or spec)
        host.check_proxy(verdict)
    if not for_staging:
        host.check_ports(verdict)
        runtime.check_reboot(verdict)
    privacy.check(verdict)
    has_partners = partner_hosts(deployment, _pool(deployment, spec), spec["host"])
    if (verdict.spans_nodes or has_partners) and verdict.begin("fabric", "fabric"):
        peers.check_fabric(verdict)
        if verdict.spans_nodes and not for_staging:
            replica = {name: surveys.get(name) for name in _replica_hosts(deployment, spec)}
            peers.check_peers(verdict, replica, calls)
    return verdict


def check_devices(verdict: Verdict, for_staging: bool = False) -> None:
    if verdict.engines and verdict.vendor["reader"] and devices.check_presence(verdict):
        devices.check_numbers(verdict)
        devices.check_health(verdict)
        devices.check_links(verdict)
        devices.check_imex(verdict)
        driver.check(verdict)
        if not for_staging:
            devices.check_idle(verdict)


def _pool(deployment: DeploymentSpec, spec: HostSpec) -> str:
    """The pool of one pool's part of a host."""
    return pool_names(deployment)[spec["servers"][0]["replica"]]
