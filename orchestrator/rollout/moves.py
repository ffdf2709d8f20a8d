"""The moves of a rollout, either way: check, leave the gateway, drain, stop, start, prove, rejoin."""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence

from orchestrator.findings import Finding, Refusal
from orchestrator.monitor.survey import glance
from orchestrator.node.servers import lifecycle, probe, readiness
from orchestrator.plan.fleet import Fleet
from orchestrator.plan.replicas import Replica, Service, by_host, releases_by_host, services_given
from orchestrator.plan.secrets import standing
from orchestrator.plan.steps import Batch
from orchestrator.remote.cluster import Cluster
from orchestrator.rollout.change import Change
from orchestrator.rollout.memory import wait_for_memory
from orchestrator.rollout.proof import accept, require_answers
from orchestrator.rollout.routes import Routes
from orchestrator.rollout.transfers import prove_transfers
from orchestrator.spec.deployment import drain_seconds
from orchestrator.spec.gateway import GUARD_KEY, Upstream

DRAIN_POLL_SECONDS = 0.3


class Moves:
    def __init__(self, change: Change, routes: Routes, kept_out: Collection[str] = ()) -> None:
        """`kept_out` names the replicas that are not given to the gateway, whatever they answer."""
        self.change = change
        self.cluster = change.cluster
        self.routes = routes
        self.kept_out = kept_out

    def require_safe(self, batch: Batch, now: Fleet, may_go_down: Collection[Service]) -> None:
        """Refuse unless the batch's nodes reply, another replica serves, and the new servers can start."""
        hosts = {host for swap in batch for host in swap.hosts}
        if lost := [finding for finding in now.lost if finding.node in hosts]:
            raise Refusal(*lost)
        _refuse_outage([replica for swap in batch for replica in swap.interrupts], now, may_go_down)
        if found := obstacles(self.cluster, [replica for swap in batch for replica in swap.starts]):
            raise Refusal(*found)

    def take_out(self, batch: Batch, now: Fleet) -> None:
        """Take the replicas that the batch interrupts out of the gateways, and wait for their requests."""
        replicas = [replica for swap in batch for replica in swap.interrupts]
        self.routes.leave([replica.name for replica in replicas])
        busy = {replica.name: replica for replica in replicas if _may_have_requests(replica, now)}
        longest = max((drain_seconds(self.change.deployment.spec, name) for name in busy), default=0)
        deadline = time.monotonic() + longest
        while busy and time.monotonic() < deadline:
            counts = {name: self._in_flight(replica) for name, replica in busy.items()}
            busy = {name: replica for name, replica in busy.items() if counts[name]}
            for name, replica in busy.items():
                self.change.progress(replica.head.host, f"draining, {counts[name]} requests to finish")
            time.sleep(DRAIN_POLL_SECONDS if busy else 0)

    def swap(
        self, batch: Batch, may_stop: bool = False, outgoing: Collection[str] = (), is_way_back: bool = False
    ) -> None:
        """Put the new replicas in the old ones' place, prove them, and give them to the gateways.

        With `may_stop`, Ctrl-C ends the wait for a proof. `outgoing` names those that later batches replace.
        """
        self._stop(batch)
        self._carry_over(batch)
        starts = [replica for swap in batch for replica in swap.starts]
        if late := wait_for_memory(self.change, starts):
            if not is_way_back:
                raise Refusal(*late)
            # What served is tried all the same: nothing else is left to put back.
            self.change.reporter.findings([finding._replace(severity="warning") for finding in late])
        self._start(starts)
        if new := [replica for swap in batch for replica in swap.new]:
            require_answers(self.change, new, may_stop)
            prove_transfers(self.change, new, self.routes.upstreams, outgoing, is_way_back)
            self._admit(new, outgoing)

    def _stop(self, batch: Batch) -> None:
        replicas = [replica for swap in batch for replica in swap.stops]
        names = {host: set(own) for host, own in releases_by_host(replicas).items()}
        for host, name in (stray for swap in batch for stray in swap.strays):
            names.setdefault(host, set()).add(name)
        self.routes.drop_gateways(_gateway_releases(replicas))
        for host in names:
            self.change.progress(host, "stopping")
        self.change.play({host: lifecycle.stop.given(sorted(own)) for host, own in names.items()})
        for host in names:
            self.change.progress(host, "stopped")

    def _carry_over(self, batch: Batch) -> None:
        """Make the servers that run on part of the new release, so that each replica has one release."""
        kept = [replica.without(replica.ids - swap.keeps) for swap in batch for replica in swap.new]
        calls = {host: lifecycle.carry_over.given(own) for host, own in releases_by_host(kept).items()}
        self.cluster.call(calls)

    def _start(self, replicas: Sequence[Replica]) -> None:
        self.routes.add_gateways(_gateway_releases(replicas))
        heads = [replica.head for replica in replicas if len(replica.hosts) > 1]
        addresses = self.cluster.call({head.host: lifecycle.address.given(head.release) for head in heads})
        releases = releases_by_host(replicas)
        calls = {}
        for host, servers in by_host(replicas).items():
            self.change.progress(host, "starting")
            own_heads = [group["head"] for server in servers if (group := server.spec["group"])]
            calls[host] = lifecycle.start.given(releases[host], {head: addresses[head] for head in own_heads})
        self.change.play(calls)

    def _admit(self, replicas: Sequence[Replica], outgoing: Collection[str]) -> None:
        upstreams = accept(self.change, replicas)
        joining = {name: upstream for name, upstream in upstreams.items() if name not in self.kept_out}
        new_gateways = _gateway_releases(replicas)
        self.routes.add_gateways(new_gateways)
        self.routes.join(joining)
        if (joining and self.routes.gateways) or (new_gateways and self.routes.upstreams):
            self._require_reach(joining, new_gateways, outgoing)

    def _require_reach(
        self, joining: Mapping[str, Upstream], new_gateways: Collection[str], outgoing: Collection[str]
    ) -> None:
        """Wait until the gateways reach the replicas that join, and the new gateways all that stay."""
        now = glance(self.cluster)
        sound = _able_to_talk(now)
        gateways = sorted({*_gateway_releases(sound), *new_gateways} & self.routes.gateways.keys())
        staying = [it.name for it in sound if it.name in self.routes.upstreams and it.name not in outgoing]
        routers = {gateway.head.host for gateway in now.gateways if gateway.has_router}
        self.routes.require_reach(gateways, joining, routers)
        self.routes.require_reach(new_gateways, staying, routers)

    def _in_flight(self, replica: Replica) -> int:
        """Count the open requests. A gateway counts exactly. An engine's own gauges lag a little."""
        head = replica.head
        behind_gateway = self.routes.gateways and replica.has_sidecars
        at_gateways = self.routes.in_flight(replica.name) if behind_gateway else None
        counts, _ = self.cluster.gather(probe.in_flight.given(head.name, at_gateways), [head.host])
        return counts.get(head.host, 0)


