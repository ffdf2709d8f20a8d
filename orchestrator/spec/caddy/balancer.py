"""Getting a request answered: by one lane or the next, after a short wait, or at last by the fallback."""

from __future__ import annotations

from typing import Sequence
from urllib.parse import urlsplit

from orchestrator.spec.addresses import host_port
from orchestrator.spec.caddy import bodies, lanes, models
from orchestrator.spec.caddy.handlers import (
    CANNOT_CONNECT,
    FRESH_CONNECTIONS,
    IS_HEALTH,
    IS_OVERTAKEN_BY_RELOAD,
    Json,
    always,
    attempt,
    error,
    invoke,
    is_among,
    pause,
    remember,
    secret_file,
    steps,
    when,
)
from orchestrator.spec.deployment import Route
from orchestrator.spec.gateway import (
    FALLBACK_KEY,
    OWN_HEADERS,
    REPLICA_HEADER,
    FallbackSpec,
    GatewaySpec,
    model_token,
)
from orchestrator.spec.routes import ANY_MODEL, replica_limit

BALANCE = invoke("balance")
# How many guards may hang up on one request. A gateway learns of a dead engine within a second.
SENDINGS = 8
# With no replica up, a request waits 3 s for one, or 0.2 s if it has somewhere else to go.
WAITS, WAITS_BEFORE_FALLBACK = 30, 2
_TRY = invoke("try")


def named_routes(
    settings: GatewaySpec, served: Sequence[Route], slots: Sequence[Sequence[int]]
) -> dict[str, Json]:
    """What a server needs to run `BALANCE` on a request whose body it has kept. `slots` is by lane."""
    may_leave = _may_leave(settings["fallback"], served)
    named = {
        "balance": always(_balance(settings, served, may_leave)),
        "try": always(_try_next_lane(len(slots), may_leave)),
    }
    by_conversation = settings.get("routing") == "conversation"
    for lane, own in enumerate(slots):
        named.update(lanes.lane_routes(lane, own, by_conversation, replica_limit(settings, served)))
    return named


def _may_leave(fallback: FallbackSpec | None, served: Sequence[Route]) -> str:
    """The condition that a request may go to the fallback. With no list, only a sole model's may."""
    if not fallback:
        return "false"
    names = fallback.get("models", [served[0]["model_name"]] if len(served) == 1 else [])
    return f"({IS_HEALTH} || {is_among(lanes.MODEL, map(model_token, names))})"


def _balance(settings: GatewaySpec, served: Sequence[Route], may_leave: str) -> Json:
    start = [
        always(remember(row=ANY_MODEL, tried="", waits="", sendings="x"), bodies.REWIND),
        when("{http.vars.table} == null", lanes.READ_TABLE),
        *lanes.throw_dice(),
    ]
    if models.reads_model(settings, served):
        start.append(when(f"{lanes.MODEL} != ''", remember(row=lanes.MODEL)))
    none_up = [always(error(503, "No replica is up."))]
    last_resort = []
    if fallback := settings["fallback"]:
        healthy = {
            "handler": "static_response",
            "status_code": 200,
            "headers": {REPLICA_HEADER: ["fallback"]},
        }
        hosted = attempt(bodies.REWIND, _hosted(fallback), on_error=none_up)
        is_down = "{http.error.status_code} in [502, 503, 504]"
        last_resort = [when(IS_HEALTH, healthy), when(f"{is_down} && {may_leave}", hosted)]
    return attempt(steps(*start), _TRY, on_error=[*last_resort, *none_up])


def _try_next_lane(count: int, may_leave: str) -> Json:
    """A loop, which calls itself. Caddy cannot add, so it counts by the length of a text.

    Caddy's own way to send a body again, `request_buffers`, keeps its buffers in one pool. There a small
    request takes over the buffer of a large one and holds it for a whole answer, so memory has no bound.
    """
    is_empty = f"{{http.error.status_code}} == 503 || {CANNOT_CONNECT}"
    hung_up = f"{{http.error.status_code}} == 502 && size({{http.vars.sendings}}) < {SENDINGS}"
    after_failure = [
        when(is_empty, remember(tried="{http.vars.tried},{http.vars.lane}"), _TRY),
        when(hung_up, remember(sendings="{http.vars.sendings}x"), bodies.REWIND, _TRY),
        always({"handler": "error", "status_code": "{http.error.status_code}"}),
    ]
    each_lane = [
        when(
            lanes.is_next(lane, count),
            remember(lane=str(lane)),
            attempt(invoke(f"lane-{lane}"), on_error=after_failure),
        )
        for lane in range(count)
    ]
    start_over = always(remember(tried="", waits="{http.vars.waits}x"), lanes.READ_TABLE, _TRY)
    may_wait = f"size({{http.vars.waits}}) < ({may_leave} ? {WAITS_BEFORE_FALLBACK} : {WAITS})"
    return steps(
        when(lanes.IS_PINNED, remember(table=f"{{http.vars.row}} g {lanes.PINNED_LANE}")),
        *each_lane,
        when(f"{may_wait} && !({IS_OVERTAKEN_BY_RELOAD})", pause("100ms", then=start_over)),
        always({"handler": "error", "status_code": 503}),
    )


def _hosted(fallback: FallbackSpec) -> Json:
    url = urlsplit(fallback["url"])
    secure = url.scheme == "https"
    headers = {"Host": [url.netloc]}
    private = ["X-Api-Key", "Cookie", "X-Forwarded-*", "Origin", OWN_HEADERS]
    if fallback["with_key"]:
        headers["Authorization"] = [f"Bearer {{file.{secret_file(FALLBACK_KEY)}}}"]
    else:
        private.append("Authorization")
    return {
        "handler": "reverse_proxy",
        "upstreams": [{"dial": host_port(url.hostname or "", url.port or (443 if secure else 80))}],
        "transport": {**FRESH_CONNECTIONS, **({"tls": {}} if secure else {})},
        "rewrite": {"path_regexp": [{"find": "^/v1", "replace": url.path}]},
        "headers": {
            "request": {"set": headers, "delete": private},
            "response": {"set": {REPLICA_HEADER: ["fallback"]}, "delete": ["Access-Control-*"]},
        },
    }
