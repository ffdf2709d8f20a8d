"""The way out of a site: its proxy, and the authorities that downloads trust."""

from __future__ import annotations

import re
from typing import Mapping, TypedDict

from orchestrator.spec.findings import Fault
from orchestrator.spec.staging import HUB_TOKEN, REGISTRY_PASSWORD

# The secret that holds network.proxy, where that has a password.
PROXY_SECRET = "proxy"
PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
PROXY_URL = r"http://([^\s/?#@\[\]]+@)?([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?/?"
PROXY_FIX = "Write http://USER:PASSWORD@HOST:PORT, with / ? # @ in the password as %2F %3F %23 %40."
# OpenSSL and httpx read the first, requests the second, and pip the third.
CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT")


class NetworkSpec(TypedDict):
    # None also where PROXY_SECRET holds it.
    proxy: str | None
    no_proxy: list[str]
    # A private authority's certificates, as PEM.
    ca: str


DIRECT = NetworkSpec(proxy=None, no_proxy=[], ca="")


def is_proxy_secret(name: str) -> bool:
    """Whether a secret is network.proxy, or a proxy variable of engine.env."""
    kind, *rest = name.lower().split("-")
    return name == PROXY_SECRET or (kind == "env" and rest[0] in PROXY_VARIABLES)


def is_staging_secret(name: str) -> bool:
    # A pool's own hub token has a longer name.
    return name.startswith((HUB_TOKEN, REGISTRY_PASSWORD)) or is_proxy_secret(name)


def proxies_in(environment: Mapping[str, str]) -> dict[str, str]:
    """Its proxy variables, in lower case, which wins where both are set."""
    return {
        name: environment[spelling]
        for name in PROXY_VARIABLES
        for spelling in (name.upper(), name)
        if spelling in environment
    }


def chosen_proxies(inherited: Mapping[str, str], network: NetworkSpec, secret: str | None) -> dict[str, str]:
    """The `http`, `https` and `no` settings, as urllib names them. The profile's proxy comes first."""
    exempt = [*inherited.get("no_proxy", "").split(","), *network["no_proxy"]]
    if own := network["proxy"] or secret:
        if not re.fullmatch(PROXY_URL, own, re.ASCII):
            message = "the secret of network.proxy is not an HTTP proxy's address"
            raise Fault("invalid-value", message, PROXY_FIX)
        exempt += ["localhost", "127.0.0.1"]
    chosen = {
        scheme: own or inherited.get(f"{scheme}_proxy") or inherited.get("all_proxy", "")
        for scheme in ("http", "https")
    }
    return {**chosen, "no": ",".join(dict.fromkeys(filter(None, map(str.strip, exempt))))}


def proxy_variables(proxies: Mapping[str, str]) -> dict[str, str]:
    """The proxies in every spelling, so that none that a program inherits is left to disagree."""
    values = {name: proxies.get(name.partition("_")[0], "") for name in PROXY_VARIABLES}
    return {**values, **{name.upper(): value for name, value in values.items()}}


def untrusted(host: str, said: str) -> tuple[str, str, str] | None:
    """A finding's code, message and fix, if a client's words are those of a certificate that it refused."""
    if not re.search("CERTIFICATE_VERIFY_FAILED|SSLCertVerificationError", said):
        return None
    fix = "If a private authority or a proxy signs it, name that authority's certificate in network.ca."
    return "untrusted-certificate", f"the TLS certificate of {host} is not trusted", fix
