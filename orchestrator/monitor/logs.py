"""Logs from several nodes at once."""

import queue
import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from orchestrator.findings import Finding, Refusal
from orchestrator.monitor.history import not_deployed
from orchestrator.monitor.survey import named
from orchestrator.node.servers import logs, observe
from orchestrator.plan.fleet import Fleet
from orchestrator.remote.cluster import Cluster
from orchestrator.spec.deployment import pool_names

# The host, the server and the text.
Line = tuple[str, str, str]
# The most that --since shows of each log.
MOST_LINES = 100_000


class Chosen(NamedTuple):
    # Each with its host.
    servers: list[tuple[str, str]]
    failed: bool
    # Of nodes that could not say what they run.
    faults: list[Finding]


def choose(cluster: Cluster, names: Sequence[str], failed: bool) -> Chosen:
    """Pick the servers whose logs to read. Where nothing runs, those of the start that failed."""
    observed, faults = cluster.gather(observe.look.given())
    try:
        return _choose(cluster, Fleet(observed), faults, names, failed)
    except Refusal as refusal:
        # What was asked for may well be on a node with a fault.
        raise Refusal(*(faults or refusal.findings)) from None


def _choose(
    cluster: Cluster, fleet: Fleet, faults: list[Finding], names: Sequence[str], failed: bool
) -> Chosen:
    if fleet.in_pool(cluster.pool) and not failed:
        replicas = named(fleet, names, cluster.pool) or fleet.in_pool(cluster.pool)
        servers = [
            server
            for replica in replicas
            for server in replica.servers
            if names or server.spec["role"] != "guard"
        ]
        return Chosen([(server.host, server.name) for server in servers], failed=False, faults=faults)
    hosts = {name.partition(":")[0] for name in names} or cluster.hosts
    by_host = cluster.call(logs.failed.given())
    kept = [(host, name) for host, found in by_host.items() for name in found if host in hosts]
    if cluster.pool:
        pools = pool_names(cluster.deployment.spec)
        own = {
            (host, spec["name"])
            for host, spec in cluster.deployment.servers()
            if pools[spec["replica"]] == cluster.pool
        }
        kept = [server for server in kept if server in own]
    if not kept and failed:
        raise Refusal(Finding("not-deployed", "no start has failed on these nodes", "Leave out --failed."))
    if not kept:
        raise not_deployed(cluster)
    return Chosen(kept, failed=True, faults=faults)


def read(cluster: Cluster, chosen: Chosen, lines: int, seconds: int | None = None) -> Iterator[Line]:
    for host, server in chosen.servers:
        call = logs.kept.given(server, lines) if chosen.failed else logs.tail.given(server, lines, seconds)
        log = cluster.one(host, call)
        if seconds and len(log) == lines:
            yield host, server, f"m3deploy: these are only the last {lines:,} lines of that period"
        yield from ((host, server, line) for line in log)


def follow(cluster: Cluster, chosen: Chosen, lines: int, seconds: int | None) -> Iterator[Line]:
    arrivals: queue.Queue[Line | Refusal] = queue.Queue(10_000)

    def listen(host: str) -> None:
        try:
            while True:
                for server, line in cluster.one(host, logs.more.given()):
                    arrivals.put((host, server, line))
        except Refusal as refusal:
            arrivals.put(refusal)

    for host, server in chosen.servers:
        cluster.one(host, logs.follow.given(server, lines, seconds))
    for host in {host for host, _ in chosen.servers}:
        threading.Thread(target=listen, args=(host,), daemon=True).start()
    while not isinstance(arrival := arrivals.get(), Refusal):
        yield arrival
    raise arrival
