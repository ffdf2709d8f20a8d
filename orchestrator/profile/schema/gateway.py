"""The gateway in front of the replicas."""

import ipaddress
import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from orchestrator.profile.schema.base import AnyCase, Count, OneOrMore, Port, Secret, Section, Text, problem
from orchestrator.profile.schema.nodes import Host
from orchestrator.spec.gateway import BODY_SHARES

METER_IMAGE = "haproxy:3.2.21-alpine"
ROUTER_IMAGE = "lightseekorg/smg:1.13.0"
# For the process runtime. SMG needs its other requirements only for gRPC.
ROUTER_PACKAGES = ("setproctitle==1.3.8", "smg==1.13.0")

_DNS_NAME = r"[a-z0-9_]([a-z0-9_.-]{0,251}[a-z0-9])?"
_PATH = r"(/[\w~-][\w.~-]*)+"
_MODES = {"own-ca": "own-ca", "on": "own-ca", "true": "own-ca", "off": "off", "false": "off"}


def _network(value: str) -> str:
    try:
        return str(ipaddress.ip_network(value.strip().partition("%")[0]))
    except ValueError as error:
        raise problem(str(error), "Write an address, or a network such as 10.0.0.0/8.") from None


def _bind(value: str) -> str:
    try:
        return str(ipaddress.ip_address(value.strip("[]").partition("%")[0]))
    except ValueError:
        raise problem(f"{value!r} is not an IP address", "Write 0.0.0.0 for every address.") from None


def _name(value: str) -> str:
    try:
        return str(ipaddress.ip_address(value.partition("%")[0]))
    except ValueError:
        if not re.fullmatch(_DNS_NAME, value.lower()):
            fix = "Write a DNS name or an address, with no scheme or port."
            raise problem(f"{value!r} is not a host name", fix) from None
    return value.lower()


def _route(value: str) -> str:
    match = re.fullmatch(rf"(?:((?i:GET|POST)) +)?(/v1{_PATH})", value.strip(), re.ASCII)
    if not match:
        raise problem(
            f"{value!r} is not a route under /v1",
            "Write one whole path, such as POST /v1/completions. There are no wildcards.",
        )
    return f"{(match[1] or 'POST').upper()} {match[2]}"


def _is_plain_url(url: str) -> bool:
    if not re.fullmatch(rf"(?i:https?://({_DNS_NAME}|\[[0-9a-f:]+\]))(:\d+)?({_PATH})?", url, re.ASCII):
        return False
    try:
        return urlsplit(url).port != 0
    except ValueError:
        return False


def _base_url(value: str) -> str:
    url = value.strip().rstrip("/")
    if not _is_plain_url(url):
        # The value is not repeated: it may hold a password or a key.
        raise problem(
            "is not a plain base URL",
            "Write the base URL that an OpenAI client takes, such as https://api.example.com/v1, "
            "with no password or query.",
        )
    return url


def _origin(value: str) -> str:
    """As a browser sends it: in lower case, and with no default port."""
    origin = value.strip().rstrip("/").lower()
    if not _is_plain_url(origin) or urlsplit(origin).path:
        fix = "Write a scheme and a host, such as https://chat.example.com, with no path or wildcard."
        raise problem("is not a web page's origin", fix)
    return origin.removesuffix(":443" if origin.startswith("https:") else ":80")


def _download_url(value: str) -> str:
    if not re.fullmatch(r"(https?://[^/@\s]+|file://)/\S+", value):
        raise problem("is not an http, https or file URL", "Write the whole URL, with no password in it.")
    return value


def _checksum(value: str) -> str:
    match = re.fullmatch(r"(?:sha(?:256|512):)?([0-9a-f]{64}|[0-9a-f]{128})", value.strip().lower())
    if not match:
        raise problem("is not a SHA-256 or SHA-512 checksum", "Give its 64 or 128 hexadecimal digits.")
    return match[1]


def _key_names(keys: Any) -> Any:
    for name in keys if isinstance(keys, dict) else ():
        # The name is not repeated: it may be the key itself.
        if not re.fullmatch(r"(?!sk-)[a-z0-9][a-z0-9_-]{0,31}", str(name)):
            raise problem(
                "has a name that starts with sk-, or is not up to 32 lower-case letters, digits, - and _",
                "Name each key for its user, such as search: {key: {env: SEARCH_KEY}}. Names are logged.",
            )
    return keys


def _tls(value: Any) -> Any:
    if isinstance(value, dict):
        return value
    if str(value).lower() not in _MODES:
        raise problem(
            f"must be own-ca, off or a map, not {value!r}",
            "For your own certificate, write {certificate: {file: PATH}, key: {file: PATH}}.",
        )
    return {"mode": _MODES[str(value).lower()]}


Networks = Annotated[list[Annotated[str, AfterValidator(_network)]], Field(min_length=1), OneOrMore]


