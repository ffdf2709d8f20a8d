"""Finds the command that starts a server, through the wrappers, shells and containers around it."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from orchestrator.importer.docker import DockerRun, read_container
from orchestrator.importer.report import ImportReport
from orchestrator.importer.shell.script import ASSIGNMENT, Invocation, Script
from orchestrator.importer.shell.values import ShellError, Word, has_gap, shown

MAX_INNER_SCRIPTS = 32
_MODULES = {
    "vllm.entrypoints.openai.api_server": "vllm",
    "vllm.entrypoints.api_server": "vllm",
    "vllm.entrypoints.cli.main": "vllm",
    "sglang.launch_server": "sglang",
    "sglang.cli.main": "sglang",
}
_VLLM_FLAGS = {"--tensor-parallel-size", "-tp", "--max-model-len", "--gpu-memory-utilization"}
# Commands that only mention a server, or that have no lasting effect.
_IDLE = {
    ":",
    "echo",
    "printf",
    "true",
    "sleep",
    "wait",
    "exit",
    "return",
    "trap",
    "tee",
    "cat",
    "grep",
    "shift",
}
_NOT_WRAPPERS = {*_IDLE, "pkill", "pgrep", "killall", "pip", "pip3", "curl", "which"}
# Wrappers whose work m3deploy does too.
_PLAIN_WRAPPERS = re.compile(r"exec|nohup|sudo|env|setsid|time|stdbuf|command|(ba|z|da)?sh|python[\d.]*|uvx?")
# As in `uv run --with vllm==0.27.1`, which sets no variable.
_REQUIREMENT = re.compile(r"[a-z]\w*==\d\S*")
# A stray word may be a pasted secret, so only what looks like a command is named.
_COMMAND_NAME = re.compile(r"[a-z][a-z_.-]{0,19}3?|\.")


class ServerCommand(NamedTuple):
    engine: str
    arguments: list[Word]
    line: int
    env: dict[str, Word]
    # Variables that the script itself expands.
    script_variables: set[str]
    folder: str | None
    container: DockerRun | None
    wrapper: str | None
    reached: bool


def find_server(text: str, given: Mapping[str, str], report: ImportReport) -> ServerCommand:
    search = _Search(report)
    try:
        servers = list(search.script(Script(report, given), text, 1, None))
    except ShellError as error:
        fix = "Give only the lines that start the server." if error.code == "too-large" else "Close it."
        report.refuse(error.code, error.line, f"the script cannot be read: {error.message}", fix)
    except RecursionError:
        report.refuse("too-large", None, "the script nests too deeply", "Give only the server's command.")
    if not servers:
        fix = (
            "Give a line with `vllm serve`, `sglang serve`, their `python -m` forms, or `docker run`."
            " From a systemd unit, Compose file or manifest, copy the command itself."
        )
        report.refuse("no-server-command", None, "no command here starts vLLM or SGLang", fix)
    servers = [server for server in servers if server.reached] or servers
    # Beside a plain start, the same words after another command are more likely logged than run.
    first, *others = [server for server in servers if not server.wrapper] or servers
    if others:
        lines = ", ".join(dict.fromkeys(str(server.line) for server in others))
        message = f"only the first server is imported; more start on line {lines}"
        report.left_out(
            others[0].line, message, "For ranks and copies, list `nodes`. Import others one by one."
        )
    if first.wrapper and _COMMAND_NAME.fullmatch(first.wrapper):
        report.left_out(
            first.line, f"the server no longer runs under {first.wrapper}", "Check that it need not."
        )
    if search.unused:
        message = f"these commands are not carried over: {', '.join(list(search.unused)[:12])}"
        report.left_out(min(search.unused.values()), message, "Put what the server needs into its image.")
    return first


def program(word: Word) -> str:
    return shown(word.text).rpartition("/")[2]


class _Search:
    def __init__(self, report: ImportReport) -> None:
        self.report = report
        self.unused: dict[str, int] = {}
        # A container that was started with a shell or a sleep, for a later command to run in.
        self.waiting: DockerRun | None = None
        self.scripts = 0

    def script(
        self, script: Script, text: str, line: int, container: DockerRun | None
    ) -> Iterator[ServerCommand]:
        self.scripts += 1
        if self.scripts > MAX_INNER_SCRIPTS:
            raise ShellError(f"it holds over {MAX_INNER_SCRIPTS} inner scripts", code="too-large")
        for call in script.read(text, line):
            waiting = self.waiting
            # Tutorials open a shell in a container, and go on as if inside it.
            inside = container or (waiting if waiting and waiting.values("interactive") else None)
            env = {**inside.env, **call.env} if inside and not container else call.env
            found = list(self.call(call._replace(env=env), inside))
            yield from (
                one._replace(script_variables=one.script_variables | script.variables.read) for one in found
            )
            name = program(call.words[0])
            if not found and call.reached and name not in _IDLE and self.waiting is waiting:
                self.unused.setdefault(name if _COMMAND_NAME.fullmatch(name) else "...", call.words[0].line)

    def call(self, call: Invocation, container: DockerRun | None) -> Iterator[ServerCommand]:
        words, env = call.words, dict(call.env)
        first = program(words[0]) if words else ":"
        if first in _NOT_WRAPPERS:
            return
        for index, word in enumerate(words):
            rest = words[index : index + 3]
            wrapper = (
                first
                if index and not _PLAIN_WRAPPERS.fullmatch(first) and not has_gap(words[0].text)
                else None
            )
            if started := _engine_start(rest):
                engine, length = started
                arguments = words[index + length :]
                if not {"-h", "--help"} & {argument.text for argument in arguments}:
                    yield ServerCommand(
                        engine,
                        arguments,
                        word.line,
                        env,
                        set(),
                        call.folder,
                        container,
                        wrapper,
                        call.reached,
                    )
                return
            if match := re.match(
                r"(?:docker|podman|nerdctl)( container)? (run|create|exec)\b", " ".join(map(program, rest))
            ):
                inner = read_container(words[index + 2 + bool(match[1]) :], env)
                yield from self.container(call, inner, is_new=match[2] != "exec")
                return
            if _REQUIREMENT.fullmatch(word.text):
                continue
            if index and (assignment := ASSIGNMENT.fullmatch(word.text)) and not _is_script(word.text):
                env[assignment[1]] = Word(assignment[3], word.line)
            elif index and _is_script(word.text):
                found = self.script(Script(self.report, {}, env), word.text, word.line, container)
                yield from (
                    one._replace(wrapper=wrapper, reached=one.reached and call.reached) for one in found
                )
                return

    def container(self, call: Invocation, given: DockerRun, is_new: bool) -> Iterator[ServerCommand]:
        container = given if is_new else self.waiting or DockerRun()
        env = {**container.env, **given.env}
        line = call.words[0].line
        entrypoint = [Word(part, line) for value in given.values("entrypoint")[-1:] for part in value.split()]
        inner = call._replace(words=[*entrypoint, *given.command], env=env)
        servers = list(self.call(inner, container))
        if not servers and is_new and not entrypoint and (engine := _by_entrypoint(given)):
            arguments = given.command[given.command[0].text == "serve" :]
            servers = [
                ServerCommand(engine, arguments, line, env, set(), call.folder, container, None, call.reached)
            ]
        if not servers and is_new:
            self.waiting = given
        yield from servers


def _engine_start(words: list[Word]) -> tuple[str, int] | None:
    """The engine, and how many of the words call it."""
    first, second, third = [*(shown(word.text) for word in words), "", ""][:3]
    name = first.rpartition("/")[2].lower()
    for engine in ("vllm", "sglang"):
        if second == "serve" and (name == engine or (name.startswith("$") and engine in name)):
            return engine, 2
    if first == "-m" and second in _MODULES and ("cli" not in second or third == "serve"):
        return _MODULES[second], 3 if third == "serve" else 2
    as_module = first.removesuffix(".py").replace("/", ".")
    engines = [
        engine for module, engine in _MODULES.items() if as_module.endswith(module) and "cli" not in module
    ]
    return (engines[0], 1) if engines else None


def _is_script(text: str) -> bool:
    """As `sh -c`, ssh and tmux take one."""
    return bool(re.search(r"(vllm|sglang)\s+serve\s|(api|launch)_server\s|\bdocker\s+run\s", text))


def _by_entrypoint(container: DockerRun) -> str | None:
    """vLLM's own images start the server themselves, and are given only its arguments."""
    texts = [word.text for word in container.command]
    if (
        not container.image
        or not texts
        or re.fullmatch(r"(ba|z)?sh|sleep|tail|python[\d.]*|vllm", program(container.command[0]))
    ):
        return None
    flags = {text.partition("=")[0].replace("_", "-") for text in texts}
    if "--model-path" in flags:
        return "sglang"
    is_vllm = "vllm" in shown(container.image.text).lower() or has_gap(container.image.text)
    is_model = (
        "/" in texts[0]
        or has_gap(texts[0])
        or texts[0] == "serve"
        or any(text.startswith("--") for text in texts[:2])
    )
    if (is_vllm and is_model and not texts[0].endswith(".sh")) or flags & _VLLM_FLAGS:
        return "vllm"
    return None
