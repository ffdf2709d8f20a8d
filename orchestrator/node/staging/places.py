"""Where a path leads, and who else can see it."""

from __future__ import annotations

import os
import re
import stat
from contextlib import suppress
from pathlib import Path
from typing import Iterable, Iterator, NamedTuple

MOUNTS = Path("/proc/self/mountinfo")
# The table that exportfs keeps of what this machine's NFS server offers.
EXPORTS = Path("/var/lib/nfs/etab")
MAX_LINKS = 40
# Any other kind of file system may be mounted on other machines too.
LOCAL_FILE_SYSTEMS = ("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "tmpfs", "overlay")


class MountPoint(NamedTuple):
    device: str
    # The folder of the file system that shows at `point`.
    root: Path
    point: Path
    kind: str


def mounts() -> list[MountPoint]:
    rows = [line.split() for line in MOUNTS.read_text(errors="replace").splitlines()]
    return [
        MountPoint(row[2], _unescaped(row[3]), _unescaped(row[4]), row[row.index("-") + 1]) for row in rows
    ]


def mount_of(path: Path) -> MountPoint:
    real = path.resolve()
    above = [mount for mount in mounts() if mount.point in (real, *real.parents)]
    # Of two on one point, the later hides the earlier. A chroot may show none.
    unknown = MountPoint("", Path("/"), Path("/"), "an unknown file system")
    return max(reversed(above), key=lambda mount: len(mount.point.parts), default=unknown)


def network_sharing(folder: Path) -> str | None:
    """How other machines can read this folder, in words. None if they cannot."""
    if (kind := mount_of(folder).kind) not in LOCAL_FILE_SYSTEMS:
        return f"it is on {kind}"
    around = {key for parent in passed([folder]) for key in identities(parent)}
    with suppress(FileNotFoundError):
        for row in filter(None, map(str.split, EXPORTS.read_text(errors="replace").splitlines())):
            if around & identities(_unescaped(row[0])):
                return f"this node exports {_unescaped(row[0])}"
    return None


def is_bound_from_outside(folder: Path) -> bool:
    """Whether it is on a part of a disk whose rest this node cannot see, as when the node is a container."""
    own = mount_of(folder)
    is_whole_disk_seen = any(mount.device == own.device and mount.root == Path("/") for mount in mounts())
    # A Btrfs subvolume looks like a bind mount.
    return not is_whole_disk_seen and own.kind != "btrfs"


def is_private(folder: Path) -> bool:
    """Whether only its owner and root can enter it."""
    return any(not parent.stat().st_mode & (stat.S_IXGRP | stat.S_IXOTH) for parent in passed([folder]))


def passed(paths: Iterable[Path]) -> set[Path]:
    """Every real path that opening these goes through, link by link."""
    found: set[Path] = set()
    for path in paths:
        for _ in range(MAX_LINKS):
            path = Path(os.path.normpath(os.path.join(os.path.realpath(path.parent), path.name)))
            found.update([path, *path.parents])
            if not os.path.islink(path):
                break
            path = path.parent / os.readlink(path)
    return found


def identities(path: Path) -> set[object]:
    """What another path to the same folder has in common with this one, also through a bind mount."""
    found: set[object] = {os.path.realpath(path)}
    with suppress(OSError):
        status = path.stat()
        found.add((status.st_dev, status.st_ino))
    return found


def links_in(folder: Path, limit: int) -> Iterator[Path]:
    """The symbolic links among its first `limit` entries, at any depth."""
    for parent, folders, files in os.walk(folder, followlinks=True):
        yield from filter(os.path.islink, (Path(parent, name) for name in (*folders, *files)))
        limit -= len(folders) + len(files)
        if limit < 0:
            return


def _unescaped(text: str) -> Path:
    return Path(re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), text))
