"""What the last stage of a Dockerfile runs, by the Dockerfile reference."""

import copy
import posixpath
import re
from collections.abc import Iterator, Mapping
from itertools import takewhile

from orchestrator.engines.arguments import parsed_json
from orchestrator.importer.docker import DockerOption, DockerRun
from orchestrator.importer.launch import LaunchRecord
from orchestrator.importer.report import ImportReport
from orchestrator.importer.shell.expansion import Variables
from orchestrator.importer.shell.values import ShellError, Word, shown

_WORD = re.compile(r"""(?:"(?:\\.|[^"\\])*"|'[^']*'|\$\{[^}]*\}|\\.|\S)+""")
_HEREDOC = re.compile(r"""(?<![<\w])<<-?["']?([A-Za-z_][\w.-]*)""")
_INSTALLED = re.compile(r"\b(?:vllm|sglang)(?:\[[\w,]*\])?==(\d+\.\d+\.\d+(?:\.post\d+)?)")
_BUILD_VARIABLE = re.compile(r"DEBIAN_FRONTEND|(PIP|UV|CMAKE|CCACHE)_\w+")


def read(text: str, report: ImportReport, given: Mapping[str, str]) -> LaunchRecord:
    launch = LaunchRecord(report)
    stages: dict[str, DockerRun] = {}
    # What stands before the first FROM belongs to no stage.
    stage, has_own_command, changed_at = DockerRun(), False, 0
    global_arguments: dict[str, Word] = {}
    arguments = global_arguments
    for instruction, (value, line) in _instructions(text):
        variables = Variables(
            global_arguments if instruction == "FROM" else arguments | stage.env, exported=()
        )
        if instruction == "FROM":
            base, *alias = [variables.text(word) for word in value.split() if word[:2] != "--"] or [""]
            is_engines = bool(re.search(r"vllm|sglang|^\$", shown(base), re.IGNORECASE))
            stage = copy.deepcopy(stages.get(base.lower())) or DockerRun(
                Word(base, line), pullable=is_engines
            )
            stages |= {name.lower(): stage for name in alias[1:]}
            arguments, has_own_command = {}, False
        elif instruction == "ARG":
            for name, equals, default in (word.partition("=") for word in _WORD.findall(value)):
                if name in given or equals:
                    arguments[name] = Word(given.get(name, variables.text(default)), line)
                elif name in global_arguments:
                    arguments[name] = global_arguments[name]
        elif instruction == "ENV":
            pairs = (pair for pair in _assignments(value) if not _BUILD_VARIABLE.fullmatch(pair[0]))
            stage.env |= {name: Word(variables.text(raw), line) for name, raw in pairs}
        elif instruction == "WORKDIR":
            folder = posixpath.join("/", *stage.values("workdir"), variables.text(value))
            stage.options.append(DockerOption("workdir", folder, line))
        elif instruction == "CMD":
            stage.command, has_own_command = _command(value, line), True
        elif instruction == "ENTRYPOINT":
            stage.entrypoint, stage.command = _command(value, line), stage.command if has_own_command else []
        elif instruction in ("RUN", "COPY", "ADD"):
            changed_at = changed_at or line
            filled = re.sub(r"\$\{\w+\}|\$\w+", lambda match: variables.text(match[0]), value)  # noqa: B023
            launch.version = next(iter(_INSTALLED.findall(filled)), launch.version)
    if changed_at:
        fix = "If the server needs it, build this image and name it in engine.image."
        report.left_out(changed_at, "what RUN, COPY and ADD put into the image is left out", fix)
    launch.container = stage
    return launch


def _instructions(text: str) -> Iterator[tuple[str, Word]]:
    """Join continued lines, between which comments and empty lines may stand, and skip here-documents."""
    escape = "`" if re.match(r"(#.*=.*\n)*#\s*escape\s*=\s*`", text, re.IGNORECASE) else "\\"
    joined, first = "", 0
    lines = enumerate(text.split("\n"), start=1)
    for number, line in lines:
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        joined, first = joined + line.rstrip(), first if joined else number
        if joined.endswith(escape):
            joined = joined[:-1]
            continue
        instruction, value = [*joined.split(None, 1), "", ""][:2]
        joined = ""
        if instruction.startswith("-"):
            raise ShellError(
                "this line is no instruction, and no backslash leads to it", first, "import-unreadable"
            )
        for end in _HEREDOC.findall(value) if instruction.upper() in ("RUN", "COPY", "ADD") else []:
            value += "\n".join(["", *takewhile(end.__ne__, (body.strip() for _, body in lines))])
        yield instruction.upper(), Word(value, first)


def _assignments(value: str) -> list[tuple[str, str]]:
    """The names and values of an ENV, with their quotes. The older `ENV NAME VALUE` has one."""
    if old := re.fullmatch(r"([^\s=]+)\s+(.*)", value):
        return [(old[1], old[2])]
    return [(name, raw) for name, _, raw in (word.partition("=") for word in _WORD.findall(value))]


def _command(value: str, line: int) -> list[Word]:
    """A JSON list of texts is run as it is, and anything else by a shell."""
    words = parsed_json(value)
    is_list = isinstance(words, list) and all(isinstance(word, str) and "\0" not in word for word in words)
    if not is_list and re.match(r"\[\s*[\"']", value):
        raise ShellError(
            "this list is not JSON, so Docker would give it to a shell", line, "import-unreadable"
        )
    return [Word(word, line) for word in (words if is_list else ["/bin/sh", "-c", value])]
