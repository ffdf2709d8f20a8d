"""Where the server listens. A profile's container has the node's network, and must open nothing new."""

import ipaddress
import re
from typing import NamedTuple

from orchestrator.importer.draft import ProfileDraft
from orchestrator.importer.server import ServerCommand
from orchestrator.importer.shell.values import has_gap
from orchestrator.profile.schema.serving import Serving, bind_address
from orchestrator.spec.addresses import EVERYWHERE
from orchestrator.spec.placeholders import FABRIC_ADDRESS

SGLANG_PORT = 30000
LOOPBACK = "127.0.0.1"
_DEFAULT_PORT: int = Serving.model_fields["port"].default
# These run a command in a container whose network the script does not show.
_CONTAINER_TOOLS = ("docker", "docker-compose", "podman", "podman-compose", "nerdctl", "kubectl", "oc")
# Flags that make the engine listen on a further port, which asks for no key.
_FURTHER_LISTENERS = (
    "kv-events-config",
    "ec-events-config",
    "load-publish-endpoint",
    "grpc-port",
    "smg-http-sidecar-port",
)
# A profile cannot keep these, and each may have limited who could call or listen in.
_LOST_GUARDS = ("ssl-keyfile", "ssl-certfile", "uds", "config")


class Published(NamedTuple):
    """Where Docker listened for a container. The address is as written, and empty if none was."""

    address: str
    port: int


def take_listener(draft: ProfileDraft) -> None:
    line, host = draft.line("host"), draft.text("host")
    port = draft.take_count("port") or (_DEFAULT_PORT if draft.table.engine == "vllm" else SGLANG_PORT)
    if not has_gap(host):
        draft.take("host")
    is_contained = _has_own_network(draft.server)
    published = _published(draft.server, port) if is_contained else None
    address = published.address if published and published.address else host
    if reason := _reason_for_loopback(draft, host, address, is_contained, published):
        fix = "Use `m3deploy tunnel` or a gateway, or set serving.bind together with serving.api_key."
        draft.report.assumed(line, f"this profile listens on loopback, because {reason}", fix)
    elif address:
        draft.put("serving.bind", None if bind_address(address) == LOOPBACK else bind_address(address))
    elif draft.table.engine == "vllm" and not draft.is_ours:
        message = "vLLM listened on every address; this profile listens on loopback"
        fix = "Use `m3deploy tunnel` or a gateway, or set serving.bind with a key."
        draft.report.replaced(line, message, fix)
    port = published.port if published else port
    draft.put("serving.port", port if port != _DEFAULT_PORT else None)
    if is_contained:
        _leave_out_further_listeners(draft)


def _reason_for_loopback(
    draft: ProfileDraft, host: str, address: str, is_contained: bool, published: Published | None
) -> str | None:
    """Why the profile must listen on loopback, although the command named another address."""
    bind = bind_address(address)
    if not address or (bind and bind != FABRIC_ADDRESS and ipaddress.ip_address(bind).is_loopback):
        return None
    if is_contained and not published:
        return "the container is not known to have published its port"
    if is_contained and not _listened_everywhere(draft, host):
        return "the engine did not listen on every address of its container"
    if bind is None:
        return "the address is a name, or is not known"
    if flag := next((flag for flag in _LOST_GUARDS if flag in draft.options), None):
        return f"--{flag} is not carried over"
    if "serving.api_key" not in draft.settings:
        return "the command gives no API key"
    return None


def _listened_everywhere(draft: ProfileDraft, host: str) -> bool:
    """Whether the old server listened on every address. With no --host, vLLM does and SGLang does not."""
    return bind_address(host) in EVERYWHERE if host else draft.table.engine == "vllm"


def _has_own_network(server: ServerCommand) -> bool:
    if server.container is None:
        return server.wrapper in _CONTAINER_TOOLS
    return server.container.values("network", "net")[-1:] != ["host"]


def _published(server: ServerCommand, port: int) -> Published | None:
    for value in server.container.values("publish") if server.container else []:
        if match := re.fullmatch(rf"(?:(.+):)?(\d{{1,5}})(?:-\d+)?:{port}(?:/tcp)?", value):
            return Published(match[1] or "", int(match[2]))
    return None


def _leave_out_further_listeners(draft: ProfileDraft) -> None:
    for flag in _FURTHER_LISTENERS:
        if flag in draft.options:
            message = f"--{flag} is left out: its port would be open on the node, outside the container"
            fix = "If the node's network is private, add it to engine.args."
            draft.report.left_out(draft.drop(flag), message, fix)
