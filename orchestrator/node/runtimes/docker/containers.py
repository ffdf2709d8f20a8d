"""Servers as containers, and the containers that run a single command."""

from __future__ import annotations

import calendar
import json
import os
import re
import time
from pathlib import Path
from typing import Any, Iterator, Mapping

from orchestrator.node.runtimes import needs
from orchestrator.node.runtimes.docker import boot, images
from orchestrator.node.runtimes.interface import SECCOMP_ALLOWS_THREADS, ContainerUse
from orchestrator.node.state.record import other_account
from orchestrator.node.system.commands import run
from orchestrator.node.system.context import Node
from orchestrator.node.system.files import read_json, write_json
from orchestrator.spec import layout, placeholders
from orchestrator.spec.findings import Fault
from orchestrator.spec.observed import Instance
from orchestrator.spec.server import ServerSpec

DEPLOYMENT_LABEL = "m3deploy.deployment"
SERVER_LABEL = "m3deploy.server"
STATE_LABEL = "m3deploy.state"
_LISTS = {
    "devices": "--device",
    "group_add": "--group-add",
    "cap_add": "--cap-add",
    "security_opt": "--security-opt",
}


def start(node: Node, server: ServerSpec, variables: Mapping[str, str], linked_folders: list[str]) -> None:
    options = _for_this_node(
        node, server, json.loads(node.files[f"{server['name']}.docker.json"]), linked_folders
    )
    facts = {**variables, placeholders.fact_variable("state"): layout.SYSTEM_STATE}
    options["environment"] = {**options.get("environment", {}), **facts}
    needs.note(node, server, linked_folders)
    _docker("cannot create the container", "create", *create_arguments(options))
    write_json(_created_file(node, server["name"]), settings(_containers([options["name"]])[0]))
    start_at_boot(node, server["name"])
    _docker("cannot start the container", "start", options["name"])


def start_at_boot(node: Node, name: str) -> None:
    boot.install(node, name)


def create_arguments(options: Mapping[str, Any]) -> list[str]:
    """A run spec in the words of `docker create`."""
    words = ["--name", options["name"], "--restart", options["restart_policy"]["Name"]]
    words += ["--network", options["network_mode"], "--ipc", options["ipc_mode"]]
    words += ["--log-driver", options["log_config"]["Type"]]
    maps = {
        "--label": options["labels"],
        "--env": options["environment"],
        "--log-opt": options["log_config"]["Config"],
    }
    words += [f"{flag}={key}={value}" for flag, items in maps.items() for key, value in items.items()]
    words += [f"{flag}={item}" for key, flag in _LISTS.items() for item in options.get(key, [])]
    words += [
        f"--ulimit={limit['Name']}={limit['Soft']}:{limit['Hard']}" for limit in options.get("ulimits", [])
    ]
    for mount in options["mounts"]:
        fields = ["type=bind", f"source={mount['Source']}", f"target={mount['Target']}"]
        words.append("--mount=" + _csv([*fields, *(["readonly"] if mount["ReadOnly"] else [])]))
    for request in options.get("device_requests", []):
        words.append("--gpus=" + _csv(["device=" + ",".join(request["DeviceIDs"])]))
    words += [f"--shm-size={options['shm_size']}"] if "shm_size" in options else []
    words += [f"--user={options['user']}"] if "user" in options else []
    words += [f"--entrypoint={word}" for word in options.get("entrypoint", [])]
    return [*words, "--", options["image"], *options["command"]]


