"""A container, and the command lines of Docker, Apptainer and srun that start one."""

import re
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from orchestrator.importer.shell.values import FLAG_WORDS, Word, gap, name_words, whole_gap

_SHORT = {
    "a": "attach",
    "c": "cpu-shares",
    "d": "detach",
    "e": "env",
    "h": "hostname",
    "i": "interactive",
    "l": "label",
    "m": "memory",
    "p": "publish",
    "P": "publish-all",
    "q": "quiet",
    "t": "tty",
    "u": "user",
    "v": "volume",
    "w": "workdir",
}
# Every other option takes a value. The last two are Podman's.
_SWITCHES = {
    *("detach", "interactive", "tty", "rm", "init", "privileged", "publish-all", "quiet", "read-only"),
    *("no-healthcheck", "oom-kill-disable", "sig-proxy", "disable-content-trust", "use-api-socket"),
    *("replace", "env-host"),
}
# Apptainer's options that take a value, and Docker's for the same where it has one.
_APPTAINER = {
    "B": "volume",
    "bind": "volume",
    "pwd": "workdir",
    "cwd": "workdir",
    "H": "home",
    "o": "overlay",
}
_APPTAINER |= {name: name for name in ("env", "env-file", "mount", "home", "overlay", "no-mount", "app")}
_APPTAINER |= dict.fromkeys(("W", "workdir", "S", "scratch"), "scratch")
_DOCKER_WORD = re.compile(
    r"-[a-pr-z]$|-it|-p\d|--(rm|name|gpus|device|net|ipc|shm|env|volume|mount|privileged|entrypoint)"
    r"|\S*(vllm|sglang)\S*:|\$\w*IMA?GE?(?![a-z])",
    re.IGNORECASE,
)


class DockerOption(NamedTuple):
    name: str
    value: str
    line: int


class DockerVolume(NamedTuple):
    source: str
    target: str
    read_only: bool
    line: int

    @classmethod
    def parse(cls, text: str, line: int) -> Self:
        """Read SOURCE[:TARGET[:MODES]]."""
        source, target, mode = [*text.split(":"), "", ""][:3]
        return cls(source, target or source, "ro" in mode.split(","), line)


@dataclass
class DockerRun:
    # For `docker exec`, the container's name.
    image: Word | None = None
    command: list[Word] = field(default_factory=list)
    # In place of the image's own.
    entrypoint: list[Word] = field(default_factory=list)
    env: dict[str, Word] = field(default_factory=dict)
    volumes: list[DockerVolume] = field(default_factory=list)
    # All that is not a variable or a volume.
    options: list[DockerOption] = field(default_factory=list)
    # Unknown variables that stood where options do.
    unresolved: list[Word] = field(default_factory=list)
    # False for an image's file, and for a base that gets its engine only in the build.
    pullable: bool = True

    def values(self, *names: str) -> list[str]:
        return [option.value for option in self.options if option.name in names]


def read_container(arguments: list[Word], host_variables: Mapping[str, Word]) -> DockerRun:
    """Read the arguments that come after `run` or `exec`."""
    container, words = DockerRun(), deque(arguments)
    while words:
        word = words.popleft()
        if word.text.startswith("-"):
            for name, value in _options(word.text, words):
                keep_option(container, DockerOption(name, value, word.line), host_variables)
        elif _stands_for_options(word, words):
            container.unresolved.append(word)
        else:
            return replace(container, image=word, command=list(words))
    return container


