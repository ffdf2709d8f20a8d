"""Where the flags and variables that an engine has dropped have gone."""

from functools import cache
from typing import NamedTuple

from orchestrator.resources import catalog_file


class Move(NamedTuple):
    advice: str
    # Where the value can go as it is: a flag, and perhaps a key of its JSON.
    flag: str | None = None
    key: str | None = None
    # What the flag is given in place of an old switch.
    value: str | None = None


@cache
def moved(engine: str) -> dict[str, Move]:
    entries = catalog_file("flags/moved.yaml").get(engine, {})
    return {
        name: Move(entry) if isinstance(entry, str) else _move(**entry) for name, entry in entries.items()
    }


def _move(flag: str, key: str | None = None, value: str | None = None) -> Move:
    advice = f"Give {key} in --{flag}." if key else f"Use --{flag}{f' {value}' if value else ''}."
    return Move(advice, flag, key, value)
