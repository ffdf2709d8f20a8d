"""Unquoted YAML scalars stay text until the schema says what is meant."""

import json
import math
import re
from typing import Any

NULLS = {"", "~", "null", "Null", "NULL"}
_BOOLEANS = {"true": True, "false": False}
SWITCH_WORDS = _BOOLEANS | {"yes": True, "on": True, "no": False, "off": False}
_GROUPED = re.compile(r"[1-9]\d{0,2}(_\d{3}){1,6}", re.ASCII)
# Digits after a leading zero, or over 31 of them, are a commit or an id.
_INTEGER = re.compile(r"[-+]?(0|[1-9](_?\d){0,30}|0x[0-9a-fA-F]{1,16}|0o[0-7]{1,22})", re.ASCII)
_FLOAT = re.compile(r"[-+]?((0|[1-9](_?\d){0,30})(\.\d*)?|\.\d+)([eE][-+]?\d{1,3})?", re.ASCII)
_NOT_FINITE = re.compile(r"[-+]?(?i:\.inf|\.nan)|-?Infinity|NaN")


class Plain(str):
    """A scalar that was written without quotes."""

    __slots__ = ()


def typed(value: Any, nested: bool = False) -> Any:
    """Give a flag's value its JSON types. `nested` says that it stands inside the flag's JSON."""
    if isinstance(value, dict):
        return {str(key): typed(item, nested=True) for key, item in value.items()}
    if isinstance(value, list):
        return [typed(item, nested or isinstance(item, list)) for item in value]
    if not isinstance(value, Plain):
        return value
    meant = scalar(value)
    return meant if nested or _keeps_its_word(value, meant) else str(value)


def scalar(text: str) -> bool | int | float | str | None:
    """What unquoted text means to YAML and JSON."""
    if text in NULLS:
        return None
    if text.lower() in SWITCH_WORDS:
        return SWITCH_WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text, 0)
    if _FLOAT.fullmatch(text) and math.isfinite(float(text)):
        return float(text)
    return str(text)


def is_beyond_json(text: str) -> bool:
    """Whether it is a number to YAML or to Python's json, for which JSON has none."""
    return bool(_NOT_FINITE.fullmatch(text) or (_FLOAT.fullmatch(text) and math.isinf(float(text))))


def _keeps_its_word(text: str, meant: object) -> bool:
    """Whether a flag's value survives being typed as `meant`. `no`, `1.10` and `12345e7` would not."""
    if isinstance(meant, bool):
        return text.lower() in _BOOLEANS
    return meant is not None and (json.dumps(meant) == text or bool(_GROUPED.fullmatch(text)))
