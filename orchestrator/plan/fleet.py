"""What the nodes that were reached have to say, put together."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property

from orchestrator.findings import Finding
from orchestrator.plan import history
from orchestrator.plan.replicas import DeployedServer, Duty, Replica, Role, ServerId, grouped
from orchestrator.spec.findings import Fault, NodeFinding
from orchestrator.spec.gateway import Upstream
from orchestrator.spec.observed import ObservedNode, ObservedServer, ServerVersion
from orchestrator.spec.pairing import PairPart
from orchestrator.spec.record import KEEPING_RELEASE, HistoryEntry

_READ_LOG = "Mend the cause in its log."


class Fleet:
    def __init__(self, observed: Mapping[str, ObservedNode], lost: Sequence[Finding] = ()) -> None:
        """`lost` says why the other nodes did not reply."""
        self.observed = observed
        self.lost = lost
        self.running = _replicas({host: node["servers"].values() for host, node in observed.items()})
        self.records = {host: record for host, node in observed.items() if (record := node["record"])}
        self.history = history.merged(self.records.values())
        self.generation = self.history[-1]["generation"] if self.history else 0
        self.holder = next((node["holder"] for node in observed.values() if node["holder"]), None)
        self.routes = {
            host: routes for host, node in observed.items() if (routes := node["routes"]) is not None
        }

    @cached_property
    def last_proven(self) -> dict[str, Replica]:
        """Each replica as it last answered correctly, with the sidecars that it had then."""
        recorded = _replicas({host: node["last_proven"].values() for host, node in self.observed.items()})
        # Other nodes may remember ranks that a proven engine no longer has.
        return recorded | {
            name: replica
            for name, replica in self.running.items()
            if self.is_proven(replica)
            if name not in recorded or not recorded[name].core.same_as(replica.core)
        }

    @property
    def gateways(self) -> list[Replica]:
        return [replica for replica in self.running.values() if replica.is_gateway]

    @property
    def hosts_with_strays(self) -> list[str]:
        """The hosts on which a server runs whose record is lost."""
        return [host for host, node in self.observed.items() if any(node["strays"].values())]

    @property
    def release(self) -> str | None:
        """The release that was last applied, or else that of some running server."""
        started = (replica.servers[0].release for replica in self.running.values())
        recorded = (record["release"] for record in self.records.values())
        return history.last_applied(self.history) or next(filter(None, [*recorded, *started]), None)

    @property
    def unfinished(self) -> HistoryEntry | None:
        """The change that began and has not ended. A restart does not end it, and a drain only a drain."""
        has_drained_since = False
        for entry in reversed(self.history):
            is_drain = entry["action"] == "drain"
            if entry["outcome"] == "unfinished" and not (is_drain and has_drained_since):
                return entry
            if entry["action"] not in KEEPING_RELEASE:
                break
            has_drained_since = has_drained_since or is_drain
        return None

    @property
    def mixed(self) -> list[str]:
        """The replicas that run another release than the one that was last applied."""
        release = self.release
        return [name for name, replica in self.running.items() if not replica.is_of(release)]

    @property
    def untried(self) -> list[Replica]:
        """The prefillers and decoders that have never been seen to move a cache."""
        paired = (replica for replica in self.running.values() if replica.part)
        return [replica for replica in paired if not self.of(replica.head)["has_moved_cache"]]

    def holds(self, host: str) -> bool:
        """Whether anything of the deployment is on a host."""
        node = self.observed[host]
        return bool(node["record"] or node["is_record_damaged"] or node["strays"])

    def unlisted(self, listed: Collection[str]) -> list[str]:
        """The hosts that hold something of the deployment, and are not among these."""
        return [host for host in self.observed if host not in listed and self.holds(host)]

    def of(self, server: DeployedServer) -> ObservedServer:
        return self.observed[server.host]["servers"][server.name]

    def seen(self, replica: Replica) -> list[ObservedServer]:
        return [self.of(server) for server in replica.servers]

    def is_fit(self, server: DeployedServer) -> bool:
        """Whether a server is as it was started, has today's secrets, and did not fail its question."""
        seen = self.of(server)
        has_failed = seen["health"] and seen["health"]["problem"]
        return not (seen["drift"] or seen["stale_secrets"] or has_failed)

    def is_proven(self, replica: Replica) -> bool:
        return replica.is_whole and all(seen["proven"] for seen in self.seen(replica))

    def is_up(self, replica: Replica) -> bool:
        """Whether it is proven and listens, with its guard if it is behind a gateway."""
        path = replica.request_path
        listens = all(seen["listening"] and not seen["ejected"] for seen in self.seen(path))
        return self.is_proven(path) and listens and not self.lacks_guard(replica)

    def lacks_guard(self, replica: Replica) -> bool:
        """Whether none of its servers has the port at which a gateway would reach it."""
        upstream = self.upstream(replica)
        ports = [server.spec["port"] for server in replica.servers]
        return upstream is not None and upstream["port"] not in ports

    def is_loading(self, replica: Replica) -> bool:
        """Whether all of it runs, and it does not listen yet."""
        seen = self.seen(replica)
        runs = replica.is_whole and all(each["instance"] and each["instance"]["running"] for each in seen)
        return runs and not all(each["listening"] for each in seen)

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
        self, replicas: Iterable[Replica], on_trial: Collection[ServerId] = ()
    ) -> dict[str, dict[str, NodeFinding]]:
        """By host and server, what has happened to these replicas since they were proven.

        For the servers that are `on_trial`, having restarted at all is a setback.
        """
        found: dict[str, dict[str, NodeFinding]] = defaultdict(dict)
        for host, _, spec in (server for replica in replicas for server in replica.servers):
            seen = self.observed[host]["servers"].get(spec["name"]) if host in self.observed else None
            restarts_count = (host, spec["name"]) in on_trial
            if setback := _setback(seen if seen and seen["spec"] == spec else None, restarts_count):
                message = f"{spec['name']} had answered correctly, but {setback}"
                found[host][spec["name"]] = Fault("start-failed", message, _READ_LOG).finding
        return dict(found)

    def pool_of(self, replica: Replica) -> str:
        return self.of(replica.head)["pool"]

    def in_pool(self, pool: str | None) -> list[Replica]:
        """The running replicas of a pool, or with None of all."""
        return [replica for replica in self.running.values() if pool in (None, self.pool_of(replica))]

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
    def serving(self) -> dict[str, Replica]:
        """The replicas in service that answer correctly."""
        return {name: self.running[name] for name in self.in_service if self.answers(self.running[name])}

    def is_left_behind(self, replica: Replica) -> bool:
        """Whether it missed a change. It then stays out of the gateway until it is brought up to date."""
        return not self.is_routed(replica.name) and not replica.is_of(self.release)

    def upstream(self, replica: Replica) -> Upstream | None:
        return next((seen["upstream"] for seen in self.seen(replica) if seen["upstream"]), None)


def _replicas(by_host: Mapping[str, Iterable[ServerVersion]]) -> dict[str, Replica]:
    versions = [(host, version) for host, own in by_host.items() for version in own]
    heads = (
        version for _, version in versions if version["spec"]["role"] == "engine" and version["spec"]["port"]
    )
    return grouped(
        (DeployedServer(host, version["release"], version["spec"]) for host, version in versions),
        {head["spec"]["replica"]: _duty(head) for head in heads},
    )


def _duty(head: ServerVersion) -> Duty:
    if not (fields := head["part"]):
        return head["model_name"], None
    return head["model_name"], PairPart(**fields)._replace(partners=tuple(fields["partners"]))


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
