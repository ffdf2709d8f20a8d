"""A change in progress: it holds the lock on every node, runs playbooks, and writes the history."""

import os
import secrets
import signal
import socket
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Protocol

from orchestrator.findings import Finding, Refusal
from orchestrator.monitor.namesakes import refuse_strangers
from orchestrator.node.ops import releases
from orchestrator.node.state import lock, record
from orchestrator.plan.fleet import Fleet
from orchestrator.profile import git
from orchestrator.remote.cluster import Cluster
from orchestrator.resolve.deployment import Deployment
from orchestrator.spec.deployment import Address
from orchestrator.spec.namesakes import is_deployed
from orchestrator.spec.record import KEEPING_RELEASE, Drain, HistoryEntry, Outcome, in_force, latest_drains

# A silent holder takes half a minute to lose the lock, and its last step may be stopping a server.
LOCK_SECONDS = 900


class Reporter(Protocol):
    def say(self, text: str) -> None:
        """Announce a step of the change."""

    def progress(self, host: str, text: str) -> None:
        """Show what a node is doing now."""

    def findings(self, findings: list[Finding]) -> None: ...


class Interrupted(Refusal):
    def __init__(self) -> None:
        fix = "Run the same command again: it goes on from here."
        super().__init__(
            Finding("interrupted", "stopped at a safe point, before the change was complete", fix)
        )


class Change:
    def __init__(self, cluster: Cluster, action: str, reporter: Reporter) -> None:
        from orchestrator.remote.playbooks import Playbooks

        self.cluster = cluster
        self.action = action
        self.reporter = reporter
        self.say = reporter.say
        self.progress = reporter.progress
        self.by = _operator()
        self.since = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        self._is_interrupted = False
        # What any refusal that ends this change has to repeat.
        self.remarks: list[Finding] = []
        # From `begin` on: the history up to this change's own entry, and the hosts that keep it.
        self._history: list[HistoryEntry] = []
        self._historians: list[str] = []
        self._members: dict[str, Address] = {}
        token = secrets.token_hex(16)
        acquire = lock.acquire.given(token, self.by, action, self.since)
        # Of two changes at once, the one that gets the first node gets them all.
        code_files = cluster.call(acquire, cluster.hosts[:1], LOCK_SECONDS)
        code_files |= cluster.call(acquire, cluster.hosts[1:], LOCK_SECONDS)
        records = cluster.call(record.read.given())
        # The listed node through which the others were found may be drained, and is then not read again.
        vouched_for = cluster.hosts if cluster.drained else cluster.listed
        refuse_strangers(cluster.deployment.name, records, vouched_for)
        self._drains = latest_drains(records.values(), cluster.drained)
        if in_force(self._drains).keys() & cluster.addresses.keys() != cluster.drained.keys():
            message = "a node was drained or resumed before the lock was taken"
            raise Refusal(Finding("stale-plan", message, "Run the command again."))
        self.playbooks = Playbooks(cluster, token, code_files)
        self.play = self.playbooks.run

    @property
    def deployment(self) -> Deployment:
        return self.cluster.deployment

    @property
    def hosts(self) -> list[str]:
        """Those that are listed and not excluded."""
        return [host for host in self.cluster.hosts if host in self.deployment.hosts]

    @property
    def has_begun(self) -> bool:
        return bool(self._history)

    def remark(self, finding: Finding) -> None:
        """Say something now, and again in the refusal that ends this change."""
        self.reporter.findings([finding])
        self.remarks.append(finding)

    def interrupt(self, *_: object) -> None:
        """A signal's handler. The first asks to stop at a safe point, and the second stops at once."""
        if self._is_interrupted:
            raise KeyboardInterrupt
        self._is_interrupted = True
        os.write(2, b"\nStopping at the next safe point. Press Ctrl-C again to stop now.\n")

    def stop_if_interrupted(self) -> None:
        if self._is_interrupted:
            raise Interrupted

    def begin(self, fleet: Fleet, release: str, summary: str, hosts: Collection[str]) -> None:
        """Write this change into these hosts' history as unfinished, before it touches anything."""
        entry = HistoryEntry(
            generation=fleet.generation + 1,
            release=release,
            action=self.action,
            outcome="unfinished",
            by=self.by,
            at=self.since,
            summary=summary,
            replaces=fleet.release,
        )
        loaded = self.cluster.loaded
        if self.action == "apply" and not loaded.bundled and (commit := git.checked_out(loaded.path)):
            entry["commit"] = commit
        self._history = [*fleet.history, entry]
        self._historians = sorted(hosts)
        by_age = sorted(fleet.records.values(), key=lambda own: -own["generation"])
        deployment_id = next(filter(None, (own["id"] for own in by_age)), secrets.token_hex(8))
        self._members = _members(self.cluster, fleet)
        self.cluster.call(releases.begin.given(deployment_id, self._history, self._members), self._historians)

    def note_drain(self, hosts: Collection[str], reason: str = "", is_over: bool = False) -> None:
        """Have `finish` write down that these hosts are drained, or are so no longer."""
        generation = self._history[-1]["generation"]
        drain = Drain(generation=generation, at=self.since, by=self.by, reason=reason, is_over=is_over)
        self._drains |= dict.fromkeys(hosts, drain)

    def finish(self, outcome: Outcome, gone: Collection[str] = ()) -> None:
        """Write down how it ended. The hosts that are `gone` are no longer members."""
        if outcome == "applied" and self.action not in KEEPING_RELEASE:
            # It has brought up to date, or given up, each drained node that it did not pass over.
            self.note_drain(self.cluster.drained.keys() & {*self.cluster.hosts, *gone}, is_over=True)
        entry: HistoryEntry = {**self._history[-1], "outcome": outcome}
        members = {host: address for host, address in self._members.items() if host not in gone}
        reached = entry["release"] if outcome == "applied" and self.action not in KEEPING_RELEASE else None
        call = releases.finish.given([*self._history[:-1], entry], members, reached, self._drains)
        self.cluster.call(call, [host for host in self._historians if host not in gone])


def _members(cluster: Cluster, fleet: Fleet) -> dict[str, Address]:
    """The hosts that the records are to name.

    A first change takes none that is unlisted and away. Only a `stage` named it, perhaps a namesake's.
    """
    if cluster.drained or any(map(is_deployed, fleet.records.values())):
        return dict(cluster.addresses)
    ours = {*cluster.listed, *cluster.hosts}
    return {host: address for host, address in cluster.addresses.items() if host in ours}


@contextmanager
def locked(cluster: Cluster, action: str, reporter: Reporter) -> Iterator[Change]:
    """Take the lock, and let the change handle Ctrl-C and SIGTERM."""
    change = Change(cluster, action, reporter)
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    earlier = {number: signal.signal(number, change.interrupt) for number in numbers}
    try:
        # Ansible loads while the nodes are checked.
        change.playbooks.start()
        yield change
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
        change.playbooks.close()


def _operator() -> str:
    """Who makes the change. In a pipeline, that is the person who set it off, not the runner's account."""
    names = ("GITHUB_ACTOR", "GITLAB_USER_LOGIN", "SUDO_USER", "USER", "LOGNAME")
    user = next(filter(None, map(os.environ.get, names)), f"uid-{os.getuid()}")
    return f"{user}@{socket.gethostname()}"
