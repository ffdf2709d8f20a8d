"""Addresses of hosts and images, and how they are written."""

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


def image_name_and_tag(reference: str) -> tuple[str, str]:
    """Split an image's reference, less any digest. The tag is empty if it has none."""
    named = reference.partition("@")[0]
    name, colon, tag = named.rpartition(":")
    # A colon before a slash is that of the registry's port.
    return (name, tag) if colon and "/" not in tag else (named, "")


def local_address(bind: str) -> str:
    """Where a node reaches its own server."""
    return {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}.get(bind, bind)
