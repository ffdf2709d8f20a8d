"""Servers as containers, and the containers that run a single command."""

from __future__ import annotations

import json
import os
import re
import time
from datetime import datetime
from pathlib import Path
from typing import Any, Iterator, Mapping

from orchestrator.node.runtimes import needs
from orchestrator.node.runtimes.container import boot, docker_socket
from orchestrator.node.runtimes.container.images import Images, full_id, no_answer
from orchestrator.node.runtimes.interface import ContainerUse
from orchestrator.node.state.record import other_account
from orchestrator.node.system.commands import run
from orchestrator.node.system.context import Node
from orchestrator.node.system.files import read_json, write_json
from orchestrator.spec import layout, placeholders
from orchestrator.spec.containers import ContainerRuntime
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


class Containers:
    """A `Supervisor`, and what only containers offer."""

    def __init__(self, runtime: ContainerRuntime) -> None:
        self.runtime, self.images = runtime, Images(runtime)

    def start(
        self, node: Node, server: ServerSpec, variables: Mapping[str, str], linked_folders: list[str]
    ) -> None:
        options = self._for_this_node(node, server, linked_folders)
        facts = {**variables, placeholders.fact_variable("state"): layout.SYSTEM_STATE}
        options["environment"] = {**options.get("environment", {}), **facts}
        needs.note(node, server, linked_folders)
        self._require("create", *self.runtime.options, *create_arguments(options))
        (created,) = self._described([options["name"]])
        if options.get("device_requests") and not created["HostConfig"].get("DeviceRequests"):
            message = "the container was made without its GPUs, as happens where `docker` is really Podman"
            raise Fault("device-access", message, "Set engine.runtime: podman.")
        write_json(_created_file(node, server["name"]), self._settings(created))
        self.start_at_boot(node, server["name"])
        self._require("start", options["name"])

    def start_at_boot(self, node: Node, name: str) -> None:
        """Where there is systemd, have it start the container at boot if the runtime does not."""
        boot.install(self.runtime, node, name)

    def inspect(self, node: Node, names: list[str]) -> dict[str, Instance]:
        servers = {layout.unit_name(node.name, name): name for name in names}
        found = {}
        for container in self._described(list(servers)):
            name, state = servers[container["Name"].lstrip("/")], container["State"]
            running = state["Status"] == "running"
            found[name] = Instance(
                running=running,
                state=self._state(state),
                refusal=None if running else state.get("Error") or None,
                restarts=container["RestartCount"],
                pid=state["Pid"] or None,
                uptime_seconds=_seconds_since(state["StartedAt"]) if running else None,
                drift=list(self._drift(node, name, container)),
            )
        return found

    def existing(self, node: Node) -> list[str]:
        """The servers whose containers carry this deployment's label, or have left their unit behind."""
        labelled = []
        for container in self._all(f"--filter=label={DEPLOYMENT_LABEL}={node.name}"):
            labels = container["Config"]["Labels"]
            root, server = labels.get(STATE_LABEL), labels.get(SERVER_LABEL, "")
            if root and root != str(node.root):
                raise other_account(node, root)
            if container["Name"].lstrip("/") == layout.unit_name(node.name, server):
                labelled.append(server)
        return [*labelled, *(name for name in boot.installed(self.runtime, node) if name not in labelled)]

    def remove(self, node: Node, name: str, timeout_seconds: int) -> None:
        container = layout.unit_name(node.name, name)
        boot.remove(self.runtime, node, name)
        run([self.runtime.name, "stop", "-t", str(timeout_seconds), container], timeout_seconds + 120)
        result = run([self.runtime.name, "rm", "--force", "--volumes", container], 300)
        if not result.ok and self._described([container]):
            fix = f"Look at {self.runtime.title} on this node. A process stuck in the driver needs a reboot."
            raise Fault("stop-failed", f"cannot remove {container}", fix, result.err)
        _created_file(node, name).unlink(missing_ok=True)

    def log_command(self, node: Node, name: str, lines: int, follow: bool, since: float | None) -> list[str]:
        part = f"--tail={lines}" if since is None else f"--since={since:.3f}"
        options = [part, "--follow"] if follow else [part]
        return [self.runtime.name, "logs", *options, layout.unit_name(node.name, name)]

    def change_owner(self, folder: Path, image: str) -> None:
        """Give everything in a folder to the folder's own owner, as root in a container."""
        options = ["--network=none", "--user=0", "--security-opt=label=disable", "--entrypoint=/bin/sh"]
        options.append("--mount=" + _csv(["type=bind", f"source={folder}", "target=/folder"]))
        # The owner as the container sees it, which differs where the runtime runs without root.
        script = 'set -- $(ls -nd /folder) && chown -hR "$3:$4" /folder'
        if self.images.inspect(image):
            run([*self._run_command(options, image), "-c", script], 300)

    def run_python_command(self, image: str, label: str) -> list[str]:
        """The command for an image's Python, in a new container with the node's network and no mounts."""
        options = ["-i", "--network=host", "--log-driver=none", "--cap-drop=ALL", "--no-healthcheck"]
        options += [f"--security-opt={option}" for option in self._for_threads()]
        return self._run_command([*options, "--label", label, "--entrypoint", "python3"], image)

    def exec_python_command(self, node: Node, name: str) -> list[str]:
        """The command for the Python in a running server's container."""
        return [self.runtime.name, "exec", "--interactive", layout.unit_name(node.name, name), "python3"]

    def uses(self) -> list[ContainerUse]:
        """What each container uses, whoever made it, and stopped ones too. Empty without the runtime."""
        return [
            ContainerUse(
                name=container["Name"].lstrip("/"),
                image_id=full_id(container["Image"]),
                mounted=[Path(mount["Source"]) for mount in container["Mounts"] if mount.get("Source")],
            )
            for container in self._all()
        ]

    def _run_command(self, options: list[str], image: str) -> list[str]:
        runtime = self.runtime
        return [runtime.name, "run", "--rm", *runtime.options, *options, "--", self.images.resolve(image)]

    def _for_this_node(self, node: Node, server: ServerSpec, linked_folders: list[str]) -> dict[str, Any]:
        """A server's run spec, with what only the node knows."""
        options: dict[str, Any] = json.loads(node.files[f"{server['name']}.docker.json"])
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
        options["image"] = self.images.resolve(options["image"])
        given = options.get("security_opt", [])
        if server["role"] == "engine" and not any(option.startswith("seccomp") for option in given):
            options["security_opt"] = [*given, *self._for_threads()]
        if self.runtime.is_rootless():
            # An account cannot lift its limits, and opens devices through its own groups.
            options["ulimits"] = [limit for limit in options.get("ulimits", []) if limit["Hard"] != -1]
            options["group_add"] = ["keep-groups"]
        return options

    def _for_threads(self) -> list[str]:
        """The security options without which an image's Python could not start a thread here."""
        if not self.runtime.seccomp_allows_threads:
            return []
        release = run([self.runtime.name, "version", "--format", "{{.Server.Version}}"], 20).out
        numbers = tuple(map(int, re.findall(r"\d+", release)[:3]))
        return ["seccomp=unconfined"] if () < numbers < self.runtime.seccomp_allows_threads else []

    def _settings(self, container: Mapping[str, Any]) -> dict[str, Any]:
        """What decides how a container behaves, in the operator's words."""
        unsteady = dict.fromkeys(self.runtime.set_at_start)
        config, host = {**container["Config"], **unsteady}, {**container["HostConfig"], **unsteady}
        # Podman 4 gives one text.
        entrypoint = [config["Entrypoint"]] if isinstance(config["Entrypoint"], str) else config["Entrypoint"]
        return {
            "image": container["Image"],
            "command": [*filter(None, entrypoint or []), *(config["Cmd"] or [])],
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
            # Only Podman keeps it. It covers the fields that a start changes.
            "list of options": config.get("CreateCommand"),
        }

    def _drift(self, node: Node, name: str, container: Mapping[str, Any]) -> Iterator[str]:
        created, now = read_json(_created_file(node, name)), self._settings(container)
        if created is None:
            yield "its container was not made by a finished start"
        elif changed := [key for key, value in now.items() if value != created.get(key, value)]:
            yield f"its container was recreated or updated with another {', '.join(changed)}"

    def _state(self, state: Mapping[str, Any]) -> str:
        status = state["Status"]
        if status == "exited" and state.get("Error"):
            return f"could not be started by {self.runtime.title}"
        # Podman says "stopped" until it has cleaned up, or restarted the container.
        if status in ("exited", "stopped", "restarting"):
            how = (
                "was killed for lack of memory" if state["OOMKilled"] else f"exited with {state['ExitCode']}"
            )
            return how + (" and is restarting" if status == "restarting" else "")
        return "has not been started" if status == "created" else f"is {status}"

    def _all(self, *filters: str) -> list[dict[str, Any]]:
        listing = run([self.runtime.name, "ps", "--all", "--quiet", *filters], 20)
        return self._described(listing.out.split()) if listing.ok and listing.out.strip() else []

    def _described(self, names: list[str]) -> list[dict[str, Any]]:
        """Those of these containers that exist."""
        if self.runtime.has_daemon and (found := docker_socket.inspect("container", names)):
            return found
        result = run([self.runtime.name, "container", "inspect", *names], 20)
        if not result.ok and "no such container" not in result.err.lower():
            raise no_answer(self.runtime, result.err)
        return list(json.loads(result.out))

    def _require(self, verb: str, *arguments: str) -> None:
        result = run([self.runtime.name, verb, *arguments], 300)
        if not result.ok:
            fix = (
                f"{self.runtime.title}'s own words are above; `m3deploy preflight` checks devices and mounts."
            )
            raise Fault("start-failed", f"cannot {verb} the container", fix, result.err)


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


def _seconds_since(moment: str) -> int:
    """Docker writes a moment in UTC, and Podman in the node's time zone."""
    started = datetime.fromisoformat(re.sub(r"\.\d+", "", moment).replace("Z", "+00:00"))
    return max(0, int(time.time()) - int(started.timestamp()))


def _created_file(node: Node, name: str) -> Path:
    return node.folder / "run" / f"{name}.container.json"


def _csv(fields: list[str]) -> str:
    """Join options as a line of CSV, which is how Docker and Podman read them."""
    return ",".join('"' + field.replace('"', '""') + '"' for field in fields)
