"""A profile that was renamed or deleted since a commit. Neither stops what it had deployed."""

from dataclasses import replace
from typing import NamedTuple

from orchestrator.plan import offline
from orchestrator.plan.changes import Changes
from orchestrator.plan.differences import Difference
from orchestrator.plan.names import listed, ranges
from orchestrator.profile.git import Commit
from orchestrator.profile.layers import is_bundled, locate
from orchestrator.profile.loaded import LoadedProfile


class FileNames(NamedTuple):
    then: str
    now: str


def followed(ref: str, reference: str) -> FileNames:
    """A profile's name at a commit and today, from either."""
    path = locate(reference)
    if not is_bundled(path):
        commit = Commit(ref, path.parent)
        inside = commit.relative(path)
        for then, now in commit.renames().items():
            if inside == commit.relative(now):
                return FileNames(str(then), reference)
            if inside == commit.relative(then):
                return FileNames(reference, str(now))
    return FileNames(reference, reference)


def deletion(old: LoadedProfile, ref: str) -> Changes:
    """What deleting a profile changes: nothing on the nodes, which is worth saying."""
    deployment = offline.old_side(old, old, ref).deployment
    where = f" on {listed(ranges(deployment.hosts))}" if old.has_nodes else ""
    note = (
        f"Deleting a profile stops nothing. {deployment.name} keeps running{where}, and keeps its devices. "
        "Run `m3deploy destroy` with the profile first."
    )
    settings = [Difference("profile", old.path.name, None)]
    return replace(offline.compare(deployment, deployment), settings=settings, notes=[note], is_offline=True)
