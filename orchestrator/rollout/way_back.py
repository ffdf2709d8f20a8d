"""Putting back what a failed rollout has changed, without taking down what still serves."""

from orchestrator.findings import Finding, Refusal
from orchestrator.monitor.survey import examine
from orchestrator.plan.names import listed
from orchestrator.plan.replicas import DeployedServer, Replica, Service, services_given, services_of
from orchestrator.plan.steps import Batch, batches
from orchestrator.plan.swaps import Swap
from orchestrator.rollout.moves import Moves, obstacles
from orchestrator.rollout.roller import Roller
from orchestrator.rollout.routes import Routes
from orchestrator.spec.gateway import Upstream


class WayBack:
    def __init__(self, roller: Roller) -> None:
        self.roller = roller
        self.change = roller.change
        self.cluster = roller.cluster
        self.before = before = roller.before
        # What the failure has left.
        self.found = found = examine(self.cluster)
        # A new gateway that never came up is told nothing more: its settings may be what failed.
        heads = [gateway.head for gateway in found.gateways if found.is_proven(gateway)]
        self.routes = Routes(self.change, {head.host: head.release for head in heads}, self._upstreams())
        left_behind = {name for name, replica in before.last_proven.items() if before.is_left_behind(replica)}
        self.moves = Moves(self.change, self.routes, kept_out=left_behind)

    def go(self) -> list[Finding]:
        """Undo the swaps that have begun, those that are down first. Returns what stood in the way."""
        swaps = [
            self._reversed(swap) for swap, _ in reversed(self.roller.begun) if not self._is_cut_off(swap)
        ]
        swaps = [swap for swap in swaps if not self._is_as_before(swap)]
        routers = [swap for swap in swaps if swap.brings_router]
        down = [swap for swap in swaps if not self._serves(swap) and swap not in routers]
        serving = [swap for swap in swaps if self._serves(swap) and swap not in routers]
        try:
            self.routes.sync()
            for swap in routers:
                if self._serves(swap):
                    self._replace([swap])
                elif in_the_way := self._bring_up([swap]):
                    return in_the_way
            # Going on would take down replicas that serve, while others stay down.
            if in_the_way := self._bring_up(down):
                return in_the_way
            in_service = {replica.name: replica.role for swap in serving for replica in swap.old}
            for batch in batches(serving, in_service, (), self.roller.limits):
                self._replace(batch)
        except Refusal as refusal:
            return refusal.findings
        return []

    def _upstreams(self) -> dict[str, Upstream]:
        """Those that the rollout had routed, and those that it took out of the gateway but never stopped.

        One that has only moved to another pool is in its earlier one again.
        """
        untouched = {
            name: upstream
            for name, upstream in self.roller.steps.upstreams.items()
            if name in self.found.running and self._is_as_it_was(self.found.running[name].request_path)
        }
        earlier = {name: self.before.upstream(self.before.running[name]) for name in untouched}
        return self.roller.routes.upstreams | {name: earlier[name] or untouched[name] for name in untouched}

    def _is_as_it_was(self, replica: Replica) -> bool:
        earlier = self.before.running[replica.name].request_path
        return replica.same_as(earlier) and self.found.is_proven(replica)

    def _is_cut_off(self, swap: Swap) -> bool:
        """Whether a whole new pair serves, and could go back only in part since a node of it is lost."""
        has_joined = any(replica.name in self.routes.upstreams for replica in swap.new)
        return (
            bool(swap.broken_pairs)
            and has_joined
            and any(lost.node in swap.hosts for lost in self.found.lost)
        )

    def _reversed(self, swap: Swap) -> Swap:
        """The swap from what now stands in its place to what last served there."""
        places = {server_id for replica in [*swap.old, *swap.new] for server_id in replica.ids}
        present = [replica.without(replica.ids - places) for replica in self.found.running.values()]
        back = Swap(old=[replica for replica in present if replica.servers], new=swap.fallback, fallback=[])
        return back.keeping(self._can_run_on)

    def _can_run_on(self, server: DeployedServer) -> bool:
        """What the rollout spared is spared now too, even if a bad sidecar has made it look unwell."""
        if server.id in self.roller.spared:
            return True
        seen = self.found.of(server)
        return seen["proven"] and seen["listening"] and self.found.is_fit(server)

    def _is_as_before(self, swap: Swap) -> bool:
        """Whether there is nothing to undo: the stop never took effect, or the replica was only restarted."""
        return not (swap.stops or swap.starts) and all(map(self.found.answers, swap.old))

    def _serves(self, swap: Swap) -> bool:
        return any(replica.name in self.found.serving for replica in swap.old)

    def _bring_up(self, down: Batch) -> list[Finding]:
        """Replace what is down, as far as that can be done. Returns what stood in the way."""
        in_the_way: list[Finding] = []
        batch = []
        for swap in down:
            hindrances = {replica.name: self._hindrances(replica, swap) for replica in swap.new}
            in_the_way += [finding for findings in hindrances.values() for finding in findings]
            if not self._may_serve_unseen(swap):
                able = [replica for replica in swap.new if not hindrances[replica.name]]
                batch.append(swap._replace(new=able))
        if any(swap.names for swap in batch):
            self._announce(batch)
            self.moves.take_out(batch, self.found)
            self.moves.swap(batch, is_way_back=True)
        return in_the_way

    def _may_serve_unseen(self, swap: Swap) -> bool:
        """Whether it would stop ranks that the rollout spared, only because another node is lost."""
        has_lost_node = any(finding.node in swap.hosts for finding in self.found.lost)
        return has_lost_node and any(replica.ids & self.roller.spared for replica in swap.stops)

    def _hindrances(self, replica: Replica, swap: Swap) -> list[Finding]:
        """What keeps an earlier replica from coming back."""
        lost = [finding for finding in self.found.lost if finding.node in replica.hosts]
        return lost or obstacles(self.cluster, [replica.without(swap.keeps)])

    def _replace(self, batch: Batch) -> None:
        """Replace replicas that serve, with the same care as on the way there."""
        now = examine(self.cluster)
        self.moves.require_safe(batch, now, self._may_go_down(batch))
        self._announce(batch)
        routed = dict(self.routes.upstreams)
        try:
            self.moves.take_out(batch, now)
            self.moves.require_safe(batch, examine(self.cluster), self._may_go_down(batch))
        except Refusal:
            self.routes.join(routed)
            raise
        self.moves.swap(batch, is_way_back=True)

    def _may_go_down(self, batch: Batch) -> set[Service]:
        """The services whose last replica a batch may take out: as announced, and a new model or gateway."""
        stopping = [replica for swap in batch for replica in swap.stops]
        new_models = (
            services_of(stopping) - services_given(self.before.serving.values()) - {"engine", "gateway"}
        )
        announced = self.roller.steps.outages | new_models
        if self.before.gateways:
            return announced
        # Clients still reach the engines directly, so they do not miss a guard either.
        stops_an_engine = any(replica.core.servers for replica in stopping)
        return {*announced, "gateway", *(() if stops_an_engine else services_of(stopping))}

    def _announce(self, batch: Batch) -> None:
        names = listed(sorted({name for swap in batch for name in swap.names}))
        brings_back = any(swap.new for swap in batch)
        self.change.say(f"Putting back {names}" if brings_back else f"Removing {names} again")
