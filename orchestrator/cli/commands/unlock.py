from typing import NamedTuple

import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, format_option, profile_options, yes_option
from orchestrator.cli.result import Result


class Unlocked(NamedTuple):
    changed: bool
    holders: list[str]


@click.command()
@profile_options
@yes_option
@format_option()
def command(source: Source, yes: bool) -> Result:
    """Break the lock of a change that hangs.

    This is seldom needed: the lock ends with its holder, within 30 s if the link was cut. The holder's
    next step is refused, and the next `apply` finishes its work.

    \b
    Example:
      m3deploy unlock prod.yaml
    """
    from orchestrator.rollout.unlock import unlock

    with source.connected(strict=False).reading(with_drained=True) as cluster:
        who = unlock(cluster, lambda question: output.confirm(question, yes))
    text = f"Took the lock from {', '.join(who)}." if who else "Nobody holds the lock."
    return Result(Unlocked(changed=bool(who), holders=who), [text])