def settings(container: Mapping[str, Any]) -> dict[str, Any]:
    """What decides how a container behaves, in the operator's words."""
    config, host = container["Config"], container["HostConfig"]
    return {
        "image": container["Image"],
        "command": [*(config["Entrypoint"] or []), *(config["Cmd"] or [])],
        "environment": sorted(config["Env"] or []),
        "mounts": sorted(
            [mount.get("Source"), mount["Destination"], mount["RW"]] for mount in container["Mounts"]
        ),
        "devices": [host.get("Devices") or [], host.get("DeviceRequests") or []],
        "network": [host["NetworkMode"], host["IpcMode"]],
        "restart policy": host["RestartPolicy"]["Name"],
        "privileges": [
            host["Privileged"],
            *(host.get(key) or [] for key in ("CapAdd", "SecurityOpt", "GroupAdd")),
        ],
        "limits": [host.get(key) or None for key in ("Memory", "NanoCpus", "CpusetCpus", "Ulimits")],
    }


def inspect(node: Node, names: list[str]) -> dict[str, Instance]:
    servers = {layout.unit_name(node.name, name): name for name in names}
    found = {}
    for container in _containers(list(servers)):
        name, state = servers[container["Name"].lstrip("/")], container["State"]
        running = state["Status"] == "running"
        started_at = calendar.timegm(time.strptime(state["StartedAt"][:19], "%Y-%m-%dT%H:%M:%S"))
        found[name] = Instance(
            running=running,
            state=_state(state),
            refusal=None if running else state.get("Error") or None,
            restarts=container["RestartCount"],
            pid=state["Pid"] or None,
            uptime_seconds=max(0, int(time.time()) - started_at) if running else None,
            drift=list(_drift(node, name, container)),
        )
    return found


def remove(node: Node, name: str, timeout_seconds: int) -> None:
    container = layout.unit_name(node.name, name)
    boot.remove(node, name)
    run(["docker", "stop", "-t", str(timeout_seconds), container], timeout_seconds + 120)
    result = run(["docker", "rm", "--force", "--volumes", container], 300)
    if not result.ok and _containers([container]):
        fix = "Look at Docker on this node. A process stuck in the driver needs a reboot."
        raise Fault("stop-failed", f"cannot remove {container}", fix, result.err)
    _created_file(node, name).unlink(missing_ok=True)


def change_owner(folder: Path, image: str) -> None:
    """Give everything in a folder to the folder's own owner, as root in a container."""
    mount = "--mount=" + _csv(["type=bind", f"source={folder}", "target=/folder"])
    options = ["--rm", "--network=none", "--user=0", "--security-opt=label=disable", "--entrypoint=/bin/sh"]
    # The owner as the container sees it, which differs where Docker runs without root.
    script = 'set -- $(ls -nd /folder) && chown -hR "$3:$4" /folder'
    if images.inspect(image):
        run(["docker", "run", *options, mount, "--", images.resolve(image), "-c", script], 300)


def log_command(node: Node, name: str, lines: int, follow: bool, since: float | None) -> list[str]:
    return [
        "docker",
        "logs",
        f"--tail={lines}" if since is None else f"--since={since:.3f}",
        *(["--follow"] if follow else []),
        layout.unit_name(node.name, name),
    ]


def existing(node: Node) -> list[str]:
    """The servers whose containers carry this deployment's label, or have left their unit behind."""
    columns = "\t".join(f'{{{{.Label "{label}"}}}}' for label in (SERVER_LABEL, STATE_LABEL))
    wanted = f"label={DEPLOYMENT_LABEL}={node.name}"
    listing = run(["docker", "ps", "--all", "--filter", wanted, "--format", f"{{{{.Names}}}}\t{columns}"], 20)
    rows = [line.split("\t") for line in listing.out.splitlines()]
    for _, _, root in rows:
        if root and root != str(node.root):
            raise other_account(node, root)
    labelled = [server for container, server, _ in rows if container == layout.unit_name(node.name, server)]
    return [*labelled, *(name for name in boot.installed(node) if name not in labelled)]


def run_python_command(image: str, label: str) -> list[str]:
    options = ["--rm", "-i", "--network=host", "--log-driver=none", "--cap-drop=ALL", "--no-healthcheck"]
    options += [f"--security-opt={option}" for option in _for_threads()]
    return ["docker", "run", *options, "--label", label, "--entrypoint", "python3", images.resolve(image)]


