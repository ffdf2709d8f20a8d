"""Secrets, addresses and ports."""

import ipaddress
import re
from collections.abc import Iterator
from typing import Any

from orchestrator.engines.arguments import parsed_json
from orchestrator.findings import Finding
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.source import Key, Value
from orchestrator.resolve.deployment import Deployment
from orchestrator.resolve.pool import PORTS_PER_DEVICE
from orchestrator.spec.deployment import GATEWAY_POOL, pool_names
from orchestrator.spec.server import ServerSpec

# A plain "token" or "key" is as often a tokenizer's or a map's, so in flags it needs a qualifier.
_QUALIFIED = r"(api|access|auth|hf|hub|bearer|secret|private|admin|license)_?(key|token)s?|secret|passw(or)?d"
_SECRET_FLAG = re.compile(rf"(^|_)({_QUALIFIED}|authorization)$")
_SECRET_VARIABLE = re.compile(
    rf"(^|_)({_QUALIFIED}|token|key|pass|credentials?|secret_key_base|connection_string|otlp_\w*headers)$"
    r"|(passw(or)?d|passphrase|_pwd)$"
)
# No host, path or prompt looks like these.
_SURE_SECRET = re.compile(
    r"\b(hf_[A-Za-z0-9]{20}|gh[pousr]_[A-Za-z0-9]{20}|glpat-[\w-]{16}|AKIA[A-Z0-9]{16})"
    r"|://[^/\s:@]{0,256}:[^/\s@]{1,256}@|-----BEGIN [A-Z ]{0,20}PRIVATE KEY"
)
_SECRET_VALUE = re.compile(rf"{_SURE_SECRET.pattern}|\bsk-[\w-]{{16}}|Bearer \S{{8}}")
_NOT_A_SECRET = re.compile(r"|[01]|true|false|yes|no|on|off|none|(/|@\{)\S*", re.IGNORECASE)
_ROTATE = "Change the secret if this file was ever shared."


def access_findings(loaded: LoadedProfile) -> Iterator[Finding]:
    engine = loaded.profile.engine
    # No message repeats a value.
    for name, value in engine.env.items():
        if isinstance(value, str) and is_secret_variable(name, value):
            fix = f"Write {name}: {{env: {name}}}, or {{file: PATH}}. {_ROTATE}"
            message = f"engine.env.{name} holds a literal secret"
            yield loaded.finding("literal-secret", ("engine", "env", name), message, fix)
    for name, value in engine.args.items():
        if is_secret_flag(name, value):
            fix = f"Use serving.api_key, model.token, or a secret in engine.env. {_ROTATE}"
            message = f"engine.args.{name} holds a literal secret, which every user of the node could read"
            yield loaded.finding("literal-secret", ("engine", "args", name), message, fix)
    for key in _keys_with_secrets(loaded.tree, ()):
        message = f"{'.'.join(map(str, key))} holds a literal secret, which would be written into the bundle"
        fix = f"Give a key by its file's path, and keep a URL's login in the node's settings. {_ROTATE}"
        yield loaded.finding("literal-secret", key, message, fix)
    if "VLLM_PORT" in engine.env and loaded.profile.parallel.devices > 1:
        message = "VLLM_PORT is where every worker starts looking for an internal port, so they race for it"
        fix = "Remove it. The API's port is serving.port."
        yield loaded.finding("port-in-use", "engine.env.VLLM_PORT", message, fix, "warning")
    yield from _exposure(loaded)


def _keys_with_secrets(value: Value, key: Key) -> Iterator[Key]:
    """Find the keys that hold a secret. engine.args and engine.env have a stricter rule of their own."""
    if isinstance(value.data, str) and _SURE_SECRET.search(value.data):
        yield key
    elif isinstance(value.data, list):
        for index, item in enumerate(value.data):
            yield from _keys_with_secrets(item, (*key, index))
    elif isinstance(value.data, dict) and key not in (("engine", "args"), ("engine", "env")):
        for name, item in value.data.items():
            yield from _keys_with_secrets(item, (*key, name))


def is_secret_flag(name: str, value: Any) -> bool:
    return _holds_secret(name, value, _SECRET_FLAG)


