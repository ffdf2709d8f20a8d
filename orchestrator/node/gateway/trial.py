"""Proving that the cache moves from one prefiller to one decoder, through a router that no client uses."""

from __future__ import annotations

import json
from typing import NamedTuple

from orchestrator.node.gateway.client import guard_headers
from orchestrator.node.gateway.router import Router
from orchestrator.node.gateway.waiting import wait_for
from orchestrator.node.state import lock, stored
from orchestrator.node.system import web
from orchestrator.node.system.context import Node
from orchestrator.node.system.operations import operation
from orchestrator.spec import answers
from orchestrator.spec.deployment import Probe
from orchestrator.spec.findings import Fault, NodeFinding
from orchestrator.spec.gateway import Upstream
from orchestrator.spec.router import TRIAL_ROUTER, guard_url
from orchestrator.spec.series import total
from orchestrator.spec.transfer import COUNT_SECONDS, Transfer, uncached

JOIN_SECONDS = 60
# One of the two may be serving clients, whose transfers can fail for reasons of their own.
ATTEMPTS = 3
# SMG's count of the prefillers' answers that offered no cache.
NOT_OFFERED = "smg_pd_kv_transfer_failures_total"


class Counts(NamedTuple):
    moved: float
    failed: float
    not_offered: float


@operation
def prove(
    node: Node, release: str, pair: dict[str, Upstream], probe: Probe, transfer: Transfer
) -> NodeFinding | None:
    """Ask a prefiller and a decoder the known question together. Returns what went wrong, if anything."""
    router = Router(stored.at(node, release), TRIAL_ROUTER)
    with lock.step(node):
        router.route(pair)
    try:
        Trial(router, pair, probe, transfer).run()
    except Fault as fault:
        return fault.finding
    return None


@operation
def end(node: Node, release: str) -> None:
    """Have the trial router forget its replicas, whose addresses the next engines will have."""
    with lock.step(node):
        Router(stored.at(node, release), TRIAL_ROUTER).route({})


class Trial:
    def __init__(self, router: Router, pair: dict[str, Upstream], probe: Probe, transfer: Transfer) -> None:
        self.router, self.probe, self.transfer = router, probe, transfer
        self.guards = {upstream["worker"]["role"]: guard_url(upstream) for upstream in pair.values()}
        names = {upstream["worker"]["role"]: name for name, upstream in pair.items()}
        self.prefiller, self.decoder = f"the prefiller {names['prefill']}", f"the decoder {names['decode']}"

    def run(self) -> None:
        wanted = set(self.guards.values())
        if not wait_for(lambda: self.router.in_use() == wanted, JOIN_SECONDS):
            missing = " and ".join(sorted(wanted - self.router.in_use()))
            message = f"the router on {self.router.node.host['host']} does not reach {missing}"
            fix = (
                "Open that port between the two, or give the node a fabric_address that the gateway reaches."
            )
            raise Fault("gateway-unreachable", message, fix)
        for _ in range(ATTEMPTS):
            if not (cause := self._attempt()):
                return
        message = f"{self.decoder} answers correctly, but without the cache of {self.prefiller}: {cause}"
        fix = (
            "Compare the connector in the two engines' logs. A flag, a variable or the image has changed it."
        )
        raise Fault("cache-not-moved", message, fix)

    def _attempt(self) -> str | None:
        """Ask once. Returns the sign that the decoder computed the prompt itself, if there is one."""
        before = self._counts()
        self._check_answer()
        has_moved = wait_for(lambda: self._counts().moved > before.moved, COUNT_SECONDS)
        after, counters = self._counts(), self.transfer["counters"]
        if after.not_offered > before.not_offered:
            return "the prefiller offered none, so the decoder computes every prompt again"
        # A decoder that cannot answer alone has shown by its answer that this transfer did not fail.
        if after.failed > before.failed and self.transfer["answers_alone"]:
            return "the transfer failed, so the decoder computes every prompt again"
        if not has_moved:
            return f"{counters['moved']} did not rise, so the decoder computes every prompt again"
        return None

    def _check_answer(self) -> None:
        task = answers.task_of(self.probe)
        request = uncached(self.probe["request"])
        reply = self.router.request(task.path, request, self.probe["answer_timeout_seconds"])
        try:
            complaint = task.complaint(request, json.loads(reply.text), self.probe["expect"])
        except answers.MALFORMED:
            status = f"HTTP {reply.status}" if reply.status else "no reply"
            message = (
                f"the cache does not get from {self.prefiller} to {self.decoder}, so requests would fail and"
                f" streams could end empty. The known-answer request got {status}: {reply.text[:300]}"
            )
            fix = "Read both engines' logs. They need equal settings, and open ports between their nodes."
            raise Fault("transfer-failed", message, fix) from None
        if complaint:
            message = f"from the cache of {self.prefiller}, {self.decoder} answers wrongly: {complaint}"
            raise Fault(
                "wrong-answer", message, "Check that both load the same weights, with the same cache type."
            )

    def _counts(self) -> Counts:
        counters = self.transfer["counters"]
        metrics = {role: self._metrics(f"{url}/metrics") for role, url in self.guards.items()}
        return Counts(
            moved=total(counters["moved"], metrics[counters["moved_on"]]),
            failed=sum(
                total(selector, lines) for lines in metrics.values() for selector in counters["failed"]
            ),
            not_offered=total(NOT_OFFERED, self._metrics(self.router.metrics_url)),
        )

    def _metrics(self, url: str) -> list[str]:
        reply = web.request(url, headers=guard_headers(self.router.node), timeout_seconds=30)
        if reply.status != 200:
            message = f"the transfer's counters cannot be read from {url}: {reply.text[:200]}"
            raise Fault("no-answer", message, "Read the server's log with `m3deploy logs`.")
        return reply.text.splitlines()
