"""What `rollback` needs of a node that is cleaned: its part of each release, and its gateway's CA.

The first few listed nodes keep those for the others.
"""

from collections.abc import Collection

from orchestrator.monitor.history import find_release
from orchestrator.node.gateway import authority
from orchestrator.node.state import stored
from orchestrator.node.state.stored import Release
from orchestrator.plan.fleet import Fleet
from orchestrator.plan.remarks import keeper_of, without_authority
from orchestrator.rollout.change import Change
from orchestrator.spec.deployment import releases_to_keep
from orchestrator.spec.record import kept_releases

KEEPERS = 3


def copy_releases(change: Change, fleet: Fleet, leaving: Collection[str] = ()) -> None:
    """Give each keeper every node's part of this release and of those to which `rollback` can lead."""
    cluster = change.cluster
    target = change.deployment
    earlier = kept_releases(fleet.history, releases_to_keep(target.spec))
    wanted = {target.spec["release"], *earlier}
    staying = [host for host in change.hosts if host not in leaving]
    known = cluster.call(stored.whole_releases.given(), staying[:KEEPERS])
    lacking = {host: sorted(wanted.difference(releases)) for host, releases in known.items()}
    copies = {
        release: Release(deployment=found.spec, hosts=list(found.hosts.values()))
        for release in sorted(set().union(*lacking.values()))
        if (found := target if release == target.spec["release"] else find_release(cluster, release))
    }
    cluster.call(
        {
            host: stored.keep_copies.given([copies[release] for release in releases if release in copies])
            for host, releases in lacking.items()
            if releases
        }
    )


def save_authorities(change: Change, fleet: Fleet, leaving: list[str]) -> None:
    """Move the CAs off the nodes that are about to be cleaned."""
    nodes = {host: fleet.observed[host] for host in leaving}
    holders = [host for host, node in nodes.items() if node["has_authority"] or node["kept_authorities"]]
    found = change.cluster.call(authority.hand_over.given(), holders, timeout_seconds=360)
    # A host's own is newer than what another keeps of it.
    authorities = {host: files for own in found.values() for host, files in own.items()}
    authorities |= {host: own[host] for host, own in found.items() if host in own}
    if authorities:
        change.cluster.call(authority.keep.given(authorities), change.hosts[:KEEPERS])


def restore_authorities(change: Change, fleet: Fleet) -> None:
    """Give a gateway that returns to a node the CA that it had there, which its clients trust."""
    for host in without_authority(change.deployment, fleet):
        if keeper := keeper_of(host, fleet):
            kept = change.cluster.one(keeper, authority.hand_over.given(), timeout_seconds=360)
            change.cluster.one(host, authority.keep.given({host: kept[host]}))
