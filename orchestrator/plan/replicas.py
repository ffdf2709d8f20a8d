"""Replicas as they run, as they last served, or as they should be."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Literal, NamedTuple

from orchestrator.resolve.deployment import Deployment
from orchestrator.spec.server import ServerSpec

Role = Literal["engine", "gateway"]


class DeployedServer(NamedTuple):
    host: str
    release: str
    spec: ServerSpec

    @property
    def name(self) -> str:
        return self.spec["name"]


class Replica(NamedTuple):
    name: str
    # The head's come first.
    servers: list[DeployedServer]

    @property
    def is_gateway(self) -> bool:
        return any(server.spec["role"] == "gateway" for server in self.servers)

    @property
    def role(self) -> Role:
        return "gateway" if self.is_gateway else "engine"

    @property
    def head(self) -> DeployedServer:
        return self.servers[0]

    @property
    def hosts(self) -> list[str]:
        return list(dict.fromkeys(server.host for server in self.servers))

    @property
    def is_whole(self) -> bool:
        groups = [server.spec["group"] for server in self.servers if server.spec["role"] != "guard"]
        return bool(groups) and all(len(groups) == (group["size"] if group else 1) for group in groups)

    def same_as(self, other: "Replica") -> bool:
        return [(it.host, it.spec) for it in self.servers] == [(it.host, it.spec) for it in other.servers]

    def claims(self) -> Iterator[tuple[object, ...]]:
        """What no other replica can have at the same time."""
        yield (self.name,)
        for host, _, spec in self.servers:
            yield (host, spec["name"])
            yield from ((host, "device", number) for number in spec["devices"])
            yield from ((host, "port", number) for number in spec["ports"])


def grouped(servers: Iterable[DeployedServer]) -> dict[str, Replica]:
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
    return {name: Replica(name, sorted(by_name[name], key=place)) for name in sorted(by_name)}


def _former_ranks(servers: list[DeployedServer]) -> list[DeployedServer]:
    """A node that was replaced while it was away returns with a rank that its replica no longer has."""
    ranks = [(server, group) for server in servers if (group := server.spec["group"])]
    if any(server.spec["role"] == "engine" and not server.spec["group"] for server in servers):
        return [server for server, _ in ranks]
    for head, group in ranks:
        if group["rank"] == 0 and sum(it.release == head.release for it, _ in ranks) == group["size"]:
            return [it for it, _ in ranks if it.release != head.release]
    return []


def by_host(replicas: Iterable[Replica]) -> dict[str, list[DeployedServer]]:
    hosts: dict[str, list[DeployedServer]] = defaultdict(list)
    for replica in replicas:
        for server in replica.servers:
            hosts[server.host].append(server)
    return dict(hosts)


def wanted(deployment: Deployment) -> dict[str, Replica]:
    return grouped(
        DeployedServer(host, deployment.spec["release"], spec) for host, spec in deployment.servers()
    )


def desired_replicas(deployment: Deployment, excluded: Collection[str]) -> dict[str, Replica]:
    """A deployment's replicas, but for those with an excluded node."""
    known = wanted(deployment)
    return {
        replica["name"]: known.get(replica["name"], Replica(replica["name"], []))
        for replica in deployment.spec["replicas"]
        if not any(host in excluded for host in replica["hosts"])
    }


def releases_by_host(replicas: Iterable[Replica]) -> dict[str, dict[str, str]]:
    """For each host, these replicas' servers there, each with its release."""
    return {host: {it.name: it.release for it in servers} for host, servers in by_host(replicas).items()}
