"""`verify`: what a profile promises, asked of every replica."""

from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from orchestrator import catalog
from orchestrator.engines.common import has_named_keys
from orchestrator.engines.task import proven_task
from orchestrator.findings import Finding, Refusal
from orchestrator.monitor.listeners import serving
from orchestrator.monitor.pairs import pairs_of
from orchestrator.monitor.site import Site
from orchestrator.node.ops.verify import CheckResult, VerifyScript, run
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.remote.cluster import Cluster
from orchestrator.resolve.deployment import Deployment
from orchestrator.spec.answers import questions
from orchestrator.spec.deployment import paired_pools, pool_names

REPLICAS_AT_ONCE = 32
# The long prompt takes the most: the list of models, two to count tokens, and itself.
MOST_REQUESTS_PER_CHECK = 4


class Verified(NamedTuple):
    checks: list[CheckResult]
    # Each with the reason.
    skipped: dict[str, str]


def verify(
    site: Site,
    replica: str | None,
    chosen: Collection[str],
    long_tokens: int | None,
    warn: Callable[[Iterable[Finding]], None],
) -> Verified:
    """Run the `chosen` checks, or else all that each pool turns on."""
    skipped, scripts = {}, {}
    for pool in site.loaded.pools:
        if site.pool in (None, pool.pool):
            skipped[pool.pool] = {} if chosen else left_out(pool)
            wanted = set(chosen or checks_of(pool)) - skipped[pool.pool].keys()
            checks = [check for check in checks_of(pool) if check in wanted]
            scripts[pool.pool] = _script(pool, site.deployment, checks, long_tokens)
    for check in chosen:
        if not any(check in each["checks"] for each in scripts.values()):
            message = f"this profile has nothing for the check {check} to try"
            raise Refusal(Finding("unsupported-task", message, "Leave out --check, to run all that apply."))
    with site.reading(partial=True) as cluster:
        warn(cluster.unreachable.values())
        return Verified(_ask_replicas(cluster, site.deployment, scripts, replica), not_checked(skipped))


def left_out(loaded: LoadedProfile) -> dict[str, str]:
    """The checks that this profile does not turn on, each with the reason."""
    settings, model = loaded.profile.serving, catalog.model(loaded)
    reasons = {
        "tool-call": not settings.tool_calls and "serving.tool_calls is off",
        "reasoning": not settings.reasoning and "serving.reasoning is off",
        "image": (settings.text_only and "serving.text_only is on")
        or (settings.max_images == 0 and "serving.max_images is 0")
        or (not settings.max_images and not (model and model.multimodal) and "the model is not known to see"),
        "key": not (settings.api_key or has_named_keys(loaded)) and "serving.api_key is not set",
    }
    return {check: reason for check, reason in reasons.items() if reason and check in checks_of(loaded)}


def checks_of(loaded: LoadedProfile) -> list[str]:
    """The checks that a pool's task has, the known answer first."""
    has_adapters = bool(loaded.profile.serving.adapters)
    return [check for check in proven_task(loaded).checks if check != "adapters" or has_adapters]


def not_checked(by_pool: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    """Each check that a pool leaves out, with the reason, and with the pools unless all do."""
    reasons = {check: reason for own in by_pool.values() for check, reason in own.items()}
    for check in reasons:
        pools = [pool for pool, own in by_pool.items() if check in own]
        reasons[check] += f" in {', '.join(pools)}" if len(pools) < len(by_pool) else ""
    return reasons


def _script(
    loaded: LoadedProfile, deployment: Deployment, checks: list[str], long_tokens: int | None
) -> VerifyScript:
    probe, model = deployment.spec["pools"][loaded.pool]["probe"], catalog.model(loaded)
    return VerifyScript(
        checks=checks,
        probe=probe,
        thinking=model.family.thinking.get("enabled") if model else None,
        long_tokens=long_tokens,
        timeout_seconds=probe["answer_timeout_seconds"],
    )


def _ask_replicas(
    cluster: Cluster, deployment: Deployment, scripts: Mapping[str, VerifyScript], only: str | None
) -> list[CheckResult]:
    """The gateways take turns, so that with enough replicas each of them is tried. `scripts` is by pool."""
    running = serving(cluster)
    first = running.engine(only)
    if deployment.spec["gateway"] and not running.gateways:
        raise Refusal(Finding("gateway-down", "no gateway is running", "Run `m3deploy apply`."))
    visited = {*cluster.hosts, *cluster.unreachable}
    expected = [
        replica["name"]
        for replica in deployment.spec["replicas"]
        if replica["pool"] in scripts and visited.issuperset(replica["hosts"])
    ]
    replicas = [first.listener["replica"]] if only else sorted({*expected, *running.engines})
    pools = pool_names(deployment.spec)
    # A request cannot be sent to one prefiller or decoder, so each pair is asked once, as a whole.
    with_roles = paired_pools(deployment.spec)
    paired = [name for name in replicas if name in running.engines and pools.get(name) in with_roles]

    def ask(turn: int, replica: str) -> list[CheckResult]:
        if replica not in running.engines:
            check = scripts[pools[replica]]["probe"].get("task", "chat")
            return [
                CheckResult(replica=replica, check=check, ok=False, seconds=0, detail="it is not running")
            ]
        # One that the profile no longer lists is asked as the pool in which it runs, or else as any.
        pool = pools.get(replica, running.engines[replica].listener["pool"])
        script = scripts.get(pool) or next(iter(scripts.values()))
        endpoints = running.gateways or [running.engines[replica]]
        host, listener = endpoints[turn % len(endpoints)]
        return cluster.one(host, run.given(listener, replica, script), _limit_seconds(script))

    alone = [name for name in replicas if name not in paired]
    with ThreadPoolExecutor(REPLICAS_AT_ONCE) as threads:
        results = [result for own in threads.map(ask, range(len(alone)), alone) for result in own]
    for pair in pairs_of(cluster, deployment.spec):
        if own := next((scripts[pools[name]] for name in paired if name in pair.replicas), None):
            # Each gateway has a router of its own.
            results += [
                each for gateway in pair.gateways for each in pair.ask(gateway, own, _limit_seconds(own))
            ]
    return results


def _limit_seconds(script: VerifyScript) -> float:
    requests = MOST_REQUESTS_PER_CHECK * len(script["checks"]) + len(questions(script["probe"]))
    return script["timeout_seconds"] * requests
