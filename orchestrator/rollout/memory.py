"""The wait between stop and start, until the devices' memory is back."""

import time
from collections.abc import Sequence

from orchestrator.findings import Finding
from orchestrator.node.ops import memory
from orchestrator.plan.replicas import Replica, releases_by_host
from orchestrator.rollout.change import Change

# A node runs the vendor's tool twice in a call, and limits each run itself.
CALL_SECONDS = 2500


def wait_for_memory(change: Change, replicas: Sequence[Replica]) -> list[Finding]:
    """Wait until the devices of these replicas are free. Returns a finding for each node that gave up."""
    waiting = releases_by_host(replica.core for replica in replicas if not replica.is_gateway)
    began = time.monotonic()
    failures = []
    while waiting:
        elapsed = time.monotonic() - began
        calls = {host: memory.awaited.given(servers, elapsed) for host, servers in waiting.items()}
        awaited, failed = change.cluster.gather(calls, timeout_seconds=CALL_SECONDS)
        failures += failed
        waiting = {host: waiting[host] for host, text in awaited.items() if text}
        for host in waiting:
            change.progress(host, f"waiting for device memory, {elapsed:.0f} s: {awaited[host]}")
    return failures
