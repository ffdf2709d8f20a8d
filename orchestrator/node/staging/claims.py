"""Claims: empty files beside a revision, by which a node tells a `prune` elsewhere that it needs it."""

from __future__ import annotations

import errno
import os
from contextlib import suppress
from pathlib import Path

from orchestrator.node.staging import uses
from orchestrator.node.staging.places import network_sharing, passed
from orchestrator.node.staging.store import checkpoints, claims_folder, read_manifest
from orchestrator.node.system.context import Node
from orchestrator.node.system.operations import operation
from orchestrator.spec.digest import digest
from orchestrator.spec.findings import Fault
from orchestrator.spec.layout import SYSTEM_STATE

# As /tmp: any account can add its claim, and none can remove another's.
OPEN_TO_ALL = 0o1777
MACHINE_ID = Path("/etc/machine-id")


def plain_name(node: Node) -> str:
    """The name of m3deploy 0.1's claims, which machines with one host name share."""
    owner = "" if str(node.root) == SYSTEM_STATE else f"uid{os.geteuid()}@"
    return owner + os.uname().nodename


def own_name(node: Node) -> str | None:
    """The name of this account's claims from this machine. None until it has made one."""
    if not (node.root / "id").is_symlink():
        return None
    # The machine's id tells apart the clones of a disk that m3deploy had already used.
    machine = MACHINE_ID.read_text() if MACHINE_ID.exists() else ""
    return f"{plain_name(node)}.{digest([os.readlink(node.root / 'id'), machine])[:8]}"


def names(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(claims_folder(folder)))
    except FileNotFoundError:
        return []


def make_folder(folder: Path) -> None:
    """Make the folder for a new revision's claims, and let every account write to it."""
    claims_folder(folder).mkdir(exist_ok=True)
    with suppress(PermissionError):
        claims_folder(folder).chmod(OPEN_TO_ALL)


@operation
def claim_all(node: Node) -> None:
    """Claim every staged revision that this release reads, by whichever key or link."""
    read = [path for path, _ in uses.paths(node)] if checkpoints(node) else []
    for folder in passed(read):
        if folder.name and os.path.isdir(claims_folder(folder)):
            _claim(node, folder)


def claimed(node: Node) -> list[Path]:
    """What this node has claimed, in any store."""
    return [Path(os.readlink(link)) for link in (node.root / "claimed").glob("*")]


def release(node: Node, folder: Path, own_names: list[str]) -> None:
    with suppress(OSError):
        for name in own_names:
            (claims_folder(folder) / name).unlink(missing_ok=True)
        _reminder(node, folder).unlink()


def _claim(node: Node, folder: Path) -> None:
    try:
        # Links, since they are made atomically and need no block of a full disk.
        _reminder(node, folder).parent.mkdir(parents=True, exist_ok=True)
        for link, target in ((node.root / "id", os.urandom(16).hex()), (_reminder(node, folder), folder)):
            with suppress(FileExistsError):
                link.symlink_to(target)
        if own_name(node) not in names(folder):
            os.close(os.open(claims_folder(folder) / str(own_name(node)), os.O_CREAT | os.O_EXCL, 0o644))
    except OSError as error:
        if error.errno in (errno.EROFS, errno.EACCES, errno.EPERM) and _relies_on_claims(folder):
            claim = claims_folder(folder) / str(own_name(node))
            message = f"this account cannot record that it uses {folder}, so `prune` might remove it"
            fix = f"Let it write {claim.parent}, or create the empty file {claim} from where you can."
            raise Fault("storage-unusable", message, fix) from None


def _relies_on_claims(folder: Path) -> bool:
    """Whether every user of a revision leaves a claim. If not, `prune` allows for those that left none."""
    manifest = read_manifest(folder)
    return bool(manifest and manifest.get("birth")) and not network_sharing(folder)


def _reminder(node: Node, folder: Path) -> Path:
    """The link by which this node remembers that it has claimed a folder."""
    return node.root / "claimed" / digest(os.path.realpath(folder))
