"""The difference between two deployments, as data. `views` puts it into words."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from orchestrator.plan.differences import Difference, differences, server_differences
from orchestrator.plan.downloads import PlannedDownload, new_downloads
from orchestrator.plan.names import listed, ranges
from orchestrator.plan.replicas import Role, wanted
from orchestrator.plan.swaps import batches, outages, paired
from orchestrator.resolve.deployment import Deployment
from orchestrator.spec.server import ServerSpec

Action = Literal["create", "restart", "remove", "keep"]

# Parts of deployment.json that the nodes keep and act on, and which can change while no setting does.
_RECORDED = ("probe", "rollout", "secrets", "gateway")


class Drift(NamedTuple):
    """Something that was changed on a node, behind the profile's back."""

    host: str
    server: str
    replica: str
    what: str


class KeyCounts(NamedTuple):
    """What happens to the clients' keys."""

    come: int
    go: int
    stay: int


class Replica(NamedTuple):
    name: str
    role: str
    # The head comes first.
    hosts: list[str]
    devices: frozenset[tuple[str, int]]
    action: Action
    differences: list[Difference]


class ReplicaGroup(NamedTuple):
    """Replicas to which the same thing happens."""

    action: Action
    role: str
    replicas: list[Replica]
    differences: list[Difference]
    # Why they restart, where the spec does not say.
    reason: str | None

    @property
    def hosts(self) -> list[str]:
        return sorted({host for replica in self.replicas for host in replica.hosts})


@dataclass(frozen=True)
class Changes:
    before: Deployment | None
    after: Deployment | None
    settings: list[Difference]
    # Every replica of either side, as the specs alone decide. `entries` adds `restarts`.
    replicas: list[Replica]
    downloads: list[PlannedDownload]
    # Of weights, over all nodes. None if unknown.
    fetch_bytes: int | None
    drift: list[Drift] = field(default_factory=list)
    # Replica -> why it restarts although its spec may be the same.
    restarts: dict[str, str] = field(default_factory=dict)
    # Changes that restart nothing.
    reloads: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # What could go wrong for clients, or could not be undone.
    risks: list[str] = field(default_factory=list)
    # The roles of which a replica is stopped while no other serves.
    outages: set[Role] = field(default_factory=set)
    keys: KeyCounts | None = None
    # Whether every gateway is on an excluded node.
    lacks_gateways: bool = False
    # No node was asked, so some may hold what `downloads` lists.
    is_offline: bool = False

    @property
    def name(self) -> str:
        deployment = self.after or self.before
        return deployment.name if deployment else ""

    @property
    def entries(self) -> list[ReplicaGroup]:
        """Equal replicas as one entry. Those that are left alone have the action `keep`."""
        drifted = {drift.replica for drift in self.drift}
        entries: dict[str, ReplicaGroup] = {}
        for replica in self.replicas:
            reason = self.restarts.get(replica.name) or ("drift" if replica.name in drifted else None)
            action = "restart" if reason and replica.action == "keep" else replica.action
            shape = (len(replica.hosts), len(replica.devices)) if action == "create" else None
            key = json.dumps([action, replica.role, shape, reason, replica.differences], sort_keys=True)
            entry = entries.setdefault(
                key, ReplicaGroup(action, replica.role, [], replica.differences, reason)
            )
            entry.replicas.append(replica)
        order = ("create", "restart", "remove", "keep")
        return sorted(entries.values(), key=lambda entry: (order.index(entry.action), entry.role))

    @property
    def changed(self) -> bool:
        creates = any(replica.action == "create" for replica in self.replicas)
        return creates or bool(self.settings or self.fetch_bytes) or not self.only_creates

    @property
    def only_creates(self) -> bool:
        """Whether everything that runs now is left as it is."""
        disturbs = any(replica.action in ("restart", "remove") for replica in self.replicas)
        return not (disturbs or self.drift or self.restarts or self.reloads)


def compare(before: Deployment | None, after: Deployment | None) -> Changes:
    downloads = new_downloads(before, after)
    sizes = [(d.bytes_each, len(d.hosts)) for d in downloads if d.kind == "weights"]
    known = [size * hosts for size, hosts in sizes if size is not None]
    return Changes(
        before=before,
        after=after,
        settings=_settings(before, after) if before and after else [],
        replicas=list(_replicas(before, after)),
        downloads=downloads,
        fetch_bytes=sum(known) if len(known) == len(sizes) else None,
        outages=_outages(before, after) if before and after else set(),
    )


