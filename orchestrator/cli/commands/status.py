from typing import TYPE_CHECKING

import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, format_option, pool_options
from orchestrator.spec.text import age_text

if TYPE_CHECKING:
    from orchestrator.monitor.status import ReplicaStatus

HEADER = ["REPLICA", "STATE", "VERSION", "UP", "RESTARTS", "LOAD", "CACHE (FIT)"]


@click.command()
@pool_options
@click.option(
    "--timeout", type=click.FloatRange(0.1, 3600), default=20, help="Seconds for each replica to answer."
)
@format_option()
def command(source: Source, timeout: float, output_format: str) -> None:
    """Show each replica's health, version, load and cache pool.

    Each replica is asked the known-answer question. Exits with 0 only if all are healthy. LOAD is requests
    running+waiting; CACHE is the pool in tokens, beside the estimate of `fit`.

    \b
    Example:
      m3deploy status prod.yaml --format json
    """
    from orchestrator.monitor.status import status

    with source.connected(strict=False).reading(partial=True) as cluster:
        found = status(cluster, timeout)
    where = found.endpoint
    if output_format == "json":
        output.print_json(
            {
                "healthy": found.healthy,
                "endpoint": where and where.url,
                "endpoint_node": where and where.only_on,
                "pools": [pool.as_json() for pool in found.pools],
                "replicas": [replica.as_json() for replica in found.replicas],
                "findings": [finding.as_json() for finding in found.findings],
            }
        )
    else:
        if len(found.pools) > 1:
            output.print_table(["POOL", *HEADER], ([it.pool, *_cells(it)] for it in found.replicas))
        else:
            output.print_table(HEADER, map(_cells, found.replicas))
        places = (
            {"Endpoint": where} if where else {f"Endpoint of {it.name}": it.endpoint for it in found.pools}
        )
        lines = [
            f"{label}: {it.url}" + (f" on {it.only_on}" if it.only_on else "")
            for label, it in places.items()
            if it
        ]
        click.echo("\n".join(["", *lines, ""]) if lines else "", nl=False)
        output.print_findings(found.findings)
    if not found.healthy:
        raise SystemExit(1)


def _cells(replica: "ReplicaStatus") -> list[str]:
    version = " ".join(filter(None, [replica.version, (replica.release or "")[:8]]))
    load = "" if replica.running is None else f"{replica.running}+{replica.waiting or 0}"
    cache = _cache(replica)
    restarts = "" if replica.restarts is None else str(replica.restarts)
    cells = [replica.name, replica.state, version, age_text(replica.uptime_seconds), restarts, load, cache]
    return [cell or "-" for cell in cells]


def _cache(replica: "ReplicaStatus") -> str:
    """What the engine logged, and what `fit` expected: in tokens, or for a hybrid cache in GiB."""
    if replica.estimated_kv_gib is not None:
        logged = "-" if replica.kv_gib is None else f"{replica.kv_gib:.1f} GiB"
        return f"{logged} ({replica.estimated_kv_gib:.1f} GiB)"
    expected = f" ({_tokens(replica.estimated_kv_tokens)})" if replica.estimated_kv_tokens else ""
    return _tokens(replica.kv_tokens) + expected


def _tokens(count: int | None) -> str:
    return "-" if count is None else f"{count / 1024:.0f}k"
