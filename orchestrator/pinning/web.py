"""How this machine's clients reach hubs and registries."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import certifi
import requests
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from orchestrator.findings import Finding, Refusal
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.schema.base import Secret
from orchestrator.remote import secrets
from orchestrator.resolve.network import network
from orchestrator.spec.authorities import trusted_certificates
from orchestrator.spec.findings import Fault
from orchestrator.spec.network import (
    CA_VARIABLES,
    PROXY_FIX,
    chosen_proxies,
    proxies_in,
    proxy_variables,
)

TIMEOUT_SECONDS = 30
RETRY = Retry(
    total=4,
    connect=1,
    other=0,
    backoff_factor=0.5,
    status_forcelist=(429, 500, 502, 503, 504),
    raise_on_status=False,
)


class _Adapter(HTTPAdapter):
    """oras sets no timeout on its requests for tokens."""

    def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> requests.Response:
        options["timeout"] = TIMEOUT_SECONDS
        return super().send(request, *args, **options)


def session_for(url: str) -> requests.Session:
    """A session with retries. For an HTTPS `url`, no redirect or token service can lead it to plain HTTP."""
    session = requests.Session()
    session.adapters.clear()
    for scheme in ["https://"] if url.startswith("https:") else ["https://", "http://"]:
        session.mount(scheme, _Adapter(max_retries=RETRY))
    return session


@contextmanager
def using_network(loaded: LoadedProfile) -> Iterator[None]:
    """Make every client in this process use the profile's proxy and certificates, within the block.

    The hubs' clients make their own connections, and take these settings only from the environment.
    """
    settings = network(loaded)
    variables = _proxy_variables(loaded)
    with tempfile.NamedTemporaryFile("w", suffix=".pem") as bundle:
        if settings["ca"]:
            usual = [certifi.where(), os.environ.get("REQUESTS_CA_BUNDLE", "")]
            print(trusted_certificates(settings["ca"], *usual), file=bundle, flush=True)
            variables |= dict.fromkeys(CA_VARIABLES, bundle.name)
        before = {name: os.environ[name] for name in variables if name in os.environ}
        os.environ.update(variables)
        try:
            yield
        finally:
            for name in variables:
                del os.environ[name]
            os.environ.update(before)


def _proxy_variables(loaded: LoadedProfile) -> dict[str, str]:
    reference, secret = loaded.profile.network.proxy, secrets.value(loaded, ("network", "proxy"))
    if isinstance(reference, Secret) and not secret:
        message = f"{reference.env or reference.file} is not set, or is empty"
        fix = "Put the proxy's address in it. Where no proxy is needed, add --set network.proxy=null."
        raise Refusal(loaded.finding("secret-unset", "network.proxy", message, fix))
    # Desktops write socks://, which the clients know as socks5://.
    inherited = {
        name: proxy.replace("socks://", "socks5://") for name, proxy in proxies_in(os.environ).items()
    }
    try:
        proxies = chosen_proxies(inherited, network(loaded), secret)
    except Fault as fault:
        found = fault.finding
        raise Refusal(
            loaded.finding(found["code"], "network.proxy", found["message"], found["fix"])
        ) from None
    for scheme in ("http", "https"):
        _require_address(proxies[scheme], scheme)
    # With no variable, the clients follow macOS's own settings.
    return proxy_variables(proxies) if proxies["http"] or proxies["https"] else {}


def _require_address(proxy: str, scheme: str) -> None:
    """Refuse a malformed proxy here, because a client's own error would quote part of its password."""
    try:
        _ = urlsplit(proxy if "://" in proxy else f"//{proxy}").port
    except ValueError:
        message = f"the proxy for {scheme}, from network.proxy, {scheme}_proxy or all_proxy, is no address"
        raise Refusal(Finding("invalid-value", message, PROXY_FIX)) from None
