"""What a rollout's steps change, as data. `views` puts it into words."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from orchestrator.plan.differences import Difference, differences, replica_differences
from orchestrator.plan.downloads import PlannedDownload, new_downloads
from orchestrator.plan.names import listed, ranges
from orchestrator.plan.replicas import Replica, Snapshot
from orchestrator.plan.settings import recorded_differences, setting_differences
from orchestrator.plan.steps import Steps
from orchestrator.plan.swaps import Swap
from orchestrator.spec.deployment import engine_pools, pool_names

Action = Literal["create", "restart", "remove", "keep"]
ACTIONS: tuple[Action, ...] = ("create", "restart", "remove", "keep")
# Whose processes start or stop. With "sidecar", the replica's engine runs on.
ChangeKind = Literal["engine", "gateway", "sidecar"]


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


class ReplicaGroup(NamedTuple):
    """Replicas to which the same thing happens."""

    action: Action
    kind: ChangeKind
    replicas: list[Replica]
    differences: list[Difference]
    # Why they restart, where the spec does not say.
    reason: str | None = None
    # None in a deployment of one pool.
    pool: str | None = None

    @property
    def hosts(self) -> list[str]:
        return sorted({host for replica in self.replicas for host in replica.hosts})


@dataclass(frozen=True)
class Changes:
    before: Snapshot | None
    after: Snapshot | None
    steps: Steps
    settings: list[Difference]
    # Every replica of either side. Those that no step stops or starts have the action `keep`.
    groups: list[ReplicaGroup]
    downloads: list[PlannedDownload]
    # Of weights, over all nodes. None if unknown.
    fetch_bytes: int | None
    drift: list[Drift] = field(default_factory=list)
    # Changes that restart nothing: to the gateways' routes, and others.
    reroutes: list[str] = field(default_factory=list)
    reloads: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # What could go wrong for clients, or could not be undone.
    risks: list[str] = field(default_factory=list)
    keys: KeyCounts | None = None
    # Whether every gateway is on an excluded node.
    lacks_gateways: bool = False
    # No node was asked, so some may hold what `downloads` lists.
    is_offline: bool = False

    @property
    def name(self) -> str:
        side = self.after or self.before
        return side.spec["name"] if side else ""

    @property
    def without_restart(self) -> list[str]:
        return [*self.reloads, *self.reroutes]

    @property
    def changed(self) -> bool:
        return bool(self.steps.batches or self.settings or self.fetch_bytes) or not self.only_creates

    @property
    def only_creates(self) -> bool:
        """Whether everything that runs now is left as it is."""
        return not (any(swap.old for swap in self.steps.swaps) or self.drift or self.without_restart)

    def count(self, kind: ChangeKind, *actions: Action) -> int:
        """How many replicas have one of these actions, of this kind."""
        matching = (group for group in self.groups if group.kind == kind and group.action in actions)
        return sum(len(group.replicas) for group in matching)


def changes_of(
    before: Snapshot | None, after: Snapshot | None, steps: Steps, reasons: Mapping[str, str] = {}
) -> Changes:
    """Describe the steps that lead from `before` to `after`. `reasons` is by replica."""
    downloads = new_downloads(before, after)
    weights = [download for download in downloads if download.kind == "weights"]
    sizes = [each.bytes_each * len(each.hosts) for each in weights if each.bytes_each is not None]
    return Changes(
        before=before,
        after=after,
        steps=steps,
        settings=_settings(before, after, steps) if before and after else [],
        groups=_merged(_fates(after, steps, reasons), _pools_to_name(before, after)),
        downloads=downloads,
        fetch_bytes=sum(sizes) if len(sizes) == len(weights) else None,
    )


def _fates(after: Snapshot | None, steps: Steps, reasons: Mapping[str, str]) -> Iterator[ReplicaGroup]:
    """What happens to each replica, as a group of one."""
    deployment = after.spec["name"] if after else ""
    for swap in steps.swaps:
        for name in swap.names:
            fate = _fate(deployment, swap, name, reasons.get(name))
            yield fate
            # A gateway that gets a meter serves on, and counts among those that are kept.
            if fate.kind == "sidecar" and fate.replicas[0].is_gateway:
                yield ReplicaGroup("keep", "gateway", fate.replicas, [])
    swapped = {name for swap in steps.swaps for name in swap.names}
    for replica in after.replicas.values() if after else ():
        if replica.name not in swapped:
            yield ReplicaGroup("keep", replica.role, [replica], [])


def _fate(deployment: str, swap: Swap, name: str, reason: str | None) -> ReplicaGroup:
    old = [replica for replica in swap.old if replica.name == name]
    new = [replica for replica in swap.new if replica.name == name]
    if not new:
        return ReplicaGroup("remove", old[0].role, old, [], reason)
    if not old:
        return ReplicaGroup("create", new[0].role, new, [], reason)
    if old[0].ids | new[0].ids <= swap.keeps:
        return ReplicaGroup("keep", new[0].role, new, [])
    found = replica_differences(deployment, old[0], new[0])
    # To clients, a gateway whose meter stops is a gateway that restarts.
    if not new[0].core.ids <= swap.keeps or (new[0].is_gateway and swap.interrupts):
        return ReplicaGroup("restart", new[0].role, new, found, reason)
    action: Action = "remove" if not new[0].has_sidecars else "restart" if old[0].has_sidecars else "create"
    return ReplicaGroup(action, "sidecar", new, found, reason)


def _merged(fates: Iterator[ReplicaGroup], pools: Mapping[str, str]) -> list[ReplicaGroup]:
    """One group for the replicas that fare alike."""
    groups: dict[str, ReplicaGroup] = {}
    for fate in sorted(fates, key=lambda fate: fate.replicas[0].name):
        (replica,) = fate.replicas
        shape = (len(replica.hosts), replica.device_count) if fate.action == "create" else None
        pool = pools.get(replica.name)
        key = json.dumps([fate.action, fate.kind, pool, shape, fate.reason, fate.differences], sort_keys=True)
        groups.setdefault(key, fate._replace(replicas=[], pool=pool)).replicas.append(replica)
    return sorted(groups.values(), key=lambda group: (ACTIONS.index(group.action), group.kind))


def _settings(before: Snapshot, after: Snapshot, steps: Steps) -> list[Difference]:
    found = setting_differences(before, after)
    return found if found or steps.batches else recorded_differences(before.spec, after.spec)


def _pools_to_name(before: Snapshot | None, after: Snapshot | None) -> dict[str, str]:
    """The pool of each replica, unless the deployment has only one."""
    specs = [side.spec for side in (before, after) if side]
    if all(len(engine_pools(spec)) == 1 for spec in specs):
        return {}
    return {replica: pool for spec in specs for replica, pool in pool_names(spec).items()}


def per_node(before: dict[str, dict[str, Any]], after: dict[str, dict[str, Any]]) -> list[Difference]:
    """Differences between each host's settings, with one line for hosts that change alike."""
    hosts: dict[Difference, list[str]] = defaultdict(list)
    for host in sorted(before.keys() & after.keys()):
        for change in differences(before[host], after[host]):
            hosts[change].append(host)
    return [
        change._replace(key=f"{change.key} of {listed(ranges(names))}") for change, names in hosts.items()
    ]
