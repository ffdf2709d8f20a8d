"""Removing revisions and images: only what m3deploy made, that holds nothing else, and that nobody uses."""

from __future__ import annotations

import os
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Iterator

from orchestrator.node import runtimes
from orchestrator.node.runtimes import interface
from orchestrator.node.staging import claims, lease, owned, places, pulled, uses
from orchestrator.node.staging.progress import JobProgress
from orchestrator.node.staging.store import WORK_SUFFIX, claims_folder, read_manifest, revisions, work_folder
from orchestrator.node.system.context import Node
from orchestrator.node.system.operations import operation
from orchestrator.spec.containers import DOCKER
from orchestrator.spec.placeholders import STATE
from orchestrator.spec.prune import PruneOptions, StoredItem, StoreSurvey
from orchestrator.spec.text import summary


@operation
def survey(node: Node, options: PruneOptions) -> StoreSurvey:
    judge = _Judge(node, options)
    held = [judge.revision(folder) for folder in _candidates(node)]
    links: Counter[tuple[int, int]] = Counter()
    for entry in held:
        if not entry["users"] and not entry["doubt"]:
            entry["freed_bytes"] = _freed_bytes(Path(entry["name"]), links)
    images = filter(None, (runtimes.images(runtime).inspect(each) for runtime, each in pulled.ours(node)))
    releases = {entry["name"]: judge.needless_claims(Path(entry["name"])) for entry in held}
    return StoreSurvey(revisions=held, images=[judge.image(image) for image in images], releases=releases)


@operation
def release(node: Node, options: PruneOptions) -> None:
    """Withdraw this node's claims on what it no longer needs."""
    judge = _Judge(node, options)
    for folder in {*_candidates(node), *claims.claimed(node)}:
        if needless := judge.needless_claims(folder):
            claims.release(node, folder, needless)


@operation
def remove_revisions(node: Node, folders: list[str], options: PruneOptions) -> dict[str, str | None]:
    """Remove folders. Gives None for each, or why it stays; one that is already gone is left out."""
    outcomes: dict[str, str | None] = {}
    waiting = {
        name: lease.Lease(work_folder(Path(name)), node.host["host"], JobProgress()) for name in folders
    }
    # The lease of a download that a reboot cut can be taken only after watching it stand still.
    deadline = time.monotonic() + lease.STALE_SECONDS + 2 * lease.BEAT_SECONDS
    while waiting:
        is_last_try = time.monotonic() > deadline
        for name, turn in list(waiting.items()):
            try:
                if turn.take():
                    outcomes.update(_remove_revision(node, Path(name), options, turn))
                elif is_last_try:
                    outcomes[name] = f"{turn.holder.get('host', 'another node')} is writing it"
                else:
                    continue
            except OSError as error:
                outcomes[name] = f"cannot remove it: {error}"
            del waiting[name]
        time.sleep(lease.BEAT_SECONDS / 5 if waiting else 0)
    return outcomes


@operation
def remove_images(node: Node, images: list[str], options: PruneOptions) -> dict[str, str | None]:
    """Remove images. Gives None for each, or why it stays after all."""
    outcomes = {}
    for runtime, image_id in pulled.ours(node):
        image = runtimes.images(runtime).inspect(image_id)
        if image is None and image_id not in runtimes.images(runtime).present():
            # Should it come back, somebody else has fetched it.
            pulled.forget(node, runtime, image_id)
        elif image and _image_name(image) in images:
            obstacle = _obstacle(_Judge(node, options).image(image))
            outcomes[_image_name(image)] = obstacle or pulled.remove(node, image)
    return outcomes


def _remove_revision(
    node: Node, folder: Path, options: PruneOptions, taken: lease.Lease
) -> dict[str, str | None]:
    work = work_folder(folder)
    try:
        if not folder.exists() and not work.exists():
            return {}
        # Much can have changed while the operator was reading the list.
        if obstacle := _obstacle(_Judge(node, options).revision(folder)):
            return {str(folder): obstacle}
        owned.remove_work(work)
        if folder.exists():
            # Half a revision is never in view. A rename, unlike a new folder, needs no free space.
            folder.rename(work)
            owned.remove_work(work)
        with suppress(OSError):
            claims_folder(folder).rmdir()
        return {str(folder): None}
    finally:
        taken.release()


def _obstacle(held: StoredItem) -> str | None:
    """Why an item has to stay. None if it can be removed."""
    needing = held["users"] or held["claims"]
    return f"for {', '.join(needing)}" if needing else held["doubt"]


