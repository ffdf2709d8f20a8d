"""Laying one profile over another, and `--set` over both."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from orchestrator.findings import Refusal
from orchestrator.profile.errors import is_possible_key
from orchestrator.profile.scalars import NULLS, Plain, is_beyond_json, scalar
from orchestrator.profile.source import MAX_DEPTH, Position, Value, parse

# A secret's reference is one choice, so {file: x} replaces {env: Y} and does not join it.
_SECRET_SOURCES = ({"env"}, {"file"})
# In these maps, a name with no value is a mistake, unless it removes a parent's. Each has its fix.
_NEEDS_VALUE = {
    ("engine", "args"): "Write `true` after it for a switch.",
    ("engine", "env"): 'Give it text, "" for none, or {env: NAME} for a secret.',
    ("waive",): "Give the reason.",
}


def merge(base: Value | None, overlay: Value, at: tuple[str, ...] = ()) -> Value:
    """Lay one layer over another: maps merge, anything else replaces, and null removes."""
    if not isinstance(overlay.data, dict):
        return overlay
    if at[:-1] == ("engine", "args"):
        return _merge_json(base, overlay, at)
    data = dict(base.data) if base and isinstance(base.data, dict) else {}
    if _is_secret(data) and _is_secret(overlay.data):
        data = {}
    for key, item in overlay.data.items():
        if item.data is not None:
            data[key] = merge(data.get(key), item, (*at, key))
        elif at[:1] == ("pools",) and (len(at) > 1 or item.blank):
            # Keep a pool with no keys, and a pool's null, which later removes a key of the top level.
            if not (item.blank and key in data and isinstance(data[key].data, dict | None)):
                data[key] = item if len(at) > 1 else Value({}, item.position)
        elif not is_possible_key((*at, key)):
            # A mistyped removal would remove nothing. Kept, it is reported with the other unknown keys.
            data[key] = item
        elif item.blank and at in _NEEDS_VALUE and key not in data:
            raise _no_value(at, key, item, _NEEDS_VALUE[at])
        elif not (item.blank and _is_section(data.get(key), (*at, key))):
            data.pop(key, None)
    return Value(data, overlay.position)


def with_removals_kept(whole: Value, layers: Sequence[Value]) -> Value:
    """Carry a pool's removals over into `whole`, which is `layers` merged.

    If one layer removes a pool's section and a later one sets it anew, merging loses the null. The top
    level's keys in that section would then show through, so each gets a null of its own.
    """
    for layer in layers:
        section, found = layer.nearest(("pools",))
        for key in _removed_keys(section) if found else ():
            own, is_set = whole.nearest(("pools", *key))
            inherited, is_inherited = whole.nearest(key[1:])
            if key[1:] and is_set and is_inherited:
                whole = put(whole, ("pools", *key), _hiding(inherited, own))
    return whole


def _removed_keys(value: Value, key: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    if isinstance(value.data, dict):
        for name, item in value.data.items():
            yield from _removed_keys(item, (*key, name))
    elif value.data is None and not value.blank:
        yield key


def _hiding(inherited: Value | None, own: Value) -> Value:
    """A map, with a null for each key that it would inherit."""
    if not (inherited and isinstance(inherited.data, dict) and isinstance(own.data, dict)):
        return own
    kept = {key: _hiding(inherited.data.get(key), item) for key, item in own.data.items()}
    return own._replace(data=dict.fromkeys(inherited.data, Value(None, own.position)) | kept)


def _merge_json(base: Value | None, overlay: Value, at: tuple[str, ...]) -> Value:
    """Merge a flag's JSON. Null removes a parent's value; with none to remove, it is itself the value."""
    if not isinstance(overlay.data, dict):
        return overlay
    data = dict(base.data) if base and isinstance(base.data, dict) else {}
    for key, item in overlay.data.items():
        inherited = data.get(key)
        if item.data is None and inherited and not _is_null(inherited):
            del data[key]
        elif item.blank:
            raise _no_value(at, key, item, "Give it one, or write `null` to pass that on.")
        else:
            data[key] = _merge_json(inherited, item, (*at, key))
    return Value(data, overlay.position)


def _is_null(value: Value) -> bool:
    return value.data is None or (isinstance(value.data, Plain) and value.data == "null")


def _no_value(at: tuple[str, ...], key: str, item: Value, fix: str) -> Refusal:
    # In {NAME:value} or {NAME=value}, what follows the name may be a secret.
    name, *rest = re.split("[:= ]", key)
    fix = "Write `NAME: VALUE`, with a space." if rest else fix
    return Refusal(item.position.finding("invalid-value", f"{'.'.join(at)}.{name} has no value", fix))


def _is_section(inherited: Value | None, key: tuple[str, ...]) -> bool:
    """Whether a key names a section, whose bare heading changes nothing."""
    is_heading = len(key) == 1 or key in _NEEDS_VALUE
    return is_heading and inherited is not None and isinstance(inherited.data, dict)


def _is_secret(data: dict[str, Value]) -> bool:
    return set(data) in _SECRET_SOURCES and all(isinstance(item.data, str) for item in data.values())


def flag_spelling(layer: Value) -> Value:
    """Spell the keys of engine.args one way, so that `max_num_seqs` overrides a parent's `--max-num-seqs`."""
    args, found = layer.nearest(("engine", "args"))
    if not found or not isinstance(args.data, dict):
        return layer
    respelled: dict[str, Value] = {}
    for key, item in args.data.items():
        flag, *inner = key.lstrip("-").split(".")
        flag, item = flag.replace("_", "-"), _unpacked(item)
        if inner or not isinstance(item.data, str):
            _refuse_beyond_json(item)
        if flag in respelled:
            first, overlaps = respelled[flag].nearest(tuple(inner))
            if isinstance(first.data, dict) and isinstance(item.data, dict) and overlaps:
                overlaps = bool(first.data.keys() & item.data.keys())
                item = item._replace(data=first.data | item.data)
            if overlaps or not isinstance(first.data, dict):
                message = f"{key} is given twice, here and on line {first.position.line}"
                raise Refusal(item.position.finding("duplicate-key", message, "Remove one spelling."))
        respelled[flag] = put(respelled.get(flag), inner, item)
    return put(layer, ["engine", "args"], args._replace(data=respelled))


