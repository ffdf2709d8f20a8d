"""Bring one revision to this node: from its own disks, then from peers, then from the hub."""

from __future__ import annotations

import os
import shutil
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Callable

from orchestrator.node.staging import claims, damage, owned, repair, reuse, shards
from orchestrator.node.staging.hashing import in_parallel, matches
from orchestrator.node.staging.hub import Hub, node_access
from orchestrator.node.staging.lease import Lease
from orchestrator.node.staging.parts import Part
from orchestrator.node.staging.peers import Peers
from orchestrator.node.staging.places import mount_of
from orchestrator.node.staging.progress import FREE_SPACE, HubFault, JobProgress, disk_fault, not_at_hand
from orchestrator.node.staging.serving import ServedCheckpoint
from orchestrator.node.staging.store import (
    FORMAT,
    MANIFEST,
    Manifest,
    Revision,
    checkpoint_key,
    part_name,
    stamp,
)
from orchestrator.node.staging.streams import MAX_STREAMS, Streams
from orchestrator.node.system.context import Node
from orchestrator.node.system.files import write_json
from orchestrator.spec.findings import Fault
from orchestrator.spec.listing import Files, total_bytes
from orchestrator.spec.staging import UNPINNED, CheckpointSpec
from orchestrator.spec.text import size_text, summary

COPY_BYTES = 4 << 20
NETWORK_FILE_SYSTEMS = ("nfs", "lustre", "gpfs", "ceph", "fuse", "cifs", "smb", "beegfs", "wekafs")


