"""Putting back what a failed rollout has changed, without taking down what still serves."""

from collections.abc import Sequence

from orchestrator.findings import Finding, Refusal
from orchestrator.monitor.survey import examine
from orchestrator.plan.fleet import Fleet
from orchestrator.plan.names import listed
from orchestrator.plan.replicas import Replica
from orchestrator.plan.swaps import Batch, Swap, batches
from orchestrator.rollout.moves import Moves, refuse_outage
from orchestrator.rollout.roller import Roller
from orchestrator.rollout.routes import Routes
from orchestrator.spec.gateway import Upstream


class WayBack:
    def __init__(self, roller: Roller, before: Fleet) -> None:
        """`before` is what ran when the change began."""
        self.roller, self.before = roller, before
        self.change, self.cluster = roller.change, roller.cluster
        self.now = now = examine(self.cluster)
        # A new gateway that never came up is told nothing more: its settings may be what failed.
        gateways = [it.head for it in now.running.values() if it.is_gateway and now.is_proven(it)]
        self.routes = Routes(self.change, {it.host: it.release for it in gateways}, self._upstreams())
        left_behind = {it.name for it in before.last_proven.values() if before.is_left_behind(it)}
        self.moves = Moves(self.change, self.routes, kept_out=left_behind)
        had_gateway = any(replica.is_gateway for replica in before.running.values())
        self.may_go_down = roller.steps.outages | (set() if had_gateway else {"gateway"})

    def go(self) -> list[Finding]:
        """Undo the swaps that have begun, those that are down first. Returns what stood in the way."""
        swaps = [self._reversed(swap) for swap, _ in reversed(self.roller.begun)]
        swaps = [swap for swap in swaps if not self._is_as_before(swap)]
        down = [swap for swap in swaps if not any(it.name in self.now.serving for it in swap.old)]
        serving = [swap for swap in swaps if swap not in down]
        try:
            self.routes.sync()
            # Going on would take down replicas that serve, while others stay down.
            if obstacles := self._bring_up(down):
                return obstacles
            in_service = {it.name: it.role for swap in serving for it in swap.old}
            for batch in batches(serving, in_service, (), self.roller.max_unavailable):
                self._replace(batch)
        except Refusal as refusal:
            return refusal.findings
        return []

    def _upstreams(self) -> dict[str, Upstream]:
        """Those that the rollout had routed, and those that it took out of the gateway but never stopped."""
        before, routed = self.before, self.roller.routes.upstreams
        untouched = {
            name: upstream
            for name, replica in self.now.running.items()
            if name in self.roller.steps.upstreams and self._is_as_it_was(replica)
            if (upstream := before.upstream(before.running[name]))
        }
        return untouched | routed

    def _is_as_it_was(self, replica: Replica) -> bool:
        return replica.same_as(self.before.running[replica.name]) and self.now.is_proven(replica)

    def _reversed(self, swap: Swap) -> Swap:
        """The swap from what now stands in its place to what last served there."""
        present = [
            replica._replace(servers=servers)
            for replica in self.now.running.values()
            if (servers := [it for it in replica.servers if _is_part_of((it.host, it.name), swap)])
        ]
        return Swap(old=present, new=swap.fallback, fallback=[])

    def _is_as_before(self, swap: Swap) -> bool:
        """As when the stop never took effect, or the replica was only restarted."""
        return len(swap.old) == len(swap.new) and all(
            any(map(replica.same_as, swap.new)) and self.now.answers(replica) and self.now.is_sound(replica)
            for replica in swap.old
        )

    def _bring_up(self, swaps: list[Swap]) -> list[Finding]:
        """Replace what is down, as far as that can be done. Returns what stood in the way."""
        lost = {finding.node: finding for finding in self.now.lost}
        obstacles, earlier = [], []
        for replica in (replica for swap in swaps for replica in swap.new):
            found = [lost[host] for host in replica.hosts if host in lost] or self.moves.obstacles([replica])
            obstacles += found
            earlier += [] if found else [replica]
        failed = [replica for swap in swaps for replica in swap.old]
        if failed or earlier:
            self._announce(failed, earlier)
            self.moves.take_out(failed, self.now)
            self._swap(failed, earlier)
        return obstacles

    def _replace(self, batch: Batch) -> None:
        """Replace replicas that serve, with the same care as on the way there."""
        present, earlier = (
            [it for swap in batch for it in swap.old],
            [it for swap in batch for it in swap.new],
        )
        self._require_safe(present, earlier)
        self._announce(present, earlier)
        routed = {
            it.name: self.routes.upstreams[it.name] for it in present if it.name in self.routes.upstreams
        }
        try:
            self.moves.take_out(present, self.now)
            self._require_safe(present, earlier)
        except Refusal:
            self.routes.join(routed)
            raise
        self._swap(present, earlier)

    def _require_safe(self, present: Sequence[Replica], earlier: Sequence[Replica]) -> None:
        self.now = examine(self.cluster)
        hosts = {host for replica in [*present, *earlier] for host in replica.hosts}
        if obstacles := [it for it in self.now.lost if it.node in hosts] or self.moves.obstacles(earlier):
            raise Refusal(*obstacles)
        refuse_outage(present, self.now, self.may_go_down)

    def _announce(self, present: Sequence[Replica], earlier: Sequence[Replica]) -> None:
        names = listed(sorted({replica.name for replica in [*present, *earlier]}))
        self.change.say(f"Putting back {names}" if earlier else f"Removing {names} again")

    def _swap(self, present: Sequence[Replica], earlier: Sequence[Replica]) -> None:
        self.moves.stop(present)
        self.moves.start(earlier)
        self.moves.admit(earlier, self.now, may_stop=False)


def _is_part_of(server: tuple[str, str], swap: Swap) -> bool:
    return any(server == (it.host, it.name) for replica in [*swap.old, *swap.new] for it in replica.servers)
