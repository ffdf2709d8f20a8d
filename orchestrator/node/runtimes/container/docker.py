"""What preflight reads of Docker."""

from __future__ import annotations

import os
import re
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from orchestrator.node.runtimes.container.docker_socket import client_settings, endpoint, get
from orchestrator.node.runtimes.container.images import names
from orchestrator.node.runtimes.container.readings import absent_image, local_image, nothing_read
from orchestrator.node.system.network import proxy_facts
from orchestrator.node.system.tools import find, text_of, together
from orchestrator.spec.nested import value_at

if TYPE_CHECKING:
    from orchestrator.spec.facts import DockerFacts, ImageFacts

# What `--gpus` looks for, before and since Docker went over to CDI.
NVIDIA_HOOKS = ("nvidia-container-runtime-hook", "nvidia-cdi-hook")
# Docker uses the system's containerd if this socket exists, and otherwise starts one of its own.
CONTAINERD_SOCKET = "/run/containerd/containerd.sock"
CONTAINERD_SETTINGS = "/etc/containerd/config.toml"


def read(images: list[str], timeout_seconds: float, ask_registry: bool) -> DockerFacts:
    docker = nothing_read()
    command = find("docker")
    if not command and not find("podman"):
        return docker
    if not command or _is_podman(command):
        docker["state"] = "podman"
        docker["reason"] = "its docker command runs Podman" if command else "it has Podman"
        return docker
    address = endpoint(timeout_seconds)
    if not address.startswith("unix://"):
        docker["state"] = "remote"
        return docker
    try:
        status, info = get(address, "/info", timeout_seconds)
    except OSError as error:
        docker["state"] = "denied" if isinstance(error, PermissionError) else "down"
        docker["reason"] = f"{address}: {error.strerror or error}"
        return docker
    if status != 200:
        docker["state"], docker["reason"] = "down", str(info.get("message"))
        return docker
    if "BuildahVersion" in info:
        docker["state"], docker["reason"] = "podman", f"Podman answers at {address}"
        return docker
    docker["state"] = "read"
    docker["version"] = info["ServerVersion"]
    docker["root"] = info["DockerRootDir"]
    docker["image_root"] = image_root(info)
    docker["cgroup_driver"] = info.get("CgroupDriver", "")
    docker["security_options"] = info.get("SecurityOptions") or []
    docker["nvidia_hook"] = "nvidia" in (info.get("Runtimes") or {}) or any(map(find, NVIDIA_HOOKS))
    docker["pulls_by_proxy"] = bool(info.get("HttpProxy") or info.get("HttpsProxy"))
    injected = value_at(client_settings(), "proxies", "default") or {}
    docker["proxy"] = proxy_facts({key.replace("Proxy", "_proxy"): value for key, value in injected.items()})
    jobs = {image: partial(_image, address, image, timeout_seconds, ask_registry) for image in images}
    docker["images"], unread = together(jobs, timeout_seconds)
    for image, reason in unread.items():
        docker["images"][image] = absent_image(0, reason)
    return docker


def root_folder() -> str:
    try:
        return str(get(endpoint(5), "/info", 5)[1]["DockerRootDir"])
    except (OSError, ValueError, LookupError):
        return ""


def image_root(info: dict[str, Any]) -> str:
    """The folder that holds the images. With the system's containerd, it is not the data-root."""
    root = str(info["DockerRootDir"])
    if ["driver-type", "io.containerd.snapshotter.v1"] not in (info.get("DriverStatus") or []):
        return root
    # Docker names it from release 27 on.
    address = value_at(info, "Containerd", "Address") or CONTAINERD_SOCKET
    if os.path.realpath(address) != os.path.realpath(CONTAINERD_SOCKET) or not os.path.exists(address):
        return f"{root}/containerd"
    before_tables = re.split(r"(?m)^\s*\[", text_of(CONTAINERD_SETTINGS))[0]
    moved = re.search(r"""(?m)^\s*root\s*=\s*["'](.+?)["']""", before_tables)
    return moved[1] if moved else "/var/lib/containerd"


def container_names(timeout_seconds: float) -> dict[str, str]:
    """Each container's name by its id. Empty where Docker is not there to ask."""
    try:
        _, containers = get(endpoint(timeout_seconds), "/containers/json", timeout_seconds)
        return {container["Id"]: container["Names"][0].lstrip("/") for container in containers}
    except (OSError, ValueError, LookupError, TypeError):
        return {}


def _image(address: str, reference: str, timeout_seconds: float, ask_registry: bool) -> ImageFacts:
    for name in names(reference):
        status, local = get(address, f"/images/{quote(name, safe='/:@')}/json", timeout_seconds)
        if status == 200:
            return local_image(local)
    if reference.startswith("sha256:") or not ask_registry:
        # It will come from an archive.
        return absent_image(200, "")
    # The daemon asks the registry itself, with the mirrors, proxy and certificates that a pull would use.
    status, remote = get(address, f"/distribution/{quote(reference, safe='/:@')}/json", timeout_seconds)
    return absent_image(status, remote.get("message", ""), remote.get("Platforms") or [])


def _is_podman(command: str) -> bool:
    """Whether the command is a link to Podman, or a script that runs it, as podman-docker's is."""
    if os.path.getsize(command) < 4096:
        return bool(re.search(r"(?m)^\s*exec \S*podman\b", text_of(command)))
    return os.path.basename(os.path.realpath(command)).startswith("podman")
