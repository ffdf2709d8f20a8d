"""A revoked key stays revoked."""

from collections import defaultdict

from tests.simulation.watching import require


class Keys:
    def __init__(self, scene):
        self.scene = scene
        # By team, each removed key with the nodes that were told.
        self.removed = defaultdict(dict)

    def before_command(self):
        self.keys_before = defaultdict(set)
        for container in self.scene.world.containers(self.scene.team):
            self.keys_before[container.machine.name] |= container.accepted_keys()
        self.removed_before = {key: set(hosts) for key, hosts in self.removed[self.scene.team].items()}

    def forget(self, team, host):
        for told in self.removed[team].values():
            told.discard(host)

    def stale_gateways(self):
        """Those that take a revoked key, each with the nodes that were told of that."""
        removed = self.removed[self.scene.team]
        return {
            it: told
            for it in self.scene.gateways()
            for key in it.accepted_keys()
            if (told := removed.get(key))
        }

    def delivered(self, machine, args, done):
        if "api-key" not in args["news"] or self.scene.run.step.verb != "apply" or not self.scene.run.keys:
            return
        removed = self.removed[self.scene.team]
        if "secret-put-back" in self.scene.run.said:
            # It undoes its own change, and has said so.
            self.removed[self.scene.team] = {key: set(hosts) for key, hosts in self.removed_before.items()}
            return
        for key in set().union(*self.keys_before.values()) - set(self.scene.run.keys):
            removed.setdefault(key, set()).update([machine.name] if done else [])
        for key in self.scene.run.keys:
            removed.pop(key, None)

    def no_key_returns(self, machine):
        for container in machine.containers.values():
            if container.team == self.scene.team:
                for key in container.accepted_keys() - self.keys_before.get(machine.name, set()):
                    is_wanted = self.scene.run.step.verb == "apply" and key in self.scene.run.keys
                    told = self.removed[self.scene.team].get(key, set()) & self.scene.reached()
                    require(
                        is_wanted or not told, "a revoked key stays revoked", f"{container} takes {key} again"
                    )
