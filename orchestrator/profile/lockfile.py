"""NAME.lock, beside the profile. See docs/weights.md for the format."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from orchestrator.findings import Refusal
from orchestrator.profile.scalars import Plain
from orchestrator.profile.schema.model import COMMIT
from orchestrator.profile.source import Position, Value, parse
from orchestrator.spec.listing import Files, flaw, total_bytes

FORMAT = 1
MAX_BYTES = 8 << 20
DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
HEADER = "# Written by `m3deploy lock`. Commit it with the profile, and do not edit it."
_REMEDY = "Restore it from git, or run `m3deploy lock --update`, which pins everything anew."


class WeightsOrigin(NamedTuple):
    """What a profile says about a checkpoint. A pin holds only as long as this stays the same."""

    hub: str | None = None
    repo: str | None = None
    revision: str | None = None
    source: str | None = None
    path: str | None = None
    include: tuple[str, ...] = ()


class WeightsPin(NamedTuple):
    origin: WeightsOrigin
    # None where only the hashes pin the content.
    commit: str | None
    files: Files
    # config.json, without its long tables of per-layer settings.
    config: dict[str, Any] | None
    # For a folder that must hold what a hub listed: that repository, and its commit or branch.
    copy_of: str | None = None

    @property
    def weights_bytes(self) -> int:
        sizes = {path: size for path, (size, _) in self.files.items() if "/" not in path}
        shards = sum(size for path, size in sizes.items() if path.endswith(".safetensors"))
        return shards or sum(size for path, size in sizes.items() if path.endswith((".bin", ".pt", ".pth")))


class ImagePin(NamedTuple):
    reference: str
    # A registry's digest, or the id of an image that comes from an archive or was loaded by hand.
    digest: str
    is_id: bool = False
    archive: str | None = None


class Lock(NamedTuple):
    path: Path
    # The bundled parent's name, and its settings as they were when locked.
    parent: tuple[str, Value] | None
    # By role: model and draft; engine and gateway.
    weights: dict[str, WeightsPin]
    images: dict[str, ImagePin]
    # Whether it belongs to a bundled profile, and not to a file beside it.
    bundled: bool = False


def lock_path(profile_path: Path, bundled: bool) -> Path:
    """A bundled profile's lock lies in the working folder, since the package is not the user's to write."""
    path = profile_path.with_suffix(".lock")
    return Path(path.name) if bundled else path


def read_lock(profile_path: Path, bundled: bool, read: Callable[[Path], bytes]) -> Lock | None:
    path = lock_path(profile_path, bundled)
    try:
        content = read(path)
        if len(content) > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES >> 20} MiB")
        text = content.decode("utf-8-sig").replace("\r\n", "\n")
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        raise _damaged(Position(str(path)), str(getattr(error, "strerror", None) or error)) from None
    lock = parse_lock(text, path)
    return lock if lock.bundled == bundled else None


def parse_lock(text: str, path: Path) -> Lock:
    try:
        tree, findings = parse(text, str(path))
    except Refusal as refusal:
        findings = refusal.findings
    if findings:
        raise _damaged(Position(str(path), findings[-1].line), findings[-1].message)
    top = _map(tree)
    if (version := _text(tree, "version")) != str(FORMAT):
        message = f"this m3deploy reads lock format {FORMAT}, not {version}"
        raise Refusal(top["version"].position.finding("format-version", message, "Upgrade m3deploy."))
    parent = None
    if "parent" in top:
        settings = _item(top["parent"], "settings")
        _map(settings)
        parent = (_text(top["parent"], "name"), settings)
    return Lock(
        path,
        parent,
        {role: _weights(entry) for role, entry in _map(_item(tree, "weights")).items()},
        {role: _image(entry) for role, entry in _map(_item(tree, "images")).items()},
        bundled=_optional(tree, "bundled") == "true",
    )


def _weights(entry: Value) -> WeightsPin:
    files: Files = {}
    for path, file in _map(_item(entry, "files")).items():
        size = _text(file, "size")
        files[path] = (int(size) if re.fullmatch("[0-9]{1,18}", size) else -1, _text(file, "hash"))
    if reason := flaw(files):
        raise _damaged(entry.position, reason)
    # A lock that lost lines would otherwise pin half a model.
    if _text(entry, "bytes") != str(total_bytes(files)):
        raise _damaged(entry.position, "the sizes of the files do not add up to bytes")
    commit, config = _optional(entry, "commit"), _optional(entry, "config")
    if commit and not COMMIT.fullmatch(commit):
        raise _damaged(entry.position, f"{commit!r} is not a commit")
    try:
        dimensions = dict(json.loads(config)) if config else None
    except (ValueError, TypeError, RecursionError):
        raise _damaged(entry.position, "config is not a JSON object") from None
    include = _map(entry)["include"].plain() if "include" in _map(entry) else []
    hub, repo, revision, source, path_on_nodes = (_optional(entry, key) for key in WeightsOrigin._fields[:5])
    origin = WeightsOrigin(hub, repo, revision, source, path_on_nodes, tuple(map(str, include or [])))
    return WeightsPin(origin, commit, files, dimensions, _optional(entry, "copy_of"))


def _image(entry: Value) -> ImagePin:
    is_id = "id" in _map(entry)
    digest = _text(entry, "id" if is_id else "digest")
    if not DIGEST.fullmatch(digest):
        raise _damaged(entry.position, f"{digest!r} is not a digest")
    return ImagePin(_text(entry, "reference"), digest, is_id, _optional(entry, "archive"))


def _map(value: Value) -> dict[str, Value]:
    if not isinstance(value.data, dict):
        raise _damaged(value.position, "a map of keys to values is expected here")
    return value.data


def _item(value: Value, key: str) -> Value:
    if key not in _map(value):
        raise _damaged(value.position, f"{key} is missing")
    return _map(value)[key]


def _text(value: Value, key: str) -> str:
    item = _item(value, key)
    if not isinstance(item.data, str):
        raise _damaged(item.position, f"{key} is not text")
    return str(item.data)


def _optional(value: Value, key: str) -> str | None:
    return _text(value, key) if key in _map(value) else None


def _damaged(position: Position, reason: str) -> Refusal:
    return Refusal(position.finding("lock-damaged", f"the lockfile cannot be used: {reason}", _REMEDY))


def lock_text(lock: Lock) -> str:
    document: dict[str, Any] = {"version": FORMAT} | ({"bundled": True} if lock.bundled else {})
    if lock.parent:
        document["parent"] = {"name": str(lock.parent[0]), "settings": lock.parent[1].plain()}
    document["images"] = {
        role: {"reference": pin.reference, "id" if pin.is_id else "digest": pin.digest}
        | ({"archive": pin.archive} if pin.archive else {})
        for role, pin in lock.images.items()
    }
    document["weights"] = {role: _weights_entry(pin) for role, pin in lock.weights.items()}
    return "\n".join([HEADER, *_lines(document, "")]) + "\n"


def _weights_entry(pin: WeightsPin) -> dict[str, Any]:
    entry = pin.origin._asdict() | {
        "include": list(pin.origin.include),
        "commit": pin.commit,
        "copy_of": pin.copy_of,
        "config": pin.config and json.dumps(pin.config, sort_keys=True),
        "files": {path: (size, checksum) for path, (size, checksum) in sorted(pin.files.items())},
        "bytes": total_bytes(pin.files),
    }
    return {key: value for key, value in entry.items() if value}


def _lines(document: dict[str, Any], indent: str) -> Iterator[str]:
    for key, value in document.items():
        name = key if re.fullmatch(r"(?!null$)\w[\w./-]*", key, re.ASCII | re.IGNORECASE) else _flow(key)
        if isinstance(value, dict) and value:
            yield f"{indent}{name}:"
            yield from _lines(value, indent + "  ")
        else:
            yield f"{indent}{name}: {_flow(value)}"


def _flow(value: Any) -> str:
    """One line of YAML. What the parent wrote without quotes stays so, since that decides its type."""
    if isinstance(value, tuple):
        return f"{{size: {value[0]}, hash: {_flow(value[1])}}}"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(str(key))}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    if isinstance(value, Plain) and re.fullmatch(r"[-+.]?\w[\w./+-]*", value, re.ASCII):
        return str(value)
    if not isinstance(value, str):
        return json.dumps(value)
    if value.startswith('{"') and value.isascii() and value.isprintable():
        return "'" + value.replace("'", "''") + "'"
    # JSON's pairs of surrogates are not YAML.
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() else "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in text)
