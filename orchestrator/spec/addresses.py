"""Network addresses, and how they are written."""

from __future__ import annotations

# What a server binds to listen on every address.
EVERYWHERE = ("0.0.0.0", "::")

# Not routed on the internet: RFC 1918, RFC 6598, loopback, link-local and unique local.
PRIVATE_NETWORKS = (
    "10.0.0.0/8",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "100.64.0.0/10",
    "127.0.0.0/8",
    "169.254.0.0/16",
    "::1/128",
    "fe80::/10",
    "fc00::/7",
)


def host_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def local_address(bind: str) -> str:
    """Where a node reaches its own server."""
    return {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}.get(bind, bind)
