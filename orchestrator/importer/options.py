"""A server's arguments as flags and values, read the way its own parser reads them."""

import re
from collections import deque
from dataclasses import dataclass
from typing import Any

from orchestrator.checks.access import is_secret_flag
from orchestrator.engines import size
from orchestrator.engines.arguments import argument, overlaid, parsed_json
from orchestrator.engines.flags import Flag, FlagTable, flag_table, versions
from orchestrator.engines.moves import moved
from orchestrator.importer.report import ImportReport
from orchestrator.importer.shell.values import FLAG_WORDS, Word, gaps, has_gap, name_words, whole_gap

MAX_KEY_DEPTH = 16
MODEL_FLAGS = {"vllm": "model", "sglang": "model-path"}
_NAME = re.compile(r"[A-Za-z][\w-]{0,99}", re.ASCII)


@dataclass
class Option:
    # As in engine.args, but text may have gaps.
    value: Any
    line: int


def read_options(
    arguments: list[Word], table: FlagTable, report: ImportReport, is_pasted: bool
) -> dict[str, Option]:
    """Read the flags by long name, and a bare word as the model. The last of a repeated flag counts."""
    options: dict[str, Option] = {}
    model_flag = MODEL_FLAGS[table.engine]
    words = deque(arguments)
    strays = []
    while words:
        word = words.popleft()
        if not _is_flag(word.text):
            strays.append(word)
        elif read := _option(word.text, words, table):
            name, value, extends = read
            if extends and name in options:
                value = _extended(options[name].value, value)
            options[name] = Option(value, word.line)
        else:
            strays.append(Word("-", word.line))
    if strays and (model := _model_among(strays, arguments[0], has_model_flag=model_flag in options)):
        strays.remove(model)
        options[model_flag] = Option(model.text, model.line)
    for word in strays:
        if word.text and not is_pasted and not has_gap(word.text):
            message = "one of the server's arguments belongs to no flag, so the engine would refuse it"
            fix = "Give each flag and each value as a word or list item of its own, with no comment between."
            report.refuse("import-unreadable", word.line, message, fix)
        _report_stray(word, report)
    return options


def _model_among(strays: list[Word], first: Word, has_model_flag: bool) -> Word | None:
    """Pick the model from the words that belong to no flag. `first` is the command's first argument."""
    leads = strays[0] is first
    if leads and not has_gap(first.text):
        return first
    if has_model_flag:
        return None
    for word in strays:
        if not FLAG_WORDS.intersection(name_words(word.text)):
            return word if word.text != "-" else None
    # Where the model belongs, $OPT_MODEL is one. Only a name that ends like $VLLM_ARGS is not.
    return first if leads and name_words(first.text)[-1] not in FLAG_WORDS else None


def _report_stray(word: Word, report: ImportReport) -> None:
    if source := whole_gap(word.text):
        fix = "Give it with --var NAME=VALUE, or add those flags to engine.args."
        report.add("unresolved-variable", word.line, f"{source} may hold more flags", fix, "warning")
    elif word.text:
        message = (
            f"a word that belongs to no flag is left out{''.join(f', with {one}' for one in gaps(word.text))}"
        )
        report.left_out(
            word.line, message, "Look for a missing dash, or a dash or quote from a word processor."
        )


def _is_flag(text: str) -> bool:
    return bool(re.match(r"--|-[A-Za-z]", text)) and " " not in text.partition("=")[0]


def _option(text: str, words: deque[Word], table: FlagTable) -> tuple[str, Any, bool] | None:
    """The name, the value, and whether that adds to an earlier one. It takes its value from `words`."""
    head, equals, attached = text.partition("=")
    written, *keys = head.lstrip("-").split(".")
    if not _NAME.fullmatch(written) or len(keys) > MAX_KEY_DEPTH:
        return None
    written = _in_full(written.replace("_", "-"), table)
    name = argument(table, written, None).name
    flag = table.flags[name] if table.has(name) else _in_another_version(table, written)
    values = [attached] if equals else _take_values(words, written, flag, is_json=bool(keys))
    if not values and words and is_secret_flag(name, "-") and not words[0].text.startswith("--"):
        # A key may start with a dash, and must not be shown as the name of a flag.
        values = [words.popleft().text]
    if keys and values:
        return name, _nested(keys, values[0]), True
    count = flag.get("count") if flag else None
    value: Any = values if count not in (None, "?") or len(values) > 1 else values[0] if values else True
    _, name, value = argument(table, written, value)
    if name == "optimization-level" and isinstance(value, int):
        value = str(value)
    return name, value, count == "repeat" or isinstance(value, dict)


def _in_full(written: str, table: FlagTable) -> str:
    """Complete a shortened flag. Both parsers take any start of a name that only one flag has."""
    if written in table.spellings or written in moved(table.engine) or _in_another_version(table, written):
        return written
    completions = table.completions(written)
    if len(completions) > 1 and f"{written}-size" in table.spellings:
        # --tp and --dp were unambiguous when most commands were written.
        return f"{written}-size"
    if len(completions) != 1:
        return written
    return next(word for word, spelling in table.spellings.items() if spelling == completions[0])


def _in_another_version(table: FlagTable, written: str) -> Flag | None:
    """Look up a flag that is gone or yet to come, to learn how many words it takes."""
    for version in versions(table.engine):
        other = flag_table(table.engine, version)
        if written in other.spellings and other.has(other.spellings[written].name):
            return other.flags[other.spellings[written].name]
    move = moved(table.engine).get(written)
    if move and move.flag and not move.key:
        return Flag(type="switch") if move.value else table.flags.get(move.flag)
    return None


def _take_values(words: deque[Word], written: str, flag: Flag | None, is_json: bool) -> list[str]:
    if re.fullmatch(r"O\d", written) or (flag and flag["type"] == "switch"):
        return []
    count = flag.get("count") if flag and not is_json else None
    most = count if isinstance(count, int) else len(words) if count in ("+", "*") else 1
    values: list[str] = []
    while words and len(values) < most and not _is_flag(words[0].text):
        # After a first value, an unknown variable is more likely to hold flags.
        if values and whole_gap(words[0].text):
            break
        values.append(words.popleft().text)
    return values


def _nested(keys: list[str], text: str) -> Any:
    """Build the value of vLLM's --flag.key.inner VALUE, where a key that ends in + takes a list."""
    value = text.split(",") if keys[-1].endswith("+") else parsed_json(text)
    if value is text and (number := size("vllm", text)) is not None:
        value = number
    for key in reversed(keys):
        value = {key.removesuffix("+"): value}
    return value


def _extended(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return {**old, **{key: _extended(old.get(key), item) for key, item in new.items()}}
    return old + new if isinstance(old, list) and isinstance(new, list) else overlaid(old, new)
