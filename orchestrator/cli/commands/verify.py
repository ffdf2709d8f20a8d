import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, format_option, pool_options
from orchestrator.cli.result import Result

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
def command(source: Source, replica: str | None, chosen: tuple[str, ...], long_tokens: int | None) -> Result:
    """Send each replica real requests, for all that the profile turns on.

    Chat, streaming, a tool call, reasoning, an image, a long prompt, and a request with no key. They go
    through the gateway if there is one. Exits with 1 if a check fails.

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
