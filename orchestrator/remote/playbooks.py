"""Running the bundle's playbooks through ansible-runner, over the sessions that are already open."""

import os
import re
import shlex
import sys
import tempfile
import threading
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from orchestrator.findings import Finding, Refusal
from orchestrator.node.gateway import routes
from orchestrator.node.ops import releases
from orchestrator.node.servers import lifecycle
from orchestrator.node.staging import ops as staging
from orchestrator.node.system.operations import Call
from orchestrator.remote import playbook_server, secrets
from orchestrator.remote.cluster import Cluster, finding
from orchestrator.remote.playbook_server import ENDED
from orchestrator.render.bundle import render_bundle, sent
from orchestrator.render.inventory import connection, inventory
from orchestrator.render.write import write_bundle

# The steps of a change, by the operation that each playbook runs.
PLAYBOOKS = {
    releases.install.name: "install.yml",
    staging.begin.name: "stage.yml",
    routes.replace.name: "route.yml",
    lifecycle.stop.name: "stop.yml",
    lifecycle.start.name: "start.yml",
    releases.destroy.name: "destroy.yml",
}
# ansible-runner saves its whole environment in a file.
_WITHHELD = re.compile(r"^ANSIBLE_|TOKEN|SECRET|PASSWORD|_KEY$|CREDENTIAL", re.IGNORECASE)
# Newer ansible-core listens on a socket 32 bytes below TMPDIR, and a socket's path has 104 bytes on macOS.
_MAX_TMPDIR_BYTES = 70
CLOSE_SECONDS = 2