def is_secret_variable(name: str, value: Any) -> bool:
    # Clients accept a proxy's address without its scheme, so the login may stand first.
    has_proxy_login = name.lower().endswith("_proxy") and re.search(":.*@", str(value).split("://")[-1])
    return bool(has_proxy_login) or _holds_secret(name, value, _SECRET_VARIABLE)


def _holds_secret(name: str, value: Any, names: re.Pattern[str]) -> bool:
    if isinstance(value, str) and value.startswith("{"):
        value = parsed_json(value)
    if isinstance(value, dict):
        return any(_holds_secret(key, item, _SECRET_FLAG) for key, item in value.items())
    if isinstance(value, list):
        return any(_holds_secret(name, item, names) for item in value)
    is_named_so = names.search(name.lower().replace("-", "_")) and not _NOT_A_SECRET.fullmatch(str(value))
    return bool(is_named_so or _SECRET_VALUE.search(str(value)))


def _exposure(loaded: LoadedProfile) -> Iterator[Finding]:
    profile = loaded.profile
    bind = profile.serving.bind
    if profile.gateway or (not bind.startswith("@") and ipaddress.ip_address(bind).is_loopback):
        return
    if not profile.serving.api_key:
        message = (
            f"the engine listens on {bind} and asks for no key, so anyone who reaches it can use the model"
        )
        fix = "Set serving.api_key: {env: NAME}, or keep 127.0.0.1 and use `m3deploy tunnel`."
        yield loaded.finding("exposed-without-key", "serving.bind", message, fix)


def gateway_findings(loaded: LoadedProfile) -> Iterator[Finding]:
    serving, gateway = loaded.profile.serving, loaded.profile.gateway
    if gateway is None:
        return
    if not ipaddress.ip_address(gateway.bind).is_loopback:
        if serving.api_key is None and not gateway.keys:
            message = "the gateway asks for no key, so anyone who reaches it can use the model"
            fix = "Set serving.api_key: {env: NAME}, or name keys under gateway.keys."
            yield loaded.finding("gateway-without-key", "gateway", message, fix)
        if gateway.tls.mode == "off":
            message = "keys and prompts cross the network unencrypted"
            fix = "Remove tls: off, unless a proxy of yours in front ends TLS."
            yield loaded.finding("gateway-without-tls", "gateway.tls", message, fix, "warning")
    if gateway.fallback and gateway.fallback.url.lower().startswith("http:"):
        message = "prompts and the key go to the fallback unencrypted"
        yield loaded.finding("gateway-without-tls", "gateway.fallback.url", message, "Use https.", "warning")
    if serving.bind != "127.0.0.1":
        message = f"serving.bind is {serving.bind}, but behind a gateway the engines listen on loopback"
        fix = "Remove serving.bind. The gateway's own address is gateway.bind."
        yield loaded.finding("bind-behind-gateway", "serving.bind", message, fix, "warning")


def port_findings(loaded: LoadedProfile, deployment: Deployment) -> Iterator[Finding]:
    """Report the first port that clashes with SSH or a rendezvous. Placement finds the other clashes."""
    pools = pool_names(deployment.spec)
    for host, server in deployment.servers():
        address, port = deployment.spec["members"][host], server["port"]
        ssh_port = None if address["local"] else address["port"] or loaded.profile.ssh.port or 22
        if pools[server["replica"]] not in (loaded.pool, GATEWAY_POOL):
            continue
        if ssh_port in server["ports"]:
            clash = f"port {ssh_port}, which is also used by SSH"
        elif port and _is_rendezvous(server, port):
            clash = f"port {port}, which is also used by its own ranks, to meet"
        else:
            continue
        fix = "Choose another serving.port. A replica adds its first device's number to it."
        yield loaded.finding("port-in-use", "serving.port", f"on {host}, {server['name']} needs {clash}", fix)
        return


def _is_rendezvous(server: ServerSpec, port: int) -> bool:
    group = server["group"]
    return group is not None and group["watch_port"] - PORTS_PER_DEVICE < port <= group["watch_port"]