def exec_python_command(node: Node, name: str) -> list[str]:
    return ["docker", "exec", "--interactive", layout.unit_name(node.name, name), "python3"]


def uses() -> list[ContainerUse]:
    """What each container on the node uses. Empty without Docker."""
    ids = run(["docker", "ps", "--all", "--quiet"]).out.split()
    listing = run(["docker", "container", "inspect", *ids]).out if ids else ""
    return [
        ContainerUse(
            name=container["Name"].lstrip("/"),
            image_id=container["Image"],
            mounted=[Path(mount["Source"]) for mount in container["Mounts"] if mount.get("Source")],
        )
        for container in json.loads(listing or "[]")
    ]


def _for_this_node(
    node: Node, server: ServerSpec, options: dict[str, Any], linked_folders: list[str]
) -> dict[str, Any]:
    container = server["container"]
    assert container
    for mount, planned in zip(options["mounts"], container["mounts"]):
        source = node.path(planned["source"])
        mount["Source"] = str(source)
        if planned["source"].startswith(placeholders.STATE) and not source.exists():
            source.mkdir(parents=True)
    taken = {mount["Target"] for mount in options["mounts"]}
    linked = [folder for folder in linked_folders if folder not in taken]
    options["mounts"] += [{"Source": folder, "Target": folder, "ReadOnly": True} for folder in linked]
    options["devices"] = [
        *options.get("devices", []),
        *filter(os.path.exists, container["devices_if_present"]),
    ]
    options["labels"][STATE_LABEL] = str(node.root)
    options["image"] = images.resolve(options["image"])
    given = options.get("security_opt", [])
    if server["role"] == "engine" and not any(option.startswith("seccomp") for option in given):
        options["security_opt"] = [*given, *_for_threads()]
    return options


def _for_threads() -> list[str]:
    """The security options without which an image's Python could not start a thread here."""
    release = run(["docker", "version", "--format", "{{.Server.Version}}"], 20).out
    numbers = tuple(map(int, re.findall(r"\d+", release)[:3]))
    return ["seccomp=unconfined"] if () < numbers < SECCOMP_ALLOWS_THREADS else []


def _drift(node: Node, name: str, container: Mapping[str, Any]) -> Iterator[str]:
    created = read_json(_created_file(node, name))
    if created is None:
        yield "its container was not made by a finished start"
    elif changed := [key for key, value in settings(container).items() if value != created.get(key, value)]:
        yield f"its container was recreated or updated with another {', '.join(changed)}"


def _state(state: Mapping[str, Any]) -> str:
    if state["Status"] == "exited" and state.get("Error"):
        return "could not be started by Docker"
    if state["Status"] in ("exited", "restarting"):
        how = "was killed for lack of memory" if state["OOMKilled"] else f"exited with {state['ExitCode']}"
        return how + (" and is restarting" if state["Status"] == "restarting" else "")
    return {"created": "was never started"}.get(state["Status"], f"is {state['Status']}")


def _containers(names: list[str]) -> list[dict[str, Any]]:
    result = run(["docker", "container", "inspect", *names], 20)
    if not result.ok and "no such container" not in result.err.lower():
        raise images.docker_down(result.err)
    return list(json.loads(result.out))


def _docker(failure: str, *arguments: str) -> None:
    result = run(["docker", *arguments], 300)
    if not result.ok:
        fix = "Docker's own words are above; `m3deploy preflight` checks devices and mounts."
        raise Fault("start-failed", failure, fix, result.err)


def _created_file(node: Node, name: str) -> Path:
    return node.folder / "run" / f"{name}.container.json"


def _csv(fields: list[str]) -> str:
    """Join options as a line of CSV, which is how Docker reads them."""
    return ",".join('"' + field.replace('"', '""') + '"' for field in fields)
