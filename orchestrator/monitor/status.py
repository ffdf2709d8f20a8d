"""How each replica is doing. Healthy means that it has just answered correctly."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from orchestrator.findings import Finding, has_errors
from orchestrator.monitor import warning_signs
from orchestrator.monitor.drains import drain_findings
from orchestrator.monitor.endpoint import Endpoint, endpoints, shared
from orchestrator.monitor.pairs import pair_problems
from orchestrator.monitor.recent import Recent, outliers, over_limits, recent
from orchestrator.monitor.survey import current_as_stored, examine
from orchestrator.monitor.traffic import PoolTraffic, traffic
from orchestrator.node.servers import logs
from orchestrator.plan.fleet import Fleet
from orchestrator.plan.names import listed
from orchestrator.plan.remarks import change_state
from orchestrator.plan.replicas import Replica
from orchestrator.plan.secrets import old_copies
from orchestrator.remote.cluster import Cluster, finding
from orchestrator.spec.deployment import GATEWAY_POOL, DeploymentSpec, engine_pools
from orchestrator.spec.gateway import holds_client_keys
from orchestrator.spec.secrets import name_of

# For the states that no node's own finding explains: the code, the cause and the fix.
_WHY = {
    "not deployed": ("not-deployed", "not deployed", "Unless a change is under way, run `m3deploy apply`."),
    "loading": ("not-ready", "running, but not listening yet", "Watch it with `m3deploy logs -f`."),
    "unproven": (
        "not-proven",
        "started, but never proven",
        "Unless a change is under way, run `m3deploy apply`, which finishes the last one.",
    ),
    "not routed": (
        "not-ready",
        "answering, but out of the gateway",
        "Unless a change is under way, run `m3deploy apply`, which lets it rejoin.",
    ),
}


class ReplicaStatus(NamedTuple):
    name: str
    pool: str
    role: str
    hosts: list[str]
    state: str
    version: str | None = None
    release: str | None = None
    uptime_seconds: int | None = None
    restarts: int | None = None
    running: int | None = None
    waiting: int | None = None
    kv_tokens: int | None = None
    estimated_kv_tokens: int | None = None
    # Of one device. It is estimated only for a hybrid cache.
    kv_gib: float | None = None
    estimated_kv_gib: float | None = None
    # False where nothing brings it back after a crash or a reboot.
    comes_back: bool | None = None
    recent: Recent | None = None

    def as_json(self) -> dict[str, Any]:
        return {**self._asdict(), "healthy": self.state == "healthy"}


class PoolStatus(NamedTuple):
    name: str
    role: str
    model_name: str
    healthy: bool
    endpoint: Endpoint | None
    share: float | None
    # None unless several pools stand behind a gateway.
    traffic: PoolTraffic | None

    def as_json(self) -> dict[str, Any]:
        return {**self._asdict(), "endpoint": self.endpoint and self.endpoint.url}


class Status(NamedTuple):
    endpoint: Endpoint | None
    pools: list[PoolStatus]
    replicas: list[ReplicaStatus]
    findings: list[Finding]

    @property
    def healthy(self) -> bool:
        return _are_healthy(self.replicas) and not has_errors(self.findings)

    def as_json(self) -> dict[str, Any]:
        url, node = (self.endpoint.url, self.endpoint.only_on) if self.endpoint else (None, None)
        return {"healthy": self.healthy, **self._asdict(), "endpoint": url, "endpoint_node": node}


def status(cluster: Cluster, timeout_seconds: float, window_seconds: float | None = None) -> Status:
    """Examine the replicas and sum up their state. With --pool, only that pool's and the gateways."""
    fleet = examine(cluster, timeout_seconds=timeout_seconds)
    document = current_as_stored(cluster, fleet)
    # A pool that has yet to be applied is as the profile has it.
    if not document or cluster.pool not in (None, *document["pools"]):
        document = cluster.deployment.spec
    running = [replica for replica in fleet.running.values() if _is_shown(cluster, fleet.pool_of(replica))]
    rows, findings = _judge_all(cluster, fleet, running, document)
    findings += [*_reasons(rows), *_warnings(fleet, rows), *drain_findings(cluster, fleet, document)]

    figures = recent(cluster, fleet, running, document, window_seconds)
    rows = [row._replace(recent=figures.get(row.name)) for row in rows]
    findings += [*outliers(figures), *over_limits(figures)]
    findings += _warning_signs(cluster, fleet, running, rows, document)

    of_pairs = list(pair_problems(cluster, fleet, document, timeout_seconds))
    findings += [problem for _, problem in of_pairs]
    broken = {pool for pair, problem in of_pairs if problem.severity == "error" for pool in pair.pools}

    addresses = _endpoints(cluster, document, running, rows)
    is_compared = document["gateway"] and len(engine_pools(document)) > 1
    requests = traffic(cluster, fleet, running) if is_compared else {}
    pools = [
        PoolStatus(
            name=name,
            role=document["pools"][name]["role"],
            model_name=document["pools"][name]["probe"]["model_name"],
            healthy=name not in broken and _are_healthy([row for row in rows if row.pool == name]),
            endpoint=where,
            share=document["pools"][name].get("share"),
            traffic=requests.get(name),
        )
        for name, where in addresses.items()
    ]
    rows.sort(key=lambda row: (row.role, row.pool, row.name))
    return Status(shared(addresses), pools, rows, findings)


