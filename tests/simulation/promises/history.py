"""A change that began is in the history, and `status` shows one that was cut short."""

from collections import defaultdict

from orchestrator.node.state import record
from tests.simulation.watching import require


class History:
    def __init__(self, scene):
        self.scene = scene
        # By team and node, the changes that the node saw begin.
        self.begun = defaultdict(lambda: defaultdict(set))

    def is_written(self, machine):
        """Whether a node's history ends with the running command's change."""
        known = record.read_folder(self.scene.folder(machine.name, self.scene.name))
        return known and known["history"] and known["history"][-1]["by"].startswith(f"{self.scene.run.by}@")

    def lacks_no_change(self, history):
        written = {entry["by"].partition("@")[0] for entry in history}
        absent = set().union(*(self.begun[self.scene.team][host] for host in self.scene.reached())) - written
        require(not absent, "history", f"the history lacks the changes of {absent}")

    def began(self, machine):
        self.begun[self.scene.team][machine.name].add(self.scene.run.by)

    def forget(self, team, host):
        self.begun[team].pop(host, None)

    def status_shows_the_unfinished_change(self):
        by, began_on = self.scene.run.by, self.scene.began_on
        records = [record.read_folder(self.scene.folder(host, self.scene.name)) for host in began_on]
        endings = {
            entry["outcome"]
            for it in records
            if it
            for entry in it["history"]
            if entry["by"].startswith(f"{by}@")
        }
        status = self.scene.operator.run(
            self.scene.run.step._replace(verb="status", faults=(), only=None, resumes=())
        )
        if endings == {"unfinished"} and began_on & self.scene.reached():
            require(
                by in status.findings.get("change-unfinished", ""),
                "a half-finished rollout shows",
                status.findings,
            )
