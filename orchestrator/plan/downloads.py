"""What the nodes need for one deployment and did not need for another."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from orchestrator.resolve.deployment import Deployment
from orchestrator.spec.staging import CheckpointSpec

Kind = Literal["weights", "image", "packages"]


class PlannedDownload(NamedTuple):
    kind: Kind
    name: str
    hosts: list[str]
    bytes_each: int | None


def new_downloads(before: Deployment | None, after: Deployment | None) -> list[PlannedDownload]:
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


def _software(deployment: Deployment) -> dict[tuple[Kind, str], set[str]]:
    hosts: dict[tuple[Kind, str], set[str]] = defaultdict(set)
    for host, server in deployment.servers():
        if server["container"]:
            hosts["image", server["container"]["image"]].add(host)
        if server["virtualenv"]:
            hosts["packages", json.dumps(server["virtualenv"], sort_keys=True)].add(host)
    return hosts


def _fetched(deployment: Deployment) -> tuple[list[CheckpointSpec], set[str]]:
    """The checkpoints that are downloaded, and the hosts that hold them."""
    checkpoints = [found for found in deployment.spec["staging"]["checkpoints"] if found["managed"]]
    return checkpoints, {host for host, server in deployment.servers() if server["role"] == "engine"}


def _weights(before: Deployment | None, after: Deployment) -> Iterator[PlannedDownload]:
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
