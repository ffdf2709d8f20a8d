"""The names that a gateway serves: listing them, and finding the one that a request is for."""

from __future__ import annotations

from typing import Sequence

from orchestrator.spec.caddy import access, lanes, reading
from orchestrator.spec.caddy.handlers import (
    IS_HEALTH,
    RAW_PATH,
    REQUEST_LINE,
    Json,
    always,
    error,
    is_among,
    json_answer,
    remember,
    steps,
    text,
    when,
)
from orchestrator.spec.deployment import Route
from orchestrator.spec.gateway import MODEL_HEADER, GatewaySpec, model_token
from orchestrator.spec.routes import main_route, names_of

LIST = "GET /v1/models"
ASKS_FOR_ONE = f"({{http.request.method}} == 'GET' && {RAW_PATH}.startsWith('/v1/models/'))"
_NOT_FOUND = error(404, "The model does not exist, or this key may not use it.", "model_not_found")


def reads_model(settings: GatewaySpec, served: Sequence[Route]) -> bool:
    """Whether anything depends on the body's `model`. If not, the engines judge it."""
    fallback = settings["fallback"]
    return (
        len({tuple(route["shares"]) for route in served}) > 1
        or bool(fallback and "models" in fallback)
        or (access.is_metered(settings) and len(served) > 1)
    )


def listing(settings: GatewaySpec, served: Sequence[Route]) -> list[Json]:
    """Routes that answer `GET /v1/models/NAME`, and `GET /v1/models` unless one engine can."""
    entries = [
        (name, access.may_use(settings, model_token(route["model_name"])))
        for route in served
        for name in names_of(route)
    ]
    one = [
        when(f"{{http.request.uri.path}} == {text('/v1/models/' + name)} && {allowed}", _describe(name))
        for name, allowed in entries
    ]
    routes = [when(ASKS_FOR_ONE, steps(*one, always(_NOT_FOUND)))]
    # A router's own list has a name for the replicas that are leaving it.
    is_ours = access.is_metered(settings) or "router_port" in settings
    if len(entries) > 1 or reads_model(settings, served) or is_ours:
        each = [when(allowed, *_add_to_list(name)) for name, allowed in entries]
        answer = json_answer('{"object": "list", "data": [{http.vars.listed}]}')
        # A pinned request asks what its own replica serves.
        routes.append(when(f"{REQUEST_LINE} == '{LIST}' && !{lanes.IS_PINNED}", steps(*each, always(answer))))
    return routes


def choosing(settings: GatewaySpec, served: Sequence[Route]) -> list[Json]:
    """Routes that set the headers for the model and the conversation, or answer 404."""
    is_post = "{http.request.method} == 'POST'"
    if not reads_model(settings, served):
        wanted = "true" if settings.get("routing") == "conversation" else lanes.IS_SPLIT
        return [
            always(lanes.READ_TABLE, _name_the_model(main_route(served))),
            when(f"{is_post} && {wanted}", reading.read_body(needs_model=False)),
        ]
    known = [
        when(
            f"{is_among(reading.ASKED, names_of(route))} && "
            + access.may_use(settings, model_token(route["model_name"])),
            _name_the_model(route),
        )
        for route in served
    ]
    needs_none = f"{IS_HEALTH} || {REQUEST_LINE} == '{LIST}'"
    return [
        always(remember(asked="{http.request.uri.query.model}")),
        when(is_post, reading.read_body(needs_model=True)),
        *known,
        when(f"{lanes.MODEL} == '' && !({needs_none})", _NOT_FOUND),
    ]


def _name_the_model(route: Route) -> Json:
    return {"handler": "headers", "request": {"set": {MODEL_HEADER: [model_token(route["model_name"])]}}}


def _fields(name: str) -> str:
    return f'"id": {text(name)}, "object": "model", "created": 0, "owned_by": "m3deploy"'


def _describe(name: str) -> Json:
    return json_answer("{" + _fields(name) + "}")


def _add_to_list(name: str) -> list[Json]:
    # In a variable's value, braces that are no placeholder need a backslash.
    entry = r"\{" + _fields(name) + r"\}"
    return [remember(listed="{http.vars.listed}{http.vars.comma}" + entry), remember(comma=", ")]