class Stager:
    def __init__(
        self,
        node: Node,
        checkpoint: CheckpointSpec,
        served: ServedCheckpoint,
        peers: Peers,
        progress: JobProgress,
        await_runtime: Callable[[], object],
    ) -> None:
        self.node, self.checkpoint, self.served = node, checkpoint, served
        self.peers, self.progress = peers, progress
        self.hub = Hub(checkpoint, node_access(node, checkpoint, await_runtime), progress)
        self.revision = Revision(node, checkpoint)

    def stage(self, verify: bool) -> None:
        try:
            if not self._is_done(verify):
                self._fill_under_lease(verify)
            claims.claim_all(self.node)
        except OSError as error:
            raise disk_fault(error, self.revision.root) from None
        finally:
            self.hub.close()

    def _is_done(self, verify: bool) -> bool:
        revision = self.revision = Revision(self.node, self.checkpoint)
        if not (revision.files and revision.manifest and revision.is_whole()):
            return False
        if verify and revision.manifest["verified_by"] != self.peers.run:
            return False
        parts = self._parts(revision.files)
        for part in parts.values():
            part.accept(revision.folder / part.name, None)
        self.served.stock(revision.files, parts)
        self.served.searched.set()
        return True

    def _fill_under_lease(self, verify: bool) -> None:
        self.revision.require_ours()
        if self.revision.folder.name == UNPINNED:
            message = "this bundle was rendered without a lock, so nothing pins its weights"
            raise Fault("unpinned-revision", message, "Run `m3deploy lock`, and render it again.")
        self.progress.begin("looking for the weights")
        # Ask even if the lock has the listing. A peer answers only after trying for the lease, so on a
        # shared store it is the head of the chain that gets it.
        listed = self.peers.listing(checkpoint_key(self.checkpoint))
        lease = Lease(self.revision.work, self.node.host["host"], self.progress)
        while not lease.take():
            self.served.stock(None, {})
            self.served.searched.set()
            holder = lease.holder
            doing = f"sharing the store that {holder.get('host', 'another node')} is filling"
            self.progress.mirror(doing, holder.get("total_bytes", 0), holder.get("done_bytes", 0))
            self.progress.pause(0.2)
        try:
            if not self._is_done(verify):
                self._fill(self.revision.files or listed or self.hub.listing(), verify)
        finally:
            lease.release()

    def _parts(self, files: Files) -> dict[str, Part]:
        """The files by hash, in one order on every node: the largest first, so streams end together."""
        parts: dict[str, Part] = {}
        for name, (size, checksum) in sorted(files.items(), key=lambda item: (-item[1][0], item[0])):
            path = self.revision.work / part_name(checksum)
            parts.setdefault(checksum, Part(name, size, checksum, path, self.progress))
        return parts

    def _fill(self, files: Files, verify: bool) -> None:
        revision, parts = self.revision, self._parts(files)
        revision.work.mkdir(exist_ok=True)
        write_json(revision.work / "listing.json", {"format": FORMAT, "files": files})
        self.served.stock(files, parts)
        in_place = self._search(files, parts, verify)
        self.served.searched.set()
        wanted = [part for part in parts.values() if not part.verified]
        self._require_space(sum(part.size - part.have for part in wanted))
        self.progress.begin("fetching", sum(part.size for part in wanted), sum(part.have for part in wanted))
        streams = Streams(total_bytes(files), self.progress)
        # A peer is asked for as many files as the head can be downloading, so each is passed on at once.
        in_parallel(lambda part: self._fetch(part, streams), wanted, MAX_STREAMS)
        self.progress.begin("checking the shards")
        if flaws := shards.damage({name: parts[checksum].path for name, (_, checksum) in files.items()}):
            message = f"{self.checkpoint['repo'] or 'the model'} was published damaged: {summary(flaws)}"
            raise HubFault("corrupt-download", message, "The hashes match, so choose another revision.")
        self._publish(files, parts, in_place, verify)

    def _search(self, files: Files, parts: dict[str, Part], verify: bool) -> dict[str, Part]:
        """Verify what is here already. Returns the files that are in their place and can stay."""
        revision, in_place = self.revision, {}
        self.progress.begin("verifying", total_bytes(files))

        def keep(name: str) -> None:
            path, (size, checksum) = revision.folder / name, files[name]
            seen, is_trusted = stamp(path), revision.holds(name, checksum) and not verify
            if is_trusted or matches(path, size, checksum, self.progress.count):
                self.progress.count(size if is_trusted else 0)
                in_place[name] = parts[checksum]
                parts[checksum].accept(path, seen)
            elif os.path.lexists(path):
                damage.note_damage(self.node, path)
                repair.withdraw(revision, name)
                self.progress.note(f"{name} was damaged, and was replaced")

        in_parallel(keep, sorted(files, key=lambda name: -files[name][0]) if revision.folder.is_dir() else [])
        absent = [part for part in parts.values() if not part.verified]
        options = reuse.candidates(self.node, revision, files) if absent else {}
        in_parallel(lambda part: self._reuse(part, options[part.checksum], verify), absent)
        return in_place

    def _reuse(self, part: Part, options: list[reuse.Candidate], verify: bool) -> None:
        part.resume()
        if part.verified:
            return
        link = part.path.with_suffix(".link")
        for path, kind in options:
            link.unlink(missing_ok=True)
            seen = stamp(path)
            try:
                os.link(path, link)
            except OSError:
                if kind != "cache" or _is_on_network(link.parent):
                    if self._copy(path, part):
                        return
                    continue
                link.symlink_to(path)
            is_trusted = kind == "verified" and not verify
            if is_trusted or matches(link, part.size, part.checksum, self.progress.count):
                self.progress.count(part.size if is_trusted else 0)
                part.discard()
                part.accept(link, seen)
                return
            self.progress.note(f"{path} does not have the pinned hash, and was not used")

    def _copy(self, path: Path, part: Part) -> bool:
        self.progress.show(f"copying from {path.parent}")
        is_resumed = part.have > 0
        try:
            with path.open("rb") as file:
                file.seek(part.have)
                while block := file.read(COPY_BYTES):
                    part.write(block, "disk")
        except OSError as error:
            self.progress.note(f"cannot read {path}: {error.strerror}")
            return False
        if part.settle():
            return True
        if is_resumed:
            # The bytes of the earlier run may be the bad ones, so copy it again from the start.
            return self._copy(path, part)
        self.progress.note(f"{path} does not have the pinned hash, and was not used")
        return False

    def _require_space(self, size: int) -> None:
        free = shutil.disk_usage(self.revision.work).free
        if size > free:
            raise Fault(
                "disk-full",
                f"{self.revision.root} has {size_text(free)} free, and {size_text(size)} are still to come",
                f"{FREE_SPACE} Or set storage.weights to a larger disk.",
            )

    def _fetch(self, part: Part, streams: Streams) -> None:
        if (not part.size and part.settle()) or self.peers.fetch(checkpoint_key(self.checkpoint), part):
            return
        if self.checkpoint["endpoint"] is None:
            raise HubFault(
                "model-path",
                f"no node has {part.name} with the pinned hash in {self.checkpoint['source']}",
                "Put the weights there on one node or, if they are new, run `m3deploy lock --new-weights`.",
            )
        if self.peers.orders["offline"]:
            raise not_at_hand(f"{part.name} with the pinned hash")
        with streams.one():
            self.hub.fetch(part)

    def _publish(self, files: Files, parts: dict[str, Part], in_place: dict[str, Part], verify: bool) -> None:
        """Put a revision in place: a new one by one rename, a repaired one by files and then manifest."""
        folder, work = self.revision.folder, self.revision.work
        is_new = not (folder / MANIFEST).exists()
        tree = Path(tempfile.mkdtemp(prefix="tree-", dir=work)) if is_new else folder
        for part in parts.values():
            if stamp(part.path) != part.stamp:
                message = f"{part.name} changed after it was verified"
                raise Fault("corrupt-download", message, "Stop whatever writes to it, and run this again.")
        with ExitStack() as locks:
            # No peer opens a file while it moves.
            for part in parts.values():
                locks.enter_context(part.changed)
            repair.remove_dropped(self.revision, files)
            for name, (_, checksum) in files.items():
                if name not in in_place:
                    _place(parts[checksum], tree / name, work)
            manifest = self._manifest(tree, files, verify)
            birth = owned.birth(tree, files, folder) if is_new else repair.birth_after(self.revision, files)
            if birth:
                manifest["birth"] = birth
            write_json(tree / MANIFEST, manifest)
            if is_new:
                claims.make_folder(folder)
                tree.chmod(0o755)
                tree.rename(folder)
            for part in parts.values():
                part.note_moved(folder / part.name)
        with suppress(OSError):
            owned.remove_work(work)

    def _manifest(self, tree: Path, files: Files, verify: bool) -> Manifest:
        links = [tree / name for name in files if (tree / name).is_symlink()]
        return Manifest(
            format=FORMAT,
            repo=self.checkpoint["repo"],
            revision=self.checkpoint["revision"],
            files=files,
            stamps={name: stamp(tree / name) for name in files},
            linked=sorted({os.path.dirname(os.readlink(link)) for link in links}),
            verified_by=self.peers.run if verify else None,
        )


def _place(part: Part, target: Path, work: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if part.path.parent == work:
        part.note_moved(part.path.replace(target))
        return
    # A second name for the same bytes.
    try:
        os.link(part.path, target, follow_symlinks=False)
    except OSError:
        shutil.copy(part.path, target)


def _is_on_network(path: Path) -> bool:
    """Whether other nodes may share the store, for whom a link into this node's cache would dangle."""
    return mount_of(path).kind.startswith(NETWORK_FILE_SYSTEMS)
