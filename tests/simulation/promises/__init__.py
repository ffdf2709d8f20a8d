"""What must hold after every call and every command. It is judged by the machines, not by their records.

Each file here has one topic's promises. This one says when each is checked.
"""

from orchestrator.node.state import record
from tests.simulation.promises.convergence import Convergence
from tests.simulation.promises.drains import Drains
from tests.simulation.promises.endings import Endings
from tests.simulation.promises.engines import Engines
from tests.simulation.promises.history import History
from tests.simulation.promises.keys import Keys
from tests.simulation.promises.pairs import caches_have_moved, routed_pairs_can_talk
from tests.simulation.promises.rollbacks import Rollbacks
from tests.simulation.promises.routes import requests_reach_their_model
from tests.simulation.promises.scene import Scene
from tests.simulation.promises.servers import Servers
from tests.simulation.watching import Broken, require

__all__ = ["Broken", "Promises"]
CHANGING = ("apply", "rollback", "restart", "resume")
_TOUCHING = (
    "servers.lifecycle.stop",
    "servers.lifecycle.start",
    "servers.lifecycle.carry_over",
    "gateway.routes.replace",
    "ops.releases.destroy",
)


class Promises:
    def __init__(self, world, operator):
        self.scene = scene = Scene(world, operator)
        self.lists_a_namesake, self.can_be_told_apart = scene.lists_a_namesake, scene.can_be_told_apart
        self.history, self.keys, self.servers = History(scene), Keys(scene), Servers(scene)
        self.endings, self.rollbacks, self.convergence = Endings(scene), Rollbacks(scene), Convergence(scene)
        self.drains = Drains(scene)

    # During a command

    def before_command(self, run):
        self.scene.begin(run)
        self.keys.before_command()
        self.drains.before_command(run)
        self.engines = Engines(self.scene.world, run)
        self.touched = False

    def before_call(self, machine, op):
        if op in _TOUCHING:
            self.touched = True
            has_begun = self.scene.began_on or self.scene.run.step.verb == "destroy"
            require(has_begun, "history", f"{op} ran before the change was written down")

    def after_call(self, machine, op, args, reply):
        scene = self.scene
        fault = reply and reply.get("fault")
        require(not fault or fault["code"] != "internal-error", "no traceback", fault and fault["detail"])
        done = reply is not None and not fault
        if op == "servers.health.examine" and done:
            scene.stops.looked(machine)
        elif op == "ops.releases.begin" and self.history.is_written(machine):
            self._began(machine, args)
        elif op == "state.secrets.deliver":
            self.keys.delivered(machine, args, done)
        elif op == "servers.probe.accept":
            self.servers.accepted(machine, args["servers"])
        elif op in ("servers.lifecycle.carry_over", "ops.releases.finish"):
            self.servers.carried_over(machine)
        elif op == "gateway.routes.replace" and done:
            scene.left_out[scene.team].discard(machine.name)
            requests_reach_their_model(scene, machine)
        elif op == "ops.releases.destroy" and not scene.folder(machine.name, scene.name).exists():
            self._forget(machine.name, scene.name)
        if op in _TOUCHING:
            self.servers.only_proven_are_routed()
        if op in ("state.secrets.deliver", "servers.lifecycle.start"):
            self.keys.no_key_returns(machine)

    def after_playbook(self, op):
        self.scene.stops.after_playbook(op)
        if op in _TOUCHING:
            routed_pairs_can_talk(self.scene)

    def on_start(self, container):
        self.servers.on_start(container)
        self.drains.on_start(container)

    def on_stop(self, container):
        require(
            container.team == self.scene.team, "only our own servers", f"{container} is another deployment's"
        )
        self.scene.stops.on_stop(container)
        self.engines.on_stop(container)
        self.servers.on_stop(container)

    def on_unverified_weights(self, folder):
        if self.scene.run.op == "servers.lifecycle.start":
            self.scene.stops.on_failed_start(folder)

    def _began(self, machine, args):
        scene = self.scene
        if not scene.began_on:
            self.history.lacks_no_change(args["history"])
            self._note_who_is_left_out()
        self.history.began(machine)
        scene.began_on.add(machine.name)
        scene.owners[machine.name, scene.name] = scene.team

    def _note_who_is_left_out(self):
        scene = self.scene
        own, reached = scene.own_hosts(), scene.reached()
        scene.left_out[scene.team] |= own - reached
        if own and not own & reached:
            scene.started_over.add(scene.team)
        if own - reached:
            self.rollbacks.forget(scene.team)

    # After a command or an event

    def after_command(self, run):
        scene, verb = self.scene, run.step.verb
        if scene.began_on:
            scene.left_out[scene.team] |= run.sessions.keys() - scene.reached()
        for machine in scene.world.machines.values():
            self.keys.no_key_returns(machine)
        if verb in CHANGING and run.exit_code == 0 and (verb != "resume" or run.result["changed"]):
            self.endings.all_is_as_wanted()
            caches_have_moved(scene)
        elif verb == "drain" and run.exit_code == 0:
            self.drains.drained()
        elif verb in (*CHANGING, "drain") and run.exit_code == 1 and self.touched:
            self.endings.says_what_runs()
        if verb == "destroy" and run.exit_code == 0:
            self.endings.destroyed()
        self.rollbacks.after_command(run)
        if run.exit_code is None and scene.began_on and verb != "destroy":
            self.history.status_shows_the_unfinished_change()
        else:
            self.endings.status_fails_where_it_must(run.step, self.keys.stale_gateways())

    def after_event(self, event):
        scene, is_replaced = self.scene, event.kind == "node replaced"
        self.rollbacks.after_event()
        has_no_record = not record.read_folder(scene.folder(event.host, "demo"))
        if is_replaced:
            self._forget(event.host, "other")
        team = scene.owners.get((event.host, "demo"))
        if has_no_record and team is not None:
            self.history.forget(team, event.host)
            self.drains.forget(team, event.host)
            self.rollbacks.forget(team)
            scene.left_out[team].add(event.host)
            scene.started_over.add(team)
            if is_replaced:
                self._forget(event.host, "demo")

    def _forget(self, host, name):
        """A node no longer holds a deployment."""
        scene = self.scene
        team = scene.owners.pop((host, name), None)
        self.history.forget(team, host)
        self.keys.forget(team, host)
        self.drains.forget(team, host)
        scene.left_out[team].discard(host)
        if team is not None and (scene.run.step.verb == "destroy" or scene.run.exit_code is not None):
            self.rollbacks.forget(team)
            scene.started_over.add(team)

    # At the end

    def converges(self, step):
        run = self.convergence.apply(step)
        self.after_command(run)
        self.convergence.nothing_is_left(run)
