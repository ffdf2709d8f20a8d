"""A Compose file's services, by the Compose specification."""

import posixpath
import re
import shlex
from collections.abc import Mapping
from dataclasses import replace

from orchestrator.importer.docker import DockerOption, DockerRun, DockerVolume, keep_option
from orchestrator.importer.formats.yaml_part import YamlPart
from orchestrator.importer.launch import LaunchRecord
from orchestrator.importer.report import KEEP_DEVICES, ImportReport
from orchestrator.importer.shell.expansion import Variables
from orchestrator.importer.shell.values import Word, shown
from orchestrator.profile.source import Value

# Keys that say the same as one of Docker's options.
_OPTIONS = {"network_mode": "network", "working_dir": "workdir", "user": "user", "cpus": "cpus"}
_OPTIONS |= {"mem_limit": "memory", "cpuset": "cpuset-cpus"}
_LEFT_OUT = ("env_file", "build", "configs", "volumes_from", "extra_hosts", "dns", "sysctls")
# In `extends`, these add to the other service's. Any other list replaces it.
_JOINED = ("ports", "volumes", "secrets")


def read(document: YamlPart, report: ImportReport, given: Mapping[str, str]) -> list[LaunchRecord]:
    services = document["services"].entries()
    # One with `profiles` starts only when it is asked for.
    names = sorted(services, key=lambda name: bool(services[name]["profiles"]))
    return [_service(name, document, ImportReport(report.file), given) for name in names]


def _service(name: str, document: YamlPart, report: ImportReport, given: Mapping[str, str]) -> LaunchRecord:
    outside = {variable: Word(value, 0) for variable, value in given.items()}
    variables = Variables(outside, exported=())
    document = replace(document, expand=lambda text: variables.text(_escaped(text), quoted=True))
    service = _extended(document["services"], name, seen=())
    container = DockerRun(service["image"].word() if service["image"] else None, _words(service["command"]))
    container.entrypoint = _words(service["entrypoint"])
    for variable, value in _environment(service).entries().items():
        assignment = f"{variable}={value.text()}" if value else variable
        keep_option(container, DockerOption("env", assignment, value.line), outside)
    for key, option in _OPTIONS.items():
        if service[key]:
            container.options.append(DockerOption(option, *service[key].word()))
    container.options += [
        DockerOption("publish", _port(port), port.line) for port in service["ports"].items()
    ]
    container.volumes = [_volume(volume, document["volumes"]) for volume in service["volumes"].items()]
    launch = LaunchRecord(report, name, container=container, secrets=_secrets(service, document["secrets"]))
    launch.replicas = (service["deploy"]["replicas"] or service["scale"]).count(default=1)
    launch.devices = _devices(service, report)
    for key in filter(service.has, _LEFT_OUT):
        fix = "Set what the server needs of it in engine.env, engine.mounts or engine.image."
        report.left_out(service[key].line, f"{key} is not read", fix)
    if service["extends"].has("file"):
        launch.unread = service["extends"]["file"].text()
    if unset := sorted(variables.read - {*given, "HOME", "PWD"}):
        message = f"no .env file is read, so these count as unset: {', '.join(unset)}"
        report.assumed(
            service.line, message, "Give any that is set, and is no secret, with --var NAME=VALUE."
        )
    return launch


def _escaped(text: str) -> str:
    """Escape text so that a shell expands only what Compose does: $NAME and ${NAME:-...}, with $$ for $."""
    text = re.sub(r'\$\$|\$(?![A-Za-z_{])|[\\"`]', lambda match: "\\" + match[0][0], text)
    # Within ${...}, a shell would take an apostrophe for the start of a quotation.
    return text.replace("'", '"\'"')


def _extended(services: YamlPart, name: str, seen: tuple[str, ...]) -> YamlPart:
    """A service, laid over the one of this file that it extends."""
    service, extends = services[name], services[name]["extends"]
    if not extends or extends.has("file"):
        return service
    parent = (extends["service"] if extends.has("service") else extends).text()
    if parent in seen or not services.has(parent):
        extends.refuse("names no other service of this file, or leads in a circle", "Correct the name.")
    base = _extended(services, parent, (*seen, name))
    merged = _overlaid(_with_environment_map(base), _with_environment_map(service).without("extends"))
    return replace(service, value=merged)


