"""Showing a live plan, and what came of it."""

import click

from orchestrator.cli import output
from orchestrator.cli.site import confirm
from orchestrator.plan import views
from orchestrator.plan.live import Plan
from orchestrator.plan.names import listed, ranges
from orchestrator.remote.cluster import Cluster


def show(plan: Plan, output_format: str, err: bool = False) -> None:
    if output_format == "json" and not err:
        output.print_json({"ok": True, **views.as_json(plan.changes)})
    elif output_format == "markdown":
        click.echo(views.markdown(plan.changes), err=err)
    else:
        click.echo(output.outline(views.text(plan.changes)), err=err)


def confirm_plan(plan: Plan, question: str, yes: bool, harmless: bool = False) -> None:
    """Ask about a plan. The question itself names the nodes that lose the deployment."""
    if not plan.leaving:
        confirm(f"{question}?", yes, harmless)
        return
    what = f"{plan.target.name} from {listed(ranges(plan.leaving))}"
    confirm(f"{question}, and remove {what}?", yes, effect=f"removes {what}")


def conclude(cluster: Cluster, plan: Plan, output_format: str, reference: str) -> None:
    from orchestrator.monitor.endpoint import curl_line, endpoints, shared

    document, certificate = plan.target.spec, f"{plan.target.name}-ca.crt"
    reached = [(host, server) for host, server in plan.target.servers() if host not in cluster.excluded]
    by_pool = endpoints(cluster, document, reached)
    curls = {pool: curl_line(cluster, pool, where, certificate) for pool, where in by_pool.items() if where}
    common = shared(by_pool)
    if output_format == "json":
        result = views.as_json(plan.changes)
        for pool in result.get("pools", []):
            where = by_pool[pool["name"]]
            pool.update(endpoint=where and where.url, curl=curls.get(pool["name"]))
        curl = next(iter(curls.values())) if common else None
        summary = {"release": document["release"], "endpoint": common and common.url, "curl": curl}
        output.print_json({"ok": True, **result, **summary})
        return
    if curls:
        click.echo(f"\n{plan.target.name} {'is serving' if plan.swaps else 'is up to date'}.")
    for pool in list(curls)[: 1 if common else None]:
        where = by_pool[pool]
        assert where
        label, option = ("Endpoint", "") if common else (f"Endpoint of {pool}", f" --pool {pool}")
        tunnel = f" on {where.only_on}. `m3deploy tunnel {reference}{option}` brings it here"
        click.echo(output.outline(f"{label}: {where.url}{tunnel if where.only_on else ''}\nTry it:"))
        if document["gateway"] and document["gateway"]["tls"] == "own-ca":
            click.echo(f"  m3deploy certificate {reference} > {certificate}")
        click.echo(f"  {curls[pool]}")
