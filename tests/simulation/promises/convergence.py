"""Once the faults end, one `apply` converges and leaves nothing stray."""

import json
import re

from tests.simulation.promises.routes import shares_are_as_wanted
from tests.simulation.watching import require

# All that a node holds if it died as it was first locked. The next change removes them.
LOCK_FILES = {"lock", "steps.lock", "holder.json", "code.json"}


class Convergence:
    def __init__(self, scene):
        self.scene = scene

    def apply(self, step):
        run = self.scene.operator.run(step)
        if step.team in self.scene.started_over:
            run = self._after_removing_leftovers(run)
        while run.passed_over:
            run = self._after_resuming(run)
        require(run.exit_code == 0, "one apply converges", run.findings)
        return run

    def _after_resuming(self, run):
        """With every node drained, `apply` has to resume them itself."""
        hosts, operator = tuple(sorted(run.passed_over)), self.scene.operator
        is_refused = "node-drained" in run.findings
        require(run.exit_code == 0 or is_refused, "one apply converges", run.findings)
        resumed = operator.run(run.step._replace(verb="apply" if is_refused else "resume", resumes=hosts))
        require(resumed.exit_code == 0, "one resume converges", resumed.findings)
        operator.promises.after_command(resumed)
        return operator.run(run.step)

    def nothing_is_left(self, run):
        document, servers = run.target
        shares_are_as_wanted(self.scene, document)
        for host in self.scene.reached():
            self._nothing_is_stray(host, servers[host])
        again = self.scene.operator.run(run.step._replace(verb="plan"))
        require(again.result.get("changed") is False, "one apply converges", json.dumps(again.result))

    def _after_removing_leftovers(self, run):
        """A node that missed `destroy` holds an earlier deployment. The refusal names it."""
        while "name-clash" in run.findings:
            for host in re.findall(
                r"gpu-\d+", _unfolded(run.findings["name-clash"].partition(" is another")[0])
            ):
                removal = self.scene.operator.run(run.step._replace(verb="destroy", only=host))
                require(removal.result.get("changed"), "one apply converges", removal.findings)
            run = self.scene.operator.run(run.step)
        return run

    def _nothing_is_stray(self, host, servers):
        folder = self.scene.folder(host, self.scene.name)
        if not servers:
            is_clean = not folder.exists() or {path.name for path in folder.iterdir()} <= LOCK_FILES
            require(is_clean, "nothing stray", f"{host} is not cleaned")
            return
        found = {path.name for path in folder.glob("servers/*")}
        require(found == {server["name"] for server in servers}, "nothing stray", f"{host} has {found}")
        replaced = list(folder.glob("secrets-*/*"))
        require(not replaced, "nothing stray", f"{host} keeps {replaced}")


def _unfolded(text):
    """gpu-[01:03] as three names."""
    return re.sub(
        r"gpu-\[0(\d):0(\d)]",
        lambda it: " ".join(f"gpu-0{n}" for n in range(int(it[1]), int(it[2]) + 1)),
        text,
    )