def _refuse_beyond_json(value: Value) -> None:
    if isinstance(value.data, dict | list):
        for item in value.data.values() if isinstance(value.data, dict) else value.data:
            _refuse_beyond_json(item)
    elif isinstance(value.data, Plain) and is_beyond_json(value.data):
        fix = "Give a finite number, or put it in quotes if it is text."
        raise Refusal(value.position.finding("invalid-value", f"JSON has no number {value.data}", fix))


def _unpacked(item: Value) -> Value:
    """Unpack a JSON object in quotes, as a shell needs it, so that it merges like a map."""
    if not (isinstance(item.data, str) and item.data.lstrip().startswith("{")):
        return item
    try:
        return _from_json(json.loads(item.data), item.position, 0)
    except (ValueError, RecursionError):
        return item


def _from_json(data: Any, position: Position, depth: int) -> Value:
    """Turn parsed JSON into values. Null becomes the unquoted word, which no merge takes for a removal."""
    if depth > MAX_DEPTH:
        raise ValueError("only text can carry JSON this deep")
    if isinstance(data, dict):
        return Value({key: _from_json(item, position, depth + 1) for key, item in data.items()}, position)
    if isinstance(data, list):
        return Value([_from_json(item, position, depth + 1) for item in data], position)
    if isinstance(data, str):
        return Value(data, position)
    if scalar(json.dumps(data)) != data:
        raise ValueError("only text can carry Infinity, NaN or a number this long")
    return Value(Plain(json.dumps(data)), position)


def put(tree: Value | None, key: Sequence[str], item: Value) -> Value:
    if not key:
        return item
    data = tree.data if tree and isinstance(tree.data, dict) else {}
    return Value({**data, key[0]: put(data.get(key[0]), key[1:], item)}, (tree or item).position)


def assignment(text: str) -> Value:
    """The layer that one `--set key.path=value` stands for."""
    key, equals, value = text.partition("=")
    position = Position(f"--set {key}" if equals else "--set")
    if not equals or not re.fullmatch(r"[^.\s]+(\.[^.\s]+){0,15}", key):
        raise Refusal(
            position.finding("invalid-value", "is not key.path=value", "Write --set serving.port=8001.")
        )
    if value.startswith(("{", "[", '"', "'")) or (value and value in NULLS):
        try:
            item, findings = parse(value, position.file)
        except Refusal as refusal:
            findings = refusal.findings
        if findings:
            raise Refusal(*(finding._replace(line=None) for finding in findings))
        item = relocated(item, position)
    else:
        item = Value(Plain(value) if value else "", position)
    parts = key.split(".")
    # Below these maps the rest of the key is one name, dots and all.
    start = 2 if parts[0] == "pools" else 0
    if parts[start : start + 2] in (["engine", "args"], ["engine", "files"]) and len(parts) > start + 3:
        parts[start + 2 :] = [".".join(parts[start + 2 :])]
    return flag_spelling(put(None, parts, item))


def relocated(value: Value, position: Position) -> Value:
    if isinstance(value.data, dict):
        return Value({key: relocated(item, position) for key, item in value.data.items()}, position)
    if isinstance(value.data, list):
        return Value([relocated(item, position) for item in value.data], position)
    return value._replace(position=position)
