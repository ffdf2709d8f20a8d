import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, format_option, pool_options
from orchestrator.cli.result import Result
from orchestrator.spec.answers import TASKS

CHECKS = tuple(dict.fromkeys(check for task in TASKS.values() for check in task.checks))


@click.command()
@pool_options
@click.option("--replica", help="Ask only this replica.")
@click.option(
    "--check",
    "chosen",
    type=click.Choice(CHECKS),
    multiple=True,
    metavar="NAME",
    help=f"Run only this: {', '.join(CHECKS)}. Repeatable.",
)
@click.option(
    "--long-tokens",
    type=click.IntRange(min=1),
    help="The long prompt's length. Default: 32768, or what the context holds.",
)
@format_option()
def command(source: Source, replica: str | None, chosen: tuple[str, ...], long_tokens: int | None) -> Result:
    """Send each replica real requests, for all that the profile turns on.

    For chat: a known answer, streaming, a tool call, reasoning, an image, a long prompt, each adapter, and a
    request with no key. The other tasks have their own. They go through the gateway if there is one. Prefill
    and decode pools are asked together, and the cache has to move. Exits with 1 if a check fails.

    \b
    Example:
      m3deploy verify prod.yaml
    """
    from orchestrator.monitor.verify import verify

    verified = verify(source.connected(strict=False), replica, chosen, long_tokens, output.warn)
    rows = []
    for check in verified.checks:
        verdict, detail = "ok" if check["ok"] else "FAILED", " ".join(check["detail"].split())
        rows.append([check["replica"], check["check"], verdict, f"{check['seconds']:.1f} s", detail])
    failed = sum(not check["ok"] for check in verified.checks)
    text = [
        *output.table(["REPLICA", "CHECK", "RESULT", "TIME", "DETAIL"], rows),
        *(f"Not checked: {check}, since {reason}." for check, reason in verified.skipped.items()),
        f"{len(rows) - failed} passed, {failed} failed.",
    ]
    return Result(verified, text, ok=not failed)
