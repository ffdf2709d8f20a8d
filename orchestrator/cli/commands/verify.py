import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, format_option, pool_options

CHECKS = ("chat", "streaming", "tool-call", "reasoning", "image", "long-prompt", "key")


@click.command()
@pool_options
@click.option("--replica", help="Ask only this replica.")
@click.option(
    "--check", "chosen", type=click.Choice(CHECKS), multiple=True, help="Run only this. Repeatable."
)
@click.option(
    "--long-tokens",
    type=click.IntRange(min=1),
    help="The long prompt's length. Default: 32768, or what the context holds.",
)
@format_option()
def command(
    source: Source, replica: str | None, chosen: tuple[str, ...], long_tokens: int | None, output_format: str
) -> None:
    """Send each replica real requests, for all that the profile turns on.

    Chat, streaming, a tool call, reasoning, an image, a long prompt, and a request with no key. They go
    through the gateway if there is one. Exits with 1 if a check fails.

    \b
    Example:
      m3deploy verify prod.yaml
    """
    from orchestrator.monitor import verify

    site = source.connected(strict=False)
    left_out = {pool.pool: {} if chosen else verify.left_out(pool) for pool in source.chosen(site.loaded)}
    scripts = {}
    for pool in source.chosen(site.loaded):
        checks = [
            check for check in CHECKS if check in (chosen or CHECKS) and check not in left_out[pool.pool]
        ]
        scripts[pool.pool] = verify.script(pool, site.deployment, checks, long_tokens)
    skipped = verify.not_checked(left_out)
    with site.reading(partial=True) as cluster:
        output.print_findings(cluster.unreachable.values(), err=True)
        results = verify.verify(cluster, site.deployment, scripts, replica)
    failed = sum(not result["ok"] for result in results)
    if output_format == "json":
        output.print_json({"ok": not failed, "checks": results, "skipped": skipped})
    else:
        rows = [
            [
                result["replica"],
                result["check"],
                "ok" if result["ok"] else "FAILED",
                f"{result['seconds']:.1f} s",
                result["detail"],
            ]
            for result in results
        ]
        header = ["REPLICA", "CHECK", "RESULT", "TIME", "DETAIL"]
        output.print_table(header, [[" ".join(cell.split()) for cell in row] for row in rows])
        for check, reason in skipped.items():
            click.echo(f"Not checked: {check}, since {reason}.")
        click.echo(f"{len(results) - failed} passed, {failed} failed.")
    if failed:
        raise SystemExit(1)
