"""Which nodes a command visits: those that the profile lists, and those that the nodes remember."""

from collections.abc import Collection, Iterable, Mapping

from orchestrator.findings import Finding, Refusal, closest
from orchestrator.monitor.aliases import refuse_aliases
from orchestrator.monitor.namesakes import refuse_strangers, strangers
from orchestrator.node.state import identity, stored
from orchestrator.node.state.identity import Introduction
from orchestrator.plan.history import up_to_date
from orchestrator.profile.hosts import HostError, expand
from orchestrator.remote.cluster import Cluster
from orchestrator.spec.deployment import Address


def host_names(entries: Iterable[str], option: str) -> set[str]:
    try:
        return {target.name for entry in entries for target in expand(entry)}
    except HostError as error:
        raise Refusal(Finding("invalid-value", f"{option}: {error.message}", error.fix)) from None


def connect(cluster: Cluster, only: Collection[str] | None = None) -> None:
    """Log in to the listed nodes and to those that they remember, or else to `only` these."""
    listed = {
        host: member
        for host, member in cluster.deployment.spec["members"].items()
        if only is None or host in only
    }
    met = _meet(cluster, listed, {})
    refuse_strangers(
        cluster.deployment.name, {host: introduction["record"] for host, introduction in met.items()}, listed
    )
    while only is None and (new := _remembered(cluster, met)):
        met = _meet(cluster, new, met)
        for host in strangers({host: introduction["record"] for host, introduction in met.items()}, listed):
            cluster.leave_alone(host)
            del met[host]
    if only is None:
        _refuse_unknown_exclusions(cluster)
    if not cluster.addresses.keys() - cluster.excluded:
        raise Refusal(Finding("no-nodes", "every node is excluded", "Leave at least one in."))
    for host, finding in cluster.unreachable.items():
        if host not in cluster.deployment.hosts:
            fix = "Add --exclude HOST to go on without it, or `apply --forget HOST` if it is gone for good."
            message = f"{finding.message}; it is no longer listed, but has not been cleaned"
            cluster.reword_unreachable(host, message, fix)


def _meet(
    cluster: Cluster, new: Mapping[str, Address], earlier: Mapping[str, Introduction]
) -> dict[str, Introduction]:
    cluster.connect(new)
    # A node that cannot read its record says so again, to the command that needs it.
    answers, _ = cluster.gather(
        identity.introduce.given(), [host for host in cluster.hosts if host in new], 20
    )
    met = {**earlier, **answers}
    refuse_aliases(
        {host: introduction["machine"] for host, introduction in met.items()}, cluster.deployment.hosts
    )
    return met


def _remembered(cluster: Cluster, met: Mapping[str, Introduction]) -> dict[str, Address]:
    """The members that have not been visited yet."""
    records = up_to_date([record for introduction in met.values() if (record := introduction["record"])])
    return {
        host: address
        for record in records
        for host, address in record["members"].items()
        if host not in cluster.addresses and host not in cluster.strangers
    }


def _refuse_unknown_exclusions(cluster: Cluster) -> None:
    if unknown := cluster.excluded - cluster.addresses.keys():
        unknown = unknown.difference(*cluster.gather(stored.past_members.given())[0].values())
    for host in sorted(unknown):
        guess = closest(host, cluster.addresses)
        fix = f"Did you mean {guess}?" if guess else "Name a node of this deployment."
        raise Refusal(Finding("invalid-value", f"--exclude {host} names no node of this deployment", fix))
