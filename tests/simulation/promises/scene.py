"""What every topic's promises need to know: whose each node is, and the command that is running."""

from collections import defaultdict

from orchestrator.node.state import record
from tests.simulation.promises.stops import Stops


class Scene:
    def __init__(self, world, operator):
        self.world, self.operator = world, operator
        # The team whose deployment a node is part of, by node and deployment's name.
        self.owners = {}
        # By team, the gateways that have missed a change.
        self.left_out = defaultdict(set)
        # The teams that have started over on some nodes, and may have two deployments now.
        self.started_over = set()

    def begin(self, run):
        self.run, self.team, self.name = run, run.step.team, run.step.profile.name
        self.stops = Stops(self.world, run, self.left_out[self.team])
        # The nodes on which this command has written its change down.
        self.began_on = set()

    def own_hosts(self):
        return {host for (host, name), team in self.owners.items() if (team, name) == (self.team, self.name)}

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
            if host not in excluded and record.read_folder(self.folder(host, step.profile.name))
        ]
        others = sum(owner not in (None, step.team) for owner in owners.values())
        return (
            not step.only
            and step.team in known
            and sum(it not in (None, step.team) for it in known) == others
        )

    def is_reached(self, host):
        session = self.run.sessions.get(host)
        is_ours = self.owners.get((host, self.name), self.team) == self.team
        return bool(session) and is_ours and self.world.machines[host].answers_ssh and not session.is_dropped

    def reached(self):
        return set(filter(self.is_reached, self.run.sessions))

    def gateways(self):
        return [it for it in self.world.containers(self.team) if it.role == "gateway" and it.runs]

    def folder(self, host, name):
        return self.world.machines[host].deployment_folder(name)
