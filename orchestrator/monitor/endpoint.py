"""Where clients find a deployment, and a command that proves it."""

import ipaddress
import json
import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

from orchestrator.node.system import network
from orchestrator.remote import secrets
from orchestrator.remote.cluster import Cluster
from orchestrator.spec import answers, placeholders
from orchestrator.spec.addresses import host_port
from orchestrator.spec.deployment import DeploymentSpec, SecretSpec, engine_pools, pool_names
from orchestrator.spec.gateway import GatewaySpec, model_token
from orchestrator.spec.meter import key_secret
from orchestrator.spec.server import ServerSpec


class Endpoint(NamedTuple):
    # Ends in /v1.
    url: str
    # The node on whose loopback it listens, if that is not this machine.
    only_on: str | None = None
    # HOST:PORT, if the URL's host is an SSH alias, which only ssh can resolve.
    alias_of: str | None = None


def _endpoint(
    cluster: Cluster, document: DeploymentSpec, servers: Sequence[tuple[str, ServerSpec]]
) -> Endpoint | None:
    """The gateway's endpoint, or else that of the first of these servers that has one."""
    if document["gateway"]:
        return Endpoint(document["gateway"]["endpoint"])
    for host, server in servers:
        if server["role"] == "engine" and (port := server["port"]):
            address, bind = cluster.addresses[host], server["bind"]
            if placeholders.NODE_FACT.search(bind):
                return Endpoint(_url(cluster.one(host, network.fabric.given())["address"], port))
            if ipaddress.ip_address(bind).is_unspecified:
                name = "localhost" if address["local"] else cluster.route.resolved(address)["hostname"]
                return Endpoint(_url(name, port))
            hidden = ipaddress.ip_address(bind).is_loopback and not address["local"]
            return Endpoint(_url(bind, port), host if hidden else None)
    return None


def endpoints(
    cluster: Cluster, document: DeploymentSpec, servers: Sequence[tuple[str, ServerSpec]]
) -> dict[str, Endpoint | None]:
    """Each pool's endpoint. With a gateway, it is the same for all."""
    pools, names = pool_names(document), list(engine_pools(document))
    return {
        name: _endpoint(
            cluster,
            document,
            [server for server in servers if pools.get(server[1]["replica"], names[0]) == name],
        )
        for name in names
    }


def shared(by_pool: Mapping[str, Endpoint | None]) -> Endpoint | None:
    """The deployment's one endpoint. Several pools have none without a gateway."""
    first, *others = by_pool.values()
    return first if all(other == first for other in others) else None


def at_gateway(cluster: Cluster, gateway: GatewaySpec) -> Endpoint:
    """The gateway's endpoint, with the address behind it if ssh knows its host by another name."""
    url = urlsplit(gateway["endpoint"])
    for address in () if gateway["names"] else cluster.addresses.values():
        if not address["local"] and address["hostname"].lower() == url.hostname:
            name = cluster.route.resolved(address).get("hostname")
            if name and name != url.hostname and url.port:
                return Endpoint(gateway["endpoint"], alias_of=host_port(name, url.port))
    return Endpoint(gateway["endpoint"])


def curl_line(cluster: Cluster, pool: str, where: Endpoint, certificate_file: str) -> str:
    """A command that asks the endpoint. The key is named, never shown, and reaches curl on standard input."""
    document = cluster.deployment.spec
    gateway, probe = document["gateway"], document["pools"][pool]["probe"]
    words = ["curl", "-sS", "--noproxy", "*", where.url.removesuffix("/v1") + answers.task_of(probe).path]
    words += ["--cacert", certificate_file] if gateway and gateway["tls"] == "own-ca" else []
    words += ["--connect-to", f"::{where.alias_of}"] if where.alias_of else []
    name = _key_for(gateway, probe["model_name"]) if gateway else probe["api_key"]
    header = f' -H "Authorization: Bearer {_reference(cluster, document["secrets"][name])}"' if name else ""
    body = ["-H", "Content-Type: application/json", "-d", json.dumps(probe["request"])]
    if where.only_on is None:
        return f"{shlex.join(words)}{header} {shlex.join(body)}"
    remote = shlex.join([*words, *(["-H", "@-"] if name else []), *body])
    quoted = '"' + "".join(f"\\{letter}" if letter in '\\"$`' else letter for letter in remote) + '"'
    ssh = f"{shlex.join(cluster.route.shown(cluster.addresses[where.only_on]))} {quoted}"
    return f"echo{header.removeprefix(' -H')} | {ssh}" if name else ssh


def _key_for(gateway: GatewaySpec, model: str) -> str | None:
    """The secret with a key that may use a model."""
    named = gateway.get("keys", {})
    allowed = (
        name for name, key in named.items() if not key["models"] or model_token(model) in key["models"]
    )
    return gateway["client_keys"] or next(map(key_secret, allowed), None)


def _reference(cluster: Cluster, secret: SecretSpec) -> str:
    """Shell text for the key; where the gateway has several, for the first."""
    value = secrets.of(cluster.loaded, secret) or ""
    several = any(mark in value for mark in ",\n#") and cluster.deployment.spec["gateway"]
    if secret["env"]:
        source = f'echo "${secret["env"]}"'
    else:
        found = secrets.reference_to(cluster.loaded, secret)
        path = found[0].local_path((*found[1], "file")) if found else secret["file"]
        source = f"tr -cd '[:print:]\\n' < {shlex.quote(str(path))}"
    if several:
        return f"$({source} | grep -o '^[^#, ][^, ]*' | head -n 1)"
    return f"${secret['env']}" if secret["env"] else f"$({source})"


def _url(address: str, port: int) -> str:
    return f"http://{host_port(address, port)}/v1"
