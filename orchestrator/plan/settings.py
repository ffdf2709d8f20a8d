"""How the settings of two releases differ, pool by pool."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from orchestrator.plan.differences import Difference, differences
from orchestrator.plan.names import ranges
from orchestrator.plan.replicas import Snapshot
from orchestrator.spec.deployment import DeploymentSpec, PoolSpec, engine_pools, pool_names


class PoolPair(NamedTuple):
    """One of a release's pools, and what it was in the release before."""

    name: str
    before: PoolSpec | None
    after: PoolSpec
    # None for a new pool, also if it took replicas from one that remains. `before` is then that one.
    name_before: str | None
    # For its keys. Empty where the deployment has only one pool.
    prefix: str


def pool_pairs(before: DeploymentSpec | None, after: DeploymentSpec) -> list[PoolPair]:
    """Match old pools to new. One under a new name is known by its replicas, or by being the only one."""
    old, new = engine_pools(before) if before else {}, engine_pools(after)
    was_in = pool_names(before) if before else {}
    pairs = []
    for name, pool in new.items():
        sources = [was_in.get(replica["name"]) for replica in after["replicas"] if replica["pool"] == name]
        guesses = [name, *sources, *(old if len(old) == len(new) == 1 else ())]
        earlier = next((guess for guess in guesses if guess in old), None)
        prefix = f"pools.{name}." if len(new) > 1 else ""
        name_before = None if earlier != name and earlier in new else earlier
        pairs.append(PoolPair(name, old[earlier] if earlier else None, pool, name_before, prefix))
    return pairs


def without_pool(key: str) -> str:
    return re.sub(r"^pools\.[^.]+\.", "", key)


def setting_differences(before: Snapshot, after: Snapshot) -> list[Difference]:
    found = differences(before.spec["settings"], after.spec["settings"])
    names = [", ".join(engine_pools(side.spec)) for side in (before, after)]
    found += [Difference("pools", *names)] if names[0] != names[1] else []
    pairs = pool_pairs(before.spec, after.spec)
    for pair in pairs:
        found += [
            difference._replace(key=pair.prefix + difference.key)
            for difference in _of_pool(pair, before.spec, after.spec)
        ]
    found.sort(key=lambda change: (without_pool(change.key).startswith("locked "), change.key))
    # A listed node on which nothing runs is no change to the list.
    was, now = _engine_hosts(before), _engine_hosts(after)
    if was != now and before.spec["members"].keys() != after.spec["members"].keys():
        found.append(Difference("nodes", was, now))
    return found


def _engine_hosts(side: Snapshot) -> str:
    return ", ".join(ranges({server.host for server in side.servers if server.spec["role"] == "engine"}))


def _of_pool(pair: PoolPair, before: DeploymentSpec, after: DeploymentSpec) -> Iterator[Difference]:
    if pair.before is None:
        # It takes requests from the pools that run.
        yield from [Difference("share", None, pair.after["share"])] if "share" in pair.after else []
        return
    changes = differences(pair.before["settings"], pair.after["settings"])
    yield from (change for change in changes if pair.name_before or change.key != "replicas")
    if not any(change.key.startswith(("model.", "serving.speculative")) for change in changes):
        yield from differences(_pins(pair.before), _pins(pair.after))
    was, now = _nodes(before, pair.name_before), _nodes(after, pair.name)
    if pair.prefix and was != now:
        yield Difference("nodes", was or None, now)


def _nodes(spec: DeploymentSpec, pool: str | None) -> str:
    return ", ".join(
        ranges({host for replica in spec["replicas"] if replica["pool"] == pool for host in replica["hosts"]})
    )


def _pins(pool: PoolSpec) -> dict[str, Any]:
    return {
        f"locked {checkpoint['role']} revision": checkpoint["revision"] for checkpoint in pool["checkpoints"]
    }


def recorded_differences(before: DeploymentSpec, after: DeploymentSpec) -> list[Difference]:
    """The differences in what the nodes keep and act on, which can change while no setting does."""

    def dotted(spec: Mapping[str, Any], prefix: str, *parts: str) -> dict[str, Any]:
        return {f"{prefix}{part}.{key}": value for part in parts for key, value in (spec[part] or {}).items()}

    found = differences(*(dotted(spec, "", "secrets", "gateway") for spec in (before, after)))
    for pair in pool_pairs(before, after):
        if pair.before:
            found += differences(
                *(dotted(side, pair.prefix, "probe", "rollout") for side in (pair.before, pair.after))
            )
    return found
