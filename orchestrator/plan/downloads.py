"""What the nodes need for one deployment and did not need for another."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from orchestrator.plan.replicas import Snapshot
from orchestrator.spec.deployment import pool_of
from orchestrator.spec.staging import CheckpointSpec, Missing

Kind = Literal["weights", "image", "packages"]


class PlannedDownload(NamedTuple):
    kind: Kind
    name: str
    hosts: list[str]
    bytes_each: int | None


def new_downloads(before: Snapshot | None, after: Snapshot | None) -> list[PlannedDownload]:
    if after is None:
        return []
    downloads = list(_weights(before, after))
    had = _software(before) if before else {}
    for key, hosts in _software(after).items():
        if lacking := hosts - had.get(key, set()):
            kind, identity = key
            name = identity if kind == "image" else _engine_with(after, identity)
            downloads.append(PlannedDownload(kind, name, sorted(lacking), None))
    return downloads


def still_lacking(
    downloads: Iterable[PlannedDownload], missing: Mapping[str, Missing]
) -> list[PlannedDownload]:
    """These downloads, each for only the hosts that report something of its kind as missing."""

    def lacks(absent: Missing, kind: Kind) -> bool:
        return bool(
            {"weights": absent["bytes"], "image": absent["images"], "packages": absent["virtualenvs"]}[kind]
        )

    narrowed = (
        each._replace(
            hosts=[host for host in each.hosts if host in missing and lacks(missing[host], each.kind)]
        )
        for each in downloads
    )
    return [download for download in narrowed if download.hosts]


def _software(side: Snapshot) -> dict[tuple[Kind, str], set[str]]:
    hosts: dict[tuple[Kind, str], set[str]] = defaultdict(set)
    for host, _, server in side.servers:
        if server["container"]:
            hosts["image", server["container"]["image"]].add(host)
        if server["virtualenv"]:
            hosts["packages", json.dumps(server["virtualenv"], sort_keys=True)].add(host)
    return hosts


def _engine_with(side: Snapshot, packages: str) -> str:
    server = next(
        spec for _, _, spec in side.servers if json.dumps(spec["virtualenv"], sort_keys=True) == packages
    )
    pool = pool_of(side.spec, server["replica"])
    return "the router" if pool["role"] == "gateway" else f"{pool['engine']} {pool['engine_version']}"


def _held(side: Snapshot) -> dict[str, list[CheckpointSpec]]:
    """For each host, the checkpoints that are downloaded to it."""
    held: dict[str, dict[str, CheckpointSpec]] = defaultdict(dict)
    for name, pool in side.spec["pools"].items():
        for host in {host for replica in side.in_pool(name) for host in replica.hosts}:
            held[host] |= {
                checkpoint["folder"]: checkpoint
                for checkpoint in pool["checkpoints"]
                if checkpoint["managed"]
            }
    return {host: list(held[host].values()) for host in sorted(held)}


def _weights(before: Snapshot | None, after: Snapshot) -> Iterator[PlannedDownload]:
    """One download for the hosts that lack the same part of a checkpoint."""
    had = _held(before) if before else {}
    hosts: dict[tuple[str, str, int | None], list[str]] = defaultdict(list)
    sizes: dict[tuple[str, ...], int | None] = {}
    for host, checkpoints in _held(after).items():
        old = had.get(host, [])
        for new in checkpoints:
            folders = (new["folder"], *(checkpoint["folder"] for checkpoint in old))
            if folders not in sizes:
                sizes[folders] = _bytes_lacking(new, old)
            if sizes[folders] != 0:
                name = new["source"] or f"{new['repo']}@{(new['revision'] or '')[:12]}"
                hosts[new["folder"], name, sizes[folders]].append(host)
    for (_, name, size), lacking in hosts.items():
        yield PlannedDownload("weights", name, lacking, size)


def _bytes_lacking(new: CheckpointSpec, old: list[CheckpointSpec]) -> int | None:
    """The bytes to fetch for a revision. A file that it shares with an old one is linked, not fetched."""
    if any(new["folder"] == checkpoint["folder"] for checkpoint in old):
        return 0
    if not (old and new["files"]):
        return new["total_bytes"]
    known = {checksum for checkpoint in old for _, checksum in (checkpoint["files"] or {}).values()}
    return sum(length for length, checksum in new["files"].values() if checksum not in known)
