"""Entries of engine.args that the engine's parser would read as a flag which no other check sees.

They are errors for every version, with flag data or without, and no waiver of unknown-flag covers them.
"""

import re
from collections.abc import Iterator
from typing import Any

from orchestrator.engines.arguments import arguments, as_word, option_words
from orchestrator.engines.flags import FlagTable, flag_table, versions
from orchestrator.engines.moves import moved
from orchestrator.findings import Finding
from orchestrator.profile.loaded import LoadedProfile

_NEGATIVE_NUMBER = re.compile(r"-\d*\.?\d+")


def hidden_flag_findings(loaded: LoadedProfile, table: FlagTable) -> Iterator[Finding]:
    for written, name, value in arguments(loaded):
        if problem := hidden_name(table, name) or _hidden_in_list(table, name, value):
            yield loaded.finding("hidden-flag", ("engine", "args", written), *problem)


def hidden_name(table: FlagTable, name: str) -> tuple[str, str] | None:
    """The message and fix, for a name that has a value joined to it or is an abbreviation."""
    if name in table.flags:
        return None
    if not re.fullmatch(r"[\w-]+", name, re.ASCII):
        # What follows the name is a value, which may be a secret.
        start = re.split(r"[^\w-]", name)[0]
        return f"engine.args has a key with more than the name {start!r}", "Write `NAME: VALUE`."
    meant = {
        f"no-{spelling.name}" if spelling.negated else spelling.name for spelling in table.completions(name)
    }
    if not meant or _is_in_another_version(table, name):
        return None
    message = f"--{name} is a shortened name, which the engine may take for a flag that was not checked"
    guesses = " or ".join(sorted(meant)[:3])
    return message, f"Did you mean {guesses}? If it is a flag's whole name, waive hidden-flag."


def _is_in_another_version(table: FlagTable, name: str) -> bool:
    others = (flag_table(table.engine, version) for version in versions(table.engine))
    return name in moved(table.engine) or any(name in other.spellings for other in others)


def _hidden_in_list(table: FlagTable, name: str, value: Any) -> tuple[str, str] | None:
    words = list(option_words(name, value, table.flags.get(name)))
    # Only an item that becomes a word of its own can be mistaken.
    items = [word for word in map(as_word, value) if word in words[1:]] if isinstance(value, list) else []
    if any(word.startswith("-") and not _NEGATIVE_NUMBER.fullmatch(word) for word in items):
        message = f"--{name} has a value that starts with a dash, which the engine would read as a flag"
        return message, "Give each flag a key of its own in engine.args."
    return None
