"""What the nodes need for one deployment and did not need for another."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from orchestrator.plan.replicas import Snapshot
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
            name = identity if kind == "image" else f"{after.spec['engine']} {after.spec['engine_version']}"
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


def _fetched(side: Snapshot) -> tuple[list[CheckpointSpec], set[str]]:
    """The checkpoints that are downloaded, and the hosts that hold them."""
    checkpoints = [found for found in side.spec["staging"]["checkpoints"] if found["managed"]]
    return checkpoints, {host for host, _, server in side.servers if server["role"] == "engine"}


def _weights(before: Snapshot | None, after: Snapshot) -> Iterator[PlannedDownload]:
    old, old_hosts = _fetched(before) if before else ([], set())
    new, hosts = _fetched(after)
    # A file that two revisions share is linked, not fetched.
    known = {checksum for checkpoint in old for _, checksum in (checkpoint["files"] or {}).values()}
    for checkpoint in new:
        name = checkpoint["source"] or f"{checkpoint['repo']}@{(checkpoint['revision'] or '')[:12]}"
        size = checkpoint["total_bytes"]
        if hosts - old_hosts:
            yield PlannedDownload("weights", name, sorted(hosts - old_hosts), size)
        if checkpoint["files"]:
            size = sum(length for length, checksum in checkpoint["files"].values() if checksum not in known)
        if hosts & old_hosts and size != 0 and all(checkpoint["folder"] != was["folder"] for was in old):
            yield PlannedDownload("weights", name, sorted(hosts & old_hosts), size)
