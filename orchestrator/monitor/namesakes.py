"""Telling deployments of one name apart, so that no command touches another's servers."""

from collections.abc import Collection, Mapping

from orchestrator.findings import Finding, Refusal
from orchestrator.plan.names import listed, ranges
from orchestrator.spec.record import Record

Records = Mapping[str, Record | None]


def strangers(records: Records, listed_hosts: Collection[str]) -> list[str]:
    """The hosts that are deployed, but not as part of the deployment on the first deployed listed host."""
    deployed = {host: record for host, record in records.items() if record and _is_deployed(record)}
    ours = sorted(deployed.keys() & set(listed_hosts))[:1]
    others = deployed.keys() - set(ours)
    for host in ours:
        kin = sorted(other for other in others if _are_one(host, deployed[host], other, deployed[other]))
        ours += kin
        others -= set(kin)
    return sorted(others)


def refuse_strangers(name: str, records: Records, listed_hosts: Collection[str]) -> None:
    if not (others := strangers(records, listed_hosts)):
        return
    ours = [
        host for host, record in records.items() if record and _is_deployed(record) and host not in others
    ]
    message = f"the {name} on {listed(ranges(others))} is another deployment than "
    message += f"the one on {listed(ranges(ours))}" if ours else "this profile's"
    fix = (
        "If a node is listed by mistake, take it out, and give each deployment a name of its own. "
        "If what runs on a node is left over, remove it with `m3deploy destroy PROFILE --node HOST`."
    )
    raise Refusal(Finding("name-clash", message, fix))


def _is_deployed(record: Record) -> bool:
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
