"""The gateways and sidecars, and the names that laptop and nodes share for them."""

from __future__ import annotations

from typing import Literal, TypedDict
from urllib.parse import quote

from orchestrator.spec.digest import digest
from orchestrator.spec.layout import deployment_folder
from orchestrator.spec.meter import KeySpec, key_name
from orchestrator.spec.placeholders import STATE
from orchestrator.spec.transfer import PairRole

# Secrets. Only the first is read as a server starts, so only it restarts anything.
GUARD_KEY = "guard-key"
CLIENT_KEYS = "api-key"
FALLBACK_KEY = "fallback-key"
TLS_CERTIFICATE = "tls-certificate"
TLS_KEY = "tls-key"

GUARD_KEY_VARIABLE = "M3DEPLOY_GUARD_KEY"
LISTEN_VARIABLE = "M3DEPLOY_LISTEN"
FABRIC_VARIABLE = "M3DEPLOY_FABRIC"
# Names the replica that answered, or "fallback".
REPLICA_HEADER = "M3deploy-Replica"
# What a gateway's front tells its meter and its balancer. It drops a client's own headers of this kind.
OWN_HEADERS = "M3deploy-*"
KEY_HEADER, MODEL_HEADER, CONVERSATION_HEADER = "M3deploy-Key", "M3deploy-Model", "M3deploy-Conversation"
# A client's own name for its conversation.
SESSION_HEADER = "X-Session-Id"
# Where a gateway answers Prometheus.
METRICS_PATH = "/m3deploy/metrics"
# In the gateway's folder: the drained replicas, as Prometheus's text.
DRAINED_FILE = "drained.prom"
# In the gateway's folder.
METER_SOCKET, BALANCER_SOCKET = "meter.sock", "balancer.sock"
# The release whose retries and file placeholders the configuration relies on.
OLDEST_CADDY = (2, 11, 2)
# The memory for request bodies is split into this many equal parts: see `caddy/bodies.py`.
BODY_SHARES = 6


class _OptionalFallback(TypedDict, total=False):
    # The served names whose requests may leave. Absent where the only one's may.
    models: list[str]


class FallbackSpec(_OptionalFallback):
    url: str
    with_key: bool


class CaddyDownload(TypedDict):
    url: str
    checksums: list[str]


class _OptionalSettings(TypedDict, total=False):
    """Absent unless the profile sets them, and in releases from before they existed."""

    max_held_bytes: int
    keys: dict[str, KeySpec]
    routing: Literal["conversation"]
    origins: list[str]
    max_replica_requests: int
    # With prefill and decode pools: the first of the routers' ports.
    router_port: int


class GatewaySpec(_OptionalSettings):
    # The base URL, ending in /v1.
    endpoint: str
    # The secret that holds the clients' keys.
    client_keys: str | None
    tls: Literal["own-ca", "certificate", "off"]
    names: list[str]
    allow: list[str] | None
    max_request_bytes: int
    # "METHOD /path"
    routes: list[str]
    fallback: FallbackSpec | None
    # None in a container.
    download: CaddyDownload | None


def gateway_folder(deployment: str) -> str:
    """The gateway's working folder: its configuration, upstreams, admin socket and CA."""
    return f"{deployment_folder(deployment)}/gateway"


def verdict_folder(deployment: str) -> str:
    """Holds a file for each engine of this node that is ejected, and the guards' status logs."""
    return f"{deployment_folder(deployment)}/hung"


def status_log(engine: str) -> str:
    """The file in the verdict folder through which a guard tells its watcher how requests ended."""
    return f"{engine}.statuses.log"


def caddy_path(download: CaddyDownload) -> str:
    return f"{STATE}/bin/caddy-{digest(sorted(download['checksums']))}"


def holds_client_keys(secret: str) -> bool:
    """Whether a secret is serving.api_key, or one of gateway.keys."""
    return secret == CLIENT_KEYS or key_name(secret) is not None


def listed_keys(text: str) -> list[str]:
    """The keys in the clients' secret. `caddy/access.py` has Caddy read it in the same way."""
    lines = (line.replace("\t", " ") for line in text.split("\n"))
    items = (item.strip() for line in lines for item in f" {line}".split(" #")[0].split(","))
    return [item for item in items if item]


def model_token(name: str) -> str:
    """A served name as it stands in headers and in the gateway's files."""
    return quote(name, safe="/:@")


class Worker(TypedDict):
    """What a router has to know of a prefiller or a decoder."""

    role: PairRole
    connector: str
    bootstrap_port: int | None


class _WhatItServes(TypedDict, total=False):
    """By the release that the replica runs. Absent if an older m3deploy routed it."""

    pool: str
    share: float | None
    model_names: list[str]
    # Only for a replica that is reached through the router.
    worker: Worker


class Upstream(_WhatItServes):
    address: str
    port: int
