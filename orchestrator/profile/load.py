"""From a path or bundled name, with its parents and overrides, to a checked profile."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from orchestrator.findings import Finding, Refusal, closest
from orchestrator.profile.errors import schema_findings
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.lockfile import read_lock
from orchestrator.profile.merge import assignment, flag_spelling, merge
from orchestrator.profile.schema import Profile
from orchestrator.profile.source import MAX_BYTES, Key, Position, Value, parse
from orchestrator.resources import data_folder

MAX_PARENTS = 16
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


def default_name(path: Path) -> str:
    return re.sub(r"[^a-z0-9]+", "-", path.stem.lower()).strip("-")


def locate(reference: str, folder: Path = Path(), at: Position | None = None) -> Path:
    """A word with no slash or YAML suffix is a bundled name, unless it is a file here and names none."""
    path = Path(os.path.normpath(folder / os.path.expanduser(reference)))
    if "/" in reference or reference.lower().endswith((".yaml", ".yml", ".json")):
        return path
    if reference in bundled_names():
        return data_folder("profiles") / f"{reference}.yaml"
    if os.path.isfile(path):
        return path
    nearby = [f"{reference}.yaml"] if os.path.isfile(f"{path}.yaml") else []
    guess = next(iter(nearby), None) or closest(reference, bundled_names())
    fix = f"Did you mean {guess}?" if guess else "Give a file's path, or a name from `m3deploy profiles`."
    message = f"{reference or 'an empty name'} is neither a file nor a bundled profile"
    raise Refusal((at or Position(reference)).finding("profile-not-found", message, fix))


def load_profile(
    reference: str,
    sets: Sequence[str] = (),
    nodes: Sequence[str] = (),
    read: Read = read_disk,
    with_inventory: bool = True,
) -> LoadedProfile:
    """Raises a Refusal with every mistake that it finds. `read` can serve files from git."""
    path = locate(reference)
    bundled = is_bundled(path)
    layers = _Layers(read)
    own = layers.file(path, Position(str(path)))
    lock = read_lock(path, bundled, read)
    layers.pinned = lock.parents if lock else {}
    overrides = [assignment(text) for text in sets]
    # `--set extends=...` has to be known before the parents are read.
    parent = next((o for o in reversed(overrides) if o.nearest(("extends",))[1]), own)
    tree = merge(layers.parents(parent, [path]), own)
    stages = (*layers.stages, tree)
    for override in overrides:
        tree = merge(tree, override)._replace(position=own.position)
    tree = _with_defaults(tree, path, nodes)
    try:
        profile = Profile.model_validate(tree.plain())
    except ValidationError as error:
        raise Refusal(*layers.findings, *schema_findings(error, tree)) from None
    if findings := [*layers.findings, *_unusable_text(tree)]:
        raise Refusal(*findings)
    loaded = _with_texts(
        LoadedProfile(profile, path, bundled, tree, lock, layers.bundled_parents, stages), read
    )
    return _with_inventory(loaded, read) if with_inventory else loaded


class _Layers:
    def __init__(self, read: Read) -> None:
        self.read = read
        self.findings: list[Finding] = []
        self.pinned: dict[str, Value] = {}
        self.bundled_parents: dict[str, Value] = {}
        self.stages: list[Value] = []

    def file(self, path: Path, named_at: Position) -> Value:
        read = read_disk if path.is_absolute() and is_bundled(path) else self.read
        layer, findings = parse(_text(path, named_at, read, MAX_BYTES), str(path))
        self.findings += findings
        if not isinstance(layer.data, dict):
            what = "is empty" if layer.data is None else "is not a map of keys to values"
            fix = "Write lines such as `extends: quickstart`, or start from `m3deploy init`."
            raise Refusal(layer.position.finding("not-a-profile", f"the file {what}", fix))
        # As in Compose files, x- keys are a place to define anchors.
        data = {key: item for key, item in layer.data.items() if not key.startswith("x-")}
        return flag_spelling(layer._replace(data=data))

    def parents(self, layer: Value, chain: list[Path]) -> Value | None:
        """All that a layer inherits, merged."""
        extends, found = layer.nearest(("extends",))
        if not found or not isinstance(extends.data, str):
            return None
        if pinned := self.pinned.get(extends.data):
            self.bundled_parents[extends.data] = pinned
            self.stages.append(pinned)
            return pinned
        path = locate(extends.data, chain[-1].parent if extends.position.line else Path(), extends.position)
        if os.path.realpath(path) in map(os.path.realpath, chain) or len(chain) > MAX_PARENTS:
            what = "goes in a circle" if len(chain) <= MAX_PARENTS else f"is over {MAX_PARENTS} files deep"
            message = f"extends {what}: {' -> '.join(link.name for link in [*chain, path])}"
            raise Refusal(extends.position.finding("extends-cycle", message, "Remove one of these links."))
        own = self.file(path, extends.position)
        merged = merge(self.parents(own, [*chain, path]), own)
        assert isinstance(merged.data, dict)
        # A name is never inherited: two children would become one deployment.
        merged = merged._replace(data={k: v for k, v in merged.data.items() if k not in ("name", "extends")})
        if is_bundled(path) and not is_bundled(chain[-1]):
            self.bundled_parents[extends.data] = merged
        if not (is_bundled(path) and is_bundled(chain[-1])):
            self.stages.append(merged)
        return merged


def _text(path: Path, named_at: Position, read: Read, max_bytes: int) -> str:
    try:
        content = read(path)
    except (OSError, ValueError) as error:
        message = f"cannot read {path}: {getattr(error, 'strerror', None) or error}"
        raise Refusal(named_at.finding("file-unreadable", message, "Check the path.")) from None
    if len(content) > max_bytes:
        message = f"{path} is larger than {max_bytes >> 20} MiB"
        raise Refusal(named_at.finding("too-large", message, "Check that it is the right file."))
    try:
        return content.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        position = Position(str(path), content[: error.start].count(b"\n") + 1)
        raise Refusal(position.finding("file-unreadable", "this is not UTF-8", "Save it as UTF-8.")) from None


def _with_defaults(tree: Value, path: Path, nodes: Sequence[str]) -> Value:
    assert isinstance(tree.data, dict)
    stem = default_name(path)
    if not stem and "name" not in tree.data:
        message = "there is no name, and the file's own has no ASCII letter or digit to make one from"
        raise Refusal(tree.position.finding("missing-key", message, "Add a line such as `name: m3-prod`."))
    data = {"name": Value(stem, tree.position), **tree.data}
    if nodes:
        data.pop("inventory", None)
        data["nodes"] = Value([Value(node, Position("--node")) for node in nodes], Position("--node"))
    return tree._replace(data=data)


def _unusable_text(value: Value) -> Iterator[Finding]:
    """No argument, variable or path can carry a NUL or half a character."""
    if isinstance(value.data, dict | list):
        for item in value.data.values() if isinstance(value.data, dict) else value.data:
            yield from _unusable_text(item)
    text = "".join(value.data) if isinstance(value.data, dict | str) else ""
    if re.search("[\0\x7f-\x9f\ufffe\uffff\ud800-\udfff]", text):
        message = "this holds a NUL, invalid Unicode, or a control character that YAML tools change"
        yield value.position.finding("invalid-value", message, "Remove it.")


def _with_texts(loaded: LoadedProfile, read: Read) -> LoadedProfile:
    keys: list[Key] = [("engine", "files", name) for name in loaded.profile.engine.files]
    if loaded.profile.model.config:
        keys.append(("model", "config"))
    if loaded.profile.network.ca:
        keys.append(("network", "ca"))
    texts, findings = {}, []
    for key in keys:
        try:
            texts[key] = _text(loaded.local_path(key), loaded.position(key), read, MAX_ATTACHED_BYTES)
        except Refusal as refusal:
            findings += refusal.findings
    if findings:
        raise Refusal(*findings)
    return replace(loaded, texts=texts)


def _with_inventory(loaded: LoadedProfile, read: Read) -> LoadedProfile:
    if loaded.profile.inventory is None:
        return loaded
    if loaded.profile.nodes:
        message = "both nodes and inventory are given"
        raise Refusal(
            loaded.finding(
                "invalid-value", "inventory", message, "Keep one; `nodes: null` removes a parent's."
            )
        )
    from orchestrator.profile.inventory import read_inventory

    return replace(loaded, profile=loaded.profile.model_copy(update={"nodes": read_inventory(loaded, read)}))
