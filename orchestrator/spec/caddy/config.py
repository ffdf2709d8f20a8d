"""A gateway's configuration, in Caddy's own JSON.

A reload closes idle connections and forgets which upstreams are down. So what changes in a rollout
is not in the configuration: Caddy reads the upstreams, the shares and the keys from files at each request.
Paths are relative to the working folder, and so the same in a container and outside.

A request passes the front (address, key, route, size, model), then the meter if its key has a name, then the
balancer. With no meter, front and balancer are one server. A decoder's slot leads to the router.
"""

from __future__ import annotations

import json
from typing import Sequence

from orchestrator.spec.caddy import access, balancer, bodies, browsers, metering, models, router, scraping
from orchestrator.spec.caddy.handlers import (
    DO_NOT_LOG,
    HAS_GUARD_KEY,
    IS_HEALTH,
    REQUEST_LINE,
    Json,
    always,
    comes_from,
    document,
    drop_headers,
    error,
    invoke,
    secret_file,
    steps,
    when,
)
from orchestrator.spec.caddy.lanes import queue_name
from orchestrator.spec.caddy.logs import gateway_logs
from orchestrator.spec.deployment import Route
from orchestrator.spec.gateway import (
    BALANCER_SOCKET,
    LISTEN_VARIABLE,
    OWN_HEADERS,
    TLS_CERTIFICATE,
    TLS_KEY,
    GatewaySpec,
)
from orchestrator.spec.router import ROUTER_SOCKET

ADMIN_SOCKET = "admin.sock"


def gateway(
    settings: GatewaySpec,
    served: Sequence[Route],
    *,
    slots: Sequence[Sequence[int]],
    names: Sequence[str],
    certificate_tag: str,
    drain_seconds: int,
    validity: tuple[float, float] | None = None,
) -> Json:
    """`slots` is by lane, and `names` and `validity` are those of the certificate."""
    whole = document(_servers(settings, served, slots), gateway_logs())
    apps, front = whole["apps"], whole["apps"]["http"]["servers"]["main"]
    front["routes"].insert(0, scraping.route(settings, validity))
    # How long running requests may take when the gateway stops. Caddy would take 0 for no limit.
    apps["http"]["grace_period"] = f"{max(drain_seconds, 1)}s"
    whole["admin"].update(disabled=False, listen=_private(ADMIN_SOCKET))
    whole["storage"] = {"module": "file_system", "root": "storage"}
    if settings["tls"] == "own-ca":
        apps.update(_own_ca(names))
        front["tls_connection_policies"] = [{"fallback_sni": names[0]}]
    elif settings["tls"] == "certificate":
        files = {"certificate": secret_file(TLS_CERTIFICATE), "key": secret_file(TLS_KEY)}
        loaded = {"load_files": [{**files, "tags": [certificate_tag]}]}
        apps["tls"].update(certificates=loaded, disable_ocsp_stapling=True)
        front["tls_connection_policies"] = [{"certificate_selection": {"any_tag": [certificate_tag]}}]
    return whole


def _servers(
    settings: GatewaySpec, served: Sequence[Route], slots: Sequence[Sequence[int]]
) -> dict[str, Json]:
    balancing = balancer.named_routes(settings, served, slots)
    is_metered = access.is_metered(settings)
    onward = metering.SEND if is_metered else balancer.BALANCE
    serve = {"serve": always(steps(*models.choosing(settings, served)), onward)}
    malformed = when("{http.error.status_code} == 400", error(400, "The request is not valid HTTP."))
    servers: dict[str, Json] = {
        "main": {
            "listen": [f"{{env.{LISTEN_VARIABLE}}}"],
            "routes": _front(settings, served),
            "named_routes": {**serve, **(metering.named_routes() if is_metered else balancing)},
            # "serve" handles its own errors. What is left was refused by Caddy itself, or found no place.
            "errors": {"routes": [malformed, always(bodies.no_room())]},
            "logs": {},
            # Less than a guard takes, or one client's headers could make a replica look down.
            "max_header_bytes": 64 * 1024,
        },
        "shares": bodies.shares_server(map(queue_name, range(len(slots)))),
    }
    if is_metered:
        servers["balancer"] = {
            "listen": [_private(BALANCER_SOCKET)],
            "routes": [always(bodies.KEEP, balancer.BALANCE)],
            "named_routes": balancing,
        }
    if "router_port" in settings:
        servers["router"] = router.server(_private(ROUTER_SOCKET), settings["router_port"])
    return servers


def _front(settings: GatewaySpec, served: Sequence[Route]) -> list[Json]:
    is_served = f"{IS_HEALTH} || {REQUEST_LINE} in {json.dumps(settings['routes'])}"
    if models.LIST in settings["routes"]:
        is_served += f" || {models.ASKS_FOR_ONE}"
    return [
        # `Connection` names headers that the next proxy would drop.
        always(drop_headers(OWN_HEADERS, "Connection", "Upgrade")),
        always({"handler": "headers", "response": {"deferred": True, "delete": ["Set-Cookie"]}}),
        when(f"!({comes_from(settings['allow'])} || {HAS_GUARD_KEY})", error(403, "Address not allowed.")),
        when(f"!({HAS_GUARD_KEY})", drop_headers("Cookie")),
        when(IS_HEALTH, DO_NOT_LOG),
        *browsers.routes(settings.get("origins", [])),
        *access.identify(settings),
        when(f"!({is_served})", error(404, "The gateway does not serve this route.")),
        *models.listing(settings, served),
        *bodies.routes(settings, serve=invoke("serve")),
    ]


def _private(socket: str) -> str:
    # The folder is closed to other accounts. The socket is not, as a container's root makes it.
    return f"unix/{socket}|0666"


def _own_ca(names: Sequence[str]) -> Json:
    return {
        "pki": {"certificate_authorities": {"local": {"name": "m3deploy gateway", "install_trust": False}}},
        "tls": {
            "certificates": {"automate": list(names)},
            "automation": {"policies": [{"issuers": [{"module": "internal"}]}]},
        },
    }