def _is_shown(cluster: Cluster, pool: str) -> bool:
    return not cluster.pool or pool in (cluster.pool, GATEWAY_POOL)


def _judge_all(
    cluster: Cluster, fleet: Fleet, running: list[Replica], document: DeploymentSpec
) -> tuple[list[ReplicaStatus], list[Finding]]:
    """A row for each replica, running or not, and the findings of those replicas and their nodes."""
    rows = {row.name: row for row in _absent(document, fleet, cluster) if _is_shown(cluster, row.pool)}
    hosts = {host for row in rows.values() for host in row.hosts}
    hosts.update(host for replica in running for host in replica.hosts)
    findings = [
        problem
        for problem in [*cluster.unreachable.values(), *fleet.lost]
        if (not cluster.pool or problem.node in hosts) and problem.node not in cluster.drained
    ]
    old_secrets = {(copy.host, copy.file) for copy in old_copies(fleet)}
    for replica in running:
        keys = list(_old_keys(fleet, replica, old_secrets))
        findings += keys
        if replica.name not in rows:
            state, own = _judge(cluster, fleet, replica, has_old_keys=has_errors(keys))
            rows[replica.name] = _row(fleet, replica, state, document)
            findings += own
    return list(rows.values()), findings


def _endpoints(
    cluster: Cluster, document: DeploymentSpec, running: list[Replica], rows: list[ReplicaStatus]
) -> dict[str, Endpoint | None]:
    """Each shown pool's endpoint. With no gateway, it is that of a healthy replica if there is one."""
    healthy = {row.name for row in rows if row.state == "healthy"}
    heads = [replica.head for replica in sorted(running, key=lambda replica: replica.name not in healthy)]
    by_pool = endpoints(cluster, document, [(head.host, head.spec) for head in heads])
    return {pool: where for pool, where in by_pool.items() if _is_shown(cluster, pool)}


def _judge(cluster: Cluster, fleet: Fleet, replica: Replica, has_old_keys: bool) -> tuple[str, list[Finding]]:
    """A running replica's state and findings, with its log's diagnosis if it has failed."""
    findings = list(_findings(fleet, replica))
    state = _state(fleet, replica, is_failing=has_old_keys or has_errors(findings))
    # The log of a server that could not start is that of an earlier run.
    is_blocked = any(seen["obstacles"] for seen in fleet.seen(replica))
    if not is_blocked and (state == "down" or (state == "failing" and findings)):
        findings += _diagnosis(cluster, replica)
    return state, findings


def _are_healthy(rows: Collection[ReplicaStatus]) -> bool:
    return {row.state for row in rows} - {"excluded", "drained"} == {"healthy"}


def _reasons(rows: Collection[ReplicaStatus]) -> list[Finding]:
    return [
        Finding(code, f"{listed(names)}: {cause}", fix)
        for state, (code, cause, fix) in _WHY.items()
        if (names := sorted(row.name for row in rows if row.state == state))
    ]


def _absent(document: DeploymentSpec, fleet: Fleet, cluster: Cluster) -> Iterator[ReplicaStatus]:
    """The release's replicas that do not run, or that have a node which did not reply."""
    for replica in document["replicas"]:
        silent = [host for host in replica["hosts"] if host not in fleet.observed]
        if silent or replica["name"] not in fleet.running:
            is_drained = not cluster.drained.keys().isdisjoint(replica["hosts"])
            state = "drained" if is_drained else _why_absent(silent, fleet, cluster)
            yield ReplicaStatus(replica["name"], replica["pool"], replica["role"], replica["hosts"], state)


def _why_absent(silent: list[str], fleet: Fleet, cluster: Cluster) -> str:
    if cluster.excluded.intersection(silent):
        return "excluded"
    if any(fault.node in silent and fault.code != "unreachable" for fault in fleet.lost):
        return "unreadable"
    return "unreachable" if silent else "not deployed"


