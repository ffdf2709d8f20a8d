"""Replicas as they run, as they last served, or as they should be."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from orchestrator.resolve.deployment import Deployment
from orchestrator.spec.deployment import DeploymentSpec, pool_names
from orchestrator.spec.order import carries_requests, claims_of, is_sidecar
from orchestrator.spec.pairing import PairPart, pair_part
from orchestrator.spec.router import ROUTER
from orchestrator.spec.server import ServerSpec

Role = Literal["engine", "gateway"]
# A server's host and name.
ServerId = tuple[str, str]


class ServedName(NamedTuple):
    name: str


# What clients can be left without: every gateway, every engine, or the engines of one model.
Service = Role | ServedName


class DeployedServer(NamedTuple):
    host: str
    release: str
    spec: ServerSpec

    @property
    def name(self) -> str:
        return self.spec["name"]

    @property
    def id(self) -> ServerId:
        return self.host, self.name

    @property
    def is_sidecar(self) -> bool:
        return is_sidecar(self.spec)


class Replica(NamedTuple):
    name: str
    # The head's come first.
    servers: list[DeployedServer]
    # The name that it serves. Empty for a gateway, and for one that has lost its head.
    model_name: str = ""
    # Set for a prefiller or a decoder.
    part: PairPart | None = None

    @property
    def is_gateway(self) -> bool:
        return any(server.spec["role"] == "gateway" for server in self.servers)

    @property
    def role(self) -> Role:
        return "gateway" if self.is_gateway else "engine"

    @property
    def services(self) -> set[Service]:
        return {self.role, ServedName(self.model_name)} if self.model_name else {self.role}

    @property
    def kind(self) -> tuple[Role, str, PairPart | None]:
        """What replicas have in common if they give clients the same."""
        return self.role, self.model_name, self.part

    @property
    def head(self) -> DeployedServer:
        return self.servers[0]

    @property
    def hosts(self) -> list[str]:
        return list(dict.fromkeys(server.host for server in self.servers))

    @property
    def ids(self) -> frozenset[ServerId]:
        return frozenset(server.id for server in self.servers)

    @property
    def device_count(self) -> int:
        return sum(len(server.spec["devices"]) for server in self.servers)

    @property
    def has_sidecars(self) -> bool:
        return any(server.is_sidecar for server in self.servers)

    @property
    def has_router(self) -> bool:
        return any(server.name == ROUTER for server in self.servers)

    @property
    def core(self) -> "Replica":
        """It without its sidecars: the servers that start, stop and fail together."""
        return self._replace(servers=[server for server in self.servers if not server.is_sidecar])

    @property
    def request_path(self) -> "Replica":
        """It without the servers that no request needs."""
        return self._replace(servers=[server for server in self.servers if carries_requests(server.spec)])

    @property
    def is_whole(self) -> bool:
        groups = [server.spec["group"] for server in self.core.servers]
        return bool(groups) and all(len(groups) == (group["size"] if group else 1) for group in groups)

    def is_of(self, release: str | None) -> bool:
        return all(server.release == release for server in self.servers)

    def without(self, ids: Collection[ServerId]) -> "Replica":
        return self._replace(servers=[server for server in self.servers if server.id not in ids])

    def has(self, server: DeployedServer) -> bool:
        """Whether it has such a server, in whichever release."""
        return any(own.host == server.host and own.spec == server.spec for own in self.servers)

    def same_as(self, other: "Replica") -> bool:
        return len(self.servers) == len(other.servers) and all(map(other.has, self.servers))

    def claims(self) -> Iterator[tuple[object, ...]]:
        """What no other replica can have at the same time."""
        yield (self.name,)
        yield from ((server.host, *claim) for server in self.servers for claim in claims_of(server.spec))


class Snapshot(NamedTuple):
    """One side of a change: a release's settings, with the replicas that the change concerns."""

    spec: DeploymentSpec
    replicas: Mapping[str, Replica]

    @property
    def servers(self) -> list[DeployedServer]:
        return [server for replica in self.replicas.values() for server in replica.servers]

    @property
    def hosts(self) -> set[str]:
        return {server.host for server in self.servers}

    def in_pool(self, pool: str) -> list[Replica]:
        pools = pool_names(self.spec)
        return [replica for name, replica in self.replicas.items() if pools.get(name) == pool]


