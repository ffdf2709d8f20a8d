"""The promise that only a change to an engine restarts it, within one command."""

from tests.simulation.watching import require


class Engines:
    def __init__(self, world, run):
        self.run = run
        # Those that give no cause for a restart as the command begins.
        engines = [it for it in world.containers(run.step.team) if it.role == "engine"]
        self.well = {engine: engine.ranks() for engine in engines if all(map(_is_well, engine.ranks()))}

    def on_stop(self, container):
        run = self.run
        if container not in self.well or run.step.verb not in ("apply", "rollback", "resume"):
            return
        _, servers = run.target
        ranks = self.well[container]
        is_wanted = all(rank.spec in servers.get(rank.machine.name, ()) for rank in ranks)
        has_new_secret = any(rank.secrets for rank in ranks) and "has a new value" in run.said
        was_harmed = any(fault.kind.startswith(("server", "weights", "node", "power")) for fault in run.fired)
        has_lost_record = "lost its record" in run.said
        require(
            not is_wanted or has_new_secret or was_harmed or has_lost_record,
            "only a change to an engine restarts it",
            f"{container} is stopped",
        )


def _is_well(rank):
    was_altered = rank.weights in rank.machine.altered_at
    return rank.is_proven and rank.answers() and not was_altered
