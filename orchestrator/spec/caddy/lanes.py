"""Choosing a lane, and a replica in it.

A lane is a set of slots with a balancer of its own, for replicas that can stand in for each other. The
configuration knows only the lanes' numbers. What each serves is in the table that `spec/routes.py` writes,
and Caddy reads that at each request, so pools and shares change with no reload.
"""

from __future__ import annotations

from typing import Sequence

from orchestrator.spec.caddy import bodies
from orchestrator.spec.caddy.handlers import (
    GUARD_AUTHORIZATION,
    IS_OVERTAKEN_BY_RELOAD,
    WITHIN_THE_CLUSTER,
    Json,
    always,
    attempt,
    drop_headers,
    error,
    invoke,
    remember,
    steps,
    when,
)
from orchestrator.spec.gateway import CONVERSATION_HEADER, MODEL_HEADER, OWN_HEADERS
from orchestrator.spec.routes import ANY_MODEL

TABLE_FILE = "upstreams/table"
READ_TABLE = remember(table=f"{{file.{TABLE_FILE}}}")
# Whether the only model's requests are divided between lanes: it has a second row.
IS_SPLIT = f"{{http.vars.table}}.contains('\\n{ANY_MODEL} ')"
MODEL = f"{{http.request.header.{MODEL_HEADER}}}"
# These cookies name a request's lane, and the slot that it takes there if that is up.
LANE_COOKIE, PIN_COOKIE = "m3deploy-lane", "m3deploy"
PINNED_LANE = f"{{http.request.cookie.{LANE_COOKIE}}}"
IS_PINNED = f"({PINNED_LANE} != null)"
# A conversation leaves its replica if that has more open requests than the least busy one, by this factor
# and then this margin.
BUSY_FACTOR, BUSY_MARGIN = 1.5, 8

_CONVERSATION = f"{{http.request.header.{CONVERSATION_HEADER}}}"
# Those of the upstream that the last proxy chose, before this request.
_OPEN_REQUESTS = "{http.reverse_proxy.upstream.requests}"
_HEALTH_CHECK = {
    "uri": "/health",
    "headers": {"Authorization": [GUARD_AUTHORIZATION]},
    "interval": "1s",
    # Tokenizing a long prompt can hold up an engine's HTTP server.
    "timeout": "30s",
}


def slot_file(number: int) -> str:
    return f"upstreams/{number}"


def slot_dial(number: int) -> str:
    return f"{{file.{slot_file(number)}}}"


def limit_file(lane: int) -> str:
    """Holds how many requests a lane may have open."""
    return f"upstreams/limit-{lane}"


def queue_name(lane: int) -> str:
    return f"queue-{lane}"


def is_next(lane: int, lanes: int) -> str:
    """The condition that a lane is the first in this request's row of the table that it has not tried."""
    row = "row[0] == {http.vars.row} && {http.vars.dice} < row[1]"
    rows = f"{{http.vars.table}}.split('\\n').map(line, line.split(' ')).filter(row, {row})"
    # The table can be a moment ahead of a reload that adds lanes.
    is_open = f"int(lane) < {lanes} && !(lane in {{http.vars.tried}}.split(','))"
    first_choices = f"{rows}.map(row, (row[2].split(',').filter(lane, {is_open}) + [''])[0])"
    return f"({first_choices} + [''])[0] == '{lane}'"


def throw_dice() -> list[Json]:
    """Routes that set the hexadecimal number which picks a row. It is the same all through a conversation."""
    return [
        always(remember(dice="{http.request.uuid}")),
        when(f"{_CONVERSATION} != ''", remember(dice=_CONVERSATION)),
    ]


