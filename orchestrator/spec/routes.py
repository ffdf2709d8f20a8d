"""Which replicas get which requests: a gateway's cohorts of replicas, and its table.

A row of the table is `MODEL BOUND LANE,LANE...`. A request takes its model's first row whose bound is above
its own hexadecimal number, and tries that row's lanes in turn.
"""

from __future__ import annotations

from typing import Iterator, Mapping, NamedTuple, Sequence

from orchestrator.spec.deployment import DeploymentSpec, Route, pool_names
from orchestrator.spec.gateway import GatewaySpec, Upstream, model_token

# The rows for a request whose model was not read. No `model_token` is this.
ANY_MODEL = "*"
# With several models, one that is overloaded must not take all the places for bodies.
DEFAULT_REPLICA_LIMIT = 512
_BOUND_DIGITS = 6


class Cohort(NamedTuple):
    """What the replicas of one lane have in common."""

    model_names: tuple[str, ...]
    # The pool and its percentage, or "" and 0 for the replicas that divide the rest.
    pool: str
    share: float


def names_of(route: Route) -> list[str]:
    """The names under which clients ask for a route."""
    return [route["model_name"], *route.get("aliases", [])]


def main_route(routes: Sequence[Route]) -> Route:
    """The route of a request whose model was not read."""
    return next(route for route in routes if "adapter_of" not in route)


def replica_limit(settings: GatewaySpec, routes: Sequence[Route]) -> int | None:
    """How many requests a lane may have open for each of its replicas."""
    has_several = sum("adapter_of" not in route for route in routes) > 1
    return settings.get("max_replica_requests", DEFAULT_REPLICA_LIMIT if has_several else None)


def with_duty(upstream: Upstream, deployment: DeploymentSpec, replica: str) -> Upstream:
    """A replica's upstream, with what it serves in this release."""
    pool = pool_names(deployment)[replica]
    return {
        **upstream,
        "pool": pool,
        "share": deployment["pools"][pool].get("share"),
        "model_names": [route["model_name"] for route in deployment["routes"] if pool in route["shares"]],
    }


def addresses(upstreams: Mapping[str, Upstream]) -> dict[str, Upstream]:
    """Upstreams without what they serve, as a gateway reports them."""
    return {name: Upstream(address=each["address"], port=each["port"]) for name, each in upstreams.items()}


def cohorts(routes: Sequence[Route], upstreams: Mapping[str, Upstream]) -> dict[Cohort, list[str]]:
    """Group the replicas. Each serves the names that it was started with, at its pool's share in `routes`."""
    shares = {pool: share for route in routes for pool, share in route["shares"].items()}
    found: dict[Cohort, list[str]] = {}
    for replica, upstream in sorted(upstreams.items()):
        names = tuple(upstream.get("model_names", [main_route(routes)["model_name"]]))
        pool = upstream.get("pool", "")
        # A pool that is being removed keeps its share to the end.
        share = shares.get(pool, upstream.get("share"))
        cohort = Cohort(names, "", 0) if share is None else Cohort(names, pool, share)
        found.setdefault(cohort, []).append(replica)
    return found


def table(routes: Sequence[Route], members: Mapping[Cohort, list[str]], lanes: Mapping[Cohort, int]) -> str:
    """The gateway's table, for these cohorts in these lanes."""
    lines: list[str] = []
    for route in [None, *routes]:
        served = route or main_route(routes)
        own = {
            cohort: len(replicas)
            for cohort, replicas in members.items()
            if served["model_name"] in cohort.model_names
        }
        parts = list(_parts(served, own))
        largest_first = [cohort for cohort, _ in sorted(parts, key=lambda part: -part[1]) if cohort]
        # Where the model is not read, any replica is better than none, as when it is being renamed.
        stand_ins = largest_first if route else [*largest_first, *members]
        token = model_token(route["model_name"]) if route else ANY_MODEL
        for cohort, bound in _bounds(parts) if stand_ins else ():
            order = dict.fromkeys(lanes[each] for each in [cohort, *stand_ins] if each)
            lines.append(f"{token} {bound} {','.join(map(str, order))}")
    return "\n".join(lines)


def _parts(route: Route, sizes: Mapping[Cohort, int]) -> Iterator[tuple[Cohort | None, float]]:
    """Each cohort's percentage. A pool with no replica keeps its part, as None, so that no other shifts."""
    shares = {cohort.pool: cohort.share for cohort in sizes if cohort.pool}
    shares.update({pool: share for pool, share in route["shares"].items() if share is not None})
    for pool, share in [*sorted(shares.items()), ("", max(0.0, 100 - sum(shares.values())))]:
        own = {cohort: size for cohort, size in sizes.items() if cohort.pool == pool}
        yield from ((cohort, share * size / sum(own.values())) for cohort, size in own.items())
        if not own:
            yield None, share


def _bounds(parts: Sequence[tuple[Cohort | None, float]]) -> Iterator[tuple[Cohort | None, str]]:
    """The upper bound of each part that is not empty. The last is above every hexadecimal number."""
    *first, (last, _) = [(cohort, percent) for cohort, percent in parts if percent]
    total, reached = sum(percent for _, percent in parts), 0.0
    for cohort, percent in first:
        reached += percent
        yield cohort, format(int(reached / total * (16**_BOUND_DIGITS - 1)), f"0{_BOUND_DIGITS}x")
    yield last, "g"
