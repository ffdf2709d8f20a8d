"""Compare two profiles, with no node asked."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import unified_diff
from pathlib import Path
from typing import Any

from orchestrator.checks import check
from orchestrator.findings import Refusal
from orchestrator.plan.changes import Changes, changes_of, per_node
from orchestrator.plan.differences import Difference, differences
from orchestrator.plan.replicas import Snapshot, desired_replicas
from orchestrator.plan.steps import Limits, ordered
from orchestrator.plan.swaps import paired
from orchestrator.profile.layers import is_bundled, locate
from orchestrator.profile.load import default_name, load_profile
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.resolve.deployment import Deployment, Side


def load_at(ref: str, reference: str, nodes: Sequence[str], pool: str | None = None) -> LoadedProfile | None:
    """The profile at a commit, with that commit's parents, lock, files and inventory. None if absent."""
    from orchestrator.profile.git import Commit

    path = locate(reference)
    commit = Commit(ref, Path() if is_bundled(path) else path.parent)
    try:
        if not is_bundled(path):
            commit.read(path)
    except FileNotFoundError:
        return None
    try:
        loaded = load_profile(reference, (), nodes, commit.read, with_inventory=False, pool=pool)
        with_inventory = [each for each in loaded.pools if each.profile.inventory]
        if not with_inventory:
            return loaded
        from tempfile import TemporaryDirectory

        with TemporaryDirectory() as folder:
            sets = []
            for each in with_inventory:
                inventory = each.local_path("inventory.file")
                if inside := commit.relative(inventory):
                    beside = [inventory.with_name(name) for name in ("group_vars", "host_vars")]
                    commit.export([inventory, *beside], Path(folder))
                    inventory = Path(folder, inside)
                sets.append(each.for_set(f"inventory.file={inventory.absolute()}"))
            return load_profile(reference, sets, nodes, commit.read, pool=pool)
    except Refusal as refusal:
        raise _of_old(refusal, ref) from None


def _of_old(refusal: Refusal, label: str) -> Refusal:
    return Refusal(
        *(f._replace(message=f"in the old version ({label}): {f.message}") for f in refusal.findings)
    )


def old_side(old: LoadedProfile, new: LoadedProfile, label: str) -> Side:
    """The earlier deployment, under the new name, which every path holds. Its errors do not count."""
    first, *others = (
        replace(pool, profile=pool.profile.model_copy(update={"name": new.profile.name}))
        for pool in old.pools
    )
    findings, deployment = check(replace(first, other_pools=tuple(others)))
    if deployment is None:
        raise _of_old(Refusal(*(finding for finding in findings if finding.severity == "error")), label)
    return Side(old, deployment)


def compare(before: Deployment | None, after: Deployment | None) -> Changes:
    """The steps that `apply` would take, if every replica of `before` were serving."""
    old = desired_replicas(before) if before else {}
    new = desired_replicas(after) if after else {}
    kept = {name for name in old.keys() & new.keys() if old[name].same_as(new[name])}
    leaving = [replica for name, replica in old.items() if name not in kept]
    swaps = paired(leaving, [replica for name, replica in new.items() if name not in kept], fallback=leaving)
    swaps = [swap.keeping(lambda _: True) for swap in swaps]
    in_service = {name: replica.role for name, replica in old.items()}
    steps = ordered(swaps, in_service, old, Limits.of(after.spec) if after else Limits({}, {}))
    return changes_of(before and Snapshot(before.spec, old), after and Snapshot(after.spec, new), steps)


def changes_between(old: Side | None, new: Side) -> Changes:
    return replace(_changes(old, new), is_offline=True)


def _changes(old: Side | None, new: Side) -> Changes:
    after = new.deployment
    if old is None:
        return compare(None, after)
    changes = compare(old.deployment, after)
    settings = changes.settings + _fabric(old, new) + _access(old, new)
    was, now = old.loaded.profile.name, new.loaded.profile.name
    # A copy that takes its name from its file is a draft of the same deployment.
    is_draft = old.loaded.bundled or now == default_name(new.loaded.path)
    if was == now or (is_draft and old.loaded.path != new.loaded.path):
        return replace(changes, settings=settings)
    note = (
        f"A new name is a new deployment. {was} keeps running, and keeps its devices, until it is destroyed."
    )
    created = compare(None, after)
    return replace(created, settings=[Difference("name", was, now), *settings], notes=[note])


def _fabric(old: Side, new: Side) -> list[Difference]:
    def by_host(side: Side) -> dict[str, dict[str, Any]]:
        return {
            host: {"fabric_address": spec["fabric_address"], "fabric_interface": spec["fabric_interface"]}
            for host, spec in side.deployment.hosts.items()
        }

    return per_node(by_host(old), by_host(new))


def _access(old: Side, new: Side) -> list[Difference]:
    """How the nodes are reached. The nodes do not record it, but a reviewer wants to see it."""

    def ssh(side: Side) -> dict[str, Any]:
        return {
            f"ssh.{key}": value
            for key, value in side.loaded.profile.ssh.model_dump(exclude_none=True).items()
        }

    def members(side: Side) -> dict[str, dict[str, Any]]:
        return {host: dict(address) for host, address in side.deployment.spec["members"].items()}

    return differences(ssh(old), ssh(new)) + per_node(members(old), members(new))


def file_differences(before: Mapping[str, str], after: Mapping[str, str]) -> Iterator[str]:
    """The lines of a unified diff, as `git apply` takes it."""
    for path in sorted(before.keys() | after.keys()):
        if before.get(path) != after.get(path):
            names = (
                f"a/{path}" if path in before else "/dev/null",
                f"b/{path}" if path in after else "/dev/null",
            )
            old, new = (re.findall(r".*\n|.+", files.get(path, "")) for files in (before, after))
            for line in unified_diff(old, new, *names):
                yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