def obstacles(cluster: Cluster, replicas: Iterable[Replica]) -> list[Finding]:
    """What would keep these replicas' servers from starting."""
    calls = {host: readiness.check.given(own) for host, own in releases_by_host(replicas).items()}
    return cluster.gather(calls)[1]


def _gateway_releases(replicas: Iterable[Replica]) -> dict[str, str]:
    """The host of each gateway among these, with its release."""
    return {replica.head.host: replica.head.release for replica in replicas if replica.is_gateway}


def _able_to_talk(now: Fleet) -> list[Replica]:
    """The gateways and replicas that are up, and have today's key for the guards."""
    with_old_key = {copy.host for copy in standing(now, GUARD_KEY).old}
    return [
        replica
        for replica in now.running.values()
        if now.is_up(replica) and not now.has_stale_secrets(replica) and replica.head.host not in with_old_key
    ]


def _may_have_requests(replica: Replica, now: Fleet) -> bool:
    """Whether a replica may have requests, by its head alone: other ranks may be on an excluded node."""
    head = now.observed[replica.head.host]["servers"].get(replica.head.name)
    takes_requests = replica.head.spec["role"] == "engine" and replica.head.spec["port"] is not None
    return takes_requests and head is not None and head["proven"] and head["listening"]


def _refuse_outage(interrupted: Sequence[Replica], now: Fleet, allowed: Collection[Service]) -> None:
    """Refuse to take out a replica or a gateway that answers while no other serves, unless it is allowed."""
    names = {replica.name for replica in interrupted}
    others = services_given([replica for name, replica in now.serving.items() if name not in names])
    for name in sorted(names & now.running.keys()):
        replica = now.running[name]
        lost = replica.services.difference(others, allowed)
        if lost and now.answers(replica):
            noun = "gateway" if replica.is_gateway else "pair" if replica.part else "replica"
            noun += "" if replica.role in lost else f" of {replica.model_name}"
            message = f"{name} is not stopped, since no other {noun} serves now"
            fix = "Run the command again: its plan mends what is down first, or announces the downtime."
            raise Refusal(Finding("last-replica", message, fix))
