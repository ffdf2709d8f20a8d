"""What a rollout asks of gateways and sidecars. To change one, hold the deployment's lock."""

from __future__ import annotations

import hashlib
import hmac
import json
import threading
from datetime import datetime, timezone
from pathlib import Path
from typing import Mapping, cast

from orchestrator.node.gateway import certificates, client
from orchestrator.node.gateway.router import Router
from orchestrator.node.gateway.slots import Slots
from orchestrator.node.gateway.waiting import wait_for
from orchestrator.node.state import key_table
from orchestrator.node.system import network
from orchestrator.node.system.context import Node
from orchestrator.node.system.files import read_json, write_json
from orchestrator.node.system.operations import operation
from orchestrator.spec import gateway
from orchestrator.spec.caddy import config, lanes
from orchestrator.spec.caddy.handlers import Json
from orchestrator.spec.deployment import GATEWAY_POOL, HostSpec
from orchestrator.spec.digest import digest
from orchestrator.spec.findings import Fault, NodeFinding
from orchestrator.spec.gateway import GatewaySpec, Upstream
from orchestrator.spec.meter import is_meter
from orchestrator.spec.router import ROUTERS
from orchestrator.spec.routes import replica_limit
from orchestrator.spec.server import ServerSpec

_routing = threading.Lock()


def prepare(node: Node, server: ServerSpec) -> None:
    """Write or clear the files that a gateway or a sidecar finds as it starts. The meter needs none."""
    if server["role"] == "gateway":
        _prepare_gateway(node)
    elif server["name"] in ROUTERS:
        with _routing:
            Router(node, server["name"]).prepare()
    elif server["role"] == "guard" and not is_meter(server):
        _clear_verdict(node, server)


def _prepare_gateway(node: Node) -> None:
    with _routing:
        slots = _open_slots(node)
        _fill(node, slots, routed(node))
        (slots.folder / "addresses.json").unlink(missing_ok=True)
        write_json(slots.folder / "caddy.json", _configuration(node, slots))


def _clear_verdict(node: Node, sidecar: ServerSpec) -> None:
    """Let a new guard or watcher start with its engine not ejected."""
    verdicts = node.path(gateway.verdict_folder(node.name))
    verdicts.mkdir(parents=True, exist_ok=True)
    engine = f"engine-{sidecar['name'].partition('-')[2]}"
    (verdicts / engine).unlink(missing_ok=True)
    # Only the guard has a port. Its old logs may be another runtime's, and so root's.
    if sidecar["port"]:
        for log in verdicts.glob(f"{engine}.*"):
            log.unlink(missing_ok=True)


def answers(node: Node, server: ServerSpec) -> bool:
    """Whether a gateway or guard is up, with or without an engine behind it. A watcher has no port to ask."""
    if server["port"] is None:
        return True
    secure = server["role"] == "gateway" and is_secure(node)
    return client.get(server, secure, "/", {}) is not None


def certificate_finding(node: Node, server: ServerSpec) -> NodeFinding | None:
    """An error if the user's certificate that is served has expired, and a warning shortly before."""
    is_users = node.secret(gateway.TLS_CERTIFICATE) is not None and is_secure(node)
    served = client.served_certificate(server) if is_users else None
    if served is None:
        return None
    certificate, now = certificates.from_der(served), datetime.now(timezone.utc)
    fix = "Put a renewed one in gateway.tls, and run `m3deploy apply`."
    if lapse := certificate.lapse(now):
        return Fault("gateway-certificate", f"the gateway's certificate {lapse}", fix).finding
    if certificate.expires_soon(now):
        message = f"the gateway's certificate expires on {certificates.in_words(certificate.valid_until)}"
        return NodeFinding(
            code="certificate-expiring", message=message, fix=fix, severity="warning", detail=None
        )
    return None


def route(node: Node, upstreams: Mapping[str, Upstream]) -> None:
    """Make exactly these the upstreams. Caddy is reloaded only if its settings or certificate changed."""
    with _routing:
        slots = _open_slots(node)
        _fill(node, slots, upstreams)
        if _own_gateway(node.host) is None:
            return
        document = _configuration(node, slots)
        answer = client.admin(slots.folder, "/load", json.dumps(document), _shows_another_certificate(node))
        if answer and answer.status != 200:
            message = "Caddy refused the gateway's new configuration, and goes on with the old one"
            raise Fault("gateway-config", message, "Correct the gateway's settings.", answer.text)
        write_json(slots.folder / "caddy.json", document)


def routed(node: Node) -> dict[str, Upstream]:
    return {**Slots(_folder(node)).upstreams(), **Router(node).listed()}


def reaches(node: Node, replica: str) -> bool:
    """Whether this gateway, or its router, gets an answer from a replica."""
    if replica in (router := Router(node)).listed():
        return router.reaches(replica)
    server = _own_gateway(node.host)
    answer = server and client.get(server, is_secure(node), "/health", pinned_to(node, replica))
    return answer is not None and answer.status == 200 and answer.replica == replica


def pinned_to(node: Node, replica: str) -> dict[str, str]:
    """Headers that take a request past the address list, and to this replica if it is up."""
    lane, number = Slots(_folder(node)).place(replica)
    # As Caddy's cookie policy names an upstream, with the empty secret.
    pin = hmac.new(b"", lanes.slot_dial(number).encode(), hashlib.sha256).hexdigest()
    cookies = f"{lanes.PIN_COOKIE}={pin}; {lanes.LANE_COOKIE}={lane}"
    return {**client.guard_headers(node), "Cookie": cookies}


