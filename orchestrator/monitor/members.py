"""Which nodes a command visits: those that the profile lists, and those that the nodes remember."""

from collections.abc import Collection, Iterable, Mapping, Set

from orchestrator.findings import Finding, Refusal, closest
from orchestrator.monitor.aliases import refuse_aliases
from orchestrator.monitor.namesakes import refuse_strangers
from orchestrator.node.servers import observe
from orchestrator.node.state import identity, stored
from orchestrator.node.state.identity import Introduction
from orchestrator.plan.history import up_to_date
from orchestrator.profile.hosts import HostError, expand
from orchestrator.remote.cluster import Cluster
from orchestrator.spec.deployment import Address
from orchestrator.spec.namesakes import is_deployed, strangers
from orchestrator.spec.record import Record, drain_text, in_force, latest_drains


def host_names(entries: Iterable[str], option: str) -> set[str]:
    try:
        return {target.name for entry in entries for target in expand(entry)}
    except HostError as error:
        raise Refusal(Finding("invalid-value", f"{option}: {error.message}", error.fix)) from None


def connect(cluster: Cluster, only: Collection[str] | None, with_drained: bool, resuming: Set[str]) -> None:
    """Log in to the listed nodes and to those that they remember, or else to `only` these.

    A drained node is passed over, unless it is `resuming`, or it answers and is wanted `with_drained`.
    """
    listed = {
        host: member
        for host, member in cluster.deployment.spec["members"].items()
        if only is None or host in only
    }
    met = _meet(cluster, listed, {})
    refuse_strangers(cluster.deployment.name, _records(met), listed)
    if only is None:
        met = _meet_the_remembered(cluster, met, listed)
        _refuse_unknown_exclusions(cluster)
    for host in sorted(resuming - cluster.addresses.keys()):
        raise _unknown(cluster, host, host)
    drains = in_force(latest_drains(_records(met).values()))
    cluster.drained = {host: drain for host, drain in drains.items() if host in cluster.addresses}
    for host in cluster.drained.keys() - resuming:
        if not with_drained or host in cluster.unreachable:
            cluster.pass_over(host)
    if changed := [finding for finding in cluster.unreachable.values() if finding.code == "host-key-changed"]:
        raise Refusal(*changed)
    # On new nodes alone, a change would begin a second deployment beside the drained one.
    deployed = {host for host, record in _records(met).items() if record and record["history"]}
    is_all_drained = cluster.drained and not cluster.unreachable and deployed <= cluster.excluded
    if is_all_drained or not cluster.addresses.keys() - cluster.excluded:
        raise no_node_left(cluster)
    _explain_unlisted(cluster)


def _records(met: Mapping[str, Introduction]) -> dict[str, Record | None]:
    return {host: introduction["record"] for host, introduction in met.items()}


def _meet_the_remembered(
    cluster: Cluster, met: dict[str, Introduction], listed: Collection[str]
) -> dict[str, Introduction]:
    """Log in to the members that the records name. One that another deployment has taken is left alone."""
    while new := _remembered(cluster, met):
        met = _meet(cluster, new, met)
        for host in strangers(_records(met), listed):
            cluster.leave_alone(host)
            del met[host]
    for host in _with_servers_of_unknown_owner(cluster, _records(met), listed):
        cluster.leave_alone(host)
        del met[host]
    return met


def _with_servers_of_unknown_owner(
    cluster: Cluster, records: Mapping[str, Record | None], listed: Collection[str]
) -> list[str]:
    """The unlisted hosts that only a `stage` has named, and that have servers whose record is lost.

    Staging starts no server, so nothing says that these are ours.
    """
    deployed = {host: record for host, record in records.items() if record and is_deployed(record)}
    ours = {*listed, *deployed, *(host for record in deployed.values() for host in record["members"])}
    observed, _ = cluster.gather(observe.look.given(), sorted(records.keys() - ours))
    return [host for host, node in observed.items() if node["strays"]]


def _explain_unlisted(cluster: Cluster) -> None:
    """Say why an unreachable node matters although the profile does not list it."""
    for host, finding in cluster.unreachable.items():
        if host not in cluster.deployment.hosts:
            fix = "Add --exclude HOST to go on without it, or `apply --forget HOST` if it is gone for good."
            message = f"{finding.message}; it is no longer listed, but has not been cleaned"
            cluster.reword_unreachable(host, message, fix)


def no_node_left(cluster: Cluster) -> Refusal:
    """The refusal for a command that would have to do without all of its nodes."""
    if not cluster.drained:
        return Refusal(Finding("no-nodes", "every listed node is excluded", "Leave at least one in."))
    why = "; ".join(drain_text(host, drain) for host, drain in cluster.drained.items())
    fix = "Run `m3deploy resume`, or add --resume HOST to `apply`."
    return Refusal(Finding("node-drained", f"no deployed node is left: {why}", fix))


def _meet(
    cluster: Cluster, new: Mapping[str, Address], earlier: Mapping[str, Introduction]
) -> dict[str, Introduction]:
    """Log in to the `new` hosts, and add what each says of itself to what the `earlier` ones have said."""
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
    records = up_to_date([record for record in _records(met).values() if record])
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
        raise _unknown(cluster, host, f"--exclude {host}")


def _unknown(cluster: Cluster, host: str, as_typed: str) -> Refusal:
    guess = closest(host, cluster.addresses)
    fix = f"Did you mean {guess}?" if guess else "Name a node of this deployment."
    return Refusal(Finding("invalid-value", f"{as_typed} names no node of this deployment", fix))