class Playbooks:
    def __init__(self, cluster: Cluster, token: str, code_files: Mapping[str, str]) -> None:
        """`code_files` has the file in which each host keeps the nodes' code while it is locked."""
        self.cluster, self.token, self.code_files = cluster, token, code_files
        self.folder = cluster.route.folder
        self._runner: threading.Thread | None = None

    @cached_property
    def bundle(self) -> dict[str, str]:
        files = render_bundle(self.cluster.deployment, self.cluster.route.settings)
        write_bundle(files, self.folder / "bundle")
        return files

    def start(self) -> None:
        """Start ansible-runner unless it runs. It reads playbooks from `_names`, and fills `_events`."""
        if self._runner and self._runner.is_alive():
            return
        import ansible_runner

        _ = self.bundle  # written first, since Ansible reads its ansible.cfg as it loads
        run = Path(tempfile.mkdtemp(dir=self.folder))
        os.mkfifo(run / "playbooks")
        # For reading too, so that neither opening nor writing waits for the other end.
        self._names = (run / "playbooks").open("r+b", buffering=0)
        events: SimpleQueue[dict[str, Any]] = SimpleQueue()
        password = self.cluster.route.become_password
        config = ansible_runner.RunnerConfig(
            private_data_dir=str(run),
            project_dir=str(self.folder / "bundle"),
            playbook=str(run / "playbooks"),
            inventory=str(self.folder / "inventory.yml"),
            forks=max(self.cluster.route.settings.concurrency, min(len(self.code_files), 64)),
            skip_tags="alone",
            cmdline="--ask-become-pass" if password else None,
            passwords={r"BECOME password.*:\s*?$": password} if password else None,
            quiet=True,
            suppress_output_file=True,
        )
        config.prepare()
        config.command[:1] = [sys.executable, "-P", playbook_server.__file__]
        config.env = self._environment(config.env)
        runner = ansible_runner.Runner(config, event_handler=lambda event: events.put({"stdout": ""} | event))

        def serve() -> None:
            try:
                runner.run()
            finally:
                # If it dies in a step, that step has failed, whatever the exit status.
                events.put({"stdout": f"{ENDED}{runner.rc or 'no status'}"})

        self._events, self._runner = events, threading.Thread(target=serve, daemon=True)
        self._runner.start()

    def run(self, calls: Mapping[str, Call[object]]) -> None:
        """Make these calls of one operation, each on its host, through the playbook that holds it."""
        if calls:
            (op,) = {call.op for call in calls.values()}
            self._run(PLAYBOOKS[op], {host: call.args for host, call in calls.items()})

    def close(self) -> None:
        """Let ansible-runner end. A step that is under way, as after a second Ctrl-C, is not waited for."""
        if self._runner:
            self._names.close()
            self._runner.join(CLOSE_SECONDS)

    def _run(self, playbook: str, args: Mapping[str, Mapping[str, Any]]) -> None:
        self.start()
        self._write_inventory(args)
        self._names.write(f"{playbook}\n".encode())
        failures: dict[str, Finding] = {}
        said: list[str] = []
        while not (event := self._events.get())["stdout"].startswith(ENDED):
            if event["event"] in ("runner_on_failed", "runner_on_unreachable"):
                data = event["event_data"]
                failures[data["host"]] = _failure(data["host"], playbook, event["event"], data["res"])
            elif event["event"] in ("verbose", "error"):
                said.append(event["stdout"])
        if failures:
            raise Refusal(*failures.values())
        if (status := event["stdout"].removeprefix(ENDED)) != "0":
            message, detail = f"ansible-playbook {playbook} exited with {status}", "\n".join(said[-20:])
            raise Refusal(
                Finding("playbook-failed", message, "Ansible's own words are above.", detail=detail)
            )

    def _write_inventory(self, args: Mapping[str, Mapping[str, Any]]) -> None:
        files: dict[str, list[str]] = {host: [] for host in args}
        for parts in (path.split("/") for path in self.bundle):
            if parts[0] == "hosts" and parts[1] in files:
                files[parts[1]].append(parts[2])
        hosts = {
            host: {**self._connection(host), "m3_files": sent(files[host])}
            | {"m3_token": self.token, "m3_code_file": self.code_files[host], "m3_args": dict(args[host])}
            for host in args
        }
        text = inventory(self.cluster.deployment.name, hosts)
        (self.folder / "inventory.yml").write_text(text, encoding="utf-8")

    def _connection(self, host: str) -> dict[str, Any]:
        route = self.cluster.route
        variables = connection(self.cluster.addresses[host], route.settings)
        if host in self.cluster.joining:
            variables.pop("ansible_ssh_private_key_file", None)
            variables.pop("ansible_ssh_common_args", None)
            variables["ansible_ssh_args"] = shlex.join([*self.cluster.joining[host], *route.options])
        return variables

    def _environment(self, prepared: Mapping[str, str]) -> dict[str, str]:
        own = secrets.variables(self.cluster.loaded)
        inherited = {name for name in os.environ if name in own or _WITHHELD.search(name)}
        kept = {
            name: value
            for name, value in prepared.items()
            if name not in inherited or value != os.environ[name]
        }
        if len(os.fsencode(tempfile.gettempdir())) > _MAX_TMPDIR_BYTES:
            kept["TMPDIR"] = str(self.folder.parent)
        return kept | {
            "ANSIBLE_CONFIG": str(self.folder / "bundle/ansible.cfg"),
            "ANSIBLE_HOME": str(self.folder / "ansible"),
            "ANSIBLE_HOST_KEY_CHECKING": "true",
            "ANSIBLE_INVENTORY_ENABLED": "yaml",
            "ANSIBLE_NOCOLOR": "true",
            "LC_ALL": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
        }


def _failure(host: str, playbook: str, event: str, result: Mapping[str, Any]) -> Finding:
    if fault := result.get("fault"):
        return finding(host, fault)
    detail = str(result.get("msg", ""))[-2000:]
    if event == "runner_on_unreachable":
        fix = "Run the command again once it is back, or add --exclude HOST."
        return Finding("unreachable", "the connection to this node was lost", fix, node=host, detail=detail)
    return Finding(
        "playbook-failed", f"{playbook} failed", "Ansible's own words are above.", node=host, detail=detail
    )
