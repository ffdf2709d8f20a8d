"""Whether a flag's parser would take a value."""

from collections.abc import Iterator
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

from orchestrator.engines import size
from orchestrator.engines.arguments import as_word, given, parsed_json, takes_words
from orchestrator.engines.flags import Flag, FlagTable, table_for
from orchestrator.engines.moves import moved
from orchestrator.findings import Severity, closest
from orchestrator.platforms import platform_of
from orchestrator.profile.loaded import LoadedProfile

_EXPECTED = {
    "switch": "true or false",
    "bool": "true or false",
    "int": "a whole number",
    "size": "a whole number",
    "float": "a number",
    "json": "a map, a list or JSON text",
    "json-map": "a map, or one as JSON text",
}
_PLUGIN_FLAGS = {"tool-call-parser": "tool-parser-plugin", "reasoning-parser": "reasoning-parser-plugin"}
_MAX_LISTED = 12


class Problem(NamedTuple):
    # The keys that lead to it within a JSON value.
    inner: tuple[str, ...]
    message: str
    fix: str
    severity: Severity = "error"


def value_problems(loaded: LoadedProfile, name: str, value: Any) -> Iterator[Problem]:
    flag = table_for(loaded).flags[name]
    is_list = isinstance(value, list) and takes_words(flag)
    if is_list and (problem := _list_problem(name, flag, value)):
        yield problem
        return
    for item in value if is_list else [value]:
        if expected := _expected(loaded.profile.engine.name, flag, item):
            yield Problem((), f"--{name} takes {expected}, not {_shown(item)}", f"Give {expected}.")
        elif isinstance(item, dict):
            yield from key_problems(table_for(loaded), name, item)
        elif "choices" in flag and as_word(item) not in flag["choices"] and not isinstance(item, bool):
            yield _not_among(name, (), item, flag["choices"])
        elif "registry" in flag:
            yield from _registry_problems(loaded, name, as_word(item), flag["registry"])


def _list_problem(name: str, flag: Flag, items: list[Any]) -> Problem | None:
    count = flag["count"]
    if (count == "+" and not items) or (isinstance(count, int) and len(items) != count):
        wanted = "at least one value" if count == "+" else f"{count} values"
        return Problem((), f"--{name} takes {wanted}, not {len(items)}", f"Give {wanted}, or remove it.")
    return None


def _expected(engine: str, flag: Flag, value: Any) -> str | None:
    """What the flag takes, if the value is something else."""
    kind, word = flag["type"], as_word(value)
    if isinstance(value, bool):
        is_switch = kind in ("switch", "bool") or flag.get("count") in ("?", "*")
        # False leaves a flag out, whatever it takes.
        return None if is_switch or not value else _EXPECTED.get(kind, "a value")
    if kind in ("text", "json-or-text"):
        is_one_choice = kind == "text" and "choices" in flag
        return "one value" if is_one_choice and isinstance(value, list | dict) else None
    fits = (
        word in flag.get("words", ())
        or (kind == "int" and _converts(int, word))
        or (kind == "size" and size(engine, word) is not None)
        or (kind == "float" and _converts(float, word))
        or (kind == "json" and not isinstance(parsed_json(word), str))
        or (kind == "json-map" and isinstance(value, dict))
    )
    words = [word for word in flag.get("words", ()) if word != "None"]
    return None if fits else " or ".join([_EXPECTED[kind], *words])


def _converts(kind: type[int] | type[float], word: str) -> bool:
    try:
        kind(word)
    except ValueError:
        return False
    return True


def _shown(value: Any) -> str:
    if isinstance(value, dict | list):
        return "a map" if isinstance(value, dict) else "a list"
    if not isinstance(value, str):
        return as_word(value)
    # Longer text may be JSON or a command line with a secret in it.
    return repr(value) if len(value) <= 24 else "this text"


def key_problems(table: FlagTable, name: str, value: Any, inner: tuple[str, ...] = ()) -> Iterator[Problem]:
    """Check the keys and words of a JSON flag, from the `inner` keys down."""
    known: Any = reduce(getitem, inner, table.flags[name].get("keys") or {}) or None
    if isinstance(known, list) and isinstance(value, str):
        # vLLM turns most of these words into upper or lower case before it looks them up.
        if value.lower() not in (*map(str.lower, known), "auto"):
            yield _not_among(name, inner, value, known)
    elif isinstance(known, dict) and isinstance(value, dict):
        for key, item in value.items():
            if key in known:
                yield from key_problems(table, name, item, (*inner, key))
            else:
                message = f"--{'.'.join((name, *inner))} has no key {key!r}"
                move = moved(table.engine).get(".".join((name, *inner, key)))
                yield Problem((*inner, key), message, move.advice if move else _choice_fix(key, list(known)))


def _registry_problems(loaded: LoadedProfile, name: str, word: str, known: list[str]) -> Iterator[Problem]:
    is_backend = name.endswith("-backend")
    if word in known or (is_backend and word.upper() in known) or word in ("None", ""):
        return
    has_plugin = platform_of(loaded).is_port
    if name in _PLUGIN_FLAGS:
        if _PLUGIN_FLAGS[name] not in given(loaded):
            yield _not_among(name, (), word, known)._replace(severity="warning" if has_plugin else "error")
    elif not has_plugin:
        yield _not_among(name, (), word, known)


def _not_among(name: str, inner: tuple[str, ...], value: Any, choices: list[str]) -> Problem:
    message = f"--{'.'.join((name, *inner))} cannot be {_shown(value)} in this version"
    return Problem(inner, message, _choice_fix(as_word(value), choices))


def _choice_fix(word: str, choices: list[str]) -> str:
    by_spelling = {choice.lower(): choice for choice in choices}
    if guess := closest(word.lower(), by_spelling):
        return f"Did you mean {by_spelling[guess]}?"
    more = f" or {len(choices) - _MAX_LISTED} more" if len(choices) > _MAX_LISTED else ""
    return f"Use one of {', '.join(choices[:_MAX_LISTED])}{more}."