def lane_routes(lane: int, slots: Sequence[int], by_conversation: bool, limit: int | None) -> dict[str, Json]:
    """The named routes of one lane. That called `lane-N` answers, or fails as a proxy does.

    `limit` is for each replica. Each file that Caddy reads costs it 1 MiB, so the lane's own limit
    and its replicas' load are looked at only once the lane has enough open requests for them to matter.
    """
    policy: Json = {"policy": "least_conn"}
    named, checks = {}, []
    if limit:
        is_full = (
            f"{_OPEN_REQUESTS} >= {limit} && {_OPEN_REQUESTS} >= int(ph(req, 'file.{limit_file(lane)}'))"
        )
        overloaded = error(429, "The model has as many open requests as it may. Try again shortly.")
        checks.append(when(f"{{http.request.method}} == 'POST' && {is_full}", overloaded))
    if by_conversation:
        policy = {"policy": "header", "field": CONVERSATION_HEADER, "fallback": policy}
        named[f"scout-{lane}"] = always(_scout(slots, policy))
        may_be_busy = f"{_CONVERSATION} != '' && {_OPEN_REQUESTS} > {BUSY_MARGIN}"
        checks.append(when(may_be_busy, _spill_if_busy(invoke(f"scout-{lane}"))))
    send = [when(IS_OVERTAKEN_BY_RELOAD, _unchecked_proxy(slots)), always(_checked_proxy(slots, policy))]
    handler = bodies.counted(queue_name(lane), [*checks, *send]) if checks else steps(*send)
    return {**named, f"lane-{lane}": always(handler)}


def _checked_proxy(slots: Sequence[int], policy: Json) -> Json:
    """Send the request to a replica that passes its health check."""
    # The passive check bridges the time to the next active one.
    checks = {"active": _HEALTH_CHECK, "passive": {"fail_duration": "1s"}}
    return {**_proxy(slots, policy, retries=len(slots)), "health_checks": checks}


def _unchecked_proxy(slots: Sequence[int]) -> Json:
    """Try the slots in turn. A reload fails the health checks that it interrupts, and no later ones run."""
    # Several rounds, since requests that do this at once take each other's turns.
    return _proxy(slots, {"policy": "round_robin"}, retries=8 * len(slots))


def _proxy(slots: Sequence[int], policy: Json, retries: int) -> Json:
    return {
        "handler": "reverse_proxy",
        "upstreams": [{"dial": slot_dial(number)} for number in slots],
        "transport": WITHIN_THE_CLUSTER,
        "headers": {
            "request": {
                "set": {"Authorization": [GUARD_AUTHORIZATION]},
                "delete": ["X-Api-Key", "Cookie", OWN_HEADERS],
            }
        },
        "load_balancing": {
            "selection_policy": {"policy": "cookie", "name": PIN_COOKIE, "fallback": policy},
            # A POST is tried again here only if none of its body has been sent.
            "retries": retries,
        },
    }


def _scout(slots: Sequence[int], policy: Json) -> Json:
    """Choose a replica as the lane's proxy would, and fail before anything is sent, leaving `_OPEN_REQUESTS`.

    Caddy shares the counts of two proxies with the same slots, but each has to check their health.
    """
    return {
        "handler": "reverse_proxy",
        "upstreams": [{"dial": slot_dial(number)} for number in slots],
        "transport": WITHIN_THE_CLUSTER,
        # With GET, Caddy leaves the body alone. Go refuses to send a header with a line break.
        "rewrite": {"method": "GET", "uri": "/"},
        "headers": {"request": {"set": {"Unsendable": ["a\nb"]}}},
        "load_balancing": {"selection_policy": policy},
        "health_checks": {"active": _HEALTH_CHECK, "passive": {"max_fails": 1}},
    }


def _spill_if_busy(scout: Json) -> Json:
    """Drop the conversation's header if its replica is busy, so that the least busy one is taken."""
    home, least = "double({http.vars.home})", "double({http.vars.least})"
    forget = drop_headers(CONVERSATION_HEADER)
    restore = {"handler": "headers", "request": {"set": {CONVERSATION_HEADER: ["{http.vars.dice}"]}}}

    def count(variable: str) -> Json:
        found_one = "{http.error.status_code} != 503"
        return attempt(scout, on_error=[when(found_one, remember(**{variable: _OPEN_REQUESTS}))])

    compare = steps(
        always(forget, count("least")), when(f"{home} <= {BUSY_FACTOR} * {least} + {BUSY_MARGIN}.0", restore)
    )
    return steps(
        always(remember(home="0", least="0"), count("home")), when(f"{home} > {BUSY_MARGIN}.0", compare)
    )
