"""Who on this node uses which folders and images: any account's deployments, containers and processes."""

from __future__ import annotations

import os
import pwd
import re
from contextlib import suppress
from pathlib import Path
from typing import Iterable, Iterator, Literal, NamedTuple

from orchestrator.node import runtimes
from orchestrator.node.staging.absent import needed_images
from orchestrator.node.staging.places import identities, links_in, passed
from orchestrator.node.staging.store import checkpoints
from orchestrator.node.state import record, stored
from orchestrator.node.system.context import Node
from orchestrator.spec import layout, placeholders
from orchestrator.spec.containers import CONTAINER_RUNTIMES, ContainerRuntime
from orchestrator.spec.findings import Fault
from orchestrator.spec.listing import MAX_FILES
from orchestrator.spec.server import ServerSpec

HOMES, PROCESSES = Path("/home"), Path("/proc")
FIRST_USER_ID, NOBODY_ID = 1000, 65534
_PATH = re.compile(r"""(?<![\w/:])/[^\s"',=:]+""")

# "earlier" is a staged revision or image of this deployment's earlier release, which can be fetched again.
Kind = Literal["current", "earlier", "outside"]


class UsedImage(NamedTuple):
    runtime: ContainerRuntime
    reference: str


class Use(NamedTuple):
    # A deployment's name, or words for anything else.
    by: str
    kind: Kind
    # The identities of every folder that it goes through.
    folders: set[object]
    images: list[UsedImage]


class Uses(NamedTuple):
    found: list[Use]
    # Homes that this account cannot look into, and releases that it cannot read.
    closed_homes: list[str]
    unreadable: list[str]


def on_node(node: Node) -> Uses:
    uses = Uses([], [], [])
    for root in _state_roots(node):
        try:
            names = sorted(os.listdir(root / "deployments"))
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            uses.closed_homes.append(str(root))
            continue
        for name in names:
            other = Node(name, {}, root=root)
            try:
                uses.found.extend(_of_deployment(other, is_ours=other.folder == node.folder))
            except (OSError, Fault, KeyError):
                uses.unreadable.append(str(other.folder))
    given = [path for path, is_staged in paths(node) if not is_staged]
    uses.found.append(_use("this profile", "outside", given))
    uses.found.extend([*_of_containers(), *_of_processes()])
    return uses


def of_links(store: Path) -> Iterator[Use]:
    """The uses by someone's own folder in the store, which may be made of links into a revision."""
    for pattern in ("*", "*/*", "*/*/*"):
        for link in filter(os.path.islink, store.glob(pattern)):
            yield _use(f"the link {link}", "outside", [link])


def paths(version: Node) -> Iterator[tuple[Path, bool]]:
    """What a release reads, each with whether staging brings it."""
    staged = {checkpoint["folder"] for checkpoint in checkpoints(version) if checkpoint["managed"]}
    of_any_pool = [
        checkpoint for pool in version.deployment["pools"].values() for checkpoint in pool["checkpoints"]
    ]
    # A folder that another pool names may lie on this node too, or in a store that it shares.
    given = {
        checkpoint["source"] if checkpoint["managed"] else checkpoint["folder"] for checkpoint in of_any_pool
    }
    for text in sorted(staged.union(filter(None, given))):
        folder = version.path(text)
        yield from ((path, text in staged) for path in (folder, *links_in(folder, MAX_FILES)))
    for server in version.host["servers"]:
        yield from ((version.path(text), False) for text in set(_named_paths(server)) - staged)


def _named_paths(server: ServerSpec) -> Iterator[str]:
    """Its mounts, and the paths among its arguments and variables, as they are outside its container."""
    mounts = server["container"]["mounts"] if server["container"] else []
    yield from (mount["source"] for mount in mounts)
    words = [word for word in (*server["argv"], *server["env"].values()) if placeholders.STATE not in word]
    for path in _PATH.findall("\n".join(words)):
        yield path
        for mount in mounts:
            if path.startswith(f"{mount['target']}/"):
                yield mount["source"] + path[len(mount["target"]) :]


def _state_roots(node: Node) -> list[Path]:
    homes = [Path.home(), *HOMES.glob("*")]
    people = [user for user in pwd.getpwall() if user.pw_uid >= FIRST_USER_ID and user.pw_uid != NOBODY_ID]
    homes += [Path(user.pw_dir) for user in people]
    return sorted({node.root, Path(layout.SYSTEM_STATE), *(home / ".local/state/m3deploy" for home in homes)})


def _of_deployment(node: Node, is_ours: bool) -> Iterator[Use]:
    files = os.listdir(node.folder / "releases") if "releases" in os.listdir(node.folder) else []
    releases = {Path(name).stem for name in files if name.endswith(".json")}
    earlier = _earlier_releases(node, releases) if is_ours else set()
    for release in sorted(releases):
        version = stored.at(node, release)
        read = list(paths(version))
        images = [UsedImage(version.container_runtime, image) for image in needed_images(version)]
        staged = [path for path, is_staged in read if is_staged]
        yield _use(node.name, "earlier" if release in earlier else "current", staged, images)
        yield _use(node.name, "current", [path for path, is_staged in read if not is_staged])


def _earlier_releases(node: Node, releases: set[str]) -> set[str]:
    """Those that neither run, nor were staged last, nor are what a failed change would put back."""
    known = record.read(node)
    if known is None or any(entry["outcome"] == "unfinished" for entry in known["history"][-1:]):
        return set()
    running = [server["release"] for server in known["servers"].values()]
    return releases - {known["release"], known["installed"], *running, *known["last_proven"].values()}


def _of_containers() -> Iterator[Use]:
    for runtime in CONTAINER_RUNTIMES.values():
        for container in runtimes.containers(runtime).uses():
            image = UsedImage(runtime, container.image_id)
            yield _use(f"the container {container.name}", "outside", container.mounted, [image])


def _of_processes() -> Iterator[Use]:
    for file in PROCESSES.glob("[0-9]*/cmdline"):
        with suppress(OSError):
            words = [word.rpartition("=")[2] for word in os.fsdecode(file.read_bytes()).split("\0")]
            if named := [Path(word) for word in words if word.startswith("/")]:
                yield _use(f"the process {file.parent.name}", "outside", named)


def _use(by: str, kind: Kind, read: Iterable[Path], images: Iterable[UsedImage] = ()) -> Use:
    return Use(by, kind, {key for path in passed(read) for key in identities(path)}, list(images))
