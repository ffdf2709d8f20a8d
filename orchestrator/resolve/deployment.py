"""A profile with every decision made."""

from collections.abc import Iterator
from typing import NamedTuple

from orchestrator.spec.deployment import DeploymentSpec, HostSpec
from orchestrator.spec.server import ServerSpec


class Deployment(NamedTuple):
    spec: DeploymentSpec
    hosts: dict[str, HostSpec]

    @property
    def name(self) -> str:
        return self.spec["name"]

    def servers(self) -> Iterator[tuple[str, ServerSpec]]:
        """Each server with its host."""
        return ((host, server) for host, spec in self.hosts.items() for server in spec["servers"])