Duty = tuple[str, PairPart | None]


def grouped(servers: Iterable[DeployedServer], duties: Mapping[str, Duty]) -> dict[str, Replica]:
    """The replicas that these servers make up, by name. `duties` has each one's model name and part."""

    def place(server: DeployedServer) -> tuple[int, str, str]:
        return (server.spec["group"]["rank"] if server.spec["group"] else 0, server.host, server.name)

    by_name: dict[str, list[DeployedServer]] = defaultdict(list)
    for server in servers:
        by_name[server.spec["replica"]].append(server)
    for members in list(by_name.values()):
        for former in _former_ranks(members):
            members.remove(former)
            name = f"{former.host}:{former.spec['devices'][0]}"
            by_name[name].append(former._replace(spec={**former.spec, "replica": name}))
    return {
        name: Replica(name, sorted(by_name[name], key=place), *duties.get(name, ("", None)))
        for name in sorted(by_name)
    }


def _former_ranks(servers: list[DeployedServer]) -> list[DeployedServer]:
    """The ranks that bear a replica's name, but whose node was replaced in it while that node was away."""
    ranks = [(server, group) for server in servers if (group := server.spec["group"])]
    if any(not server.is_sidecar and not server.spec["group"] for server in servers):
        return [server for server, _ in ranks]
    for head, group in ranks:
        others = [server for server, _ in ranks if server.release != head.release]
        if group["rank"] == 0 and len(ranks) - len(others) == group["size"]:
            return others
    return []


def services_of(replicas: Iterable[Replica]) -> set[Service]:
    """The services to which these replicas contribute."""
    return {service for replica in replicas for service in replica.services}


def services_given(replicas: Collection[Replica]) -> set[Service]:
    """What clients get from these replicas alone. Prefillers and decoders need each other."""
    roles: dict[str, set[str]] = defaultdict(set)
    for part in filter(None, (replica.part for replica in replicas)):
        roles[part.model_name].add(part.role)
    return services_of(
        replica for replica in replicas if not replica.part or len(roles[replica.model_name]) == 2
    )


def by_host(replicas: Iterable[Replica]) -> dict[str, list[DeployedServer]]:
    hosts: dict[str, list[DeployedServer]] = defaultdict(list)
    for replica in replicas:
        for server in replica.servers:
            hosts[server.host].append(server)
    return dict(hosts)


def desired_replicas(deployment: Deployment, excluded: Collection[str] = ()) -> dict[str, Replica]:
    """A deployment's replicas, but for those with an excluded node."""
    release = deployment.spec["release"]
    by_pool = {
        name: (pool["probe"]["model_name"], pair_part(deployment.spec, pool))
        for name, pool in deployment.spec["pools"].items()
    }
    duties = {
        replica["name"]: by_pool[replica["pool"]]
        for replica in deployment.spec["replicas"]
        if replica["role"] == "engine"
    }
    known = grouped((DeployedServer(host, release, spec) for host, spec in deployment.servers()), duties)
    return {
        replica["name"]: known.get(replica["name"], Replica(replica["name"], []))
        for replica in deployment.spec["replicas"]
        if not any(host in excluded for host in replica["hosts"])
    }


def releases_by_host(replicas: Iterable[Replica]) -> dict[str, dict[str, str]]:
    """For each host, these replicas' servers there, each with its release."""
    return {
        host: {server.name: server.release for server in servers}
        for host, servers in by_host(replicas).items()
    }
