"""Who a gateway lets in, and to which models."""

from __future__ import annotations

from orchestrator.spec.caddy.handlers import (
    HAS_GUARD_KEY,
    IS_HEALTH,
    Json,
    always,
    drop_headers,
    error,
    remember,
    secret_file,
    text,
    when,
)
from orchestrator.spec.gateway import KEY_HEADER, MODEL_HEADER, REPLICA_HEADER, GatewaySpec
from orchestrator.spec.meter import KEY_TABLE

# Tells the meter a key's limits: requests a minute, requests at once, and tokens a minute.
LIMITS_HEADER = "M3deploy-Limits"
_TABLE_HEADER = "M3deploy-Table"
_IS_NAMED = "{http.vars.key} != null"
_LOGGED = {
    "key": "{http.vars.key}",
    "model": f"{{http.request.header.{MODEL_HEADER}}}",
    "replica": f"{{http.response.header.{REPLICA_HEADER}}}",
}


def identify(settings: GatewaySpec) -> list[Json]:
    """Routes that refuse a request with no valid key, and name the key of any other in the access log."""
    return [
        always(*({"handler": "log_append", "key": name, "value": value} for name, value in _LOGGED.items())),
        *(_find_named_key() if is_metered(settings) else []),
        when(
            f"!({IS_HEALTH} || {_IS_NAMED} || {_has_client_key(settings)})",
            error(401, "A valid API key is needed."),
        ),
    ]


def is_metered(settings: GatewaySpec) -> bool:
    """Whether there are named keys, whose requests pass through the meter."""
    return "keys" in settings


def may_use(settings: GatewaySpec, token: str) -> str:
    """The condition that this request's key may use the model with this `model_token`."""
    if not is_metered(settings):
        return "true"
    return f"({{http.vars.models}} in [null, '*'] || {{http.vars.models}}.contains({text(f',{token},')}))"


def _find_named_key() -> list[Json]:
    """Look the client's key up in the table that `node/state/key_table.py` writes.

    An expression can only say yes or no. So the table goes into a header for a moment, where a plain
    replacement marks the key's line, and a fixed pattern then reads that line. A line's only tab follows
    its key, so only a whole key marks it.
    """
    presented = ["{http.request.header.Authorization}", "Bearer {http.request.header.X-Api-Key}"]
    mark = {
        "set": {_TABLE_HEADER: [f"{{file.{KEY_TABLE}}}"]},
        "replace": {_TABLE_HEADER: [{"search": f"\n{key}\t", "replace": "\n!"} for key in presented]},
    }
    marked = {"name": "grant", "pattern": r"\n!(\S+) (\d+ \d+ \d+) (\S+)"}
    for_the_meter = {KEY_HEADER: ["{http.vars.key}"], LIMITS_HEADER: ["{http.regexp.grant.2}"]}
    return [
        when(f"!({IS_HEALTH})", {"handler": "headers", "request": mark}),
        {
            "match": [{"header_regexp": {_TABLE_HEADER: marked}}],
            "handle": [remember(key="{http.regexp.grant.1}")],
        },
        always(drop_headers(_TABLE_HEADER)),
        # `verify` borrows a key, and is neither limited nor charged to it.
        when(
            f"{_IS_NAMED} && !({HAS_GUARD_KEY})",
            remember(models="{http.regexp.grant.3}"),
            {"handler": "headers", "request": {"set": for_the_meter}},
        ),
    ]


def _has_client_key(settings: GatewaySpec) -> str:
    """Match a key among the `listed_keys`. Anthropic's clients send theirs in X-Api-Key."""
    if not settings["client_keys"]:
        return "false" if is_metered(settings) else "true"
    # In an expression, a placeholder's short form cannot hold a slash.
    listed = f"ph(req, 'file.{secret_file(settings['client_keys'])}')"
    return (
        f"{listed}.replace('\\t', ' ').split('\\n').exists(line, "
        "(' ' + line).split(' #')[0].split(',').exists(key, key.trim() != '' && ("
        "{http.request.header.Authorization} in ['Bearer ' + key.trim(), 'bearer ' + key.trim()] || "
        "{http.request.header.X-Api-Key} == key.trim())))"
    )
