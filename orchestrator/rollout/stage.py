"""Staging from the laptop: put the nodes in a chain, start their jobs, and watch them."""

import secrets
import time
from typing import TYPE_CHECKING, NamedTuple

from orchestrator.findings import Finding, Refusal
from orchestrator.node.staging import claims, ops
from orchestrator.node.staging.chain import arrange
from orchestrator.node.staging.progress import JobStatus
from orchestrator.remote.cluster import finding
from orchestrator.resolve.deployment import Deployment
from orchestrator.spec.deployment import engine_pools
from orchestrator.spec.staging import Missing, is_complete
from orchestrator.spec.text import transfer_text

if TYPE_CHECKING:
    from orchestrator.rollout.change import Change

WATCH_SECONDS = 1
# Nodes that depend on a failed one get this long to say so too.
GRACE_SECONDS = 3


class Staged(NamedTuple):
    """What a node did."""

    host: str
    # Bytes by where they came from: hub, peers, disk, pack.
    received: dict[str, int]
    notes: list[str]


def stage(change: "Change", verify: bool = False, offline: bool = False) -> list[Staged]:
    """Stage the release; returns an entry for each node that had work. `offline`: ask no hub or registry."""
    hosts = change.hosts
    # Before looking, so that no `prune` elsewhere removes what is found to be there.
    change.cluster.call(claims.claim_all.given(), hosts)
    missing = change.cluster.call(ops.missing.given(), hosts)
    if not verify and all(map(is_complete, missing.values())):
        return []
    probe_hub = not offline and needs_hub(change.deployment, missing)
    statuses = _round(change, verify, offline, probe_hub)
    reports = [statuses]
    # A file that went bad on a peer's disk shows only when it is passed on.
    if not verify and any(status["suspects"] for status in statuses.values()):
        reports.append(_round(change, verify=True, offline=offline, probe_hub=probe_hub))
    staged: dict[str, Staged] = {}
    for host, status in (item for report in reports for item in report.items()):
        entry = staged.setdefault(host, Staged(host, {}, []))
        entry.notes.extend(status["notes"])
        for origin, size in status["received"].items():
            entry.received[origin] = entry.received.get(origin, 0) + size
    return [staged[host] for host in hosts if host in staged]


def needs_hub(deployment: Deployment, missing: dict[str, Missing]) -> bool:
    """Whether for some pool, no node has the weights to give."""
    by_pool = deployment.pool_hosts
    return any(
        all(missing[host]["hub"] for host in by_pool[pool] if host in missing)
        for pool in engine_pools(deployment.spec)
    )


def _round(change: "Change", verify: bool, offline: bool, probe_hub: bool) -> dict[str, JobStatus]:
    hosts = change.hosts
    # The password goes over SSH's standard input, since ansible-runner writes its variables to disk.
    offers = change.cluster.call(ops.offer.given(secrets.token_hex(), probe_hub), hosts)
    orders = arrange(offers, verify, offline)
    change.cluster.gather(ops.cancel.given(), [host for host in hosts if host not in orders])
    if not orders:
        return {}
    change.play({host: ops.begin.given(own, verify) for host, own in orders.items()})
    statuses, failures = _watch(change, list(orders))
    # Otherwise the others go on, and their jobs end by themselves.
    if not failures or all(status["state"] != "running" for status in statuses.values()):
        change.cluster.gather(ops.cancel.given(), list(statuses))
    if failures:
        raise Refusal(*failures, *_still_running(statuses))
    return {host: status for host, status in statuses.items() if verify or offers[host]["has_work"]}


def _watch(change: "Change", hosts: list[str]) -> tuple[dict[str, JobStatus], list[Finding]]:
    statuses: dict[str, JobStatus] = {}
    failures: list[Finding] = []
    deadline = None
    while hosts and (deadline is None or time.monotonic() < deadline):
        change.stop_if_interrupted()
        answers, lost = change.cluster.gather(ops.watch.given(WATCH_SECONDS), hosts)
        failures += lost
        for host in hosts:
            statuses.pop(host, None)
            if status := answers.get(host):
                statuses[host] = status
                change.progress(host, describe(status))
                failures += [finding(host, status["finding"])] if status["finding"] else []
        hosts = [host for host, status in answers.items() if not status or status["state"] == "running"]
        if failures and deadline is None:
            deadline = time.monotonic() + GRACE_SECONDS
    return statuses, failures


def _still_running(statuses: dict[str, JobStatus]) -> list[Finding]:
    fix = "The next `stage` or `apply` attaches to it; `destroy` ends it."
    return [
        Finding("staging-continues", "staging goes on in the background", fix, "note", node=host)
        for host, status in statuses.items()
        if status["state"] == "running"
    ]


def describe(status: JobStatus) -> str:
    if status["state"] != "running":
        return "staged" if status["state"] == "done" else "staging failed"
    words = transfer_text(
        status["doing"], status["done_bytes"], status["total_bytes"], status["bytes_per_second"]
    )
    return "; ".join(filter(None, [words, status["preparing"]])) or "staging"
