"""What the nodes that were reached have to say, put together."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from orchestrator.findings import Finding
from orchestrator.plan import history
from orchestrator.plan.replicas import DeployedServer, Replica, Role, grouped
from orchestrator.spec.findings import Fault, NodeFinding
from orchestrator.spec.gateway import Upstream
from orchestrator.spec.observed import ObservedNode, ObservedServer
from orchestrator.spec.record import HistoryEntry

_READ_LOG = "Mend the cause in its log."


class Fleet:
    def __init__(self, observed: Mapping[str, ObservedNode], lost: Sequence[Finding] = ()) -> None:
        """`lost` says why the other nodes did not reply."""
        self.observed, self.lost = observed, lost
        self.running = grouped(
            DeployedServer(host, seen["release"], seen["spec"])
            for host, node in observed.items()
            for seen in node["servers"].values()
        )
        self.last_proven = grouped(
            DeployedServer(host, version["release"], version["spec"])
            for host, node in observed.items()
            for version in node["last_proven"].values()
        )
        self.last_proven |= {name: it for name, it in self.running.items() if self.is_proven(it)}
        self.records = {host: record for host, node in observed.items() if (record := node["record"])}
        self.history = history.merged(self.records.values())
        self.generation = self.history[-1]["generation"] if self.history else 0
        self.holder = next((node["holder"] for node in observed.values() if node["holder"]), None)
        self.routes = {
            host: routes for host, node in observed.items() if (routes := node["routes"]) is not None
        }

    @property
    def release(self) -> str | None:
        """The one that was last applied, or else that of some running server."""
        applied = [entry["release"] for entry in self.history if entry["outcome"] == "applied"]
        started = (replica.servers[0].release for replica in self.running.values())
        recorded = (record["release"] for record in self.records.values())
        return applied[-1] if applied else next(filter(None, [*recorded, *started]), None)

    @property
    def unfinished(self) -> HistoryEntry | None:
        """The change that began and has not ended. A restart since then does not end it."""
        for entry in reversed(self.history):
            if entry["outcome"] == "unfinished":
                return entry
            if entry["action"] != "restart":
                break
        return None

    @property
    def mixed(self) -> list[str]:
        """The replicas that run another release than the one that was last applied."""
        release = self.release
        return [name for name, it in self.running.items() if any(s.release != release for s in it.servers)]

    def holds(self, host: str) -> bool:
        """Whether anything of the deployment is on a host."""
        node = self.observed[host]
        return bool(node["record"] or node["is_record_damaged"] or node["strays"])

    def seen(self, replica: Replica) -> list[ObservedServer]:
        return [self.observed[server.host]["servers"][server.name] for server in replica.servers]

    def is_proven(self, replica: Replica) -> bool:
        return replica.is_whole and all(seen["proven"] for seen in self.seen(replica))

    def is_up(self, replica: Replica) -> bool:
        """Whether it is proven and listens, with its guard if it is behind a gateway."""
        listens = all(it["listening"] and not it["ejected"] for it in self.seen(replica))
        upstream = self.upstream(replica)
        lacks_guard = upstream and not any(it.spec["port"] == upstream["port"] for it in replica.servers)
        return self.is_proven(replica) and listens and not lacks_guard

    def is_loading(self, replica: Replica) -> bool:
        """Whether all of it runs, and it does not listen yet."""
        seen = self.seen(replica)
        runs = replica.is_whole and all(it["instance"] and it["instance"]["running"] for it in seen)
        return runs and not all(it["listening"] for it in seen)

    def problem(self, replica: Replica) -> NodeFinding | None:
        """What was wrong with its answer, if it was asked."""
        health = self.seen(replica)[0]["health"]
        return health["problem"] if health else None

    def answers(self, replica: Replica) -> bool:
        return self.is_up(replica) and not self.problem(replica)

    def has_stale_secrets(self, replica: Replica) -> bool:
        return any(seen["stale_secrets"] for seen in self.seen(replica))

    def is_sound(self, replica: Replica) -> bool:
        """Whether it is as it was started, with today's secrets."""
        return not self.has_stale_secrets(replica) and not any(seen["drift"] for seen in self.seen(replica))

    def setbacks(
        self, replicas: Iterable[Replica], restarts_count: bool = True
    ) -> dict[str, dict[str, NodeFinding]]:
        """By host and server, what has happened to these replicas since they were proven."""
        found: dict[str, dict[str, NodeFinding]] = defaultdict(dict)
        for host, _, spec in (server for replica in replicas for server in replica.servers):
            seen = self.observed[host]["servers"].get(spec["name"]) if host in self.observed else None
            if setback := _setback(seen if seen and seen["spec"] == spec else None, restarts_count):
                message = f"{spec['name']} had answered correctly, but {setback}"
                found[host][spec["name"]] = Fault("start-failed", message, _READ_LOG).finding
        return dict(found)

    def is_routed(self, name: str) -> bool:
        return any(name in routes for routes in self.routes.values())

    @cached_property
    def in_service(self) -> dict[str, Role]:
        """The replicas that get clients' requests."""
        return {
            name: replica.role
            for name, replica in self.running.items()
            if self.is_up(replica)
            if self.is_routed(name) or not (self.routes and self.upstream(replica))
        }

    @cached_property
    def serving(self) -> dict[str, Role]:
        """Those of them that answer correctly."""
        return {name: role for name, role in self.in_service.items() if self.answers(self.running[name])}

    def is_left_behind(self, replica: Replica) -> bool:
        """Whether it missed a change. It then stays out of the gateway until it is brought up to date."""
        return not self.is_routed(replica.name) and any(it.release != self.release for it in replica.servers)

    def upstream(self, replica: Replica) -> Upstream | None:
        return next((seen["upstream"] for seen in self.seen(replica) if seen["upstream"]), None)


def _setback(seen: ObservedServer | None, restarts_count: bool) -> str | None:
    if not seen or not (instance := seen["instance"]):
        return "is gone"
    if not instance["running"]:
        return instance["state"]
    if not seen["listening"] or (restarts_count and instance["restarts"]):
        return "died and restarted"
    if seen["ejected"]:
        return "was ejected from the gateway"
    problem = seen["health"]["problem"] if seen["health"] else None
    return f"no longer does: {problem['message']}" if problem else None
