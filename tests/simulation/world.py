"""The machines: a real folder each for m3deploy's state, and simulated Docker, engines, Caddy and weights."""

import errno
import itertools
import json
import math
import re
import shutil
import time
from functools import lru_cache
from pathlib import Path

from orchestrator.node.gateway.slots import Slots
from orchestrator.node.system.commands import NOT_FOUND, CommandResult
from orchestrator.node.system.web import TIMED_OUT, Reply
from orchestrator.spec import gateway, layout
from orchestrator.spec.deployment import pool_of
from orchestrator.spec.findings import Fault
from orchestrator.spec.meter import KEY_TABLE
from orchestrator.spec.router import ROUTER, ROUTERS
from tests.simulation import router

LOAD_SECONDS = 3
# How often a prefiller's gauges are read before the decoder has read its blocks.
BLOCKS_HELD_FOR = 2
# With these settings a guard or a watcher crashes. Ports are counted modulo 500.
BAD_GUARD_PORT, BAD_HANG_SECONDS = 8300, 13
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


class Clock:
    """Stands in for the time module."""

    strftime, time_ns = staticmethod(time.strftime), staticmethod(time.time_ns)
    strptime = staticmethod(lru_cache(1024)(time.strptime))

    def __init__(self):
        self.now = 1_800_000_000

    def time(self):
        return self.now

    monotonic = time

    def sleep(self, seconds):
        # Polling loops need not go round more often than something happens.
        self.now += seconds and max(math.ceil(seconds), 2)

    def gmtime(self):
        return time.gmtime(self.now)


class Container:
    def __init__(self, machine, node, server, command):
        self.machine, self.world, self.spec = machine, machine.world, server
        self.deployment, self.folder, self.document = node.name, node.folder, node.deployment
        self.name, self.role, self.replica = server["name"], server["role"], server["replica"]
        self.command, self.team = command, command.step.team
        self.bad = next((name[8:] for name in server["env"] if name.startswith("STANDIN_")), None)
        self.state, self.restarts, self.started_at = "created", 0, 0
        self.is_hung = self.has_answered = self.is_proven = self.has_damaged_weights = False
        self.secrets, self.first_key = {}, self.read_secret(gateway.CLIENT_KEYS)
        # The caches that it has sent or received.
        self.transfers = 0

    def __repr__(self):
        return f"{self.deployment}/{self.name} on {self.machine.name}"

    @property
    def is_head(self):
        return self.role == "engine" and self.spec["port"] is not None

    @property
    def is_watcher(self):
        return self.role == "guard" and self.spec["port"] is None

    @property
    def runs(self):
        return self.machine.is_on and self.state == "running"

    @property
    def pool(self):
        return pool_of(self.document, self.replica)

    @property
    def weights(self):
        return self.pool["checkpoints"][0]["folder"]

    def boot(self):
        self.state, self.started_at, self.is_hung = "running", self.world.clock.now, False
        self.secrets = {name: self.read_secret(name) for name in self.spec["secrets"]}
        if self.role == "engine":
            self.has_damaged_weights = self.machine.weights.get(self.weights) == "damaged"
        if self.crashes_as_it_starts():
            self.state = "restarting"
        if self.role == "gateway":
            self.load_configuration((self.folder / "gateway/caddy.json").read_text())

    def crashes_as_it_starts(self):
        if self.role != "guard" or self.name in ROUTERS:
            return self.bad == "CRASH"
        if self.is_watcher:
            return self.spec["argv"][-1] == str(BAD_HANG_SECONDS)
        return (self.spec["port"] - BAD_GUARD_PORT) % 500 < 4

    def crash(self, for_good=False):
        """Docker starts it again. The launchers of its other ranks end too."""
        for rank in self.ranks():
            if rank.runs:
                rank.restarts += 1
                rank.boot()
        if for_good:
            self.state = "restarting"

    def read_secret(self, name):
        path = self.folder / "secrets" / name
        return path.read_text() if path.exists() else None

    def ranks(self):
        if not self.spec["group"]:
            return [self]
        return [it for it in self.world.containers() if it.role == "engine" and it.is_beside(self)]

    def is_beside(self, other):
        groups = [(it.spec["group"] or {}).get("id") for it in (self, other)]
        return (self.team, self.replica, groups[0]) == (other.team, other.replica, groups[1])

    def listens(self):
        if self.role != "engine":
            return self.runs
        ranks = [rank for rank in self.ranks() if rank.runs]
        size = self.spec["group"]["size"] if self.spec["group"] else 1
        if not self.runs or len({(rank.spec["group"] or {}).get("rank") for rank in ranks}) < size:
            return False
        return self.world.clock.now >= max(rank.started_at for rank in ranks) + LOAD_SECONDS

    def hangs(self):
        return self.bad == "HANG" or any(rank.is_hung for rank in self.ranks())

    def answers(self):
        return self.listens() and not self.hangs() and self.bad != "NONSENSE"

    def guard(self):
        return self.machine.find(self.deployment, self.name.replace("engine", "guard"))

    def accepted_keys(self):
        if self.role == "gateway":
            table = self.folder / "gateway" / KEY_TABLE
            named = re.findall(r"Bearer (\S+)", table.read_text()) if table.exists() else []
            return {*named, *gateway.listed_keys(self.read_secret(gateway.CLIENT_KEYS) or "")}
        return set(filter(None, [self.secrets.get(gateway.CLIENT_KEYS)]))

    def wants_a_withdrawn_key(self):
        """As one does that crashed and came back while a new key was in force, which was then put back."""
        key = self.secrets.get(gateway.CLIENT_KEYS)
        return key not in (None, self.first_key, self.read_secret(gateway.CLIENT_KEYS))

    # As an engine

    def request(self, path, headers, timeout_seconds):
        key = self.secrets.get(gateway.CLIENT_KEYS)
        if path == "/metrics":
            return Reply(200, self.metrics())
        if path == "/health":
            return Reply(200, "")
        if key and headers.get("Authorization") != f"Bearer {key}":
            return Reply(401, "Unauthorized")
        if path == "/v1/models":
            return Reply(200, json.dumps({"data": [{"id": self.pool["probe"]["model_name"]}]}))
        if self.hangs():
            self.world.clock.sleep(timeout_seconds)
            return Reply(0, TIMED_OUT)
        self.has_answered = self.has_answered or self.bad != "NONSENSE"
        answer = "Banana" if self.bad == "NONSENSE" else "Paris"
        return Reply(200, json.dumps({"choices": [{"message": {"content": answer}}]}))

    def metrics(self):
        is_draining = self.world.command.op == "servers.probe.in_flight"
        figures = {
            "vllm:num_requests_running": int(is_draining and self.take_a_request_off()),
            "vllm:generation_tokens_total": 1,
        }
        if self.pool["role"] == "prefill":
            self.world.command.block_questions[self] += is_draining
            figures["vllm:kv_cache_usage_perc"] = 0.01 * self.holds_blocks()
        elif self.pool["role"] == "decode":
            figures['vllm:prompt_tokens_by_source_total{source="external_kv_transfer"}'] = self.transfers
        return "".join(f"{name} {value}\n" for name, value in figures.items())

    def holds_blocks(self):
        return self.pool["role"] == "prefill" and self.world.command.block_questions[self] <= BLOCKS_HELD_FOR

    def take_a_request_off(self):
        """Whether the one request that it has in each command is still running. Asking lets it finish."""
        asked = self.world.command.drain_questions
        asked[self] += 1
        return asked[self] == 1

    # As a gateway

    def routes(self):
        return routes_in(self.folder)

    def authority(self):
        path = self.folder / "gateway/storage/pki/authorities/local/root.crt"
        return path.read_text() if path.exists() else None

    def load_configuration(self, text):
        if '"pki"' in text and self.authority() is None:
            folder = self.folder / "gateway/storage/pki/authorities/local"
            folder.mkdir(parents=True, exist_ok=True)
            for name in ("root.key", "root.crt"):
                (folder / name).write_text(f"{name} {next(self.world.serials)}")
            self.world.command.new_authorities.add(self.machine.name)

    def upstream(self, replica):
        """The engine to which this gateway would send that replica's requests."""
        target = self.routes().get(replica)
        return target and self.world.behind_guard(self.deployment, target["address"], target["port"])

    def reaches(self, replica):
        engine = self.upstream(replica)
        if not engine or engine.replica != replica or not self.runs:
            return False
        caller = self.machine.find(self.deployment, ROUTER) if "transfer" in engine.pool else self
        return bool(caller and caller.gets_through_to(engine))

    def gets_through_to(self, engine):
        guard = engine.listens() and engine.guard()
        return bool(guard and guard.runs and self.runs and guard.secrets == self.secrets)


