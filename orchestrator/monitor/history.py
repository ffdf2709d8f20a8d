"""The history and the earlier releases, as the nodes keep them."""

from typing import NamedTuple

from orchestrator.findings import Finding, Refusal
from orchestrator.node.state import lock, record, stored
from orchestrator.plan.fleet import Fleet
from orchestrator.plan.history import merged
from orchestrator.plan.names import listed, ranges
from orchestrator.remote.cluster import Cluster
from orchestrator.resolve.deployment import Deployment
from orchestrator.spec.record import KEEPING_RELEASE, HistoryEntry


class History(NamedTuple):
    history: list[HistoryEntry]
    # Who is changing the deployment now.
    in_progress: str | None


def read_history(cluster: Cluster) -> tuple[History, list[Finding]]:
    """The history, and a warning for each node that could not be read."""
    records, failures = cluster.gather(record.read_own.given())
    holders, _ = cluster.gather(lock.holder.given(), list(records))
    failures += cluster.unreachable.values()
    if not records:
        raise Refusal(*failures)
    holder = next((lock.described(holding) for holding in holders.values() if holding), None)
    warnings = [failure._replace(severity="warning") for failure in failures]
    return History(merged([kept for kept in records.values() if kept]), holder), warnings


def not_deployed(cluster: Cluster) -> Refusal:
    message = f"{cluster.deployment.name} is not deployed on these nodes"
    return Refusal(
        Finding("not-deployed", message, "Run `m3deploy apply`, or check the profile's name and nodes.")
    )


def rollback_target(fleet: Fleet, generation: int | None) -> HistoryEntry:
    """The release to return to, by default the last before today's. Asked twice, it goes further back."""
    applied = [entry for entry in fleet.history if entry["outcome"] == "applied"]
    if generation is not None:
        if chosen := next((entry for entry in applied if entry["generation"] == generation), None):
            return chosen
        message = f"generation {generation} is not one that was applied and proven"
        raise Refusal(Finding("no-such-release", message, "Choose one from `m3deploy history`."))
    if applied and _is_half_changed(fleet):
        return applied[-1]
    abandoned = {fleet.release}
    for entry in reversed(applied):
        if entry["release"] not in abandoned:
            return entry
        if entry["action"] == "rollback":
            abandoned.add(entry["replaces"])
    raise Refusal(Finding("no-such-release", "there is no earlier release", "See `m3deploy history`."))


def _is_half_changed(fleet: Fleet) -> bool:
    """Whether an unfinished change has left its mark. A failed one puts back only what it changed itself."""
    changes = (entry for entry in reversed(fleet.history) if entry["action"] not in KEEPING_RELEASE)
    outcome = next((entry["outcome"] for entry in changes), None)
    return outcome in ("unfinished", "failed") or (outcome == "rolled back" and bool(fleet.mixed))


def find_release(cluster: Cluster, release: str) -> Deployment | None:
    """A release, with the parts of as many hosts as the nodes keep."""
    described = [answer for answer in cluster.call(stored.describe.given(release)).values() if answer]
    hosts = {host["host"]: host for part in described for host in part["hosts"]}
    return Deployment(described[0]["deployment"], dict(sorted(hosts.items()))) if described else None


def stored_release(cluster: Cluster, release: str, whole: bool = True) -> Deployment:
    found = find_release(cluster, release)
    if found is None:
        message = f"the nodes no longer keep release {release[:8]}"
        raise Refusal(
            Finding("no-such-release", message, "Apply its profile, and raise rollout.keep_releases.")
        )
    members = found.spec["members"]
    if whole and (unknown := members.keys() - found.hosts.keys()):
        message = (
            f"no node that was reached keeps what {listed(ranges(unknown))} ran in release {release[:8]}"
        )
        raise Refusal(Finding("no-such-release", message, "Apply that release's profile."))
    # Today's way to reach a node, where there is one.
    members.update({host: cluster.addresses[host] for host in members if host in cluster.addresses})
    return found
