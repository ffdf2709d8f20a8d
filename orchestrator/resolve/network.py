"""The profile's way out of the site."""

import re

from orchestrator.findings import Refusal
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.spec.authorities import CERTIFICATE
from orchestrator.spec.network import NetworkSpec


def network(loaded: LoadedProfile) -> NetworkSpec:
    settings = loaded.profile.network
    return NetworkSpec(
        proxy=settings.proxy if isinstance(settings.proxy, str) else None,
        no_proxy=settings.no_proxy,
        ca=_certificates(loaded) if settings.ca else "",
    )


def _certificates(loaded: LoadedProfile) -> str:
    """The certificates of network.ca, and nothing else: a private key there must not reach the bundle."""
    import ssl

    found = "".join(
        f"{certificate}\n" for certificate in re.findall(CERTIFICATE, loaded.texts["network", "ca"], re.ASCII)
    )
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=found)
    except (ssl.SSLError, ValueError):
        message = f"{loaded.profile.network.ca} holds no certificate in PEM, or a damaged one"
        fix = "Export it as Base64, or convert it with `openssl x509 -inform der`."
        raise Refusal(loaded.finding("invalid-value", "network.ca", message, fix)) from None
    return found
