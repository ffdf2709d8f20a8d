"""Asking a prefill and a decode pool as one, since each engine's own answer says nothing of the transfer."""

from collections import defaultdict
from collections.abc import Iterator

from orchestrator.findings import Finding
from orchestrator.monitor.listeners import HostListener, serving
from orchestrator.monitor.recent import is_busy
from orchestrator.node.gateway.waiting import wait_for
from orchestrator.node.ops import readings, verify
from orchestrator.node.ops.verify import CheckResult, VerifyScript
from orchestrator.plan.fleet import Fleet
from orchestrator.remote.cluster import Cluster
from orchestrator.spec.deployment import DeploymentSpec, PoolSpec, paired_pools
from orchestrator.spec.series import metric_name, total
from orchestrator.spec.transfer import COUNT_SECONDS, uncached

TRANSFER = "transfer"


class Pair:
    """The prefill and decode pools of one model, and what runs of them."""

    def __init__(self, cluster: Cluster, document: DeploymentSpec, pools: dict[str, PoolSpec]) -> None:
        self.cluster, self.pools = cluster, pools
        self.name = "+".join(sorted(pools, key=lambda pool: pools[pool]["role"] == "decode"))
        self.replicas = [replica["name"] for replica in document["replicas"] if replica["pool"] in pools]
        self.decode = next(pool for pool in pools.values() if pool["role"] == "decode")
        self.gateways, running = serving(cluster, any_pool=True)
        self.engines: dict[str, list[HostListener]] = {"decode": [], "prefill": []}
        for engine in running.values():
            if pool := pools.get(engine.listener["pool"]):
                self.engines[pool["role"]].append(engine)

    def ask(self, gateway: HostListener, script: VerifyScript, limit_seconds: float) -> list[CheckResult]:
        """Run the checks through a gateway, and then one more: that a cache has moved meanwhile."""
        if not all(self.engines.values()):
            return [self._transfer(False, "one of the two roles is not running")]
        before = self._moved()
        # Any decoder's place at the gateway leads to the router.
        call = verify.run.given(
            gateway.listener, self.engines["decode"][0].listener["replica"], self._for_the_pair(script)
        )
        results = [
            each | {"replica": self.name} for each in self.cluster.one(gateway.host, call, limit_seconds)
        ]
        if not any(result["ok"] for result in results if result["check"] != "key"):
            return results

        def has_moved() -> bool:
            return any(count > before.get(engine, count) for engine, count in self._moved().items())

        if wait_for(has_moved, COUNT_SECONDS, poll_seconds=0.5):
            return [*results, self._transfer(True, "the cache moved")]
        return [*results, self._transfer(False, "no cache moved: the decoder computed the prompt itself")]

    def _for_the_pair(self, script: VerifyScript) -> VerifyScript:
        """A script that any of the pair's replicas may answer, within the context that both roles have."""
        contexts = (pool["settings"].get("serving.max_context") for pool in self.pools.values())
        context = min(filter(None, contexts), default=0)
        return {
            **script,
            "probe": {**script["probe"], "request": uncached(script["probe"]["request"])},
            "answerers": self.replicas,
            "context": context,
        }

    def _transfer(self, ok: bool, detail: str) -> CheckResult:
        return CheckResult(replica=self.name, check=TRANSFER, ok=ok, seconds=0, detail=detail)

    def _moved(self) -> dict[tuple[str, str], float]:
        """Each engine's count of what has been transferred."""
        counters = self.decode["transfer"]["counters"]
        wanted: dict[str, dict[str, list[str]]] = defaultdict(dict)
        for host, listener in self.engines[counters["moved_on"]]:
            wanted[host][listener["server"]] = [metric_name(counters["moved"])]
        calls = {host: readings.metrics.given(own, 0, False) for host, own in wanted.items()}
        return {
            (host, server): total(counters["moved"], read["later"])
            for host, own in self.cluster.gather(calls)[0].items()
            for server, read in own.items()
        }


def pairs_of(cluster: Cluster, document: DeploymentSpec) -> list[Pair]:
    """A deployment's pairs. With --pool, only that pool's."""
    by_model: dict[str, dict[str, PoolSpec]] = defaultdict(dict)
    for name, pool in paired_pools(document).items():
        by_model[pool["probe"]["model_name"]][name] = pool
    return [Pair(cluster, document, pools) for pools in by_model.values() if cluster.pool in (None, *pools)]


def pair_problems(
    cluster: Cluster, fleet: Fleet, document: DeploymentSpec, timeout: float
) -> Iterator[tuple[Pair, Finding]]:
    """For `status`: what goes wrong as each gateway asks each pair. Not while a change moves their routes."""
    if fleet.holder or not fleet.serving:
        return
    for pair in pairs_of(cluster, document):
        roles = [{engine.listener["replica"] for engine in own} for own in pair.engines.values()]
        if any(replicas.isdisjoint(fleet.serving) for replicas in roles):
            continue  # a role that is down has findings of its own
        probe = pair.decode["probe"]
        script = VerifyScript(
            checks=[probe.get("task", "chat")],
            probe=probe,
            thinking=None,
            long_tokens=None,
            timeout_seconds=timeout,
        )
        has_load = any(is_busy(fleet, replica) for pool in pair.pools for replica in fleet.in_pool(pool))
        for gateway in pair.gateways:
            for result in pair.ask(gateway, script, timeout + 30):
                if not result["ok"]:
                    yield pair, _problem(result, has_load)._replace(node=gateway.host)


def _problem(failed: CheckResult, has_load: bool) -> Finding:
    fix = "Read both roles' `m3deploy logs`. `m3deploy restart` starts them anew, and proves the transfer."
    if failed["check"] == TRANSFER:
        return Finding("cache-not-moved", f"{failed['replica']} answers, but {failed['detail']}", fix)
    message = f"{failed['replica']} fails as a pair: {failed['detail']}"
    # Under load, one more request may time out or find no room.
    return Finding("transfer-failed", message, fix, "warning" if has_load else "error")
