"""The names that a deployment serves, and each pool's share of their requests."""

from collections import Counter
from collections.abc import Iterator, Mapping

from orchestrator import engines
from orchestrator.findings import Finding
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.resolve.deployment import Deployment
from orchestrator.spec.answers import served_names
from orchestrator.spec.deployment import PoolSpec, Route, pool_names
from orchestrator.spec.gateway import FallbackSpec
from orchestrator.spec.text import counted

# A warning is given once a pool's share of the requests is this many times its share of the devices.
OVERLOAD_FACTOR = 2


def routable(loaded: LoadedProfile, spec: PoolSpec) -> PoolSpec:
    """A pool's spec with what its route needs. What is not set is left out, and so makes no new release."""
    spec = spec.copy()
    if loaded.profile.share is not None:
        spec["share"] = loaded.profile.share
    if aliases := sorted({*loaded.profile.serving.aliases, *_aliases_in_args(loaded)}):
        spec["aliases"] = aliases
    return spec


def _aliases_in_args(loaded: LoadedProfile) -> list[str]:
    names = loaded.profile.engine.args.get("served-model-name")
    return list(map(str, names[1:])) if isinstance(names, list) else []


def routes_of(pools: Mapping[str, PoolSpec]) -> list[Route]:
    """A route for each model and adapter. Pools with one served name serve it together."""
    routes: dict[str, Route] = {}
    for name, pool in sorted(pools.items()):
        model, *adapters = served_names(pool["probe"])
        for served in model, *adapters:
            routes.setdefault(served, Route(model_name=served, shares={}))["shares"][name] = pool.get("share")
        for adapter in adapters:
            routes[adapter]["adapter_of"] = model
        if "aliases" in pool:
            routes[model]["aliases"] = pool["aliases"]
    return [routes[name] for name in sorted(routes)]


def conflicts(pools: Mapping[str, PoolSpec], fallback: FallbackSpec | None) -> Iterator[tuple[str, str, str]]:
    """Why a gateway could not route to these pools: each time the profile's key, the cause and the fix."""
    meanings: dict[str, set[tuple[str, str]]] = {}
    for pool in pools.values():
        model, *adapters = served_names(pool["probe"])
        own = [(model, "a model"), *((name, "an adapter") for name in adapters)]
        for name, kind in [*own, *((alias, "an alias") for alias in pool.get("aliases", []))]:
            meanings.setdefault(name, set()).add((kind, model))
    for name, found in meanings.items():
        if len(found) > 1:
            uses = " and ".join(
                kind if model == name else f"{kind} of {model}" for kind, model in sorted(found)
            )
            yield "pools", f"{name} is the name of {uses}", "Give each its own name."
    routes = routes_of(pools)
    for route in routes:
        alias_lists = {tuple(pools[pool].get("aliases", [])) for pool in route["shares"]}
        if "adapter_of" not in route and len(alias_lists) > 1:
            message = f"the pools that serve {route['model_name']} have different aliases"
            yield "pools", message, f"Give {' and '.join(route['shares'])} the same serving.aliases."
    if fallback and "models" not in fallback and len(routes) > 1:
        names = ", ".join(route["model_name"] for route in routes)
        message = f"the gateway serves {names}, and its fallback does not say whose requests may leave"
        yield "gateway.fallback", message, "List those in gateway.fallback.models."


def problems(
    loaded: LoadedProfile, pools: Mapping[str, PoolSpec], fallback: FallbackSpec | None
) -> list[Finding]:
    """What keeps a profile's requests from being routed as it says."""
    routes = routes_of(pools)
    found = [finding for pool in loaded.pools for finding in _pool_problems(pool, routes)]
    if loaded.profile.gateway:
        found += [loaded.finding("route-conflict", *conflict) for conflict in conflicts(pools, fallback)]
    served = [route["model_name"] for route in routes]
    for name in fallback.get("models", []) if fallback else []:
        if name not in served:
            message = f"no pool serves {name}"
            fix = f"Choose among {', '.join(served)}. Aliases follow their model."
            found.append(loaded.finding("invalid-value", "gateway.fallback.models", message, fix))
    return list(dict.fromkeys(found))


def _pool_problems(pool: LoadedProfile, routes: list[Route]) -> Iterator[Finding]:
    profile, route = pool.profile, _route_of(pool, routes)
    if profile.serving.aliases and "served-model-name" in profile.engine.args:
        message = "--served-model-name in engine.args would hide serving.aliases from the engine"
        yield pool.finding(
            "route-conflict", "serving.aliases", message, "List all aliases here, and remove the flag."
        )
    if profile.share is None:
        return
    total = round(sum(share or 0 for share in route["shares"].values()), 6)
    if not profile.gateway:
        fix = "Add gateway.hosts, or remove the share."
        yield pool.finding("share", "share", "only a gateway can divide requests between pools", fix)
    elif total > 100 or (total < 100 and None not in route["shares"].values()):
        message = f"the shares of {route['model_name']} add up to {total:g}%"
        fix = (
            "Make them add up to 100, or to less with a pool of that model that has none and takes the rest."
        )
        yield pool.finding("share", "share", message, fix)


def capacity_findings(pool: LoadedProfile, deployment: Deployment) -> Iterator[Finding]:
    """A warning for a share that is far above its pool's part of the devices."""
    share = pool.profile.share
    if not share:
        return
    pools, devices = pool_names(deployment.spec), Counter[str]()
    for _, server in deployment.servers():
        devices[pools[server["replica"]]] += len(server["devices"])
    route = _route_of(pool, deployment.spec["routes"])
    own, total = devices[pool.pool], sum(devices[name] for name in route["shares"])
    if share >= OVERLOAD_FACTOR * 100 * own / total:
        message = (
            f"the share is {share:g}% of the requests for {route['model_name']}, "
            f"but the pool has {own} of its {counted(total, 'device')}"
        )
        fix = "Move nodes to it first, or lower the share, unless the load is light."
        yield pool.finding("share-over-capacity", "share", message, fix, "warning")


def _route_of(pool: LoadedProfile, routes: list[Route]) -> Route:
    return next(route for route in routes if route["model_name"] == engines.model_name(pool))
