"""Asking a prefill and a decode pool as one, since each engine's own answer says nothing of the transfer."""

import secrets
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from orchestrator.findings import Finding, Severity
from orchestrator.monitor.listeners import HostListener, Listeners, serving
from orchestrator.monitor.recent import is_busy
from orchestrator.monitor.samples import metric_name, total
from orchestrator.node.ops import readings, verify
from orchestrator.node.ops.verify import CheckResult, VerifyScript
from orchestrator.plan.fleet import Fleet
from orchestrator.remote.cluster import Cluster
from orchestrator.spec.deployment import DeploymentSpec, PoolSpec

# An engine may count a transfer a moment after it has answered.
COUNT_SECONDS = 5


class Pair(NamedTuple):
    """The prefill and decode pools of one model, and their running engines."""

    pools: dict[str, PoolSpec]
    # By role.
    engines: dict[str, list[HostListener]]

    @property
    def name(self) -> str:
        return "+".join(sorted(self.pools, key=lambda pool: self.pools[pool]["role"] == "decode"))

    @property
    def decode_pool(self) -> str:
        return next(name for name, pool in self.pools.items() if pool["role"] == "decode")

    @property
    def way_in(self) -> str:
        """The replica whose place at a gateway leads to the router."""
        return self.engines["decode"][0].listener["replica"]


def is_paired(document: DeploymentSpec, pool: str | None) -> bool:
    return pool in document["pools"] and "transfer" in document["pools"][pool]


def running_pairs(document: DeploymentSpec, running: Listeners) -> list[Pair]:
    """The pairs that have a running engine of each role."""
    pairs: dict[str, Pair] = defaultdict(lambda: Pair({}, defaultdict(list)))
    for engine in running.engines.values():
        pool = document["pools"].get(engine.listener["pool"])
        if pool and "transfer" in pool:
            pair = pairs[pool["probe"]["model_name"]]
            pair.pools[engine.listener["pool"]] = pool
            pair.engines[pool["role"]].append(engine)
    return [pair for pair in pairs.values() if len(pair.engines) == 2]


def ask(
    cluster: Cluster, pair: Pair, gateway: HostListener, script: VerifyScript, limit_seconds: float
) -> list[CheckResult]:
    """Run the checks through a gateway. After the last comes one more: that a cache has moved meanwhile."""
    before, probe = _moved(cluster, pair), script["probe"]
    script = {
        **script,
        "answerers": [each.listener["replica"] for side in pair.engines.values() for each in side],
    }
    if contexts := [
        limit for pool in pair.pools.values() if (limit := pool["settings"].get("serving.max_context"))
    ]:
        script["context"] = min(contexts)
    # With a salt of its own, no prompt is found in a decoder's prefix cache.
    script["probe"] = {**probe, "request": {**probe["request"], "cache_salt": secrets.token_hex()}}
    results = cluster.one(
        gateway.host, verify.run.given(gateway.listener, pair.way_in, script), limit_seconds
    )
    results = [result | {"replica": pair.name} for result in results]
    if not any(result["ok"] for result in results if result["check"] != "key"):
        return results
    began = time.monotonic()
    while not (has_moved := _has_moved(cluster, pair, before)) and time.monotonic() < began + COUNT_SECONDS:
        time.sleep(0.5)
    detail = "the cache moved" if has_moved else "no cache moved, so the decoder computed the prompt itself"
    seconds = round(time.monotonic() - began, 2)
    return [
        *results,
        CheckResult(replica=pair.name, check="transfer", ok=has_moved, seconds=seconds, detail=detail),
    ]


def _has_moved(cluster: Cluster, pair: Pair, before: Mapping[tuple[str, str], float]) -> bool:
    return any(count > before.get(engine, count) for engine, count in _moved(cluster, pair).items())


def _moved(cluster: Cluster, pair: Pair) -> dict[tuple[str, str], float]:
    """Each engine's count of what has been transferred."""
    counters = pair.pools[pair.decode_pool]["transfer"]["counters"]
    wanted: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for host, listener in pair.engines[counters["moved_on"]]:
        wanted[host][listener["server"]] = [metric_name(counters["moved"])]
    replies, _ = cluster.gather({host: readings.metrics.given(own, 0, False) for host, own in wanted.items()})
    return {
        (host, name): total(counters["moved"], read["later"])
        for host, own in replies.items()
        for name, read in own.items()
    }


def pair_problems(
    cluster: Cluster, fleet: Fleet, document: DeploymentSpec, timeout: float
) -> Iterator[tuple[Pair, Finding]]:
    """For `status`: what goes wrong as each gateway asks each pair. Not while a change moves their routes."""
    if (
        fleet.holder
        or not fleet.serving
        or not any("transfer" in pool for pool in document["pools"].values())
    ):
        return
    running = serving(cluster, any_pool=True)
    engines = {name: engine for name, engine in running.engines.items() if name in fleet.serving}
    for pair in running_pairs(document, running._replace(engines=engines)):
        if cluster.pool not in (None, *pair.pools):
            continue
        probe = pair.pools[pair.decode_pool]["probe"]
        checks = [probe.get("task", "chat")]
        script = VerifyScript(
            checks=checks, probe=probe, thinking=None, long_tokens=None, timeout_seconds=timeout
        )
        has_load = any(is_busy(fleet, replica) for pool in pair.pools for replica in fleet.in_pool(pool))
        for gateway in running.gateways:
            for result in ask(cluster, pair, gateway, script, timeout + 30):
                if not result["ok"]:
                    yield pair, _problem(pair, result, has_load)._replace(node=gateway.host)


def _problem(pair: Pair, failed: CheckResult, has_load: bool) -> Finding:
    fix = "Read both roles' `m3deploy logs`. `m3deploy restart` starts them anew, and proves the transfer."
    if failed["check"] == "transfer":
        message = f"{pair.name} answers, but no cache moves: the decoders compute every prompt themselves"
        return Finding("cache-not-moved", message, fix)
    # Under load, one more request may time out or find no room.
    severity: Severity = "warning" if has_load else "error"
    return Finding("transfer-failed", f"{pair.name} fails as a pair: {failed['detail']}", fix, severity)
