"""Keeping every gateway's upstreams in step with a rollout."""

import time
from collections.abc import Collection, Mapping, Set

from orchestrator.findings import Finding, Refusal
from orchestrator.node.gateway import routes
from orchestrator.rollout.change import Change
from orchestrator.spec.gateway import Upstream

REACH_SECONDS = 30
POLL_SECONDS = 0.2


class Routes:
    def __init__(
        self, change: Change, gateways: Mapping[str, str], upstreams: Mapping[str, Upstream]
    ) -> None:
        self.change = change
        self.cluster = change.cluster
        # Each gateway's host, with the release whose settings it is to use.
        self.gateways = dict(gateways)
        self.upstreams = dict(upstreams)
        self._sent: dict[str, tuple[str, dict[str, Upstream]]] = {}

    def sync(self) -> None:
        """Tell each gateway what it has not been told yet."""
        orders = {host: (release, dict(self.upstreams)) for host, release in self.gateways.items()}
        news = {host: order for host, order in orders.items() if self._sent.get(host) != order}
        self._sent = {}
        self.change.play({host: routes.replace.given(*order) for host, order in news.items()})
        self._sent = orders

    def add_gateways(self, releases: Mapping[str, str]) -> None:
        self.gateways |= releases
        self.sync()

    def drop_gateways(self, hosts: Collection[str]) -> None:
        self.gateways = {host: release for host, release in self.gateways.items() if host not in hosts}

    def leave(self, replicas: Collection[str]) -> None:
        self.upstreams = {name: place for name, place in self.upstreams.items() if name not in replicas}
        self.sync()

    def join(self, upstreams: Mapping[str, Upstream]) -> None:
        self.upstreams |= upstreams
        self.sync()

    def require_reach(self, gateways: Collection[str], replicas: Collection[str], routers: Set[str]) -> None:
        """Wait until the gateways on these hosts reach these replicas. `routers` are those that have one."""
        deadline = time.monotonic() + REACH_SECONDS
        for name in replicas:
            # A gateway that is on its way out, or on the way back, may have no router.
            needs_router = "worker" in self.upstreams[name]
            hosts = [host for host in gateways if host in routers or not needs_router]
            while hosts := self._not_reaching(hosts, name):
                if time.monotonic() > deadline:
                    raise Refusal(*(self._unreachable(host, name) for host in hosts))
                time.sleep(POLL_SECONDS)

    def in_flight(self, replica: str) -> int:
        calls = {host: routes.in_flight.given(release, replica) for host, release in self.gateways.items()}
        return sum(self.cluster.call(calls).values())

    def _not_reaching(self, hosts: list[str], replica: str) -> list[str]:
        calls = {host: routes.reaches.given(self.gateways[host], replica) for host in hosts}
        reached = self.cluster.call(calls)
        return [host for host in hosts if not reached[host]]

    def _unreachable(self, host: str, replica: str) -> Finding:
        upstream = self.upstreams[replica]
        message = f"the gateway does not reach {replica} at {upstream['address']} port {upstream['port']}"
        fix = "Open that port between the two, or give the node a fabric_address that the gateway reaches."
        return Finding("gateway-unreachable", message, fix, node=host)
