"""`rollback` returns to the release before, with the same CAs. A new CA is announced."""

import re
from collections import defaultdict

from tests.simulation.watching import require


class Rollbacks:
    def __init__(self, scene):
        self.scene = scene
        # By team: the releases that succeeded while every node could follow, each with its gateways' CAs.
        self.succeeded = defaultdict(list)
        self.can_roll_back = set()

    def forget(self, team):
        self.succeeded[team].clear()

    def after_event(self):
        self.can_roll_back.clear()

    def after_command(self, run):
        if run.new_authorities and self.succeeded[self.scene.team]:
            require("gets a new CA" in run.said, "a new CA is announced", str(run.new_authorities))
        self._rollback_returns()

    def _rollback_returns(self):
        run, succeeded = self.scene.run, self.succeeded[self.scene.team]
        if (
            run.step.verb == "rollback"
            and self.scene.team in self.can_roll_back
            and not (run.fired or run.excluded or run.passed_over or run.step.pool)
        ):
            release, authorities = succeeded[-2]
            lacks_secret = re.search("several keys|no longer refers", run.findings.get("secret-unset", ""))
            is_refused_fairly = lacks_secret or "name-clash" in run.findings
            if not is_refused_fairly and all(
                it.answers_ssh and not it.is_full for it in self.scene.world.machines.values()
            ):
                require(
                    run.result.get("release") == release, "rollback returns", f"to {release}: {run.findings}"
                )
                require(self._authorities() == authorities, "rollback returns", "with another CA")
        if run.step.verb not in ("status", "plan", "history"):
            self.can_roll_back.discard(self.scene.team)
        has_ended_well = (
            self.scene.began_on and run.exit_code == 0 and not (run.excluded or run.passed_over or run.fired)
        )
        if has_ended_well and run.step.verb in ("apply", "rollback"):
            if succeeded and run.step.verb == "apply" and succeeded[-1][0] != run.result["release"]:
                self.can_roll_back.add(self.scene.team)
            succeeded.append((run.result["release"], self._authorities()))
        elif self.scene.began_on and run.step.verb != "restart" and not self._was_undone():
            succeeded.clear()

    def _was_undone(self):
        return "version is back" in self.scene.run.findings.get("rollout-failed", "")

    def _authorities(self):
        return {
            gateway.machine.name: gateway.authority()
            for gateway in self.scene.gateways()
            if gateway.machine.name in self.scene.reached()
        }