def _with_environment_map(service: YamlPart) -> Value:
    entries = {key: part.value for key, part in service.entries().items()}
    return service.value._replace(data=entries | {"environment": _environment(service).value})


def _overlaid(base: Value, over: Value, key: str = "") -> Value:
    if isinstance(base.data, dict) and isinstance(over.data, dict):
        shared = base.data.keys() & over.data.keys()
        own = over.data | {name: _overlaid(base.data[name], over.data[name], name) for name in shared}
        return over._replace(data=base.data | own)
    if key in _JOINED and isinstance(base.data, list) and isinstance(over.data, list):
        return over._replace(data=over.data + [item for item in base.data if item not in over.data])
    return over


def _environment(service: YamlPart) -> YamlPart:
    """The variables as a map, whether they are written as one or as a list of NAME=VALUE."""
    environment = service["environment"]
    if isinstance(environment.value.data, dict):
        return environment
    entries = {}
    for item in replace(environment, expand=str).items():
        name, equals, text = item.text().partition("=")
        entries[name] = item.value._replace(data=text if equals else None)
    return replace(environment, value=environment.value._replace(data=entries))


def _words(command: YamlPart) -> list[Word]:
    """A list as it is. Compose splits text at spaces and quotes, and gives it to no shell."""
    if isinstance(command.value.data, list):
        return [item.word() for item in command.items()]
    try:
        # People end lines with a backslash, which folding leaves before a space.
        words = shlex.split(re.sub(r"(?<!\S)\\(\s|$)|\\\n", " ", command.text()))
    except ValueError:
        command.refuse("has a quote that is never closed", "Close it.")
    return [Word(word, command.line) for word in words]


def _port(port: YamlPart) -> str:
    """A port as `docker run -p` takes it."""
    if not port.has("target"):
        return port.text()
    mapping = ":".join(port[key].text() for key in ("host_ip", "published", "target"))
    return f"{mapping.removeprefix(':')}/{port['protocol'].text() or 'tcp'}"


def _volume(volume: YamlPart, named: YamlPart) -> DockerVolume:
    if volume.has("target"):
        source, target = volume["source"].text(), volume["target"].text()
        mount = DockerVolume(source, target, volume["read_only"].is_true(), volume.line)
    else:
        mount = DockerVolume.parse(*volume.word())
    if mount.source.startswith("~"):
        return mount._replace(source=volume.expand("$HOME") + mount.source[1:])
    options = named[mount.source]["driver_opts"]
    return mount._replace(source=options["device"].text()) if "bind" in options["o"].text() else mount


def _secrets(service: YamlPart, declared: YamlPart) -> dict[str, dict[str, str]]:
    """Where each secret comes from, for a command that reads it under /run/secrets."""
    references = {}
    for secret in service["secrets"].items():
        name = (secret["source"] if secret.has("source") else secret).text()
        path = posixpath.join("/run/secrets", secret["target"].text() if secret.has("target") else name)
        for key, kind in (("file", "file"), ("environment", "env")):
            if declared[name][key]:
                references[f"$(cat {path})"] = {kind: shown(declared[name][key].text())}
    return references


def _devices(service: YamlPart, report: ImportReport) -> int | None:
    requests = service["deploy"]["resources"]["reservations"]["devices"].items()
    requests += service["gpus"].items() if isinstance(service["gpus"].value.data, list) else []
    for request in requests:
        if ids := [item.text() for item in request["device_ids"].items()]:
            report.replaced(
                request.line, "m3deploy chooses the devices, in place of device_ids", KEEP_DEVICES
            )
            return len(",".join(ids).split(","))
        if re.fullmatch(r"[0-9]{1,4}", request["count"].text()):
            return request["count"].count()
    return None
