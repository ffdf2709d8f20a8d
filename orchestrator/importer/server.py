"""Finds the command that starts a server, through the wrappers, shells and containers around it."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from orchestrator.importer.docker import DockerRun, read_apptainer, read_container, read_pyxis
from orchestrator.importer.launch import LaunchRecord
from orchestrator.importer.report import ImportReport
from orchestrator.importer.shell.script import ASSIGNMENT, Invocation, Script
from orchestrator.importer.shell.values import ShellError, Word, has_gap, shown, whole_gap

MAX_INNER_SCRIPTS = 32
_MODULES = {
    "vllm.entrypoints.openai.api_server": "vllm",
    "vllm.entrypoints.api_server": "vllm",
    "vllm.entrypoints.cli.main": "vllm",
    "sglang.launch_server": "sglang",
    "sglang.cli.main": "sglang",
}
_VLLM_FLAGS = {"--tensor-parallel-size", "-tp", "--max-model-len", "--gpu-memory-utilization"}
_VLLM_FLAGS |= {"--max-num-seqs", "--enforce-eager", "--enable-prefix-caching", "--enable-auto-tool-choice"}
# Commands that only mention a server, or that have no lasting effect.
_IDLE = {
    *("echo", "printf", "tee", "cat", "grep"),
    *(":", "true", "sleep", "wait", "exit", "return", "trap", "shift"),
}
_NOT_WRAPPERS = {*_IDLE, "pkill", "pgrep", "killall", "pip", "pip3", "curl", "which"}
# Wrappers whose work m3deploy does too.
_PLAIN_WRAPPERS = re.compile(
    r"exec|nohup|sudo|env|setsid|time|stdbuf|command|(ba|z|da)?sh|python[\d.]*|uvx?|srun"
)
# As in `uv run --with vllm==0.27.1`, which sets no variable.
_REQUIREMENT = re.compile(r"[a-z]\w*==\d\S*")
_DOCKER_CALL = re.compile(r"(?:docker|podman|nerdctl)(?: container)? (run|create|exec)\b")
_APPTAINER_CALL = re.compile(r"(?:apptainer|singularity)(?: -\S+)? (exec|run)\b")
_SCRIPT_FILE = re.compile(r"[\w.-]+\.(sh|bash|py)")
# What only a deployment file has.
_FILE_MARK = re.compile(r"^[ \t]*(apiVersion: |services:$|\[Service\]$|FROM \S+( AS \S+)?$)", re.MULTILINE)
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


def find_server(
    launches: list[LaunchRecord], given: Mapping[str, str], report: ImportReport
) -> tuple[LaunchRecord, ServerCommand]:
    """The first server that would run, and the record that starts it."""
    searches = [_Search(launch, given) for launch in launches]
    found = [(search, servers) for search in searches if (servers := search.in_launch())]
    if not found:
        files = ", ".join(dict.fromkeys(name for search in searches for name in search.files))
        message = "no command here starts vLLM or SGLang" + (f"; it may be in {files}" if files else "")
        fix = (
            "Give a line with `vllm serve`, `sglang serve` or their `python -m` forms, or a vLLM image with"
            " its arguments. `import` opens no other file, and cannot see an image's own command."
        )
        report.refuse("no-server-command", None, message, fix)
    search, servers = found[0]
    launch = search.launch
    if others := [other.launch.name for other, _ in found[1:]]:
        message = f"only the first server, of {launch.name}, is imported; more are in {', '.join(others)}"
        launch.report.left_out(None, message, "Import another with --service NAME.")
    server = _first(servers, search)
    _require_plain_script(launch.script or "", server, report)
    return launch, server._replace(script_variables=server.script_variables | launch.expanded)


def _require_plain_script(script: str, server: ServerCommand, report: ImportReport) -> None:
    """Refuse a server that was found in a deployment file within a script, where a shell would misread it."""
    mark = _FILE_MARK.search(script)
    line = script.count("\n", 0, mark.start()) + 1 if mark else server.line
    follows_heredoc = server.reached and "<<" in script
    if line < server.line and not follows_heredoc:
        message = "a deployment file starts here, within other text"
        report.refuse("unknown-format", line, message, "Import that file by itself.")


def _first(servers: list[ServerCommand], search: "_Search") -> ServerCommand:
    """Choose among the servers of one script or workload, and report what is then left out."""
    report = search.report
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


def _program(word: Word) -> str:
    """A command's name, without its folder."""
    return shown(word.text).rpartition("/")[2]


