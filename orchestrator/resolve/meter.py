"""The named keys as the gateways are told them, and the meter beside each gateway."""

import ipaddress
from collections.abc import Iterator, Mapping

from orchestrator.findings import Finding, Refusal
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.schema.gateway import METER_IMAGE, Gateway
from orchestrator.resolve import checkpoints
from orchestrator.resources import data_folder, texts_in
from orchestrator.spec.addresses import PRIVATE_NETWORKS
from orchestrator.spec.deployment import Route
from orchestrator.spec.gateway import gateway_folder, model_token
from orchestrator.spec.layout import server_folder
from orchestrator.spec.meter import METER, KeySpec
from orchestrator.spec.routes import names_of
from orchestrator.spec.server import Container, Mount, ServerSpec

METER_PORT_OFFSET = 1000


def key_specs(loaded: LoadedProfile, gateway: Gateway, routes: list[Route]) -> dict[str, KeySpec]:
    """What each key may do. An alias among its models stands for that model."""
    served = {name: route["model_name"] for route in routes for name in names_of(route)}
    if unknown := list(_unknown_models(loaded, gateway, served)):
        raise Refusal(*unknown)
    return {
        name: KeySpec(
            requests_per_minute=key.requests_per_minute,
            concurrent=key.concurrent,
            tokens_per_minute=key.tokens_per_minute,
            models=sorted({model_token(served[model]) for model in key.models or ()}) or None,
        )
        for name, key in sorted(gateway.keys.items())
    }


def _unknown_models(loaded: LoadedProfile, gateway: Gateway, served: Mapping[str, str]) -> Iterator[Finding]:
    for name, key in gateway.keys.items():
        for model in sorted(set(key.models or ()) - served.keys()):
            fix = f"Name some of {', '.join(sorted(served))}."
            where = ("gateway", "keys", name, "models")
            yield loaded.finding("invalid-value", where, f"no pool serves {model!r}", fix)


def meter_beside(loaded: LoadedProfile, gateway: Gateway, caddy: ServerSpec) -> ServerSpec:
    """The meter of a gateway. It runs in the same way, and in the same folder, but holds no secret."""
    deployment = loaded.profile.name
    folder = gateway_folder(deployment)
    port = gateway.meter_port or caddy["ports"][0] + METER_PORT_OFFSET
    container: Container | None = None
    if caddy["container"]:
        container = {
            **caddy["container"],
            "image": checkpoints.pinned_image(loaded, gateway.meter_image or METER_IMAGE),
            "mounts": [Mount(source=folder, target=folder, read_only=False)],
            # The official image's own account could not enter the gateway's folder.
            "user": "0",
        }
    return {
        **caddy,
        "name": METER,
        "role": "guard",
        "argv": ["sh", f"{server_folder(deployment, METER)}/haproxy.sh", folder],
        "env": {
            "METER_BIND": "::" if ipaddress.ip_address(gateway.bind).is_unspecified else gateway.bind,
            "METER_PORT": str(port),
            "METER_SCRAPERS": " ".join(gateway.metrics_allow or PRIVATE_NETWORKS),
        },
        "secret_env": {},
        "secrets": [],
        "files": texts_in(data_folder("templates") / METER, "*.*"),
        "port": port,
        "ports": [port],
        "container": container,
    }