def _row(fleet: Fleet, replica: Replica, state: str, document: DeploymentSpec) -> ReplicaStatus:
    seen, head = fleet.seen(replica), replica.head
    instances, health = [server["instance"] for server in seen if server["instance"]], seen[0]["health"]
    started = [fleet.records[server.host]["servers"][server.name] for server in replica.servers]
    is_estimated = not replica.is_gateway and head.release == document["release"]
    pool = document["pools"][fleet.pool_of(replica)] if is_estimated else None
    return ReplicaStatus(
        name=replica.name,
        pool=fleet.pool_of(replica),
        role=replica.role,
        hosts=replica.hosts,
        state=state,
        version=None if replica.is_gateway else seen[0]["version"],
        release=head.release,
        uptime_seconds=min((instance["uptime_seconds"] or 0 for instance in instances), default=None),
        restarts=max((instance["restarts"] for instance in instances), default=None),
        running=health["running"] if health else None,
        waiting=health["waiting"] if health else None,
        kv_tokens=min((entry["kv_tokens"] for entry in started if entry["kv_tokens"]), default=None),
        estimated_kv_tokens=pool["estimated_kv_tokens"] if pool else None,
        kv_gib=min(filter(None, (entry.get("kv_gib") for entry in started)), default=None),
        estimated_kv_gib=pool.get("estimated_kv_gib") if pool else None,
        comes_back=all(entry["runtime"] != "detached" for entry in started),
    )


def _state(fleet: Fleet, replica: Replica, is_failing: bool) -> str:
    seen = fleet.seen(replica)
    if not replica.is_whole or not all(
        server["instance"] and server["instance"]["running"] for server in seen
    ):
        return "down"
    if fleet.is_loading(replica):
        return "loading"
    if not fleet.is_proven(replica):
        return "unproven"
    if is_failing:
        return "failing"
    return "healthy" if replica.name in fleet.serving else "not routed"


def _findings(fleet: Fleet, replica: Replica) -> Iterator[Finding]:
    for (host, _, spec), seen in zip(replica.servers, fleet.seen(replica), strict=True):
        name, health, fix = spec["name"], seen["health"], "Run `m3deploy apply` to mend it."
        for found in filter(None, [health["problem"], health["certificate"]] if health else []):
            yield finding(host, found)
        yield from (finding(host, obstacle) for obstacle in seen["obstacles"])
        if seen["ejected"]:
            yield Finding("no-answer", f"{name} does not answer, and gets no requests", fix, node=host)
        if seen["doubtful_weights"]:
            message = f"{name} loaded weights that had changed on disk, so its answers may be wrong"
            yield Finding("corrupt-download", message, fix, node=host)
        yield from (Finding("drift", f"{name}: {what}", fix, "warning", node=host) for what in seen["drift"])


def _old_keys(fleet: Fleet, replica: Replica, old_secrets: set[tuple[str, str]]) -> Iterator[Finding]:
    """An error if a gateway or an engine may accept a key which an apply has removed."""
    (host, _, spec), seen = replica.head, fleet.seen(replica)[0]
    read = fleet.observed[host]["secrets"] if replica.is_gateway else spec["secrets"]
    files = [file for file in read if holds_client_keys(name_of(file))]
    if any((host, file) in old_secrets or file in seen["stale_secrets"] for file in files):
        message = f"{replica.name} has missed a change of the clients' keys, and may accept revoked keys"
        yield Finding("old-secret", message, "Set today's keys, and run `m3deploy apply`.", node=host)


def _warnings(fleet: Fleet, rows: Collection[ReplicaStatus]) -> Iterator[Finding]:
    if state := change_state(fleet):
        fix = "Finish it with `m3deploy apply`, or undo it with `m3deploy rollback`."
        code, fix = ("change-in-progress", "Wait for it.") if fleet.holder else ("change-unfinished", fix)
        yield Finding(code, state, fix, "warning")
    for host, node in fleet.observed.items():
        if node["is_record_damaged"] or node["strays"]:
            message = "this node's record is lost or damaged, in whole or in part"
            yield Finding("state-damaged", message, "Run `m3deploy apply` to mend it.", "warning", node=host)
    for row in rows:
        if row.comes_back is False:
            message = "this server is a detached process: it does not come back after a crash or a reboot"
            fix = (
                "Use the docker runtime, or a node with systemd (as root, or with `loginctl enable-linger`)."
            )
            yield Finding("not-supervised", message, fix, "warning", node=row.hosts[0])


def _warning_signs(
    cluster: Cluster,
    fleet: Fleet,
    running: list[Replica],
    rows: Collection[ReplicaStatus],
    document: DeploymentSpec,
) -> Iterator[Finding]:
    yield from warning_signs.deaths(fleet, running)
    yield from warning_signs.full_disks(
        cluster, fleet.observed.keys() & {host for row in rows for host in row.hosts}
    )
    for name, pool in document["pools"].items():
        caches = {
            row.name: row.kv_tokens if row.estimated_kv_gib is None else row.kv_gib
            for row in rows
            if row.pool == name and row.release == document["release"]
        }
        yield from warning_signs.wrong_estimate(pool, caches)


def _diagnosis(cluster: Cluster, replica: Replica) -> list[Finding]:
    from orchestrator.diagnose import causes_in

    found = []
    for server in replica.servers:
        if server.spec["role"] == "engine":
            log = cluster.gather(logs.tail.given(server.name), [server.host])[0].get(server.host, [])
            found += [cause._replace(node=server.host, line=None) for cause in causes_in(log)]
    return found