class Tls(Section):
    mode: Annotated[Literal["own-ca", "certificate", "off"], AnyCase] = "certificate"
    """Where the certificate comes from. `tls: own-ca` and `tls: off` are short for this key."""
    certificate: Secret | None = None
    """Your certificate in PEM, followed by its intermediates."""
    key: Secret | None = None
    """Its private key in PEM, with no passphrase."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if {self.certificate is not None, self.key is not None} != {self.mode == "certificate"}:
            raise problem(
                "needs both certificate and key, or else the mode own-ca or off",
                "Write tls: {certificate: {file: PATH}, key: {file: PATH}}, or tls: own-ca.",
            )
        return self


class Fallback(Section):
    url: Annotated[str, AfterValidator(_base_url)]
    """The base URL of an OpenAI-compatible service, which gets the requests while no replica is up."""
    api_key: Secret | None = None
    """That service's key. Clients' own keys never reach it."""
    models: Annotated[list[Text], Field(min_length=1), OneOrMore] | None = None
    """The served names whose requests may leave the network. Needed if the gateway serves several."""


class Download(Section):
    url: Annotated[str, AfterValidator(_download_url)]
    """Caddy's release archive or the bare program. `{arch}` stands for amd64 or arm64."""
    checksum: Annotated[list[Annotated[str, AfterValidator(_checksum)]], Field(min_length=1), OneOrMore]
    """That file's SHA-256 or SHA-512; one for each architecture among the hosts."""


Limit = Annotated[Count, Field(le=10**12)]


class NamedKey(Section):
    key: Secret
    """The key. While it is rotated, several, written as in `serving.api_key`."""
    requests_per_minute: Limit | None = None
    """How many requests it may begin in a minute, at each gateway. Default: no limit."""
    concurrent: Limit | None = None
    """How many requests it may have open at once, at each gateway. Default: no limit."""
    tokens_per_minute: Limit | None = None
    """How many tokens of prompts and answers it may use in a minute, at each gateway. Default: no limit."""
    models: Annotated[list[Text], Field(min_length=1), OneOrMore] | None = None
    """The served names that it may use and see. Default: all."""


class Gateway(Section):
    hosts: Annotated[list[Host], Field(min_length=1), OneOrMore]
    """Where the gateway runs. These hosts need no accelerator, and may be among the nodes."""
    names: Annotated[list[Annotated[str, AfterValidator(_name)]], OneOrMore] = []
    """The names that clients use; the first makes the endpoint. Default: the first host's."""
    port: Port | None = None
    """The port that clients use. Default: 8443, or 8080 with `tls: off`."""
    bind: Annotated[str, AfterValidator(_bind)] = "0.0.0.0"
    """The address that the gateway listens on. The default is every address, IPv6 too."""
    tls: Annotated[Tls, BeforeValidator(_tls, json_schema_input_type=Tls | str | bool)] = Field(
        default_factory=lambda: Tls(mode="own-ca")
    )
    """`own-ca` (the default), `off`, or your `certificate` and `key`."""
    allow: Networks | None = None
    """The addresses and networks that may connect. Default: all."""
    keys: Annotated[dict[str, NamedKey], BeforeValidator(_key_names)] = {}
    """Clients' keys by name, each with its own limits, and counted by `m3deploy usage`."""
    max_request_mib: Annotated[int, Field(ge=1, le=1024)] = 64
    """The largest request body."""
    max_held_mib: Count | None = None
    """The total size of running requests' bodies. Default: 48 x `max_request_mib`, at least 3072."""
    routes: Annotated[list[Annotated[str, AfterValidator(_route)]], Field(min_length=1), OneOrMore] = [
        "GET /v1/models",
        "POST /v1/chat/completions",
        "POST /v1/completions",
        "POST /v1/embeddings",
        "POST /v1/messages",
        "POST /v1/messages/count_tokens",
        "POST /v1/rerank",
        "POST /v1/responses",
    ]
    """The only requests that are let through."""
    routing: Annotated[Literal["least-requests", "conversation"], AnyCase] = "least-requests"
    """Whether a request goes to the least busy replica, or to the one that has its conversation's cache."""
    max_replica_requests: Count | None = None
    """Open requests that a model may have for each replica. Default: 512 with several models, else any."""
    origins: Annotated[list[Annotated[str, AfterValidator(_origin)]], OneOrMore] = []
    """The web pages that may call the gateway from a browser, such as `https://chat.example.com`."""
    hang_seconds: Count = 120
    """How long a replica may neither answer nor make progress before it is ejected."""
    fallback: Fallback | None = None
    """A hosted service that gets the requests while no replica is up."""
    guard_port: Port | None = None
    """Gateways reach a replica on this plus its first device's number. Default: `serving.port` + 100."""
    metrics_allow: Networks | None = None
    """The addresses and networks that may read a replica's /metrics. Default: private addresses."""
    image: Text = "caddy:2.11.2-alpine"
    """Caddy's image, for Docker or Podman. `m3deploy lock` pins it."""
    download: Download | None = None
    """Where the process runtime gets Caddy."""
    meter_image: Text | None = None
    """HAProxy's image, which runs only with `keys`. Default: haproxy:3.2.21-alpine. `lock` pins it."""
    meter_port: Port | None = None
    """Where Prometheus reads the keys' usage, if `metrics_allow` lets it. Default: `port` + 1000."""
    router_image: Text | None = None
    """SMG's image, which runs only with roles. Default: lightseekorg/smg:1.13.0. `lock` pins it."""
    router_port: Port | None = None
    """The first of the four ports that SMG takes on loopback. Default: `port` + 2000."""

    @model_validator(mode="after")
    def _holds_the_largest_body(self) -> Self:
        least = BODY_SHARES * self.max_request_mib
        if self.max_held_mib and self.max_held_mib < least:
            raise problem(
                f"max_held_mib leaves no room for a body of {self.max_request_mib} MiB",
                f"Set max_held_mib to {least} or more, or lower max_request_mib.",
            )
        return self
