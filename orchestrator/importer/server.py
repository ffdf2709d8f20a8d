"""Finds the command that starts a server, through the wrappers, shells and containers around it."""

import re
from collections.abc import Mapping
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
    *("echo", "printf", "tee", "cat", "grep"),
    *(":", "true", "sleep", "wait", "exit", "return", "trap", "shift"),
}
_NOT_WRAPPERS = {*_IDLE, "pkill", "pgrep", "killall", "pip", "pip3", "curl", "which"}
# Wrappers whose work m3deploy does too.
_PLAIN_WRAPPERS = re.compile(r"exec|nohup|sudo|env|setsid|time|stdbuf|command|(ba|z|da)?sh|python[\d.]*|uvx?")
# As in `uv run --with vllm==0.27.1`, which sets no variable.
_REQUIREMENT = re.compile(r"[a-z]\w*==\d\S*")
_DOCKER_CALL = re.compile(r"(?:docker|podman|nerdctl)(?: container)? (run|create|exec)\b")
# A stray word may be a pasted secret, so only what looks like a command is named.
_COMMAND_NAME = re.compile(r"[a-z][a-z_.-]{0,19}3?|\.")


class ServerCommand(NamedTuple):
    engine: str
    arguments: list[Word]
    line: int
    env: dict[str, Word]
    folder: str | None
    reached: bool
    container: DockerRun | None
    wrapper: str | None = None
    # Variables that the script itself expands.
    script_variables: frozenset[str] = frozenset()


def find_server(text: str, given: Mapping[str, str], report: ImportReport) -> ServerCommand:
    search = _Search(report)
    try:
        servers = search.in_script(Script(report, given), text, 1, None)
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
    """Each `in_` method returns the servers that one kind of thing starts. The kinds nest in any order."""

    def __init__(self, report: ImportReport) -> None:
        self.report = report
        self.unused: dict[str, int] = {}
        # The last container that was started with a shell or a sleep, for a later command to run in.
        self.idle_container: DockerRun | None = None
        self.scripts = 0

    def in_script(
        self, script: Script, text: str, line: int, container: DockerRun | None
    ) -> list[ServerCommand]:
        self.scripts += 1
        if self.scripts > MAX_INNER_SCRIPTS:
            raise ShellError(f"it holds over {MAX_INNER_SCRIPTS} inner scripts", code="too-large")
        return [
            server._replace(script_variables=server.script_variables | script.variables.read)
            for call in script.read(text, line)
            for server in self.in_statement(call, container)
        ]

    def in_statement(self, call: Invocation, container: DockerRun | None) -> list[ServerCommand]:
        """Search one command of a script, and note it as unused if it starts no server and no container."""
        idle = self.idle_container
        if not container and idle and idle.values("interactive"):
            # Tutorials open a shell in a container, and go on as if inside it.
            servers = self.in_command(call._replace(env={**idle.env, **call.env}), idle)
        else:
            servers = self.in_command(call, container)
        name = program(call.words[0])
        if not servers and call.reached and name not in _IDLE and self.idle_container is idle:
            self.unused.setdefault(name if _COMMAND_NAME.fullmatch(name) else "...", call.words[0].line)
        return servers

    def in_command(self, call: Invocation, container: DockerRun | None) -> list[ServerCommand]:
        """Step over wrappers and their assignments, up to an engine, a container or an inner script."""
        words = call.words
        if not words or program(words[0]) in _NOT_WRAPPERS:
            return []
        call = call._replace(env=dict(call.env))
        for index, word in enumerate(words):
            opening = words[index : index + 3]
            if started := _engine_start(opening):
                engine, length = started
                arguments = words[index + length :]
                if {"-h", "--help"} & {argument.text for argument in arguments}:
                    return []
                server = _server(engine, arguments, word.line, call, container)
                return [server._replace(wrapper=_wrapper(words[:index]))]
            if docker := _DOCKER_CALL.match(" ".join(map(program, opening))):
                given = read_container(words[index + len(docker[0].split()) :], call.env)
                if docker[1] == "exec":
                    return self.in_container(call, given, self.idle_container or DockerRun())
                return self.in_new_container(call, given)
            if index and _is_script(word.text):
                return self.in_inner_script(call, index, container)
            if index and not _REQUIREMENT.fullmatch(word.text) and (pair := ASSIGNMENT.fullmatch(word.text)):
                call.env[pair[1]] = Word(pair[3], word.line)
        return []

    def in_inner_script(
        self, call: Invocation, index: int, container: DockerRun | None
    ) -> list[ServerCommand]:
        word = call.words[index]
        servers = self.in_script(Script(self.report, {}, call.env), word.text, word.line, container)
        wrapper = _wrapper(call.words[:index])
        return [
            server._replace(wrapper=wrapper, reached=server.reached and call.reached) for server in servers
        ]

    def in_container(self, call: Invocation, given: DockerRun, container: DockerRun) -> list[ServerCommand]:
        """Search the command that `given`, a `docker run` or `docker exec`, runs in `container`."""
        line = call.words[0].line
        entrypoint = [Word(part, line) for value in given.values("entrypoint")[-1:] for part in value.split()]
        inner = call._replace(words=[*entrypoint, *given.command], env={**container.env, **given.env})
        return self.in_command(inner, container)

    def in_new_container(self, call: Invocation, container: DockerRun) -> list[ServerCommand]:
        if servers := self.in_container(call, container, container):
            return servers
        if engine := _by_entrypoint(container):
            arguments = container.command[1:] if container.command[0].text == "serve" else container.command
            return [
                _server(engine, arguments, call.words[0].line, call._replace(env=container.env), container)
            ]
        self.idle_container = container
        return []


def _server(
    engine: str, arguments: list[Word], line: int, call: Invocation, container: DockerRun | None
) -> ServerCommand:
    return ServerCommand(engine, arguments, line, dict(call.env), call.folder, call.reached, container)


def _wrapper(before: list[Word]) -> str | None:
    """Name the program that the words before a server run it under, unless m3deploy does its work too."""
    if not before or has_gap(before[0].text) or _PLAIN_WRAPPERS.fullmatch(program(before[0])):
        return None
    return program(before[0])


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
    """Whether one word holds a whole command that may start a server, as `sh -c`, ssh and tmux take it."""
    return bool(re.search(r"(vllm|sglang)\s+serve\s|(api|launch)_server\s|\bdocker\s+run\s", text))


def _by_entrypoint(container: DockerRun) -> str | None:
    """Name the engine if the image's own entrypoint starts it, as vLLM's do, and is given only arguments."""
    texts = [word.text for word in container.command]
    if not container.image or not texts or "".join(container.values("entrypoint")[-1:]).strip():
        return None
    if re.fullmatch(r"(ba|z)?sh|sleep|tail|python[\d.]*|vllm", program(container.command[0])):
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
