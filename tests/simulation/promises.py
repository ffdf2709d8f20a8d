"""What must hold after every call and every command. It is judged by the machines, not by their records."""

import json
import re
from collections import defaultdict

from orchestrator.node.state import record, stored
from orchestrator.node.system.context import Node
from orchestrator.plan.names import listed
from tests.simulation.engines import Engines
from tests.simulation.series import Command
from tests.simulation.stops import Stops
from tests.simulation.watching import Broken, require

__all__ = ["Broken", "Promises"]
CHANGING = ("apply", "rollback", "restart")
_TOUCHING = (
    "servers.lifecycle.stop",
    "servers.lifecycle.start",
    "servers.lifecycle.carry_over",
    "gateway.routes.replace",
    "ops.releases.destroy",
)


class Promises:
    def __init__(self, world, operator):
        self.world, self.operator = world, operator
        # The team whose deployment a node is part of, by node and deployment's name.
        self.owners = {}
        # By team: each removed key with the nodes that were told, the changes that each node saw begin,
        # and the gateways that have missed a change.
        self.removed = defaultdict(dict)
        self.begun = defaultdict(lambda: defaultdict(set))
        self.left_out = defaultdict(set)
        # By team: the releases that succeeded while every node could follow, each with its gateways' CAs.
        self.succeeded = defaultdict(list)
        self.can_roll_back = set()
        # The teams that have started over on some nodes, and may have two deployments now.
        self.started_over = set()

    # Which commands make sense

    def lists_a_namesake(self, step):
        return any(
            self.owners.get((host, step.profile.name), step.team) != step.team for host in step.profile.hosts
        )

    def can_be_told_apart(self, step, excluded):
        """A profile that lists only another's nodes is, to anyone, that deployment's profile."""
        if not self.lists_a_namesake(step) or step.verb == "stage":
            return True
        owners = {host: self.owners.get((host, step.profile.name)) for host in step.profile.hosts}
        known = [
            owner
            for host, owner in owners.items()
            if host not in excluded and record.read_folder(self._folder(host, step.profile.name))
        ]
        others = sum(owner not in (None, step.team) for owner in owners.values())
        return (
            not step.only
            and step.team in known
            and sum(it not in (None, step.team) for it in known) == others
        )

    # During a command

    def before_command(self, run):
        self.run, self.team, self.name = run, run.step.team, run.step.profile.name
        self.stops, self.touched, self.began_on = (
            Stops(self.world, run, self.left_out[self.team]),
            False,
            set(),
        )
        self.engines = Engines(self.world, run)
        self.keys_before = {it.machine.name: set() for it in self.world.containers(self.team)}
        for container in self.world.containers(self.team):
            self.keys_before[container.machine.name] |= container.accepted_keys()
        self.removed_before = {key: set(hosts) for key, hosts in self.removed[self.team].items()}

    def before_call(self, machine, op):
        if op in _TOUCHING:
            self.touched = True
            has_begun = self.began_on or self.run.step.verb == "destroy"
            require(has_begun, "history", f"{op} ran before the change was written down")

    def after_call(self, machine, op, args, reply):
        fault = reply and reply.get("fault")
        require(not fault or fault["code"] != "internal-error", "no traceback", fault and fault["detail"])
        done = reply is not None and not fault
        if op == "servers.health.examine" and done:
            self.stops.looked(machine)
        elif op == "ops.releases.begin":
            self._began(machine, args)
        elif op == "state.secrets.deliver":
            self._delivered(machine, args, done)
        elif op == "servers.probe.accept":
            self._accepted(machine, args["servers"])
        elif op in ("servers.lifecycle.carry_over", "ops.releases.finish"):
            self._carried_over(machine)
        elif op == "gateway.routes.replace" and done:
            self.left_out[self.team].discard(machine.name)
        elif op == "ops.releases.destroy" and not self._folder(machine.name, self.name).exists():
            self._forget(machine.name, self.name)
        if op in _TOUCHING:
            self._only_proven_are_routed()
        if op in ("state.secrets.deliver", "servers.lifecycle.start"):
            self._no_key_returns(machine)

    def after_playbook(self, op):
        self.stops.after_playbook(op)

    def on_start(self, new):
        for other in new.machine.containers.values():
            if other is not new and other.state != "exited":
                shared = set(other.spec["devices"]) & set(new.spec["devices"])
                require(
                    not shared, "one device, one server", f"{new} starts on {shared}, which {other} holds"
                )

    def on_stop(self, container):
        require(container.team == self.team, "only our own servers", f"{container} is another deployment's")
        self.stops.on_stop(container)
        self.engines.on_stop(container)

    def on_unverified_weights(self, folder):
        if self.run.op == "servers.lifecycle.start":
            self.stops.on_failed_start(folder)

    def _began(self, machine, args):
        known = record.read_folder(self._folder(machine.name, self.name))
        if not known or not known["history"] or not known["history"][-1]["by"].startswith(f"{self.run.by}@"):
            return
        if not self.began_on:
            reached = self._reached()
            written = {entry["by"].partition("@")[0] for entry in args["history"]}
            absent = set().union(*(self.begun[self.team][host] for host in reached)) - written
            require(not absent, "history", f"the history lacks the changes of {absent}")
            self._note_who_is_left_out(reached)
        self.began_on.add(machine.name)
        self.begun[self.team][machine.name].add(self.run.by)
        self.owners[machine.name, self.name] = self.team

    def _note_who_is_left_out(self, reached):
        own = {host for (host, name), team in self.owners.items() if (team, name) == (self.team, self.name)}
        self.left_out[self.team] |= own - reached
        if own and not own & reached:
            self.started_over.add(self.team)
        if own - reached:
            self.succeeded[self.team].clear()

    def _delivered(self, machine, args, done):
        if "api-key" not in args["news"] or self.run.step.verb != "apply" or not self.run.keys:
            return
        removed = self.removed[self.team]
        if "secret-put-back" in self.run.said:
            # It undoes its own change, and has said so.
            self.removed[self.team] = {key: set(hosts) for key, hosts in self.removed_before.items()}
            return
        for key in set().union(*self.keys_before.values()) - set(self.run.keys):
            removed.setdefault(key, set()).update([machine.name] if done else [])
        for key in self.run.keys:
            removed.pop(key, None)

    def _carried_over(self, machine):
        """A server that runs on belongs to another release now, which may have a gateway or none."""
        node = Node(self.name, {}, root=machine.root)
        for name, entry in record.started(node).items():
            if (container := machine.find(self.name, name)) and (
                version := stored.find(node, entry["release"])
            ):
                container.document = version.deployment

    def _accepted(self, machine, names):
        started = record.read_folder(self._folder(machine.name, self.name))["servers"]
        for container in filter(None, (machine.find(self.name, it) for it in names if started[it]["proven"])):
            container.is_proven = True
            self.stops.on_proven(container)
            # As under its first real traffic.
            if container.bad == "DIES_LATER" and container.is_head:
                container.crash(for_good=True)

    def _only_proven_are_routed(self):
        for gateway in self._gateways():
            host = gateway.machine.name
            if host in self._reached() and host not in self.left_out[self.team]:
                for name in gateway.routes():
                    engine = gateway.upstream(name)
                    is_unproven = engine and engine.team == self.team and not engine.has_answered
                    require(
                        not is_unproven, "only proven servers are routed", f"{gateway} routes to {engine}"
                    )

    def _no_key_returns(self, machine):
        for container in machine.containers.values():
            if container.team == self.team:
                for key in container.accepted_keys() - self.keys_before.get(machine.name, set()):
                    is_wanted = self.run.step.verb == "apply" and key in self.run.keys
                    told = self.removed[self.team].get(key, set()) & self._reached()
                    require(
                        is_wanted or not told, "a revoked key stays revoked", f"{container} takes {key} again"
                    )

    # After a command

    def after_command(self, run):
        verb, team = run.step.verb, self.team
        self.left_out[team] |= {host for host in run.sessions if self.began_on and not self._is_reached(host)}
        for machine in self.world.machines.values():
            self._no_key_returns(machine)
        if verb in CHANGING and run.exit_code == 0:
            self._all_is_as_wanted()
        elif verb in CHANGING and run.exit_code == 1 and self.touched:
            self._says_what_runs()
        if verb == "destroy" and run.exit_code == 0:
            self._destroyed()
        if run.new_authorities and self.succeeded[team]:
            require("gets a new CA" in run.said, "a new CA is announced", str(run.new_authorities))
        self._rollback_returns()
        if run.exit_code is None and self.began_on and verb != "destroy":
            self._status_shows_the_unfinished_change()
        else:
            self._status_fails_where_it_must(run.step)

    def after_event(self, event):
        self.can_roll_back.clear()
        has_no_record = not record.read_folder(self._folder(event.host, "demo"))
        if event.kind == "node replaced":
            self._forget(event.host, "other")
        if has_no_record and self.owners.get((event.host, "demo")) == 0:
            is_replaced = event.kind == "node replaced"
            self.begun[0].pop(event.host, None)
            self.left_out[0].add(event.host)
            self.succeeded[0].clear()
            self.started_over.add(0)
            if is_replaced:
                self._forget(event.host, "demo")

    def _forget(self, host, name):
        team = self.owners.pop((host, name), None)
        self.begun[team].pop(host, None)
        self.left_out[team].discard(host)
        for told in self.removed[team].values():
            told.discard(host)
        if team is not None and (self.run.step.verb == "destroy" or self.run.exit_code is not None):
            self.succeeded[team].clear()
            self.started_over.add(team)

    def _all_is_as_wanted(self):
        document, servers = self.run.target
        replicas = {
            it["name"]: it for it in document["replicas"] if not set(it["hosts"]) & set(self.run.excluded)
        }
        for name, replica in replicas.items():
            for host in replica["hosts"]:
                for server in (it for it in servers[host] if it["replica"] == name):
                    container = self.world.machines[host].find(self.name, server["name"])
                    require(container and container.spec == server, "exit 0", f"{name} is not as wanted")
                    require(
                        not container.has_damaged_weights, "damaged weights", f"{container} is left serving"
                    )
            is_well = replica["role"] == "gateway" or name in self.stops.seen_serving()
            is_new = container.command is self.run
            promise = "a replica that dies after its proof fails the change" if is_new else "exit 0"
            require(is_well, promise, f"{name} did not answer at a final check")
        if self.run.step.verb == "restart":
            return
        skipped = {it["name"] for it in document["replicas"]} - replicas.keys()
        for container in self.world.containers(self.team):
            if container.machine.name in self._reached():
                is_wanted = container.spec in servers[container.machine.name] or container.replica in skipped
                require(is_wanted, "exit 0", f"{container} is left over")
                is_keyed = container.accepted_keys() and container.replica not in skipped
                if is_keyed and self.run.step.verb == "apply" and self.run.keys:
                    require(
                        container.accepted_keys() == set(self.run.keys),
                        "exit 0",
                        f"{container} has other keys",
                    )

    def _says_what_runs(self):
        said = self.run.findings.get("now-running")
        require(said, "a failure says what runs", "it does not")
        if "not reached" in said or "without a record" in said or " more" in said:
            return
        named = set(re.findall(r"gpu-\d+:\d+", said.partition("not serving")[0]))
        truth = self.stops.seen_serving()
        require(
            named == truth, "a failure says what runs", f"it says {said!r}, and {listed(sorted(truth))} serve"
        )
        if "version is back" in self.run.findings.get("rollout-failed", ""):
            self.stops.require_back()

    def _destroyed(self):
        named = [self.run.step.only] if self.run.step.only else self._reached()
        require(
            set(self.run.sessions) <= {self.run.step.only} or not self.run.step.only,
            "only named nodes",
            named,
        )
        left = [it for it in self.world.containers(self.team) if it.machine.name in named]
        require(not left, "exit 0", f"destroy leaves {left}")

    def _rollback_returns(self):
        run, succeeded = self.run, self.succeeded[self.team]
        if (
            run.step.verb == "rollback"
            and self.team in self.can_roll_back
            and not (run.fired or run.excluded)
        ):
            release, authorities = succeeded[-2]
            lacks_secret = re.search("several keys|no longer refers", run.findings.get("secret-unset", ""))
            is_refused_fairly = lacks_secret or "name-clash" in run.findings
            if not is_refused_fairly and all(
                it.answers_ssh and not it.is_full for it in self.world.machines.values()
            ):
                require(
                    run.result.get("release") == release, "rollback returns", f"to {release}: {run.findings}"
                )
                require(self._authorities() == authorities, "rollback returns", "with another CA")
        if run.step.verb not in ("status", "plan", "history"):
            self.can_roll_back.discard(self.team)
        has_ended_well = self.began_on and run.exit_code == 0 and not run.excluded and not run.fired
        if has_ended_well and run.step.verb in ("apply", "rollback"):
            if succeeded and run.step.verb == "apply" and succeeded[-1][0] != run.result["release"]:
                self.can_roll_back.add(self.team)
            succeeded.append((run.result["release"], self._authorities()))
        elif self.began_on and run.step.verb != "restart" and not self._was_undone():
            succeeded.clear()

    def _was_undone(self):
        return "version is back" in self.run.findings.get("rollout-failed", "")

    def _status_shows_the_unfinished_change(self):
        by, began_on = self.run.by, self.began_on
        records = [record.read_folder(self._folder(host, self.name)) for host in began_on]
        endings = {
            entry["outcome"]
            for it in records
            if it
            for entry in it["history"]
            if entry["by"].startswith(f"{by}@")
        }
        status = self.operator.run(self.run.step._replace(verb="status", faults=(), only=None))
        if endings == {"unfinished"} and began_on & self._reached():
            require(
                by in status.findings.get("change-unfinished", ""),
                "a half-finished rollout shows",
                status.findings,
            )

    def _status_fails_where_it_must(self, step):
        """While a gateway takes a revoked key, or a server runs on damaged weights."""
        removed = self.removed[self.team]
        stale = {
            it: told for it in self._gateways() for key in it.accepted_keys() if (told := removed.get(key))
        }
        damaged = [it for it in self.world.containers(self.team) if it.has_damaged_weights and it.runs]
        if stale or damaged:
            status = self.operator.run(Command(self.team, "status", step.profile, None))
            for gateway, told in stale.items():
                is_seen = gateway.machine.name in self._reached() and told & self._reached()
                require(not is_seen or status.exit_code, "status fails on old keys", f"{gateway} takes one")
            healthy = [it["name"] for it in status.result.get("replicas", []) if it["healthy"]]
            for engine in damaged:
                require(engine.replica not in healthy, "damaged weights", f"{engine} counts as healthy")

    # At the end

    def converges(self, step):
        run = self.operator.run(step)
        if step.team in self.started_over:
            run = self._after_removing_leftovers(run)
        require(run.exit_code == 0, "one apply converges", run.findings)
        self.after_command(run)
        _, servers = run.target
        for host in self._reached():
            self._nothing_is_stray(host, servers[host])
        again = self.operator.run(step._replace(verb="plan"))
        require(again.result.get("changed") is False, "one apply converges", json.dumps(again.result))

    def _after_removing_leftovers(self, run):
        """A node that missed `destroy` holds an earlier deployment. The refusal names it."""
        while "name-clash" in run.findings:
            for host in re.findall(
                r"gpu-\d+", _unfolded(run.findings["name-clash"].partition(" is another")[0])
            ):
                removal = self.operator.run(run.step._replace(verb="destroy", only=host))
                require(removal.result.get("changed"), "one apply converges", removal.findings)
            run = self.operator.run(run.step)
        return run

    def _nothing_is_stray(self, host, servers):
        folder = self._folder(host, self.name)
        if not servers:
            require(not folder.exists(), "nothing stray", f"{host} is not cleaned")
            return
        found = {path.name for path in folder.glob("servers/*")}
        require(found == {server["name"] for server in servers}, "nothing stray", f"{host} has {found}")
        replaced = list(folder.glob("secrets-*/*"))
        require(not replaced, "nothing stray", f"{host} keeps {replaced}")

    # Helpers

    def _is_reached(self, host):
        session = self.run.sessions.get(host)
        is_ours = self.owners.get((host, self.name), self.team) == self.team
        return bool(session) and is_ours and self.world.machines[host].answers_ssh and not session.is_dropped

    def _reached(self):
        return set(filter(self._is_reached, self.run.sessions))

    def _gateways(self):
        return [it for it in self.world.containers(self.team) if it.role == "gateway" and it.runs]

    def _authorities(self):
        return {
            gateway.machine.name: gateway.authority()
            for gateway in self._gateways()
            if gateway.machine.name in self._reached()
        }

    def _folder(self, host, name):
        return self.world.machines[host].deployment_folder(name)


def _unfolded(text):
    """gpu-[01:03] as three names."""
    return re.sub(
        r"gpu-\[0(\d):0(\d)]",
        lambda it: " ".join(f"gpu-0{n}" for n in range(int(it[1]), int(it[2]) + 1)),
        text,
    )