class _Judge:
    """One look at who uses what on this node."""

    def __init__(self, node: Node, options: PruneOptions) -> None:
        self.node, self.options = node, options
        self.uses = uses.on_node(node)
        self.uses.found.extend(use for store in _stores(node) for use in uses.of_links(store))

    def revision(self, folder: Path) -> StoredItem:
        is_partial = not os.path.lexists(folder)
        try:
            others = sorted(set(claims.names(folder)) - set(self.needless_claims(folder)))
            doubt = _not_only_ours(folder) or self._unreadable()
            doubt = doubt or (None if is_partial else self._unseen_users(folder))
        except OSError as error:
            others, doubt = [], f"cannot look at it: {error}"
        return self._held(str(folder), self._users(folder), doubt, others, is_partial)

    def image(self, image: interface.LocalImage) -> StoredItem:
        names = {image.id, *image.tags, *image.digests}
        using = [use for use in self.uses.found if any(_is_image(used, image) for used in use.images)]
        doubt = self._unreadable()
        if added := sorted(names - {image.id, *pulled.names(self.node, image.runtime)[image.id]}):
            doubt = f"somebody has named it {added[0]}"
        elif self.uses.closed_homes and not self.options["shared"]:
            doubt = _unless_shared(f"this account cannot read {self.uses.closed_homes[0]}")
        held = self._held(_image_name(image), using, doubt, [], is_partial=False)
        held["freed_bytes"] = 0 if _obstacle(held) else image.size_bytes
        return held

    def needless_claims(self, folder: Path) -> list[str]:
        """This node's claims on a folder, if none of its deployments needs it."""
        needing = [use for use in self._binding(self._users(folder)) if use.kind != "outside"]
        if needing or self.uses.unreadable:
            return []
        own = [name for name in [claims.own_name(self.node)] if name]
        # A claim by host name alone may be another machine's.
        return own if self._unseen_users(folder) else [*own, claims.plain_name(self.node)]

    def _users(self, folder: Path) -> list[uses.Use]:
        keys = places.identities(folder) | places.identities(work_folder(folder))
        using = [use for use in self.uses.found if keys & use.folders]
        # Nobody can roll back to half a download.
        return [use for use in using if use.kind != "earlier" or os.path.lexists(folder)]

    def _binding(self, using: list[uses.Use]) -> list[uses.Use]:
        """The uses that keep an item. With --rollback, those of earlier releases do not."""
        return [use for use in using if use.kind != "earlier" or not self.options["rollback"]]

    def _held(
        self, name: str, using: list[uses.Use], doubt: str | None, others: list[str], is_partial: bool
    ) -> StoredItem:
        binding = self._binding(using)
        # A deployment's own containers and processes add nothing to its name.
        named = [use for use in binding if use.kind != "outside"] or binding[:1]
        return StoredItem(
            name=name,
            is_partial=is_partial,
            users=sorted({use.by for use in named}),
            is_only_for_rollback=bool(binding) and all(use.kind == "earlier" for use in binding),
            claims=others,
            doubt=doubt,
            freed_bytes=0,
        )

    def _unreadable(self) -> str | None:
        return next((f"cannot tell what {folder} uses" for folder in self.uses.unreadable), None)

    def _unseen_users(self, folder: Path) -> str | None:
        """Why somebody may use this revision and have left no claim."""
        if self.options["shared"]:
            return None
        if sharing := places.network_sharing(folder):
            return _unless_shared(f"{sharing}, and a node that can only read it leaves no claim")
        manifest = read_manifest(folder)
        if manifest is None or manifest.get("birth"):
            return None
        if places.is_bound_from_outside(folder):
            return _unless_shared("an earlier m3deploy staged it, on a mount that other nodes may have too")
        if self.uses.closed_homes and not places.is_private(folder):
            closed = self.uses.closed_homes[0]
            return _unless_shared(f"an earlier m3deploy staged it, and this account cannot read {closed}")
        return None


def _unless_shared(reason: str) -> str:
    return f"others may use it: {reason}. If you know that nobody does, add --shared"


def _not_only_ours(folder: Path) -> str | None:
    """Why removing a folder could take something that is not m3deploy's."""
    foreign = owned.foreign_work(work_folder(folder))
    if os.path.lexists(folder):
        manifest = read_manifest(folder)
        if manifest is None or not owned.is_made_here(folder, manifest):
            return "m3deploy did not make it here"
        foreign += owned.foreign_files(folder, manifest)
    # A bind mount from the same disk looks like any other folder.
    real = folder.resolve()
    foreign += [str(mount.point) for mount in places.mounts() if real in (mount.point, *mount.point.parents)]
    return f"it holds what m3deploy did not put there: {summary(foreign)}" if foreign else None


def _stores(node: Node) -> list[Path]:
    return list(dict.fromkeys(map(node.path, [node.deployment["staging"]["root"], f"{STATE}/weights"])))


def _candidates(node: Node) -> list[Path]:
    """Every folder with a manifest, and every place that a download was for."""
    return sorted({folder for store in _stores(node) for folder in _in_store(store)})


def _in_store(store: Path) -> Iterator[Path]:
    yield from (folder for folder, _ in revisions(store) if not folder.name.endswith(WORK_SUFFIX))
    for work in store.glob(f"*/.?*{WORK_SUFFIX}"):
        yield work.with_name(work.name[1 : -len(WORK_SUFFIX)])


def _is_image(used: uses.UsedImage, image: interface.LocalImage) -> bool:
    if used.runtime != image.runtime:
        return False
    found = runtimes.images(image.runtime).inspect(used.reference)
    return image.id == (found.id if found else used.reference)


def _image_name(image: interface.LocalImage) -> str:
    """A node may have the same image in both runtimes."""
    name = [*image.tags, *image.digests, image.id][0]
    return name if image.runtime is DOCKER else f"{name} in {image.runtime.title}"


def _freed_bytes(folder: Path, links: Counter[tuple[int, int]]) -> int:
    """The bytes that a removal frees. A file's go with its last hard link; `links` counts those to go."""
    freed = 0
    for path in (*folder.rglob("*"), *work_folder(folder).rglob("*")):
        with suppress(FileNotFoundError):
            if path.is_file() and not path.is_symlink():
                status = path.stat()
                links[status.st_dev, status.st_ino] += 1
                freed += status.st_size if links[status.st_dev, status.st_ino] == status.st_nlink else 0
    return freed
