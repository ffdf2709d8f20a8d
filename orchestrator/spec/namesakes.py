"""Telling deployments of one name apart, by their nodes' records."""

from __future__ import annotations

from typing import Collection, Mapping

from orchestrator.spec.record import Record


def strangers(records: Mapping[str, Record | None], listed_hosts: Collection[str]) -> list[str]:
    """The hosts that run another deployment of this name. Ours is that of the first listed host with one."""
    deployed = {host: record for host, record in records.items() if record and is_deployed(record)}
    ours = sorted(deployed.keys() & set(listed_hosts))[:1]
    others = deployed.keys() - set(ours)
    for host in ours:  # the list grows as the loop runs
        kin = sorted(other for other in others if _are_one(host, deployed[host], other, deployed[other]))
        ours += kin
        others -= set(kin)
    return sorted(others)


def is_deployed(record: Record) -> bool:
    """Whether a change has begun on a node. One that was only staged belongs to no deployment yet."""
    return bool(record["id"] or record["history"] or record["servers"])


def _are_one(host: str, record: Record, other_host: str, other: Record) -> bool:
    """Whether two records are of one deployment: by their ids, or by their members if one has no id."""
    knows, is_known = other_host in record["members"], host in other["members"]
    if record["id"] and other["id"]:
        # Each half may have been deployed while the other was excluded.
        return record["id"] == other["id"] or (knows and is_known)
    if record["id"] or other["id"]:
        return knows if record["id"] else is_known
    return knows or is_known