def _outages(before: Deployment, after: Deployment) -> set[Role]:
    """As they would be if every replica of `before` were serving."""
    old, new = wanted(before), wanted(after)
    kept = {name for name in old.keys() & new.keys() if old[name].same_as(new[name])}
    leaving, coming = ([it for name, it in side.items() if name not in kept] for side in (old, new))
    swaps = paired(leaving, coming)
    serving = {name: replica.role for name, replica in old.items()}
    return outages(list(batches(swaps, serving, (), after.spec["rollout"]["max_unavailable"])), serving)


def _settings(before: Deployment, after: Deployment) -> list[Difference]:
    found = differences(before.spec["settings"], after.spec["settings"])
    if not any(change.key.startswith(("model.", "serving.speculative")) for change in found):
        found += differences(_pins(before), _pins(after))
    shared = before.hosts.keys() & after.hosts.keys()
    found += per_node({h: _fabric(before, h) for h in shared}, {h: _fabric(after, h) for h in shared})
    if before.hosts.keys() != after.hosts.keys():
        found.append(Difference("nodes", *(", ".join(ranges(side.hosts)) for side in (before, after))))
    if not found and before.hosts == after.hosts:
        found = differences(_recorded(before), _recorded(after))
    return found


def per_node(before: dict[str, dict[str, Any]], after: dict[str, dict[str, Any]]) -> list[Difference]:
    """Differences between each host's settings, with one line for hosts that change alike."""
    hosts: dict[Difference, list[str]] = defaultdict(list)
    for host in sorted(before.keys() & after.keys()):
        for change in differences(before[host], after[host]):
            hosts[change].append(host)
    return [
        change._replace(key=f"{change.key} of {listed(ranges(names))}") for change, names in hosts.items()
    ]


def _fabric(deployment: Deployment, host: str) -> dict[str, Any]:
    spec = deployment.hosts[host]
    return {"fabric_address": spec["fabric_address"], "fabric_interface": spec["fabric_interface"]}


def _pins(deployment: Deployment) -> dict[str, Any]:
    checkpoints = deployment.spec["staging"]["checkpoints"]
    return {f"locked {checkpoint['role']} revision": checkpoint["revision"] for checkpoint in checkpoints}


def _recorded(deployment: Deployment) -> dict[str, Any]:
    spec: dict[str, Any] = dict(deployment.spec)
    return {f"{part}.{key}": value for part in _RECORDED for key, value in (spec[part] or {}).items()}


def _servers(deployment: Deployment | None) -> dict[str, dict[tuple[str, str], ServerSpec]]:
    servers: dict[str, dict[tuple[str, str], ServerSpec]] = defaultdict(dict)
    for host, server in deployment.servers() if deployment else ():
        servers[server["replica"]][host, server["name"]] = server
    return dict(servers)


def _replicas(before: Deployment | None, after: Deployment | None) -> Iterator[Replica]:
    was, will = _servers(before), _servers(after)
    for name in sorted(was.keys() | will.keys()):
        old, new = was.get(name, {}), will.get(name, {})
        action: Action = "create" if not old else "remove" if not new else "keep" if old == new else "restart"
        servers = new or old
        role = "gateway" if any(server["role"] == "gateway" for server in servers.values()) else "engine"
        devices = frozenset((host, n) for (host, _), server in servers.items() for n in server["devices"])
        found = _replica_differences(after.name, old, new) if after and action == "restart" else []
        yield Replica(name, role, _hosts(servers), devices, action, found)


def _hosts(servers: dict[tuple[str, str], ServerSpec]) -> list[str]:
    ranks = {host: server["group"]["rank"] for (host, _), server in servers.items() if server["group"]}
    return sorted({host for host, _ in servers}, key=lambda host: (ranks.get(host, 0), host))


def _replica_differences(
    deployment: str, old: dict[tuple[str, str], ServerSpec], new: dict[tuple[str, str], ServerSpec]
) -> list[Difference]:
    found = []
    if _hosts(old) != _hosts(new):
        found.append(Difference("nodes", ", ".join(_hosts(old)), ", ".join(_hosts(new))))
    guarded = [any(server["role"] == "guard" for server in side.values()) or None for side in (old, new)]
    if guarded[0] != guarded[1]:
        found.append(Difference("behind the gateway", *guarded))
    for key in sorted(old.keys() & new.keys()):
        found += server_differences(deployment, old[key], new[key])
    return list({json.dumps(change, sort_keys=True): change for change in found}.values())
