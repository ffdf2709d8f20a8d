"""Everything that a live plan rests on."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from orchestrator.plan.changes import KeyCounts
from orchestrator.plan.fleet import Fleet
from orchestrator.plan.replicas import DeployedServer, Replica
from orchestrator.spec.deployment import DeploymentSpec
from orchestrator.spec.record import Drain
from orchestrator.spec.staging import Missing, needs


class SecretChanges(NamedTuple):
    # For each secret's file, the hosts that hold another value.
    changed: dict[str, list[str]]
    # What changes, in words.
    news: list[str]
    # The secrets that are not set here.
    uncompared: list[str]
    keys: KeyCounts | None
    # The names of the keys that this change revokes, and of those that it lists but has no value for.
    revoking: Collection[str] = ()
    still_revoked: Collection[str] = ()


class Survey(NamedTuple):
    fleet: Fleet
    # The release that the nodes run.
    current: DeploymentSpec | None
    # What each listed host has yet to stage.
    missing: dict[str, Missing]
    secrets: SecretChanges
    excluded: Collection[str]
    # By host and server, what the last proven version would need before it could start again.
    way_back: dict[str, dict[str, list[str]]]
    # Remembered hosts on which another deployment of this name runs.
    strangers: Collection[str]
    # The removed hosts that `apply --forget` gives up.
    forgotten: Collection[str] = ()
    # With --pool, the other pools' replicas, which are left as they are.
    spared: Collection[str] = ()
    # Those that are not among `excluded` are being resumed.
    drained: Mapping[str, Drain] = {}

    def new_secrets(self, server: DeployedServer) -> set[str]:
        """The secrets that a running server has read, and that have or will get another value."""
        changing = (
            file for file in server.spec["secrets"] if server.host in self.secrets.changed.get(file, ())
        )
        return {*self.fleet.of(server)["stale_secrets"], *changing}

    def lacks_to_start(self, earlier: Replica) -> list[str]:
        """What a last proven replica will still lack once the new release has been staged."""
        return [
            f"{part} on {host}"
            for host, _, server in earlier.servers
            for part in self.way_back.get(host, {}).get(server["name"], [])
            if host not in self.missing or part not in needs(server, self.missing[host])
        ]