class _Search:
    """Each `in_` method returns the servers that one kind of thing starts. The kinds nest in any order."""

    def __init__(self, launch: LaunchRecord, given: Mapping[str, str]) -> None:
        self.launch, self.report, self.given = launch, launch.report, {**launch.variables, **given}
        # Other files that may hold the server's command.
        self.files = [launch.unread] if launch.unread else []
        self.unused: dict[str, int] = {}
        # The last container that was started with a shell or a sleep, for a later command to run in.
        self.idle_container: DockerRun | None = None
        self.scripts = 0

    def in_launch(self) -> list[ServerCommand]:
        launch = self.launch
        if launch.script is not None:
            return self.in_script(Script(self.report, self.given), launch.script, 1, None)
        call = Invocation(launch.command, launch.env, launch.folder, reached=True)
        return (
            self.in_new_container(call, launch.container) if launch.container else self.in_command(call, None)
        )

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
        name = _program(call.words[0])
        if not servers and call.reached and name not in _IDLE and self.idle_container is idle:
            self.unused.setdefault(name if _COMMAND_NAME.fullmatch(name) else "...", call.words[0].line)
        return servers

    def in_command(self, call: Invocation, container: DockerRun | None) -> list[ServerCommand]:
        """Step over wrappers and their assignments, up to an engine, a container or an inner script."""
        words = call.words
        if not words or _program(words[0]) in _NOT_WRAPPERS:
            return []
        call = call._replace(env=dict(call.env))
        container = container or (read_pyxis(words) if _program(words[0]) == "srun" else None)
        for index, word in enumerate(words):
            opening = words[index : index + 3]
            if _SCRIPT_FILE.fullmatch(_program(word)):
                self.files.append(_program(word))
            if started := _engine_start(opening):
                engine, length = started
                arguments = words[index + length :]
                if {"-h", "--help"} & {argument.text for argument in arguments}:
                    return []
                server = _server(engine, arguments, word.line, call, container)
                return [server._replace(wrapper=_wrapper(words[:index]))]
            if docker := _DOCKER_CALL.match(" ".join(map(_program, opening))):
                given = read_container(words[index + len(docker[0].split()) :], call.env)
                if docker[1] == "exec":
                    return self.in_container(call, given, self.idle_container or DockerRun())
                return self.in_new_container(call, given)
            if apptainer := _APPTAINER_CALL.match(" ".join(map(_program, opening))):
                given = read_apptainer(words[index + len(apptainer[0].split()) :], call.env)
                return (
                    self.in_new_container(call, given)
                    if apptainer[1] == "run"
                    else self.in_container(call, given, given)
                )
            if index and _is_script(word.text):
                return self.in_inner_script(call, index, container)
            if index and not _REQUIREMENT.fullmatch(word.text) and (pair := ASSIGNMENT.fullmatch(word.text)):
                call.env[pair[1]] = Word(pair[3], word.line)
        return []

    def in_inner_script(
        self, call: Invocation, index: int, container: DockerRun | None
    ) -> list[ServerCommand]:
        word = call.words[index]
        script = Script(self.report, self.given, call.env)
        # After `sh -c SCRIPT` come its $0 and its arguments.
        passed = call.words[index + 1 :] if re.fullmatch(r"-[a-z]*c", call.words[index - 1].text) else []
        if passed:
            script.variables.put("0", passed[:1])
            script.variables.put("@", passed[1:])
        servers = self.in_script(script, word.text, word.line, container)
        if servers and passed and "@" not in script.variables.read:
            message = "the words after the shell's script never reached the server, and are left out"
            self.report.left_out(passed[0].line, message, "If they were meant to, put them into the script.")
        wrapper = _wrapper(call.words[:index])
        return [
            server._replace(wrapper=wrapper, reached=server.reached and call.reached) for server in servers
        ]

    def in_container(self, call: Invocation, given: DockerRun, container: DockerRun) -> list[ServerCommand]:
        """Search the command that `given`, a `docker run` or `docker exec`, runs in `container`."""
        inner = call._replace(words=[*given.entrypoint, *given.command], env={**container.env, **given.env})
        return self.in_command(inner, container)

    def in_new_container(self, call: Invocation, container: DockerRun) -> list[ServerCommand]:
        if servers := self.in_container(call, container, container):
            return servers
        if engine := _by_entrypoint(container):
            arguments = container.command[1:] if container.command[0].text == "serve" else container.command
            line = (call.words or container.command)[0].line
            return [_server(engine, arguments, line, call._replace(env=container.env), container)]
        self.idle_container = container
        return []


def _server(
    engine: str, arguments: list[Word], line: int, call: Invocation, container: DockerRun | None
) -> ServerCommand:
    return ServerCommand(engine, arguments, line, dict(call.env), call.folder, call.reached, container)


def _wrapper(before: list[Word]) -> str | None:
    """Name the program that the words before a server run it under, unless m3deploy does its work too."""
    if not before or has_gap(before[0].text) or _PLAIN_WRAPPERS.fullmatch(_program(before[0])):
        return None
    return _program(before[0])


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
    if not texts or container.entrypoint:
        return None
    first, image = texts[0], container.image.text if container.image else ""
    is_program = re.fullmatch(r"(ba|z)?sh|sleep|tail|python[\d.]*|vllm", _program(container.command[0]))
    if is_program or _SCRIPT_FILE.fullmatch(_program(container.command[0])) or re.search(r"\s|/bin/", first):
        return None
    flags = {text.partition("=")[0].replace("_", "-") for text in texts}
    is_argument = "/" in first or has_gap(first) or first == "serve" or first.startswith("-")
    if is_argument and "--model-path" in flags:
        return "sglang"
    is_vllm = re.search(r"vllm(?!.*(router|proxy|exporter))", shown(image).lower()) or whole_gap(image)
    # A model's name need not have an owner.
    if is_vllm and (is_argument or "".join(texts[1:2]).startswith("-")):
        return "vllm"
    return (
        "vllm" if is_argument and (flags & _VLLM_FLAGS or (has_gap(image) and "--model" in flags)) else None
    )
