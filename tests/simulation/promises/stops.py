"""The promises on stopping a replica, within one command."""

import re
from itertools import filterfalse

from orchestrator.node.state import record
from orchestrator.spec.deployment import pool_names
from tests.simulation.containers import LOAD_SECONDS, routes_in
from tests.simulation.watching import require

_OUTAGE = re.compile(
    r"Endpoint: (goes down( while| during|: clients| at its present address: the only)|may go)"
    "|This takes .* down until"
)
_TOGETHER = "past rollout.max_unavailable"


def _is_named(model, said):
    """Whether the plan said that this one model goes down, or that its name goes."""
    return f"for the model {model} " in said or re.search("Clients: the model.* become", said)


class Stops:
    def __init__(self, world, run, left_out):
        self.world, self.run, self.team, self.left_out = world, run, run.step.team, left_out
        # For each node, the heads that were serving when the command last examined it, and when that was.
        self.seen, self.looked_at = {}, {}
        self.has_looked_again, self.began_at = False, world.clock.now
        # The heads that have served at any look, and those of them that the command has stopped.
        self.have_served, self.stopped = set(), []
        # Of these, the ones in whose place nothing has been proven yet.
        self.down = []
        # And those that have not come back themselves, as one does whose guard was replaced.
        self.out = set()

    def looked(self, machine):
        heads = [it for it in machine.containers.values() if it.is_head and it.team == self.team]
        self.seen[machine.name] = set(filter(self._serves, heads))
        self.looked_at[machine.name] = self.world.tick()
        self.have_served |= self.seen[machine.name]
        self.has_looked_again = True

    def seen_serving(self):
        return {head.replica for heads in self.seen.values() for head in heads}

    def _serves(self, head):
        """A replica with an excluded node has been given up."""
        ranks = head.ranks()
        is_whole = all(rank.is_proven and rank.machine.name in self.run.sessions for rank in ranks)
        if not head.answers() or not is_whole or head.wants_a_withdrawn_key():
            return False
        if not head.document["gateway"]:
            return True
        hosts = [host for host, session in self.run.sessions.items() if not session.is_dropped]
        reached = [it for it in map(self.world.machines.get, hosts) if it.answers_ssh]
        folders = [it.deployment_folder(head.deployment) for it in reached if self._has_gateway(it, head)]
        is_routed = not folders or any(head.replica in routes_in(it) for it in folders)
        return bool(head.guard() and head.guard().runs and head.guard().is_proven) and is_routed

    def _has_gateway(self, machine, head):
        """Running, or begun and never started."""
        container = machine.find(head.deployment, "gateway")
        if container:
            return container.team == self.team
        known = record.read_folder(machine.deployment_folder(head.deployment))
        return bool(known) and "gateway" in known["servers"]

    def on_stop(self, container):
        if self.run.step.verb == "destroy" or container.role == "gateway" or container.is_watcher:
            return
        heads = [it for it in self.world.containers(self.team) if it.is_head]
        for head in (it for it in heads if it.is_beside(container) or it.guard() is container):
            if head.answers() and head.is_proven and head not in self.out:
                self._was_drained(head)
            if head.answers() and head in self.have_served and head not in self.out:
                self._may_stop(head)
            for seen in self.seen.values():
                seen.discard(head)

    def _was_drained(self, head):
        is_known = "record of what runs" not in self.run.said and head.machine.name in self.run.sessions
        # One that has only just loaded may have left the gateway before it took a request.
        is_fresh = max(rank.started_at for rank in head.ranks()) + LOAD_SECONDS > self.began_at
        is_drained = (
            (self.run.drain_questions[head] > 1 and not head.holds_blocks())
            or self.run.fired
            or (is_fresh and head.command is not self.run)
        )
        require(is_drained or not is_known, "requests finish first", f"{head} is stopped with one running")

    def _may_stop(self, head):
        require(self.has_looked_again, "we look again before each stop", f"{head} is stopped unseen")
        others = [it for heads in self.seen.values() for it in heads if it is not head]
        model = head.pool["probe"]["model_name"]
        others = [it for it in others if it.pool["probe"]["model_name"] == model]
        if len({it.pool["role"] for it in others} - {"serve"}) == 1:
            others = [it for it in others if it.pool["role"] == "serve"]
        is_stray = re.search(f"the record of what runs on .*{head.machine.name[-2:]}", self.run.said)
        is_announced = is_stray or _OUTAGE.search(self.run.said) or _is_named(model, self.run.said)
        # The way back removes a model that only this command had brought up.
        is_new = all(
            it.command is self.run for it in self.have_served if it.pool["probe"]["model_name"] == model
        )
        require(
            others or is_announced or is_new,
            "the last replica is not stopped",
            f"{head} is, with no downtime announced",
        )
        head.stopped_after = dict(self.looked_at)
        # On the way back, a kept engine's guard trades ports with the same others as on the way there.
        head.place = head.place if head in self.stopped else set()
        head.place |= {(it.machine.name, number) for it in head.ranks() for number in it.spec["devices"]}
        if head.guard() and _TOGETHER in self.run.said:
            head.place.add((head.machine.name, head.guard().spec["port"]))
        self.stopped.append(head)
        self.down.append(head)
        self.out.add(head)

    def on_failed_start(self, folder):
        """The weights were unverified already when the command last looked, before it stopped a server."""
        machine = self.world.here
        altered_at = machine.altered_at.get(folder, (0, 0))[1]
        for head in self.down:
            was_known = altered_at < head.stopped_after.get(machine.name, 0)
            is_announced = folder == head.weights and "No way back" in self.run.said
            if was_known and any(host == machine.name for host, _ in head.place):
                require(is_announced, "the replacement is checked first", f"{head} was stopped for {folder}")

    def on_proven(self, container):
        place = {(container.machine.name, number) for number in container.spec["devices"]}
        self.down = [head for head in self.down if head.place.isdisjoint(place)]
        self.out.discard(container)

    def after_playbook(self, op):
        if op != "servers.lifecycle.stop":
            return
        self.has_looked_again = False
        # A drain is a removal.
        if self.run.step.verb == "drain":
            return
        document, servers = self.run.target
        wanted = {}
        for host, own in servers.items():
            for server in own:
                # Replicas that trade ports may go together only if the plan said so.
                claims = [*server["devices"], *(server["ports"] if _TOGETHER in self.run.said else ())]
                wanted.setdefault(server["replica"], set()).update((host, number) for number in claims)
        earlier = {head: head.place for head in self.stopped if head.command is not self.run}
        # Those that one new replica displaces count as one, and a removal as none.
        groups = []
        for head in filterfalse(self._is_dropped_as_misfit, self.down):
            # On the way back, what takes its place is a replica that was there before.
            successors = earlier if head.command is self.run else wanted
            if self.stopped.count(head) > 1:
                # A kept engine on the way back, whose guard may trade ports with a replica that is new.
                successors = wanted | earlier
            if group := {it for it, place in successors.items() if place & head.place or it == head.replica}:
                groups = [it for it in groups if not it & group] + [
                    group.union(*(it for it in groups if it & group))
                ]
        # With no record, nothing says which devices a server holds, so all on its node make way at once.
        if "record of what runs" in self.run.said or "old ones cannot talk" in self.run.said:
            return
        pools = pool_names(document)
        concerned = {pools.get(name) for group in groups for name in group}
        limits = {name: pool["rollout"]["max_unavailable"] for name, pool in document["pools"].items()}
        limit = max((limits.get(pool, max(limits.values())) for pool in concerned), default=1)
        require(len(groups) <= limit, "max_unavailable", f"{self.down} are down by our doing")

    def _is_dropped_as_misfit(self, head):
        """Whether the plan took it out of a router in which it could not talk to every partner."""
        partners = (it for it in self.have_served if it.pool["role"] not in ("serve", head.pool["role"]))
        is_misfit = head.pool["role"] != "serve" and any(it.weights != head.weights for it in partners)
        return is_misfit and re.search(f"the gateway on .* drops .*{head.replica}", self.run.said)

    def require_back(self):
        for head in self.stopped:
            now = head.machine.find(head.deployment, head.name)
            is_back = head.command is self.run or (now and now.spec == head.spec and now.has_answered)
            require(is_back, "a failure says what runs", f"{head} is said to be back")
