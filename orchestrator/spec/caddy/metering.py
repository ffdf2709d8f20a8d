"""The way from the front to the balancer, in a gateway that has a meter."""

from __future__ import annotations

from orchestrator.spec.caddy import bodies
from orchestrator.spec.caddy.handlers import (
    CANNOT_CONNECT,
    HAS_GUARD_KEY,
    IS_HEALTH,
    Json,
    always,
    attempt,
    error,
    invoke,
    proxy_to,
    remember,
    steps,
    when,
)
from orchestrator.spec.gateway import BALANCER_SOCKET, KEY_HEADER, METER_SOCKET

SEND = invoke("send")
# A reload hangs up on the requests that the balancer has not read yet, so those are sent again.
RESENDINGS = 2
# The meter's answer when the balancer has hung up on it. See templates/meter/haproxy.cfg.
_BALANCER_HUNG_UP = {"status_code": [502], "headers": {"M3deploy-Hung-Up": ["balancer"]}}


def named_routes() -> dict[str, Json]:
    """What `SEND` needs. A named key's request goes by way of the meter, and any other straight on."""
    has_a_name = f"{{http.request.header.{KEY_HEADER}}} != ''"
    # A gateway whose meter is down should not look well to a load balancer.
    is_outside_check = f"{IS_HEALTH} && !({HAS_GUARD_KEY})"
    send = steps(when(f"{has_a_name} || {is_outside_check}", _to(METER_SOCKET)), always(_to(BALANCER_SOCKET)))
    # Counted by the length of a text, as Caddy cannot add.
    may_resend = f"{{http.vars.resendings}} != '{'x' * RESENDINGS}'"
    after_failure = [
        when(CANNOT_CONNECT, error(503, "The gateway's meter is not up.")),
        when(may_resend, remember(resendings="{http.vars.resendings}x"), SEND),
        always(error(502, "The gateway failed while it had the request.")),
    ]
    return {"send": always(attempt(bodies.REWIND, send, on_error=after_failure))}


def _to(socket: str) -> Json:
    fail = always({"handler": "error", "status_code": 502, "error": "the balancer hung up"})
    return proxy_to(
        f"unix/{socket}",
        headers={"request": {"delete": ["Authorization", "X-Api-Key"]}},
        # While the meter is replaced. Here a POST is tried again only if it found nothing listening.
        load_balancing={"try_duration": "30s", "try_interval": "50ms"},
        handle_response=[{"match": _BALANCER_HUNG_UP, "routes": [fail]}],
    )