def routes_in(folder):
    """What a gateway routes to, by Caddy's slots and by its router's file."""
    return Slots(folder / "gateway").upstreams() | router.routed(folder, ROUTER)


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


class World:
    def __init__(self, folder, hosts):
        self.folder, self.clock = Path(folder), Clock()
        self.machines = {name: Machine(self, name, number) for number, name in enumerate(hosts, 1)}
        self.serials = itertools.count(1)
        # Where the product's node code is running, for which command, and who watches.
        self.here = self.command = self.promises = None

    def tick(self):
        """A number that grows with everything that happens."""
        return next(self.serials)

    def machine_at(self, address):
        return next((machine for machine in self.machines.values() if machine.address == address), None)

    def behind_guard(self, deployment, address, port):
        """The engine whose guard has this address and port."""
        machine = self.machine_at(address)
        guards = [it for it in machine.containers.values() if it.spec["port"] == port] if machine else []
        return machine.find(deployment, guards[0].name.replace("guard", "engine")) if guards else None

    def containers(self, team=None):
        found = [it for machine in self.machines.values() for it in machine.containers.values()]
        return [container for container in found if team in (None, container.team)]

    def listener(self, port):
        on_port = (it for it in self.here.containers.values() if it.spec["port"] == port)
        return next((container for container in on_port if container.listens()), None)

    def engine(self, team, pick):
        """A running engine of a team: mostly the youngest, which a rollout has just started or proven."""
        engines = [it for it in self.containers(team) if it.role == "engine" and it.runs]
        engines.sort(key=lambda it: -it.started_at)
        return engines[max(0, pick - 3) % len(engines)] if engines else None

    def mend(self):
        for machine in self.machines.values():
            machine.is_cut = machine.is_full = False
            machine.power_on()
