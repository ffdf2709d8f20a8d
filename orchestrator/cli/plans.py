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
    from orchestrator.monitor.endpoint import curl_line, endpoint

    document = plan.target.spec
    reached = [(host, server) for host, server in plan.target.servers() if host not in cluster.excluded]
    where, certificate = endpoint(cluster, document, reached), f"{plan.target.name}-ca.crt"
    curl = curl_line(cluster, where, certificate) if where else None
    if output_format == "json":
        summary = {"release": document["release"], "endpoint": where and where.url, "curl": curl}
        output.print_json({"ok": True, **views.as_json(plan.changes), **summary})
        return
    if where is None:
        return
    state = "is serving" if plan.swaps else "is up to date"
    place = f" on {where.only_on}. `m3deploy tunnel {reference}` brings it here" if where.only_on else ""
    click.echo(output.outline(f"\n{plan.target.name} {state}.\nEndpoint: {where.url}{place}\nTry it:"))
    if document["gateway"] and document["gateway"]["tls"] == "own-ca":
        click.echo(f"  m3deploy certificate {reference} > {certificate}")
    click.echo(f"  {curl}")
