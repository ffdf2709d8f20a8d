"""A profile with every decision made."""

from collections.abc import Iterator
from typing import NamedTuple

from orchestrator.findings import Finding, Refusal
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.spec.deployment import DeploymentSpec, HostSpec, ReplicaSpec
from orchestrator.spec.digest import digest
from orchestrator.spec.server import ServerSpec, runtime_of


class Deployment(NamedTuple):
    spec: DeploymentSpec
    hosts: dict[str, HostSpec]

    @property
    def name(self) -> str:
        return self.spec["name"]

    @property
    def pool_hosts(self) -> dict[str, list[str]]:
        pools = self.spec["pools"]
        return {
            pool: sorted({host for replica in self.replicas_of(pool) for host in replica["hosts"]})
            for pool in pools
        }

    def replicas_of(self, pool: str) -> list[ReplicaSpec]:
        return [replica for replica in self.spec["replicas"] if replica["pool"] == pool]

    def servers(self) -> Iterator[tuple[str, ServerSpec]]:
        """Each server with its host."""
        return ((host, server) for host, spec in self.hosts.items() for server in spec["servers"])


class Side(NamedTuple):
    """One of the profiles that are compared, with its deployment."""

    loaded: LoadedProfile
    deployment: Deployment


def released(document: DeploymentSpec, hosts: dict[str, HostSpec]) -> Deployment:
    """Name the release by a digest of what runs. Logins and memory estimates are no part of it."""
    for host in hosts.values():
        _require_one_runtime(host)
    pools = {
        name: {key: value for key, value in pool.items() if not key.startswith("estimated_")}
        for name, pool in document["pools"].items()
    }
    what_runs = {**document, "release": "", "members": None, "pools": pools}
    return Deployment({**document, "release": digest([what_runs, list(map(digest, hosts.values()))])}, hosts)


def _require_one_runtime(host: HostSpec) -> None:
    if len({runtime_of(server["container"]).name for server in host["servers"] if server["container"]}) > 1:
        message = "this node would run some containers under Docker and others under Podman"
        fix = "Give its pools the same engine.runtime, and change them together, without --pool."
        raise Refusal(Finding("invalid-value", message, fix, node=host["host"]))
