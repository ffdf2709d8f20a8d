"""A simulated machine: a real folder for m3deploy's state, and simulated Docker, power and weights."""

import errno
import json
import math
import shutil
import time

from orchestrator.node.system.commands import NOT_FOUND, CommandResult
from orchestrator.spec import layout
from orchestrator.spec.findings import Fault
from tests.simulation.containers import Container

_SETTINGS = {
    "Image": "sha256:0",
    "Config": {"Entrypoint": None, "Cmd": None, "Env": None},
    "Mounts": [],
    "HostConfig": {
        "NetworkMode": "host",
        "IpcMode": "host",
        "RestartPolicy": {"Name": ""},
        "Privileged": False,
        "DeviceRequests": [{}],
    },
}


class PowerFailure(BaseException):
    """Ends an operation in the middle."""


class Machine:
    def __init__(self, world, name, number):
        self.world, self.name, self.address = world, name, f"10.77.0.{100 + number}"
        self.root = world.folder / name
        self.is_on, self.is_cut, self.is_full = True, False, False
        self.writes_until_power_fails = None
        self.containers = {}
        # A folder is "whole", "touched" or "damaged". The last two have the time and the call of that change.
        self.weights, self.altered_at, self.repairs = {}, {}, []
        # What `docker create` is being asked for.
        self.creating = None

    @property
    def answers_ssh(self):
        return self.is_on and not self.is_cut

    def find(self, deployment, server):
        return self.containers.get(layout.unit_name(deployment, server))

    def deployment_folder(self, name):
        return self.root / "deployments" / name

    def power_off(self):
        for container in list(self.containers.values()):
            if container.spec["group"]:
                container.crash()
        self.is_on = False

    def power_on(self):
        if not self.is_on:
            self.is_on = True
            for container in self.containers.values():
                if container.state == "running":
                    container.restarts = 0
                    container.boot()

    def replace(self):
        self.power_off()
        shutil.rmtree(self.root, ignore_errors=True)
        self.__init__(self.world, self.name, int(self.address.rpartition(".")[2]) - 100)

    def before_write(self):
        if self.writes_until_power_fails == 0:
            raise PowerFailure
        if self.writes_until_power_fails:
            self.writes_until_power_fails -= 1
        if self.is_full:
            raise OSError(errno.ENOSPC, "No space left on device")

    # Weights

    def alter_weights(self, how):
        for folder, state in self.weights.items():
            if state == "whole":
                self.altered_at[folder] = self.world.clock.now, self.world.tick()
            if state != "damaged":
                self.weights[folder] = how

    def stage(self, folder):
        if self.is_full:
            raise Fault("disk-full", "no room for the weights", "Free some.")
        if self.weights.get(folder) == "damaged":
            self.repairs.append((folder, self.altered_at[folder][0], self.world.clock.now))
        self.weights[folder] = "whole"
        self.world.clock.sleep(2)

    def doubtful_periods(self, folder):
        is_altered = self.weights.get(folder, "whole") != "whole"
        repaired = [(since, until) for repaired, since, until in self.repairs if repaired == folder]
        return [*repaired, *([(self.altered_at[folder][0], math.inf)] if is_altered else [])]

    # Commands

    def run(self, argv):
        if argv[0] == "ip":
            link = {
                "ifname": "eth0",
                "addr_info": [{"local": self.address, "prefixlen": 24, "scope": "global"}],
            }
            return CommandResult(0, json.dumps([link] if "address" in argv else [{"dev": "eth0"}]), "")
        if argv[0] == "podman":
            return CommandResult(NOT_FOUND, "", "")
        assert argv[0] == "docker", argv
        return getattr(self, f"docker_{argv[1]}")(*argv[2:]) or CommandResult(0, "", "")

    def docker_create(self, *words):
        name = words[words.index("--name") + 1]
        assert name not in self.containers, name
        self.containers[name] = Container(self, *self.creating, self.world.command)

    def docker_start(self, name):
        self.world.promises.on_start(self.containers[name])
        self.containers[name].boot()

    def docker_stop(self, _flag, _seconds, name):
        if container := self.containers.get(name):
            self.world.promises.on_stop(container)
            if container.spec["group"]:
                container.crash()
            container.state = "exited"

    def docker_rm(self, _force, _volumes, name):
        self.containers.pop(name, None)

    def docker_ps(self, _all, _quiet, label):
        own = {name: it for name, it in self.containers.items() if it.deployment == label.rpartition("=")[2]}
        return CommandResult(0, "\n".join(own), "")

    def docker_container(self, _inspect, *names):
        found = [
            _inspected(name, self.containers[name], self.root) for name in names if name in self.containers
        ]
        return CommandResult(int(len(found) < len(names)), json.dumps(found), "No such container")


def _inspected(name, container, root):
    started_at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(container.started_at))
    state = {"Status": container.state, "StartedAt": started_at, "Pid": 0, "OOMKilled": False, "ExitCode": 1}
    config = _SETTINGS["Config"] | {
        "Labels": {"m3deploy.server": container.name, "m3deploy.state": str(root)}
    }
    return {
        "Name": f"/{name}",
        "State": state,
        "RestartCount": container.restarts,
        **_SETTINGS,
        "Config": config,
    }
