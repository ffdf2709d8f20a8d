from typing import TYPE_CHECKING

import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, format_option, on_call_options
from orchestrator.cli.result import Result, Text
from orchestrator.spec.text import age_text, duration_text

if TYPE_CHECKING:
    from orchestrator.monitor.status import PoolStatus, ReplicaStatus, Status
    from orchestrator.monitor.traffic import PoolTraffic

HEADER = ["REPLICA", "STATE", "VERSION", "UP", "RESTARTS", "LOAD", "CACHE (FIT)"]
TRAFFIC_HEADER = ["POOL", "MODEL", "SHARE", "REQUESTS (5 MIN)", "ERRORS", "MEDIAN", "P95"]


@click.command()
@on_call_options()
@click.option(
    "--timeout", type=click.FloatRange(0.1, 3600), default=20, help="Seconds for each replica to answer."
)
@click.option(
    "--window", type=click.FloatRange(0.1, 600), help="Measure the figures over this many seconds from now."
)
@format_option()
def command(source: Source, timeout: float, window: float | None) -> Result:
    """Show each replica's health, version, load, cache pool and recent figures.

    Each replica is asked the known-answer question. Exits with 0 only if all are healthy. LOAD is requests
    running+waiting; CACHE is in tokens, or in GiB for a hybrid cache, beside the estimate of `fit`.
    A figure with a ! stands out from the rest of its pool. Prefill and decode pools are also asked together,
    and the cache has to move.

    \b
    Example:
      m3deploy status prod.yaml --format json
    """
    from orchestrator.monitor.status import status

    with source.connected(strict=False).reading(partial=True, with_drained=True) as cluster:
        found = status(cluster, timeout, window)
    return Result(found, _text(found), ok=found.healthy)


def _text(found: "Status") -> Text:
    # A pool's name often says its role already.
    titles = {
        pool.name: f"{pool.name} ({pool.role})"
        for pool in found.pools
        if pool.role not in ("serve", pool.name)
    }
    if len(found.pools) > 1 or titles:
        rows = ([titles.get(row.pool, row.pool), *_cells(row)] for row in found.replicas)
        yield from output.table(["POOL", *HEADER], rows)
    else:
        yield from output.table(HEADER, map(_cells, found.replicas))
    yield from _figures(found.replicas)
    if compared := [_traffic_cells(pool, pool.traffic) for pool in found.pools if pool.traffic]:
        yield ""
        yield from output.table(TRAFFIC_HEADER, compared)
    by_pool = {f"Endpoint of {pool.name}": pool.endpoint for pool in found.pools if pool.endpoint}
    places = {"Endpoint": found.endpoint} if found.endpoint else by_pool
    if places:
        yield ""
    for label, where in places.items():
        yield f"{label}: {where.url}" + (f" on {where.only_on}" if where.only_on else "")
    yield from output.described(found.findings)


def _cells(replica: "ReplicaStatus") -> list[str]:
    version = " ".join(filter(None, [replica.version, (replica.release or "")[:8]]))
    load = "" if replica.running is None else f"{replica.running}+{replica.waiting or 0}"
    cache = _cache(replica)
    restarts = "" if replica.restarts is None else str(replica.restarts)
    cells = [replica.name, replica.state, version, age_text(replica.uptime_seconds), restarts, load, cache]
    return [cell or "-" for cell in cells]


def _traffic_cells(pool: "PoolStatus", traffic: "PoolTraffic") -> list[str]:
    share = "-" if pool.share is None else f"{pool.share:g}%"
    errors = f"{traffic.errors} ({traffic.errors / traffic.requests:.1%})" if traffic.errors else "0"
    latencies = traffic.median_seconds, traffic.p95_seconds
    times = ["-" if seconds is None else f"{seconds:.2f} s" for seconds in latencies]
    return [pool.name, pool.model_name, share, str(traffic.requests), errors, *times]


def _figures(replicas: "list[ReplicaStatus]") -> Text:
    from orchestrator.catalog.figures import figures

    measured = {name for replica in replicas if replica.recent for name in replica.recent.measures}
    shown = {name: figure for name, figure in figures().items() if name in measured or not figure.limit}
    rows = []
    for replica in replicas:
        if recent := replica.recent:
            cells = {name: figures()[name].text(found.value) for name, found in recent.measures.items()}
            cells |= {name: f"{cells[name]} !" for name in recent.stands_out}
            period = duration_text(recent.seconds) if recent.seconds >= 1 else "now"
            rows.append([replica.name, period, *(cells.get(name, "-") for name in shown)])
    if rows:
        yield ""
        yield from output.table(["REPLICA", "OVER", *(figure.heading for figure in shown.values())], rows)


def _cache(replica: "ReplicaStatus") -> str:
    """What the engine logged, and what `fit` expected: in tokens, or for a hybrid cache in GiB."""
    if replica.estimated_kv_gib is not None:
        logged = "-" if replica.kv_gib is None else f"{replica.kv_gib:.1f} GiB"
        return f"{logged} ({replica.estimated_kv_gib:.1f} GiB)"
    expected = f" ({_tokens(replica.estimated_kv_tokens)})" if replica.estimated_kv_tokens else ""
    return _tokens(replica.kv_tokens) + expected


def _tokens(count: int | None) -> str:
    return "-" if count is None else f"{count / 1024:.0f}k"
