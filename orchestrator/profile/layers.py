"""The files that a profile is made of, in the order in which they merge."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from orchestrator.findings import Finding, Refusal, did_you_mean
from orchestrator.profile.merge import flag_spelling, merge, with_removals_kept
from orchestrator.profile.source import MAX_BYTES, Position, Value, decoded, parse
from orchestrator.resources import data_folder

MAX_PARENTS = 16
MAX_FILES = 256
# A quantized model's config.json lists every layer, and runs to megabytes.
MAX_ATTACHED_BYTES = 16 << 20

Read = Callable[[Path], bytes]


def read_disk(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4 * MAX_ATTACHED_BYTES + 1)


def bundled_names() -> list[str]:
    return sorted(path.stem for path in data_folder("profiles").glob("*.yaml"))


def is_bundled(path: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(data_folder("profiles").resolve())


def locate(reference: str, folder: Path = Path(), at: Position | None = None) -> Path:
    """Find a profile's file. A word with no slash or YAML suffix is a bundled name, or else a file here."""
    path = Path(os.path.normpath(folder / os.path.expanduser(reference)))
    if "/" in reference or reference.lower().endswith((".yaml", ".yml", ".json")):
        return path
    if reference in bundled_names():
        return data_folder("profiles") / f"{reference}.yaml"
    if os.path.isfile(path):
        return path
    if os.path.isfile(f"{path}.yaml"):
        fix = f"Did you mean {reference}.yaml?"
    else:
        otherwise = "Give a file's path, or a name from `m3deploy profiles`."
        fix = did_you_mean(reference, bundled_names(), otherwise)
    message = f"{reference or 'an empty name'} is neither a file nor a bundled profile"
    raise Refusal((at or Position(reference)).finding("profile-not-found", message, fix))


def merged(layers: Iterable[Value]) -> Value:
    tree = None
    for layer in layers:
        tree = merge(tree, layer)
    assert tree is not None
    return tree


def read_layer(path: Path, named_at: Position, read: Read) -> tuple[Value, list[Finding]]:
    """One file's keys, and the mistakes in it that do not stop the reading."""
    read = read_disk if path.is_absolute() and is_bundled(path) else read
    layer, findings = parse(read_text(path, named_at, read, MAX_BYTES), str(path))
    if not isinstance(layer.data, dict):
        what = "is empty" if layer.data is None else "is not a map of keys to values"
        fix = "Write lines such as `extends: quickstart`, or start from `m3deploy init`."
        raise Refusal(layer.position.finding("not-a-profile", f"the file {what}", fix))
    # As in Compose files, x- keys are a place to define anchors.
    data = {key: item for key, item in layer.data.items() if not key.startswith("x-")}
    return flag_spelling(layer._replace(data=data)), findings


class Parents:
    """Reads the files that a profile, or one of its pools, extends."""

    def __init__(self, read: Read, pinned: dict[str, Value]) -> None:
        self.read, self.pinned = read, pinned
        self.findings: list[Finding] = []
        # For LoadedProfile's `bundled_parents` and `stages`.
        self.bundled: dict[str, Value] = {}
        self.stages: list[Value] = []
        self._files_read = 0

    def of(self, layer: Value, chain: list[Path]) -> list[Value]:
        """The layers that lie under one. `chain` leads from the profile to the file that holds it."""
        extends, found = layer.nearest(("extends",))
        names = extends.data if isinstance(extends.data, list) else [extends]
        # The schema reports what is not text.
        usable = [name for name in names if found and isinstance(name.data, str)]
        return [inherited for name in usable for inherited in self._parent(name, chain)]

    def _parent(self, name: Value, chain: list[Path]) -> list[Value]:
        """A parent's own layers. A bundled one is a single layer, as it is in a lock."""
        reference = str(name.data)
        if pinned := self.pinned.get(reference):
            self.bundled[reference] = pinned
            self.stages.append(pinned)
            return [pinned]
        path = locate(reference, chain[-1].parent if name.position.line else Path(), name.position)
        self._refuse_endless(name, [*chain, path])
        own, findings = read_layer(path, name.position, self.read)
        self.findings += findings
        # A name is never inherited: two children would become one deployment.
        layers = [*self.of(own, [*chain, path]), own.without("name", "extends")]
        whole = with_removals_kept(merged(layers), layers)
        if is_bundled(path) and not is_bundled(chain[-1]):
            self.bundled[reference] = whole
        if not (is_bundled(path) and is_bundled(chain[-1])):
            self.stages.append(whole)
        return [whole] if is_bundled(path) else layers

    def _refuse_endless(self, name: Value, chain: list[Path]) -> None:
        self._files_read += 1
        if os.path.realpath(chain[-1]) in map(os.path.realpath, chain[:-1]):
            what = "goes in a circle"
        elif len(chain) > MAX_PARENTS + 1:
            what = f"is over {MAX_PARENTS} files deep"
        elif self._files_read > MAX_FILES:
            what = f"leads to over {MAX_FILES} files"
        else:
            return
        message = f"extends {what}: {' -> '.join(link.name for link in chain)}"
        raise Refusal(name.position.finding("extends-cycle", message, "Remove one of these links."))


def read_text(path: Path, named_at: Position, read: Read, max_bytes: int) -> str:
    try:
        content = read(path)
    except (OSError, ValueError) as error:
        message = f"cannot read {path}: {getattr(error, 'strerror', None) or error}"
        raise Refusal(named_at.finding("file-unreadable", message, "Check the path.")) from None
    if len(content) > max_bytes:
        message = f"{path} is larger than {max_bytes >> 20} MiB"
        raise Refusal(named_at.finding("too-large", message, "Check that it is the right file."))
    return decoded(content, str(path))
