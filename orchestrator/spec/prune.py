"""What `prune` asks of a node, and what the node answers."""

from __future__ import annotations

from typing import TypedDict


class PruneOptions(TypedDict):
    # Also remove what this deployment keeps only to roll back to.
    rollback: bool
    # The operator's word that nobody uses the store without a claim.
    shared: bool


class StoredItem(TypedDict):
    """A revision's folder, or an image."""

    name: str
    is_partial: bool
    # Deployments, containers, processes and links on this node that need it.
    users: list[str]
    is_only_for_rollback: bool
    # The claims on it that this node will not release.
    claims: list[str]
    # Why it cannot be shown to be ours and unused.
    doubt: str | None
    freed_bytes: int


class StoreSurvey(TypedDict):
    revisions: list[StoredItem]
    images: list[StoredItem]
    # By folder, the claims that this node no longer needs.
    releases: dict[str, list[str]]
