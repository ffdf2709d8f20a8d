"""The moves of a rollout, either way: check, leave the gateway, drain, stop, start, prove, rejoin."""

import time
from collections.abc import Collection, Iterable, Sequence

from orchestrator.findings import Finding, Refusal
from orchestrator.node.servers import lifecycle, probe, readiness
from orchestrator.plan.fleet import Fleet
from orchestrator.plan.replicas import Replica, by_host, releases_by_host
from orchestrator.plan.secrets import standing
from orchestrator.rollout.change import Change
from orchestrator.rollout.proof import prove
from orchestrator.rollout.routes import Routes
from orchestrator.spec.gateway import GUARD_KEY

DRAIN_POLL_SECONDS = 0.3


class Moves:
    def __init__(self, change: Change, routes: Routes, kept_out: Collection[str] = ()) -> None:
        """`kept_out` names the replicas that are not given to the gateway, whatever they answer."""
        self.change, self.cluster, self.routes, self.kept_out = change, change.cluster, routes, kept_out

    def obstacles(self, replicas: Iterable[Replica]) -> list[Finding]:
        """What would keep these replicas from starting."""
        calls = {host: readiness.check.given(own) for host, own in releases_by_host(replicas).items()}
        return self.cluster.gather(calls)[1]

    def take_out(self, replicas: Sequence[Replica], now: Fleet) -> None:
        """Leave the gateway, and wait for the running requests."""
        self.routes.leave([replica.name for replica in replicas])
        busy = {it.name: it for it in replicas if _may_have_requests(it, now)}
        deadline = time.monotonic() + self.change.deployment.spec["rollout"]["drain_seconds"]
        while busy and time.monotonic() < deadline:
            counts = {name: self._in_flight(replica) for name, replica in busy.items()}
            busy = {name: replica for name, replica in busy.items() if counts[name]}
            for name, replica in busy.items():
                self.change.progress(replica.head.host, f"draining, {counts[name]} requests to finish")
            time.sleep(DRAIN_POLL_SECONDS if busy else 0)

    def stop(self, replicas: Sequence[Replica], strays: Iterable[tuple[str, str]] = ()) -> None:
        names = {host: set(own) for host, own in releases_by_host(replicas).items()}
        for host, name in strays:
            names.setdefault(host, set()).add(name)
        for replica in replicas:
            if replica.is_gateway:
                self.routes.gateways.pop(replica.head.host, None)
        for host in names:
            self.change.progress(host, "stopping")
        self.change.play({host: lifecycle.stop.given(sorted(own)) for host, own in names.items()})
        for host in names:
            self.change.progress(host, "stopped")

    def start(self, replicas: Sequence[Replica]) -> None:
        self._add_gateways(replicas)
        heads = {
            it.head.host: lifecycle.address.given(it.head.release) for it in replicas if len(it.hosts) > 1
        }
        addresses = self.cluster.call(heads)
        calls = {}
        for host, own in by_host(replicas).items():
            self.change.progress(host, "starting")
            own_heads = [group["head"] for server in own if (group := server.spec["group"])]
            releases = {server.name: server.release for server in own}
            calls[host] = lifecycle.start.given(releases, {head: addresses[head] for head in own_heads})
        self.change.play(calls)

    def admit(
        self, replicas: Sequence[Replica], now: Fleet, may_stop: bool, outgoing: Collection[str] = ()
    ) -> None:
        """Prove these replicas, and give them to the gateways.

        `now` is from before they were started. A new gateway has to reach all but the `outgoing` replicas.
        """
        if not replicas:
            return
        upstreams = prove(self.change, replicas, may_stop)
        joining = {name: upstream for name, upstream in upstreams.items() if name not in self.kept_out}
        self._add_gateways(replicas)
        self.routes.join(joining)
        sound = _able_to_talk(now)
        new_gateways = [it.head.host for it in replicas if it.is_gateway]
        gateways = {it.head.host for it in sound if it.is_gateway}.union(new_gateways)
        self.routes.require_reach(sorted(gateways & self.routes.gateways.keys()), joining)
        staying = [it.name for it in sound if it.name in self.routes.upstreams and it.name not in outgoing]
        self.routes.require_reach(new_gateways, staying)

    def _add_gateways(self, replicas: Sequence[Replica]) -> None:
        self.routes.gateways |= {it.head.host: it.head.release for it in replicas if it.is_gateway}
        self.routes.sync()

    def _in_flight(self, replica: Replica) -> int:
        """A gateway counts exactly. An engine's own gauges lag a little."""
        head = replica.head
        behind_gateway = self.routes.gateways and any(it.spec["role"] == "guard" for it in replica.servers)
        at_gateways = self.routes.in_flight(replica.name) if behind_gateway else None
        counts, _ = self.cluster.gather(probe.in_flight.given(head.name, at_gateways), [head.host])
        return counts.get(head.host, 0)


def _able_to_talk(now: Fleet) -> list[Replica]:
    """The gateways and replicas that answer, and have today's key for the guards."""
    with_old_key = {copy.host for copy in standing(now, GUARD_KEY).old}
    return [
        replica
        for replica in now.running.values()
        if now.answers(replica)
        and not now.has_stale_secrets(replica)
        and replica.head.host not in with_old_key
    ]


def _may_have_requests(replica: Replica, now: Fleet) -> bool:
    """By its head alone, as its other ranks may be on a node that is excluded."""
    head = now.observed[replica.head.host]["servers"].get(replica.head.name)
    takes_requests = replica.head.spec["role"] == "engine" and replica.head.spec["port"] is not None
    return takes_requests and head is not None and head["proven"] and head["listening"]


def refuse_outage(stops: Sequence[Replica], now: Fleet, allowed: Collection[str]) -> None:
    """Refuse to stop an engine or a gateway that answers while no other serves, unless that is allowed."""
    names = {replica.name for replica in stops}
    others = {role for name, role in now.serving.items() if name not in names}
    for name in sorted(names & now.running.keys()):
        replica = now.running[name]
        if now.answers(replica) and replica.role not in others and replica.role not in allowed:
            noun = "gateway" if replica.is_gateway else "replica"
            message = f"{name} is not stopped, since no other {noun} serves now"
            fix = "Run the command again: its plan mends what is down first, or announces the downtime."
            raise Refusal(Finding("last-replica", message, fix))