def is_secure(node: Node) -> bool:
    """Whether the gateway serves TLS, by the configuration in force, which can be newer than its release."""
    document = read_json(_folder(node) / "caddy.json")
    return bool(document) and "tls_connection_policies" in document["apps"]["http"]["servers"]["main"]


def in_flight(node: Node, replica: str) -> int:
    """The requests that this gateway has open to a replica, even one that it no longer routes to."""
    slots = Slots(_folder(node))
    dials = set(map(lanes.slot_dial, slots.held_by(replica)))
    direct = sum(count for dial, count in client.open_requests(slots.folder).items() if dial in dials)
    # Only the router knows which decoder has a request from a decoder's slot, and which prefiller.
    return direct + Router(node).in_flight(replica)


def drain(node: Node, most_seconds: int) -> None:
    """Close the gateway's port, and wait for its requests for up to the drain time in force.

    SIGTERM is not enough. It also closes the private sockets that a request has yet to pass,
    and it does not wait for a request that began before the last reload.
    """
    folder = _folder(node)
    if not (in_force := client.admin(folder, "/config/")):
        return
    document = json.loads(in_force.text)
    http = document["apps"]["http"]
    http["servers"]["main"]["listen"] = []
    answer = client.admin(folder, "/load", json.dumps(document))
    if answer and answer.status == 200:
        # m3deploy 0.1 kept the drain time only in the server's spec.
        seconds = int(http["grace_period"].rstrip("s")) if "grace_period" in http else most_seconds
        wait_for(lambda: not any(client.open_requests(folder).values()), min(seconds, most_seconds))


@operation
def root_certificate(node: Node) -> str:
    answer = client.admin(_folder(node), "/pki/ca/local")
    if answer is None or answer.status != 200:
        message = "no gateway with its own CA runs here"
        raise Fault("gateway-down", message, "Run `m3deploy apply`, or look at `m3deploy status`.")
    return cast(str, json.loads(answer.text)["root_certificate"])


def upstream_port(host: HostSpec, replica: str) -> int:
    """The port of a replica's guard."""
    guards = (server for server in host["servers"] if server["role"] == "guard")
    return next(server["port"] for server in guards if server["replica"] == replica and server["port"])


def _own_gateway(host: HostSpec) -> ServerSpec | None:
    return next((server for server in host["servers"] if server["role"] == "gateway"), None)


def _settings(node: Node) -> GatewaySpec:
    return cast(GatewaySpec, node.deployment["gateway"])


def _folder(node: Node) -> Path:
    return node.path(gateway.gateway_folder(node.name))


def _open_slots(node: Node) -> Slots:
    folder = _folder(node)
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)
    key_table.set_limits(node, _settings(node).get("keys", {}))
    slots = Slots(folder)
    models = sorted({tuple(route["shares"]) for route in node.deployment["routes"]})
    replicas = node.deployment["replicas"]
    slots.reserve([sum(replica["pool"] in pools for replica in replicas) for pools in models])
    return slots


def _fill(node: Node, slots: Slots, upstreams: Mapping[str, Upstream]) -> None:
    routes = node.deployment["routes"]
    slots.fill(upstreams, routes, replica_limit(_settings(node), routes))
    Router(node).route(slots.routed)


def _configuration(node: Node, slots: Slots) -> Json:
    settings = _settings(node)
    if settings["client_keys"] and not gateway.listed_keys(node.secret(settings["client_keys"]) or ""):
        message = "serving.api_key holds no key, so the gateway refuses every client"
        raise Fault(
            "gateway-without-key", message, "Put one key on each line; a line that starts with # is none."
        )
    hostname = node.deployment["members"][node.host["host"]]["hostname"].lower()
    names = list(dict.fromkeys([*settings["names"], hostname, "localhost", *_addresses(slots.folder)]))
    tag = _checked_certificate(node) if settings["tls"] == "certificate" else ""
    drain_seconds = node.deployment["pools"][GATEWAY_POOL]["rollout"]["drain_seconds"]
    return config.gateway(
        settings,
        node.deployment["routes"],
        slots=slots.lanes,
        names=names,
        certificate_tag=tag,
        drain_seconds=drain_seconds,
        validity=_validity(node) if tag else None,
    )


def _validity(node: Node) -> tuple[float, float]:
    certificate = certificates.from_pem(node.secret(gateway.TLS_CERTIFICATE) or "")
    return certificate.valid_from.timestamp(), certificate.valid_until.timestamp()


def _addresses(folder: Path) -> list[str]:
    """The node's addresses as of the gateway's start, so that a passing interface causes no reload."""
    path = folder / "addresses.json"
    if not path.exists():
        addresses = sorted({"127.0.0.1", *(entry["address"] for entry in network.interfaces())})
        write_json(path, {"format": 1, "addresses": addresses})
    return cast("list[str]", read_json(path)["addresses"])


def _shows_another_certificate(node: Node) -> bool:
    """Whether Caddy has read the user's certificate at a time when its file held another."""
    server = _own_gateway(node.host)
    if not server or _settings(node)["tls"] != "certificate" or not is_secure(node):
        return False
    served = client.served_certificate(server)
    return served not in (None, certificates.der_of(node.secret(gateway.TLS_CERTIFICATE) or ""))


def _checked_certificate(node: Node) -> str:
    """A digest of the certificate, which makes Caddy load a renewed one."""
    certificate, key = (node.secret(name) or "" for name in (gateway.TLS_CERTIFICATE, gateway.TLS_KEY))
    if not certificates.is_pair(certificate, key):
        raise Fault(
            "gateway-certificate",
            "gateway.tls.certificate and gateway.tls.key are not a certificate and its key",
            "Give both in PEM, the server's certificate first, and the key with no passphrase.",
        )
    return digest(certificate)
