"""NAME.lock, beside the profile. See docs/weights.md for the format.

The classes below are the format: a new field with a default is read and written with no other change.
"""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, Json, PlainSerializer, StringConstraints, TypeAdapter, ValidationError

from orchestrator.findings import Refusal
from orchestrator.profile.schema.model import COMMIT
from orchestrator.profile.source import Position, Value, decoded, parse
from orchestrator.profile.yaml_text import block
from orchestrator.spec.listing import Files, flaw, total_bytes

FORMAT = 2
MAX_BYTES = 8 << 20
DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
HEADER = "# Written by `m3deploy lock`. Commit it with the profile, and do not edit it."
_REMEDY = "Restore it from git, or run `m3deploy lock --update`, which pins everything anew."


def _usable(files: Files) -> Files:
    if reason := flaw(files):
        raise ValueError(reason)
    return files


# A JSON object, kept as one line of text so that its values keep their types.
JsonObject = Annotated[Json[dict[str, Any]], PlainSerializer(lambda value: json.dumps(value, sort_keys=True))]


@dataclass(frozen=True)
class WeightsOrigin:
    """What a profile says about a checkpoint. A pin holds only as long as this stays the same."""

    hub: str | None = None
    repo: str | None = None
    revision: str | None = None
    source: str | None = None
    path: str | None = None
    include: tuple[str, ...] = ()
    # As a CheckpointSpec's.
    role: str = "model"


@dataclass(frozen=True)
class Traits:
    """What a checkpoint's other small files say, from which its task and its family follow."""

    lacks_chat_template: bool = False
    # The tags in its chat template, such as <tool_call>.
    template_marks: tuple[str, ...] = ()
    # From sentence-transformers' files: whether a text becomes one vector, and the longest text.
    pools_sentences: bool = False
    sentence_tokens: int | None = None
    # Whether that vector is the mean of the tokens' vectors.
    pools_by_mean: bool = False
    # The files whose auto_map names Python for the engine to run.
    names_code: tuple[str, ...] = ()


@dataclass(frozen=True)
class WeightsPin:
    origin: WeightsOrigin
    # None where only the hashes pin the content.
    commit: Annotated[str, StringConstraints(pattern=f"^{COMMIT.pattern}$")] | None
    files: Annotated[Files, AfterValidator(_usable)]
    # config.json, without its long tables of per-layer settings, and with hf_quant_config.json's format.
    # For an adapter, adapter_config.json.
    config: JsonObject | None = None
    # For a folder that must hold what a hub listed: that repository, and its commit or branch.
    copy_of: str | None = None
    # None in a pin of an earlier m3deploy, until `lock` adds them.
    traits: Traits | None = None
    # Whether the repository was gated or private.
    needs_token: bool = False

    @property
    def key(self) -> str:
        """What it pins, in words that no other origin has."""
        origin = self.origin
        name = f"{origin.repo}@{origin.revision}" if origin.repo and origin.revision else origin.repo
        words = [origin.role, origin.hub, name, origin.path, origin.source and f"from {origin.source}"]
        return " ".join([*filter(None, words), *(f"+{pattern}" for pattern in origin.include)])

    @property
    def weights_bytes(self) -> int:
        sizes = {path: size for path, (size, _) in self.files.items() if "/" not in path}
        shards = sum(size for path, size in sizes.items() if path.endswith(".safetensors"))
        return shards or sum(size for path, size in sizes.items() if path.endswith((".bin", ".pt", ".pth")))


@dataclass(frozen=True)
class ImagePin:
    reference: str
    # A registry's digest, or the id of an image that comes from an archive or was loaded by hand.
    digest: Annotated[str, StringConstraints(pattern=f"^{DIGEST.pattern}$")]
    is_id: bool = False
    archive: str | None = None
    # The processor that an archive's image is built for, in Docker's words.
    architecture: str | None = None
    # "engine", "gateway", "meter" or "router".
    role: str = "engine"

    @property
    def key(self) -> str:
        return f"{self.role} {self.reference}"


@dataclass(frozen=True)
class EngineRelease:
    version: str
    image: str


class Lock(NamedTuple):
    """No pin names a pool, so renaming one or moving a replica to another changes nothing here."""

    path: Path
    # Each bundled parent's settings as they were when locked, by its name.
    parents: dict[str, Value]
    weights: list[WeightsPin]
    images: list[ImagePin]
    # Whether it belongs to a bundled profile, and not to a file beside it.
    bundled: bool = False
    # What a profile that names no image was given, by engine and architecture.
    defaults: dict[str, EngineRelease] = {}


@dataclass(frozen=True, kw_only=True)
class _LockDocument:
    bundled: bool = False
    parents: dict[str, dict[str, Any]]
    defaults: dict[str, EngineRelease] | None = None
    images: dict[str, ImagePin]
    weights: dict[str, WeightsPin]
    # Of all the weights. It comes last, since a lock that lost lines would otherwise pin half a model.
    bytes: int


