"""engine.args under the engine's own names, and flags as the words of a command line."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from orchestrator.engines.base import Setting
from orchestrator.engines.flags import Flag, FlagTable, table_for
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.scalars import SWITCH_WORDS


class Argument(NamedTuple):
    # Its key in engine.args.
    written: str
    name: str
    value: Any


def arguments(loaded: LoadedProfile) -> list[Argument]:
    table = table_for(loaded)
    return [argument(table, key, value) for key, value in loaded.profile.engine.args.items()]


def given(loaded: LoadedProfile) -> dict[str, Any]:
    """engine.args by long name, with JSON text parsed and each switch as True or False."""
    values: dict[str, Any] = {}
    for _, name, value in arguments(loaded):
        values[name] = overlaid(values.get(name), value)
    return values


def argument(table: FlagTable, written: str, value: Any) -> Argument:
    # vLLM rewrites -O3 before its parser sees it.
    if (level := re.fullmatch(r"O(\d?)", written)) and table.has("optimization-level"):
        return Argument(written, "optimization-level", int(level[1]) if level[1] else value)
    if written not in table.spellings:
        return Argument(written, written, value)
    name, negated = table.spellings[written]
    kind = table.flags[name]["type"]
    if kind in ("switch", "bool") and isinstance(value, str):
        value = SWITCH_WORDS.get(value.lower(), value)
    if negated and isinstance(value, bool):
        value = not value
    if kind.startswith("json") and isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        value = parsed_json(value)
    return Argument(written, name, value)


def parsed_json(text: str) -> Any:
    """Parse text as JSON, or give it back as it is."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def overlaid(base: Any, over: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return over
    return {**base, **{key: overlaid(base.get(key), item) for key, item in over.items()}}


def overridden(config: dict[str, Any], args: dict[str, Any]) -> dict[str, Any]:
    """A model's config.json, with what engine.args lays over it."""
    overrides = args.get("hf-overrides") or args.get("json-model-override-args")
    # SGLang's flag is plain text to its parser.
    overrides = parsed_json(overrides) if isinstance(overrides, str) else overrides
    return dict(overlaid(config, overrides)) if isinstance(overrides, dict) else config


def flag_values(
    loaded: LoadedProfile, settings: Iterable[Setting], kept: Collection[str] = ()
) -> dict[str, Any]:
    """The settings with engine.args laid over them. `false` or `[]` removes any but the `kept` flags."""
    values: dict[str, Any] = {}
    for setting in settings:
        values[setting.flag] = overlaid(values.get(setting.flag), setting.value)
    for name, value in given(loaded).items():
        if not (name in kept and (value is False or value == [])):
            values[name] = overlaid(values.get(name), value)
    return values


def flag_words(
    loaded: LoadedProfile, settings: Iterable[Setting], kept: Collection[str], leave_out: Iterable[str] = ()
) -> list[str]:
    """The words of a command line for `flag_values`.

    Sorted, so that reordering keys, or moving one from engine.args to `serving`, restarts nothing.
    """
    values = flag_values(loaded, settings, kept)
    for name in leave_out:
        values.pop(name, None)
    flags = table_for(loaded).flags
    return [word for name in sorted(values) for word in option_words(name, values[name], flags.get(name))]


def option_words(name: str, value: Any, flag: Flag | None) -> Iterator[str]:
    option = f"--{name}"
    if isinstance(value, bool) and not (flag and flag["type"] == "bool"):
        if value:
            yield option
        elif flag and flag.get("negatable"):
            yield f"--no-{name}"
    elif not isinstance(value, list) or not takes_words(flag):
        yield from _with_value(option, value)
    elif len(value) == 1 or (flag and flag.get("count") == "repeat"):
        for item in value:
            yield from _with_value(option, item)
    else:
        yield from (option, *map(as_word, value))


def takes_words(flag: Flag | None) -> bool:
    """Whether a list is several words, and not one word of JSON."""
    return flag is None or flag.get("count", "?") != "?"


def _with_value(option: str, value: Any) -> list[str]:
    word = as_word(value)
    # As a word of its own, argparse would take it for the next flag.
    return [f"{option}={word}"] if word.startswith("-") else [option, word]


def as_word(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
