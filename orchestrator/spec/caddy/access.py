"""Who a gateway lets in, and to which models."""

from __future__ import annotations

from orchestrator.spec.caddy.handlers import IS_HEALTH, Json, error, secret_file, when
from orchestrator.spec.gateway import GatewaySpec


def identify(settings: GatewaySpec) -> list[Json]:
    """Routes that refuse a request with no valid key."""
    return [when(f"!({IS_HEALTH} || {_has_client_key(settings)})", error(401, "A valid API key is needed."))]


def is_metered(settings: GatewaySpec) -> bool:
    """Whether the requests of named keys pass through the meter."""
    return False


def limits_models(settings: GatewaySpec) -> bool:
    """Whether `may_use` can refuse a model."""
    return False


def may_use(settings: GatewaySpec, token: str) -> str:
    """The condition that this request's key may use the model with this `model_token`."""
    return "true"


def _has_client_key(settings: GatewaySpec) -> str:
    """Match a key among the `listed_keys`. Anthropic's clients send theirs in X-Api-Key."""
    if not settings["client_keys"]:
        return "true"
    # In an expression, a placeholder's short form cannot hold a slash.
    text = f"ph(req, 'file.{secret_file(settings['client_keys'])}')"
    return (
        f"{text}.replace('\\t', ' ').split('\\n').exists(line, "
        "(' ' + line).split(' #')[0].split(',').exists(key, key.trim() != '' && ("
        "{http.request.header.Authorization} in ['Bearer ' + key.trim(), 'bearer ' + key.trim()] || "
        "{http.request.header.X-Api-Key} == key.trim())))"
    )
