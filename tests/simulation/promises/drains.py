"""A drained node runs nothing, and upsets no check, until it is resumed."""

from collections import defaultdict

from tests.simulation.watching import require


class Drains:
    def __init__(self, scene):
        self.scene = scene
        # By team, each drained host with the nodes that were told.
        self.told = defaultdict(dict)

    def before_command(self, run):
        for host in run.step.resumes:
            self.told[self.scene.team].pop(host, None)

    def on_start(self, container):
        told = self.told[self.scene.team].get(container.machine.name, set())
        is_known = told & self.scene.reached()
        require(not is_known, "a drained node is left alone", f"{container} starts")

    def forget(self, team, host):
        for told in self.told[team].values():
            told.discard(host)

    def drained(self):
        scene = self.scene
        host, reached = scene.run.step.only, scene.reached()
        self.told[scene.team][host] = set(scene.began_on)
        left = [it for it in scene.world.containers(scene.team) if it.machine.name == host]
        require(host not in reached or not left, "a drain frees the node", left)
        for gateway in scene.gateways():
            routed = [name for name in gateway.routes() if name.startswith(f"{host}:")]
            require(gateway.machine.name not in reached or not routed, "a drain frees the node", routed)

    def all_is_quiet(self, step):
        """Whether `status` is healthy and `plan` finds nothing, with no --exclude."""
        plain = step._replace(only=None, faults=(), exclude=None, skips_dead=False)
        run = self.scene.operator.run
        return (
            run(plain._replace(verb="status")).exit_code == 0
            and run(plain._replace(verb="plan")).result.get("changed") is False
        )

    def stays_quiet(self, run):
        """After a drain that leaves clients an endpoint, also while the node is switched off."""
        if run.exit_code != 0 or run.fired or run.excluded or run.result["outages"]:
            return
        machine = self.scene.world.machines[run.step.only]
        require(self.all_is_quiet(run.step), "a drain upsets no check", "while the node is on")
        machine.is_cut = True
        require(self.all_is_quiet(run.step), "a drain upsets no check", "while the node is off")
        machine.is_cut = False
