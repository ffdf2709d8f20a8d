"""Which revisions and images can go. A store may be shared, so the nodes' answers are judged together."""

from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any, Literal, NamedTuple

from orchestrator.monitor.site import Site
from orchestrator.node.staging import prune
from orchestrator.node.staging.store import claims_folder
from orchestrator.remote.cluster import Cluster
from orchestrator.spec.prune import PruneOptions, StoredItem, StoreSurvey

SURVEY_SECONDS = 600
REMOVE_SECONDS = 3600
Kind = Literal["revision", "image"]


class Item(NamedTuple):
    kind: Kind
    host: str
    # A revision's folder, or an image's name.
    name: str
    is_partial: bool
    # Who needs it, or else the doubt that keeps it. Empty if it can go.
    kept_for: list[str]
    # Why it stays, in words.
    reason: str | None
    freed_bytes: int
    removed: bool = False


class Pruned(NamedTuple):
    # As they were shown, and what became of each.
    listed: list[Item]
    items: list[Item]

    @property
    def removed(self) -> list[Item]:
        return [item for item in self.items if item.removed]

    @property
    def freed_bytes(self) -> int:
        return sum(item.freed_bytes for item in self.removed)

    def as_json(self) -> dict[str, Any]:
        def entries(kind: Kind, name_key: str) -> list[dict[str, Any]]:
            fields = [name_key if field == "name" else field for field in Item._fields[1:]]
            return [dict(zip(fields, item[1:], strict=True)) for item in self.items if item.kind == kind]

        return {
            "changed": bool(self.removed),
            "freed_bytes": self.freed_bytes,
            "revisions": entries("revision", "folder"),
            "images": entries("image", "image"),
        }


def prune_stores(
    site: Site, options: PruneOptions, dry_run: bool, approve: Callable[[list[Item]], None]
) -> Pruned:
    """Remove what can go from the pools' nodes. `approve` shows the list first, and raises to stop it."""
    with site.reading() as cluster:
        hosts = [host for host in cluster.hosts if any(host in own for own in site.pool_hosts.values())]
        listed = judge(cluster.call(prune.survey.given(options), hosts, SURVEY_SECONDS), options)
        approve(listed)
        return Pruned(listed, listed if dry_run else remove(cluster, hosts, listed, options))


def judge(surveys: dict[str, StoreSurvey], options: PruneOptions) -> list[Item]:
    items = []
    for host, found in surveys.items():
        items += [
            _item("revision", host, _with_others(held, surveys, options)) for held in found["revisions"]
        ]
        items += [_item("image", host, held) for held in found["images"]]
    return items


def remove(cluster: Cluster, hosts: list[str], items: list[Item], options: PruneOptions) -> list[Item]:
    """Remove these, and say what became of each. A node looks again first; one removes what is shared."""

    def unused(kind: Kind, host: str) -> list[str]:
        return [item.name for item in items if (item.kind, item.host) == (kind, host) and not item.kept_for]

    cluster.call(prune.release.given(options), hosts, SURVEY_SECONDS)
    calls = {host: prune.remove_revisions.given(unused("revision", host), options) for host in hosts}
    revisions = cluster.call(calls, timeout_seconds=REMOVE_SECONDS)
    calls = {host: prune.remove_images.given(unused("image", host), options) for host in hosts}
    images = cluster.call(calls, timeout_seconds=REMOVE_SECONDS)
    return [_after(item, revisions[item.host] | images[item.host]) for item in items]


def _with_others(held: StoredItem, surveys: dict[str, StoreSurvey], options: PruneOptions) -> StoredItem:
    """Take in what the other nodes say of a folder of the same name, which may be the same folder."""
    released = {claim for found in surveys.values() for claim in found["releases"].get(held["name"], [])}
    twins = [
        twin for found in surveys.values() for twin in found["revisions"] if twin["name"] == held["name"]
    ]
    merged = held.copy()
    merged["claims"] = [claim for claim in held["claims"] if claim not in released]
    if options["shared"] and not held["users"]:
        merged["users"] = sorted({user for twin in twins for user in twin["users"]})
    return merged


def _item(kind: Kind, host: str, held: StoredItem) -> Item:
    kept_for, reason = [], held["doubt"]
    if held["users"]:
        kept_for, reason = held["users"], f"for {', '.join(held['users'])}"
        reason += " to roll back to; --rollback removes it" if held["is_only_for_rollback"] else ""
    elif held["doubt"]:
        kept_for = held["claims"] or [held["doubt"]]
    elif held["claims"]:
        where = claims_folder(PurePosixPath(held["name"]))
        kept_for, reason = held["claims"], f"for {', '.join(held['claims'])}, by a claim in {where}"
    freed_bytes = 0 if kept_for else held["freed_bytes"]
    return Item(kind, host, held["name"], held["is_partial"], kept_for, reason, freed_bytes)


def _after(item: Item, outcomes: dict[str, str | None]) -> Item:
    if reason := outcomes.get(item.name):
        return item._replace(kept_for=[reason], reason=reason, freed_bytes=0)
    return item._replace(removed=item.name in outcomes)