@cache
def _format() -> TypeAdapter[_LockDocument]:
    return TypeAdapter(_LockDocument)


def lock_path(profile_path: Path, bundled: bool) -> Path:
    """Where a lock lies: beside its profile, or for a bundled one in the working folder."""
    path = profile_path.with_suffix(".lock")
    return Path(path.name) if bundled else path


def read_lock(profile_path: Path, bundled: bool, read: Callable[[Path], bytes]) -> Lock | None:
    path = lock_path(profile_path, bundled)
    try:
        content = read(path)
        if len(content) > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES >> 20} MiB")
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        raise _damaged(Position(str(path)), str(getattr(error, "strerror", None) or error)) from None
    lock = parse_lock(decoded(content, str(path)), path)
    return lock if lock.bundled == bundled else None


def parse_lock(text: str, path: Path) -> Lock:
    tree = _tree(text, path)
    version, has_version = tree.nearest(("version",))
    if not has_version or not isinstance(version.data, str):
        raise _damaged(tree.position, "version is missing")
    if version.data not in ("1", str(FORMAT)):
        message = f"this m3deploy reads lock formats up to {FORMAT}, not {version.data}"
        raise Refusal(version.position.finding("format-version", message, "Upgrade m3deploy."))
    is_first = version.data == "1"
    document = _validated(_from_version_1(tree) if is_first else tree.plain(), tree)
    weights = list(document.weights.values())
    if document.bytes != _bytes(weights):
        raise _damaged(tree.nearest(("bytes",))[0].position, "the sizes of the files do not add up to bytes")
    # From the tree, whose values know their lines and whether they were quoted.
    parents = {
        name: tree.nearest(("parent", "settings") if is_first else ("parents", name))[0]
        for name in document.parents
    }
    return Lock(
        path, parents, weights, list(document.images.values()), document.bundled, document.defaults or {}
    )


def _tree(text: str, path: Path) -> Value:
    try:
        tree, findings = parse(text, str(path))
    except Refusal as refusal:
        findings = refusal.findings
    if findings:
        raise _damaged(Position(str(path), findings[-1].line), findings[-1].message)
    return tree


def _validated(document: dict[str, Any], tree: Value) -> _LockDocument:
    try:
        return _format().validate_python(document)
    except ValidationError as error:
        first = error.errors()[0]
        reason = f"{first['loc'][-1]}: {first['msg'].removeprefix('Value error, ')}"
        raise _damaged(tree.nearest(first["loc"])[0].position, reason) from None


def _from_version_1(tree: Value) -> dict[str, Any]:
    """Convert a lock of version 1, which had one parent, and one pin for each role."""
    old = tree.plain()
    origin_keys = [field.name for field in fields(WeightsOrigin)]
    try:
        weights = {
            role: pin
            | {
                "origin": {key: pin[key] for key in origin_keys if key in pin} | {"role": role},
                "commit": pin.get("commit"),
                "files": {path: (file["size"], file["hash"]) for path, file in pin["files"].items()},
            }
            for role, pin in old["weights"].items()
        }
        images = {
            role: pin | {"role": role} | ({"digest": pin["id"], "is_id": True} if "id" in pin else {})
            for role, pin in old["images"].items()
        }
        parents = {old["parent"]["name"]: old["parent"]["settings"]} if "parent" in old else {}
        size = sum(int(pin["bytes"]) for pin in weights.values())
    except KeyError as error:
        raise _damaged(tree.position, f"{error.args[0]} is missing") from None
    except (AttributeError, TypeError, ValueError):
        raise _damaged(tree.position, "an entry does not have the form that `lock` writes") from None
    return {**old, "parents": parents, "images": images, "weights": weights, "bytes": size}


def _bytes(weights: Iterable[WeightsPin]) -> int:
    return sum(total_bytes(pin.files) for pin in weights)


def _damaged(position: Position, reason: str) -> Refusal:
    return Refusal(position.finding("lock-damaged", f"the lockfile cannot be used: {reason}", _REMEDY))


def lock_text(lock: Lock) -> str:
    """Write a lock as YAML, sorted, so that the order of a profile's pools decides nothing."""
    pins = _LockDocument(
        bundled=lock.bundled,
        parents={},
        defaults=dict(sorted(lock.defaults.items())) or None,
        images=dict(sorted({pin.key: pin for pin in lock.images}.items())),
        weights=dict(sorted({pin.key: pin for pin in lock.weights}.items())),
        bytes=_bytes({pin.key: pin for pin in lock.weights}.values()),
    )
    document = _format().dump_python(pins, exclude_defaults=True)
    document["parents"] = {str(name): lock.parents[name].plain() for name in sorted(lock.parents)}
    for pin in document["weights"].values():
        pin["files"] = dict(sorted(pin.pop("files").items()))
    return f"{HEADER}\n{block({'version': FORMAT, **document})}"
