"""model.path: weights that the user put on the nodes. They are read, and nothing is written beside them."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Mapping

from orchestrator.node.staging import shards
from orchestrator.node.staging.places import MAX_LINKS
from orchestrator.node.staging.store import stamp
from orchestrator.node.system.context import Node
from orchestrator.node.system.files import read_document
from orchestrator.spec.digest import digest
from orchestrator.spec.findings import Fault
from orchestrator.spec.listing import MAX_FILES, needed
from orchestrator.spec.staging import CheckpointSpec, config_name, has_weights
from orchestrator.spec.text import summary


def walk(folder: Path, role: str, include: list[str]) -> dict[str, Path]:
    """The files that serving needs, links followed. Raises Fault if this is no checkpoint's folder."""
    if not os.path.isdir(folder) or not os.access(folder, os.R_OK | os.X_OK):
        what = "is not a folder that this account can read" if os.path.exists(folder) else "does not exist"
        raise Fault("model-path", f"{folder} {what}", "Check the path, and that its file system is mounted.")
    names, config = os.listdir(folder), config_name(role)
    if config not in names and "params.json" not in names:
        inner = [*folder.glob(f"snapshots/*/{config}"), *folder.glob(f"*/{config}")]
        fix = (
            f"Did you mean {min(inner).parent}?" if inner else "Name the folder that holds the model's files."
        )
        raise Fault("model-path", f"{folder} holds no {config}", fix)
    paths: list[str] = []
    for visited, (parent, folders, files) in enumerate(os.walk(folder, followlinks=True)):
        folders[:] = [name for name in folders if not name.startswith(".")]
        paths += [os.path.relpath(os.path.join(parent, name), folder) for name in files]
        if visited + len(paths) > MAX_FILES:
            message = f"{folder} holds more than {MAX_FILES:,} files and folders"
            raise Fault("model-path", message, "Name the folder of one checkpoint.")
    return {path: folder / path for path in needed(paths, include)}


def inspect(folder: Path, files: Mapping[str, Path], mounts: Mapping[str, str] | None) -> None:
    """Check links, headers and the index. `mounts` is what a container sees: the node's path, by its own."""
    for path in files.values():
        if not os.path.exists(path):
            fix = "Copy the snapshot with its links followed (cp -rL), or leave it in its cache."
            raise Fault("model-path", f"{path} is a link to {os.readlink(path)}, which does not exist", fix)
        if not os.path.isfile(path) or not os.access(path, os.R_OK):
            raise Fault("model-path", f"{path} is not a file that this account can read", "Check its mode.")
    if mounts is not None:
        _require_visible(folder, files, mounts)
    if not has_weights(files):
        raise Fault("model-path", f"{folder} holds no weights", "Finish the download that fills it.")
    if flaws := shards.damage(files):
        raise Fault("corrupt-download", f"in {folder}, {summary(flaws)}", "Fetch those files again.")


def _require_visible(folder: Path, files: Mapping[str, Path], mounts: Mapping[str, str]) -> None:
    """Refuse links that lead out of what the container has mounted."""
    dangling = [path for path in files.values() if not _resolves(str(path), mounts)]
    if not dangling:
        return
    targets = [os.path.realpath(path) for path in dangling]
    hops = [os.path.join(path.parent, os.readlink(path)) for path in dangling if path.is_symlink()]
    common = os.path.commonpath([os.path.dirname(os.path.normpath(path)) for path in targets + hops])
    message = f"{dangling[0]} leads to {targets[0]}, which the container cannot see"
    fix = f"Add {{source: {common}}} to engine.mounts, or copy the folder with its links followed."
    if os.path.realpath(folder) != str(folder):
        fix = f"Set model.path to {os.path.realpath(folder)}, where its links start. {fix}"
    raise Fault("model-path", message, fix)


def _resolves(path: str, mounts: Mapping[str, str]) -> bool:
    """Follow a path as the container's kernel would."""

    def on_node(inside: str) -> str | None:
        above = [target for target in mounts if f"{inside}/".startswith(f"{target}/")]
        target = max(above, key=len, default=None)
        return None if target is None else mounts[target] + inside[len(target) :]

    current = "/"
    pending = path.split("/")
    links = 0
    while pending and links <= MAX_LINKS:
        step = os.path.normpath(os.path.join(current, pending.pop(0)))
        outside = on_node(step)
        if outside and step not in mounts and os.path.islink(outside):
            destination, links = os.readlink(outside), links + 1
            current = "/" if destination.startswith("/") else current
            pending = destination.split("/") + pending
        else:
            current = step
    return not pending and os.path.exists(on_node(current) or "")


def container_mounts(node: Node) -> dict[str, str] | None:
    for server in node.host["servers"]:
        if server["role"] == "engine" and server["container"]:
            return {
                mount["target"]: str(node.path(mount["source"])) for mount in server["container"]["mounts"]
            }
    return None


def quick_check(node: Node, checkpoint: CheckpointSpec) -> dict[str, Path]:
    """Check everything but the hashes."""
    folder = Path(checkpoint["folder"])
    files = walk(folder, checkpoint["role"], checkpoint["include"])
    inspect(folder, files, container_mounts(node))
    if locked := checkpoint["files"]:
        require_same(folder, [f"{name} is missing" for name in locked if name not in files])
        require_same(folder, [f"{name} is not in the lock" for name in files if name not in locked])
        sizes = {name: files[name].stat().st_size for name in locked}
        wrong = {name: size for name, (size, _) in locked.items() if sizes[name] != size}
        require_same(folder, [f"{name} has {sizes[name]:,} bytes, not {wrong[name]:,}" for name in wrong])
    return files


def is_checked(node: Node, checkpoint: CheckpointSpec) -> bool:
    record = read_document(record_path(node, checkpoint))
    try:
        return record is not None and record.get("fingerprint") == fingerprint(node, checkpoint)
    except Fault:
        return False


def changed_since_check(node: Node, checkpoint: CheckpointSpec) -> list[Path]:
    """The files that were written after the last check that passed."""
    record = record_path(node, checkpoint)
    if not record.exists() or is_checked(node, checkpoint):
        return []
    files = walk(Path(checkpoint["folder"]), checkpoint["role"], checkpoint["include"]).values()
    return [path for path in files if path.exists() and path.stat().st_ctime > record.stat().st_mtime]


def require_same(folder: Path, differences: list[str]) -> None:
    if differences:
        fix = "Restore those files or, if the change is meant, run `m3deploy lock --new-weights`."
        raise Fault("corrupt-download", f"{folder} differs from the lock: {summary(differences)}", fix)


def record_path(node: Node, checkpoint: CheckpointSpec) -> Path:
    return node.root / "checked" / f"{digest([checkpoint['folder'], checkpoint['files']])}.json"


def fingerprint(node: Node, checkpoint: CheckpointSpec) -> str:
    """A digest that changes when a file is touched, or the container's view of it changes."""
    files = walk(Path(checkpoint["folder"]), checkpoint["role"], checkpoint["include"])
    mounts = container_mounts(node)
    return digest(
        {name: [stamp(path), mounts is None or _resolves(str(path), mounts)] for name, path in files.items()}
    )
