"""A rollout, batch by batch. It looks at the nodes again before each stop."""

from collections import deque
from typing import NamedTuple

from orchestrator.findings import Finding, Refusal
from orchestrator.monitor.survey import examine
from orchestrator.node.servers import readiness
from orchestrator.plan.fleet import Fleet
from orchestrator.plan.names import listed
from orchestrator.plan.replicas import Replica, ServerId, releases_by_host
from orchestrator.plan.steps import Batch, Limits, Steps, batches
from orchestrator.plan.swaps import Swap
from orchestrator.rollout.change import Change
from orchestrator.rollout.moves import Moves
from orchestrator.rollout.proof import explain
from orchestrator.rollout.routes import Routes
from orchestrator.rollout.transfers import prove_transfers


class BegunSwap(NamedTuple):
    swap: Swap
    # How many replicas it took out of service.
    cost: int


class Roller:
    def __init__(self, change: Change, steps: Steps, before: Fleet) -> None:
        """`before` is what ran when the change began."""
        self.change = change
        self.cluster = change.cluster
        self.steps = steps
        self.before = before
        self.routes = Routes(change, steps.gateways, steps.upstreams)
        self.moves = Moves(change, self.routes, steps.kept_out)
        self.limits = Limits.of(change.deployment.spec)
        # The servers that had been proven before, and that this rollout leaves running.
        self.spared: set[ServerId] = {
            server.id
            for swap in steps.swaps
            for replica in swap.old
            for server in replica.servers
            if server.id in swap.keeps and before.of(server)["proven"]
        }
        self.begun: list[BegunSwap] = []
        self.admitted: list[Replica] = []

    def roll(self) -> Fleet:
        """Walk the steps. Returns what the nodes said after the last batch."""
        self.routes.sync()
        waiting = deque(self.steps.batches)
        done = 0
        while waiting:
            self.change.stop_if_interrupted()
            batch = waiting.popleft()
            now = self._look() if _stops_anything(batch) else self.before
            if self._costs_too_much(batch, now):
                batch, *later = batches(batch, now.in_service, (), self.limits)
                waiting.extendleft(reversed(later))
            outgoing = [replica.name for rest in waiting for swap in rest for replica in swap.interrupts]
            names = listed([name for swap in batch for name in swap.names])
            self.change.say(f"{_verb(batch)} {names} ({done + 1} of {done + 1 + len(waiting)})")
            self._replace(batch, now, outgoing)
            done += 1
        now = self._look(is_last=True)
        if not now.lost:
            self._settle_untried_pairs(now)
        return now

    def _settle_untried_pairs(self, now: Fleet) -> None:
        """Try the prefillers and decoders that came while the other role, or every gateway, was away.

        One that is broken cannot be tried. It leaves the gateways, so that it does not come back untried.
        """
        untried = now.untried
        broken = [replica for replica in untried if not (now.answers(replica) or now.is_loading(replica))]
        self.routes.leave([replica.name for replica in broken])
        serving = [replica for replica in untried if replica.name in now.serving]
        prove_transfers(self.change, serving, self.routes.upstreams)

    def _costs_too_much(self, batch: Batch, now: Fleet) -> bool:
        """Whether a batch must be split, as replicas that were loading when it was planned now serve."""
        return not self.limits.allow(batch, now.in_service)

    def _replace(self, batch: Batch, now: Fleet, outgoing: list[str]) -> None:
        begun = [BegunSwap(swap, swap.cost(now.in_service)) for swap in batch]
        is_noticed = any(each.cost for each in begun)
        if _stops_anything(batch):
            self._require_safe(batch, now)
            self.moves.take_out(batch, now)
        if is_noticed:
            # Draining can take minutes.
            self._require_safe(batch, self._look())
        self.begun += begun
        self.moves.swap(batch, may_stop=not is_noticed, outgoing=outgoing)
        self.admitted += [replica for swap in batch for replica in swap.new]

    def _require_safe(self, batch: Batch, now: Fleet) -> None:
        self.moves.require_safe(batch, now, may_go_down=self.steps.outages)
        self._require_way_back(batch)

    def _require_way_back(self, batch: Batch) -> None:
        """Refuse to stop a server that could not start again, unless the plan named that risk."""
        earlier = [replica for swap in batch if swap.stops for replica in swap.would_put_back]
        earlier = [replica for replica in earlier if replica.name not in self.steps.no_way_back]
        calls = {host: readiness.lacking.given(own) for host, own in releases_by_host(earlier).items()}
        for host, lacking in self.cluster.call(calls).items():
            for name, parts in lacking.items():
                message = f"{name} is not stopped, since it could not start again without {listed(parts)}"
                fix = "Run the command again: its plan names this risk, and asks."
                raise Refusal(Finding("no-way-back", message, fix, node=host))

    def _look(self, is_last: bool = False) -> Fleet:
        """Examine the nodes, and refuse if a replica that this rollout has proven no longer answers."""
        now = examine(self.cluster)
        lost = {finding.node: finding for finding in now.lost}
        reached = [replica for replica in self.admitted if lost.keys().isdisjoint(replica.hosts)]
        on_trial = {server_id for replica in reached for server_id in replica.ids} - self.spared
        if failed := now.setbacks(reached, on_trial):
            raise Refusal(*explain(self.cluster, reached, failed))
        # At the end, a lost node is no reason to undo what serves on the others.
        if len(reached) < len(self.admitted) and not is_last:
            raise Refusal(*lost.values())
        return now


def _stops_anything(batch: Batch) -> bool:
    return any(swap.stops or swap.strays for swap in batch)


def _verb(batch: Batch) -> str:
    parts = [replica for swap in batch for replica in [*swap.stops, *swap.starts]]
    if parts and not any(replica.core.servers for replica in parts):
        return "Changing the sidecars of"
    if not any(swap.new for swap in batch):
        return "Removing"
    return "Replacing" if _stops_anything(batch) else "Starting"
