"""A profile together with its nodes, for the commands that visit them."""

import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

import click

from orchestrator.findings import Finding, Refusal
from orchestrator.monitor.members import connect, host_names
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.remote.cluster import Cluster
from orchestrator.resolve.deployment import Deployment

if TYPE_CHECKING:
    from orchestrator.rollout.change import Change


class Site(NamedTuple):
    loaded: LoadedProfile
    deployment: Deployment
    excluded: tuple[str, ...]
    # If given, no other host is visited.
    only: Collection[str] | None = None

    @contextmanager
    def reading(self, partial: bool = False, for_playbooks: bool = False) -> Iterator[Cluster]:
        """Unless `partial`, a node that cannot be reached is an error."""
        excluded = host_names(self.excluded, "--exclude")
        with Cluster(self.loaded, self.deployment, for_playbooks, excluded) as cluster:
            connect(cluster, self.only)
            if cluster.unreachable and not partial:
                raise Refusal(*(cluster.unreachable[host] for host in sorted(cluster.unreachable)))
            yield cluster

    @contextmanager
    def changing(self, action: str, install: bool = True) -> "Iterator[Change]":
        """With `install`, the nodes get the release and the secrets that staging needs."""
        from orchestrator.cli.progress import Progress
        from orchestrator.rollout.apply import receive
        from orchestrator.rollout.change import locked

        with (
            self.reading(for_playbooks=True) as cluster,
            Progress() as progress,
            locked(cluster, action, progress) as change,
        ):
            if install:
                receive(change)
            yield change


def confirm(
    question: str, yes: bool, harmless: bool = False, effect: str = "changes what is running"
) -> None:
    """At a terminal, ask. Without one, only what is harmless goes ahead unasked."""
    if yes:
        return
    if sys.stdin.isatty():
        if not click.confirm(question, err=True):
            raise Refusal(Finding("declined", "nothing was changed", "Run it again when you are ready."))
    elif not harmless:
        message = f"this {effect}, and there is no terminal to ask at"
        raise Refusal(Finding("confirmation-needed", message, "Add --yes."))
