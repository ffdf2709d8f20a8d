"""`bench`: figures under the engine's own benchmark, in the same words for both engines."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from orchestrator.findings import Finding, Refusal
from orchestrator.monitor.listeners import HostListener, Listeners, serving
from orchestrator.monitor.pairs import Pair, pairs_of
from orchestrator.monitor.site import Site
from orchestrator.node.gateway.ops import root_certificate
from orchestrator.node.ops.bench import run
from orchestrator.profile.pools import only
from orchestrator.remote import secrets
from orchestrator.remote.cluster import Cluster
from orchestrator.resolve.network import network
from orchestrator.spec.authorities import trusted_certificates
from orchestrator.spec.bench import BenchGateway, BenchLoad, Measured
from orchestrator.spec.gateway import TLS_CERTIFICATE, holds_client_keys, listed_keys

LIMIT_SECONDS = 24 * 3600
STATISTICS = ("mean", "median", "p99")


class BenchReport(NamedTuple):
    replica: str
    workload: BenchLoad
    completed: float
    seconds: float
    requests_per_second: float
    output_tokens_per_second: float
    total_tokens_per_second: float
    ttft_ms: dict[str, float]
    tpot_ms: dict[str, float]
    hourly_price: float | None
    cost_per_million_output_tokens: float | None
    cost_per_million_tokens: float | None
    measured: Measured
    # The gateway's, if the load went through it. `replica` is then only where the load came from.
    endpoint: str | None = None

    @property
    def ok(self) -> bool:
        return self.completed == self.workload["requests"]

    def as_json(self) -> dict[str, Any]:
        fields = {**self._asdict(), **self.measured}
        return {key: value for key, value in fields.items() if key not in ("measured", "figures")}


class LatencyGoal(NamedTuple):
    """Limits for the 99th percentiles."""

    ttft_ms: float | None
    tpot_ms: float | None

    def is_met_by(self, run: BenchReport) -> bool:
        pairs = ((run.ttft_ms, self.ttft_ms), (run.tpot_ms, self.tpot_ms))
        return run.ok and all(limit is None or times["p99"] <= limit for times, limit in pairs)


class Sweep(NamedTuple):
    # By rising concurrency.
    runs: list[BenchReport]
    findings: list[Finding]
    goal: LatencyGoal

    @property
    def best(self) -> BenchReport | None:
        """The run of the most load that meets the goal, if there is a goal."""
        return next(filter(self.goal.is_met_by, reversed(self.runs)), None) if any(self.goal) else None

    @property
    def ok(self) -> bool:
        """With a goal, it is no failure that a higher load was too much."""
        return bool(self.best) if any(self.goal) else not self.findings and all(run.ok for run in self.runs)

    def as_json(self) -> dict[str, Any]:
        most = self.best.workload["concurrency"] if self.best else None
        return (self.best or self.runs[-1]).as_json() | self._asdict() | {"max_concurrency": most}


def max_context(site: Site, replica: str | None) -> int | None:
    """That of the pool which --pool or --replica names, or of the only one. A pair counts as its decoders."""
    listed = [entry for entry in site.deployment.spec["replicas"] if entry["role"] == "engine"]
    named = next((entry["pool"] for entry in listed if replica in (entry["name"], entry["hosts"][0])), None)
    pools = {pool.pool: pool for pool in site.loaded.pools}
    answering = [name for name, pool in pools.items() if pool.profile.role != "prefill"]
    return pools[site.pool or named or only(answering, None, "bench")].profile.serving.max_context


def bench(
    site: Site,
    replica: str | None,
    workloads: Sequence[BenchLoad],
    price: float | None,
    through_gateway: bool,
    say: Callable[[str], None],
) -> tuple[list[BenchReport], list[Finding]]:
    """Run each workload in turn. One that fails ends the series, and its findings come with the rest."""
    reports: list[BenchReport] = []
    with site.reading(partial=True) as cluster:
        running = serving(cluster)
        host, listener = running.engine(replica)
        for pair in pairs_of(cluster, cluster.deployment.spec):
            # Neither a prefiller nor a decoder serves alone.
            if listener["pool"] in pair.pools:
                through_gateway = True
                host, listener = running.engine(replica) if replica else _sender(pair)
        gateway = _gateway(cluster, running, host) if through_gateway else None
        endpoint = f"{gateway['url']}/v1" if gateway else None
        for workload in workloads:
            target = endpoint or listener["replica"]
            say(f"Sending {workload['requests']} requests to {target}, {workload['concurrency']} at once.")
            try:
                measured = cluster.one(host, run.given(listener["server"], workload, gateway), LIMIT_SECONDS)
            except Refusal as refusal:
                if not reports:
                    raise
                return reports, refusal.findings
            reports.append(report(listener["replica"], measured, workload, price)._replace(endpoint=endpoint))
    return reports, []


def _sender(pair: Pair) -> HostListener:
    """The engine whose node sends a pair's load: a gateway's if possible, as one on loopback needs."""
    beside = {gateway.host for gateway in pair.gateways}
    return max([*pair.engines["decode"], *pair.engines["prefill"]], key=lambda engine: engine.host in beside)


def _gateway(cluster: Cluster, running: Listeners, sender: str) -> BenchGateway:
    """The endpoint as a client on the node `sender` uses it, with a key that is set on this machine."""
    loaded, document = cluster.loaded, cluster.deployment.spec
    settings, hosts = document["gateway"], [each.host for each in running.gateways]
    if not settings or not hosts:
        raise Refusal(Finding("gateway-down", "no gateway is running", "Leave out --gateway, or apply one."))
    if sender not in hosts and urlsplit(settings["endpoint"]).hostname in ("localhost", "127.0.0.1", "::1"):
        message = (
            f"the gateway's endpoint is on the loopback of {hosts[0]}, and the load would come from {sender}"
        )
        raise Refusal(Finding("bench-failed", message, "Name a replica on that node with --replica."))
    names = sorted(filter(holds_client_keys, document["secrets"]))
    keys = [key for name in names for key in listed_keys(cluster.secret(name) or "")]
    if names and not keys:
        raise Refusal(secrets.unset(loaded, document["secrets"][names[0]], "bench needs a client's key"))
    private = [network(loaded)["ca"] or "", cluster.secret(TLS_CERTIFICATE) or ""]
    if settings["tls"] == "own-ca":
        private += cluster.call(root_certificate.given(), hosts).values()
    return BenchGateway(
        url=settings["endpoint"].removesuffix("/v1"),
        key=next(iter(keys), None),
        trusted=trusted_certificates("\n".join(private)),
    )


def report(replica: str, measured: Measured, workload: BenchLoad, hourly_price: float | None) -> BenchReport:
    figures = measured["figures"]
    seconds, output_tokens = figures["duration"], figures["total_output_tokens"]
    all_tokens = figures["total_input_tokens"] + output_tokens

    def cost(tokens: float) -> float | None:
        return None if hourly_price is None or not tokens else hourly_price / 3600 * seconds / tokens * 1e6

    return BenchReport(
        replica=replica,
        workload=workload,
        completed=figures["completed"],
        seconds=seconds,
        requests_per_second=figures["completed"] / seconds,
        output_tokens_per_second=output_tokens / seconds,
        total_tokens_per_second=all_tokens / seconds,
        ttft_ms={name: figures[f"{name}_ttft_ms"] for name in STATISTICS},
        tpot_ms={name: figures[f"{name}_tpot_ms"] for name in STATISTICS},
        hourly_price=hourly_price,
        cost_per_million_output_tokens=cost(output_tokens),
        cost_per_million_tokens=cost(all_tokens),
        measured=measured,
    )