def read_apptainer(arguments: list[Word], host_variables: Mapping[str, Word]) -> DockerRun:
    """Read what follows Apptainer's `exec` or `run`. Its container has the host's network and variables."""
    container, words = DockerRun(options=[DockerOption("network", "host", 0)]), deque(arguments)
    is_clean = False
    while words and (words[0].text.startswith("-") or FLAG_WORDS.intersection(name_words(words[0].text))):
        text, line = words.popleft()
        name, equals, value = text.lstrip("-").partition("=")
        is_clean = is_clean or name in ("e", "cleanenv", "C", "containall")
        if whole_gap(text):
            container.unresolved.append(Word(text, line))
        elif option := _APPTAINER.get(name):
            value = value if equals or not words else words.popleft().text
            for one in re.split(r",(?=[/\0]|\w+=)", value) if option in ("volume", "env") else [value]:
                keep_option(container, DockerOption(option, one, line), host_variables)
    passed = {} if is_clean else {name: word for name, word in host_variables.items() if "PATH" not in name}
    for name, word in host_variables.items():
        if own := re.fullmatch(r"(?:APPTAINER|SINGULARITY)(ENV_|_)(\w+)", name):
            passed.pop(name, None)
            passed |= {own[2]: word} if own[1] == "ENV_" else {}
            binds = word.text.split(",") if own[2] in ("BIND", "BINDPATH") else []
            container.volumes += [DockerVolume.parse(bind, word.line) for bind in binds]
    text, line = words.popleft() if words else Word("", 0)
    image, is_named = Word(text.removeprefix("docker://"), line), text.startswith("docker://")
    return replace(container, image=image, pullable=is_named, command=list(words), env=passed | container.env)


def read_pyxis(srun: list[Word]) -> DockerRun | None:
    """The container that srun's --container-image starts, if it has that option."""
    options = {}
    for (text, line), following in zip(srun, [*srun[1:], Word("", 0)], strict=True):
        name, equals, value = text.partition("=")
        options[name] = Word(value if equals else following.text, line)
    if not (image := options.get("--container-image")):
        return None
    name = image.text.removeprefix("docker://").replace("#", "/")
    container = DockerRun(Word(name, image.line), options=[DockerOption("network", "host", 0)])
    mounts, line = options.get("--container-mounts", Word("", 0))
    container.volumes = [DockerVolume.parse(mount, line) for mount in mounts.split(",") if mount]
    container.pullable = not re.match(r"[./]|.*\.sqsh$", name)
    return container


def _options(text: str, following: deque[Word]) -> list[tuple[str, str]]:
    def next_word() -> str:
        return following.popleft().text if following else ""

    if text.startswith("--"):
        name, equals, value = text[2:].partition("=")
        return [(name, value if equals or name in _SWITCHES else next_word())] if name else []
    found: list[tuple[str, str]] = []
    for index, letter in enumerate(text[1:], start=2):
        name = _SHORT.get(letter, letter)
        if name not in _SWITCHES:
            return [*found, (name, text[index:].removeprefix("=") or next_word())]
        found.append((name, ""))
    return found


def _stands_for_options(word: Word, following: deque[Word]) -> bool:
    """Whether a word where the image could stand is an unknown variable that holds Docker's options."""
    name = name_words(word.text)
    if not whole_gap(word.text) or not following:
        return False
    option_words = {*FLAG_WORDS, "MOUNT", "MOUNTS"}
    if option_words.intersection(name[-1:]):
        return True
    if any(part.endswith(("IMAGE", "IMG")) for part in name):
        return False
    after = whole_gap(following[0].text) or following[0].text
    return bool(_DOCKER_WORD.match(after) or option_words.intersection(name))


def keep_option(container: DockerRun, option: DockerOption, host_variables: Mapping[str, Word]) -> None:
    name, value, line = option
    if name == "env":
        variable, equals, text = value.partition("=")
        passed_on = host_variables.get(variable, Word(gap(f"${variable}"), line))
        container.env[variable] = Word(text, line) if equals else passed_on
    elif name == "volume":
        container.volumes.append(DockerVolume.parse(value, line))
    elif name == "entrypoint":
        container.entrypoint = [Word(part, line) for part in value.split()]
    elif name == "mount":
        fields = {key: text for key, _, text in (part.partition("=") for part in value.split(","))}
        source = fields.get("source") or fields.get("src") or ""
        target = fields.get("target") or fields.get("dst") or fields.get("destination") or ""
        read_only = fields.get("readonly", fields.get("ro", "false")) not in ("false", "0")
        container.volumes.append(DockerVolume(source, target, read_only, line))
    else:
        container.options.append(option)
