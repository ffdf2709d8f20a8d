"""A simulated container: an engine, a guard, a watcher, a router or a gateway."""

import json
import re

from orchestrator.node.gateway.slots import Slots
from orchestrator.node.system.web import TIMED_OUT, Reply
from orchestrator.spec import gateway
from orchestrator.spec.deployment import pool_of
from orchestrator.spec.meter import KEY_TABLE
from orchestrator.spec.router import ROUTER, ROUTERS
from tests.simulation import router

LOAD_SECONDS = 3
# How often a prefiller's gauges are read before the decoder has read its blocks.
BLOCKS_HELD_FOR = 2
# With these settings a guard or a watcher crashes. Ports are counted modulo 500.
BAD_GUARD_PORT, BAD_HANG_SECONDS = 8300, 13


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
        return target and self.engine_at(target)

    def engine_at(self, target):
        return self.world.behind_guard(self.deployment, target["address"], target["port"])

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
