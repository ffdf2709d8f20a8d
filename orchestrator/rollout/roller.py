"""A rollout, batch by batch. It looks at the nodes again before each stop."""

from collections import deque
from collections.abc import Collection

from orchestrator.findings import Finding, Refusal
from orchestrator.monitor.survey import examine
from orchestrator.node.servers import readiness
from orchestrator.plan.fleet import Fleet
from orchestrator.plan.live import Steps
from orchestrator.plan.names import listed
from orchestrator.plan.replicas import Replica, releases_by_host
from orchestrator.plan.swaps import Batch, Swap, batches, cost
from orchestrator.rollout.change import Change
from orchestrator.rollout.moves import Moves, refuse_outage
from orchestrator.rollout.proof import explain
from orchestrator.rollout.routes import Routes


class Roller:
    def __init__(
        self, change: Change, steps: Steps, gateways: dict[str, str], kept_out: Collection[str] = ()
    ) -> None:
        """`gateways` has each gateway's host, with the release whose settings it is to use."""
        self.change, self.cluster, self.steps = change, change.cluster, steps
        self.routes = Routes(change, gateways, steps.upstreams)
        self.moves = Moves(change, self.routes, kept_out)
        self.max_unavailable = change.deployment.spec["rollout"]["max_unavailable"]
        # Each swap that has begun, with how many replicas it took out of service.
        self.begun: list[tuple[Swap, int]] = []
        self.admitted: list[Replica] = []

    def roll(self) -> Fleet:
        """Returns what the nodes said after the last batch."""
        self.routes.sync()
        waiting = deque(self.steps.batches)
        while waiting:
            self.change.stop_if_interrupted()
            now, batch = self._look(), waiting.popleft()
            if self._costs_too_much(batch, now):
                batch, *later = batches(batch, now.in_service, (), self.max_unavailable)
                waiting.extendleft(reversed(later))
            outgoing = [replica.name for rest in waiting for swap in rest for replica in swap.stops]
            self._replace(batch, now, outgoing)
        return self._look(is_last=True)

    def _costs_too_much(self, batch: Batch, now: Fleet) -> bool:
        """Replicas that were loading when the plan was made may be serving by now."""
        return sum(cost(swap, now.in_service) for swap in batch if swap.new) > self.max_unavailable

    def _replace(self, batch: Batch, now: Fleet, outgoing: list[str]) -> None:
        stops = [replica for swap in batch for replica in swap.stops]
        new = [replica for swap in batch for replica in swap.new]
        strays = [stray for swap in batch for stray in swap.strays]
        verb = "Removing" if not new else "Replacing" if stops or strays else "Starting"
        self.change.say(f"{verb} {listed([name for swap in batch for name in swap.names])}")
        costs = [cost(swap, now.in_service) for swap in batch]
        if stops or strays:
            self._require_safe(batch, now)
            self.moves.take_out(stops, now)
        if any(costs):
            # Draining can take minutes.
            now = self._look()
            self._require_safe(batch, now)
        self.begun += zip(batch, costs, strict=True)
        self.moves.stop(stops, strays)
        self.moves.start([replica for swap in batch for replica in swap.starts])
        self.moves.admit(new, now, may_stop=not any(costs), outgoing=outgoing)
        self.admitted += new

    def _require_safe(self, batch: Batch, now: Fleet) -> None:
        """Refuse unless another replica serves, the new ones can start, and the old ones could too."""
        hosts = {host for swap in batch for it in [*swap.old, *swap.new] for host in it.hosts}
        if lost := [finding for finding in now.lost if finding.node in hosts]:
            raise Refusal(*lost)
        refuse_outage([replica for swap in batch for replica in swap.stops], now, self.steps.outages)
        if obstacles := self.moves.obstacles(replica for swap in batch for replica in swap.starts):
            raise Refusal(*obstacles)
        self._require_way_back(batch)

    def _require_way_back(self, batch: Batch) -> None:
        earlier = [it for swap in batch if swap.stops for it in swap.fallback]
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
        if failed := now.setbacks(reached):
            raise Refusal(*explain(self.cluster, reached, failed))
        # At the end, a lost node is no reason to undo what serves on the others.
        if len(reached) < len(self.admitted) and not is_last:
            raise Refusal(*lost.values())
        return now
