"""A service unit, by systemd.syntax(7), systemd.service(5) and systemd.exec(5)."""

import re
from collections.abc import Iterator, Mapping

from orchestrator.importer.launch import LaunchRecord, substituted
from orchestrator.importer.report import ImportReport
from orchestrator.importer.shell.values import ShellError, Word, gap

_PIECE = re.compile(r"""\s+|"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'|((?:\\.?|[^\s"'\\])+)|(["'])""")
_ESCAPES = {"n": "\n", "t": "\t", "s": " ", "\\": "\\", '"': '"', "'": "'"}


def read(text: str, report: ImportReport, given: Mapping[str, str]) -> LaunchRecord:
    service: dict[str, list[Word]] = {}
    for key, value in _service_settings(text):
        # An empty value clears the earlier ones.
        service[key] = [*service.get(key, []), value] if value.text else []
    if len(service.get("ExecStart", [])) != 1:
        fix = "Give the unit with its drop-ins, as `systemctl cat` prints it, or only the server's command."
        report.refuse("import-unreadable", None, "[Service] needs exactly one ExecStart", fix)
    launch = LaunchRecord(report)
    for setting in service.get("Environment", []):
        pairs = (word.partition("=") for word in _words(setting))
        launch.env |= {name: Word(value, setting.line) for name, equals, value in pairs if equals}
    [start] = service["ExecStart"]
    command = start.text.lstrip("@-:+!|")
    prefixes, words = start.text.removesuffix(command), _words(Word(command, start.line))
    if "@" in prefixes:
        # The second word is only the process's name.
        del words[1:2]
    if ":" not in prefixes:
        known = {**{name: value.text for name, value in launch.env.items()}, **given}
        words = [each for word in words for each in _expanded(Word(word, start.line), known, launch.expanded)]
    launch.command = [Word(word, start.line) for word in words]
    launch.folder = next((it.text.lstrip("-") for it in service.get("WorkingDirectory", [])[-1:]), None)
    for setting in service.get("EnvironmentFile", []):
        fix = "Give the command's variables with --var NAME=VALUE, and add the server's to engine.env."
        report.left_out(setting.line, "the file of EnvironmentFile is not read", fix)
    for setting in service.get("ExecStartPre", [])[:1]:
        report.left_out(setting.line, "ExecStartPre is left out", "Put what the server needs into its image.")
    return launch


def _service_settings(text: str) -> Iterator[tuple[str, Word]]:
    """The keys and values under [Service]. A comment may stand between continued lines."""
    section, joined, first = "", "", 0
    for number, line in enumerate([*text.split("\n"), ""], start=1):
        if line.lstrip().startswith(("#", ";")):
            continue
        joined, first = joined + line.strip(), first if joined else number
        if joined.endswith("\\"):
            joined = f"{joined[:-1]} "
            continue
        key, equals, value = (part.strip() for part in joined.partition("="))
        joined = ""
        if key.startswith("["):
            section = key
        elif section == "[Service]" and (key.startswith("-") or (key and not equals)):
            raise ShellError(
                "this line is no setting, and no backslash leads to it", first, "import-unreadable"
            )
        elif section == "[Service]" and key:
            yield key, Word(re.sub(r"%([%A-Za-z])", _specifier, value), first)


def _specifier(match: re.Match[str]) -> str:
    """Only the manager knows a %-specifier's value. %h is the home folder."""
    return {"%": "%", "h": gap("$HOME")}.get(match[1], gap(match[0]))


def _words(setting: Word) -> list[str]:
    words: list[str] = []
    is_open = False
    for piece in _PIECE.finditer(setting.text):
        if piece[4]:
            raise ShellError(f"the {piece[4]} on this line is never closed", setting.line)
        if piece.lastindex:
            text = re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[0]), piece[piece.lastindex])
            words.append(words.pop() + text if is_open else text)
        is_open = bool(piece.lastindex)
    return words


def _expanded(word: Word, known: Mapping[str, str], used: set[str]) -> list[str]:
    """$NAME as a whole word is split into words. ${NAME} is filled in anywhere, and never split."""

    def value(match: re.Match[str]) -> str:
        if not match[1]:
            return "$"
        used.add(match[1])
        return known.get(match[1], gap(f"${match[1]}"))

    if whole := re.fullmatch(r"\$(\w+)", word.text):
        return _words(Word(value(whole), word.line))
    return [substituted(r"\$\$|\$\{(\w+)\}", value, word.text)]
