"""How a change ends: with a last look at every replica, or with a true account of what now runs."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from orchestrator.findings import Finding, Refusal
from orchestrator.monitor.survey import examine
from orchestrator.plan.fleet import Fleet
from orchestrator.plan.names import listed, ranges
from orchestrator.plan.replicas import Replica
from orchestrator.remote.cluster import Cluster, finding
from orchestrator.rollout.change import Change, Interrupted, Reporter
from orchestrator.rollout.keys import Secrets
from orchestrator.rollout.roller import Roller
from orchestrator.rollout.way_back import WayBack

LOADING_POLL_SECONDS = 2
_SEE_STATUS = "See `m3deploy status`. Mend the cause, then run `m3deploy apply` or `m3deploy rollback`."


class RolloutFailure(Refusal):
    """A failed change, after the way back. `now` is the look by which that was judged."""

    def __init__(self, now: Fleet, *findings: Finding) -> None:
        super().__init__(*findings)
        self.now = now


@contextmanager
def put_back_on_failure(roller: Roller, keys: Secrets | None) -> Iterator[None]:
    """Undo a change that fails inside this block, write that into the history, and say how it went."""
    change = roller.change
    try:
        yield
    except Interrupted:
        raise
    except Refusal as failure:
        change.reporter.findings(failure.findings)
        obstacles = _put_back_secrets(change, keys, roller.before) if keys else []
        obstacles += WayBack(roller).go()
        now = examine(change.cluster)
        is_undone = not obstacles and _is_undone(roller, now)
        # A node that cannot write this must not hide why the change failed.
        with suppress(Refusal):
            change.finish("rolled back" if is_undone and roller.before.running else "failed")
        findings = [*failure.findings, *obstacles, *now.lost, _verdict(roller, is_undone)]
        raise RolloutFailure(now, *dict.fromkeys(findings)) from None


def _is_undone(roller: Roller, now: Fleet) -> bool:
    """Whether all that the rollout stopped is back, and answers."""
    lost_for_good = any(swap.strays or (cost and not swap.fallback) for swap, cost in roller.begun)
    earlier = [replica for swap, _ in roller.begun for replica in swap.fallback]
    return not (now.lost or lost_for_good or now.setbacks(earlier))


def _verdict(roller: Roller, is_undone: bool) -> Finding:
    if not is_undone:
        return Finding("rollout-failed", "the change failed, and not everything was put back", _SEE_STATUS)
    had_previous = any(begun.swap.fallback for begun in roller.begun)
    ending = "the previous version is back, and has answered correctly" if had_previous else "it was undone"
    fix = "Mend the cause above, and run it again."
    return Finding("rollout-failed", f"the change failed, and {ending}", fix)


def _put_back_secrets(change: Change, keys: Secrets, before: Fleet) -> list[Finding]:
    if not keys.replaced:
        return []
    message = f"the new value of {listed(keys.replaced)} is withdrawn, and the old one is in force again"
    fix = "To revoke a key at once, apply it together with the profile that last worked."
    # Said first, so that a kill cannot leave an old key in force unannounced.
    change.remark(Finding("secret-put-back", message, fix, "warning"))
    return keys.put_back(before)


@contextmanager
def saying_what_runs(change: Change) -> Iterator[None]:
    """Add what now runs to any refusal that ends a change which has begun."""
    try:
        yield
    except Refusal as refusal:
        findings = [*change.remarks, *refusal.findings]
        if change.has_begun:
            now = refusal.now if isinstance(refusal, RolloutFailure) else examine(change.cluster)
            findings.append(what_runs(now))
        raise Refusal(*findings) from None


def what_runs(now: Fleet) -> Finding:
    """The note that says which replicas serve, and of which release."""
    serving: dict[str, list[str]] = defaultdict(list)
    for name in now.serving:
        serving[now.running[name].head.release].append(name)
    parts = [f"serving release {release[:8]}: {listed(names)}" for release, names in sorted(serving.items())]
    parts = parts or ["serving: nothing that was reached" if now.lost else "serving: nothing"]
    if others := [name for name in now.running if name not in now.serving]:
        parts.append(f"not serving: {listed(others)}")
    if hosts := now.hosts_with_strays:
        parts.append(f"running without a record: servers on {listed(ranges(hosts))}")
    if now.lost:
        parts.append(f"not reached: {listed(ranges(lost.node for lost in now.lost if lost.node))}")
    return Finding("now-running", "; ".join(parts), "", "note")


def require_serving(
    cluster: Cluster, desired: Mapping[str, Replica], reporter: Reporter, now: Fleet | None = None
) -> None:
    """The final check: every desired replica runs as it should, and answers. One that loads is waited for."""
    now = now or examine(cluster)
    pools = cluster.deployment.spec["pools"].values()
    deadline = time.monotonic() + max(pool["probe"]["start_timeout_seconds"] for pool in pools)
    while (loading := _loading(desired, now)) and time.monotonic() < deadline:
        for replica in loading:
            reporter.progress(replica.head.host, f"waiting for {replica.name} to load")
        time.sleep(LOADING_POLL_SECONDS)
        now = examine(cluster)
    faults = [fault for replica in desired.values() for fault in _faults(replica, now)]
    if now.lost or faults:
        raise Refusal(*now.lost, *faults, what_runs(now))


def _loading(desired: Mapping[str, Replica], now: Fleet) -> list[Replica]:
    running = [now.running[name] for name in desired if name in now.running]
    return [replica for replica in running if now.is_loading(replica) and now.is_sound(replica)]


def _faults(replica: Replica, now: Fleet) -> Iterator[Finding]:
    if any(lost.node in replica.hosts for lost in now.lost):
        return
    if why := _why_not_serving(replica, now):
        yield Finding("not-serving", f"{replica.name} {why}", "Run `m3deploy apply`, which mends it.")
    elif (health := now.seen(replica)[0]["health"]) and (certificate := health["certificate"]):
        yield from [finding(replica.head.host, certificate)] if certificate["severity"] == "error" else []


def _why_not_serving(replica: Replica, now: Fleet) -> str | None:
    running = now.running.get(replica.name)
    if running is None or not running.same_as(replica):
        return "does not run as this release has it"
    if drift := [what for seen in now.seen(running) for what in seen["drift"]]:
        return f"is not as it was started: {drift[0]}"
    if now.has_stale_secrets(running):
        return "runs with an old value of a secret"
    if problem := now.problem(running):
        return f"fails its question: {problem['message']}"
    if not now.answers(running):
        return "does not answer"
    if now.upstream(running) and not all(replica.name in routes for routes in now.routes.values()):
        return "answers, but is out of a gateway"
    return None
