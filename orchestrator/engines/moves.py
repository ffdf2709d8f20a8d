"""Where the flags and variables that an engine has dropped have gone."""

from functools import cache
from typing import NamedTuple

import yaml

from orchestrator.resources import data_folder


class Move(NamedTuple):
    advice: str
    # Where the value can go as it is: a flag, and perhaps a key of its JSON.
    flag: str | None = None
    key: str | None = None
    # What the flag is given in place of an old switch.
    value: str | None = None


@cache
def moved(engine: str) -> dict[str, Move]:
    text = (data_folder("profiles") / "catalog" / "flags" / "moved.yaml").read_bytes()
    entries = yaml.load(text, yaml.CSafeLoader).get(engine, {})
    return {
        name: Move(entry) if isinstance(entry, str) else _move(**entry) for name, entry in entries.items()
    }


def _move(flag: str, key: str | None = None, value: str | None = None) -> Move:
    advice = f"Give {key} in --{flag}." if key else f"Use --{flag}{f' {value}' if value else ''}."
    return Move(advice, flag, key, value)
