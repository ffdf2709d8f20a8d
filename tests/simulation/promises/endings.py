"""A command's exit code and last words are true."""

import re

from orchestrator.plan.names import listed
from tests.simulation.series import Command
from tests.simulation.watching import require


class Endings:
    def __init__(self, scene):
        self.scene = scene

    def all_is_as_wanted(self):
        document, servers = self.scene.run.target
        replicas = {
            it["name"]: it
            for it in document["replicas"]
            if not set(it["hosts"]) & {*self.scene.run.excluded, *self.scene.run.passed_over}
            if self.scene.run.step.pool in (None, it["pool"])
        }
        for name, replica in replicas.items():
            for host in replica["hosts"]:
                for server in (it for it in servers[host] if it["replica"] == name):
                    container = self.scene.world.machines[host].find(self.scene.name, server["name"])
                    require(container and container.spec == server, "exit 0", f"{name} is not as wanted")
                    require(
                        not container.has_damaged_weights, "damaged weights", f"{container} is left serving"
                    )
            is_well = replica["role"] == "gateway" or name in self.scene.stops.seen_serving()
            is_new = container.command is self.scene.run
            promise = "a replica that dies after its proof fails the change" if is_new else "exit 0"
            require(is_well, promise, f"{name} did not answer at a final check")
        if self.scene.run.step.verb == "restart":
            return
        skipped = {it["name"] for it in document["replicas"]} - replicas.keys()
        for container in self.scene.world.containers(self.scene.team):
            if container.machine.name in self.scene.reached():
                is_wanted = container.spec in servers[container.machine.name] or container.replica in skipped
                require(is_wanted, "exit 0", f"{container} is left over")
                is_keyed = container.accepted_keys() and container.replica not in skipped
                if is_keyed and self.scene.run.step.verb == "apply" and self.scene.run.keys:
                    require(
                        container.accepted_keys() == set(self.scene.run.keys),
                        "exit 0",
                        f"{container} has other keys",
                    )

    def says_what_runs(self):
        said = self.scene.run.findings.get("now-running")
        require(said, "a failure says what runs", "it does not")
        if "not reached" in said or "without a record" in said or " more" in said:
            return
        named = set(re.findall(r"gpu-\d+:\d+", said.partition("not serving")[0]))
        truth = self.scene.stops.seen_serving()
        require(
            named == truth, "a failure says what runs", f"it says {said!r}, and {listed(sorted(truth))} serve"
        )
        if "version is back" in self.scene.run.findings.get("rollout-failed", ""):
            self.scene.stops.require_back()

    def destroyed(self):
        named = [self.scene.run.step.only] if self.scene.run.step.only else self.scene.reached()
        require(
            set(self.scene.run.sessions) <= {self.scene.run.step.only} or not self.scene.run.step.only,
            "only named nodes",
            named,
        )
        left = [it for it in self.scene.world.containers(self.scene.team) if it.machine.name in named]
        require(not left, "exit 0", f"destroy leaves {left}")

    def status_fails_where_it_must(self, step, stale):
        """While a gateway takes a revoked key, or a server runs on damaged weights."""
        damaged = [
            it for it in self.scene.world.containers(self.scene.team) if it.has_damaged_weights and it.runs
        ]
        if stale or damaged:
            status = self.scene.operator.run(Command(self.scene.team, "status", step.profile, None))
            for gateway, told in stale.items():
                is_seen = gateway.machine.name in self.scene.reached() and told & self.scene.reached()
                require(not is_seen or status.exit_code, "status fails on old keys", f"{gateway} takes one")
            healthy = [it["name"] for it in status.result.get("replicas", []) if it["healthy"]]
            for engine in damaged:
                require(engine.replica not in healthy, "damaged weights", f"{engine} counts as healthy")
