"""Docker and Podman, which take much the same commands. What differs is a field of `ContainerRuntime`."""

from __future__ import annotations

import os
import re
from typing import Any, Literal, Mapping, NamedTuple

ContainerRuntimeName = Literal["docker", "podman"]
# The CDI kind under which NVIDIA's toolkit describes GPUs.
CDI_GPU = "nvidia.com/gpu"


class ContainerRuntime(NamedTuple):
    # In a profile and in the record. It is the command too.
    name: ContainerRuntimeName
    title: str
    # Without one, only our unit starts a container at boot, and containers have the account's own rights.
    has_daemon: bool
    # The start of that unit's name, and the unit that it follows.
    unit_prefix: str
    unit_after: str
    # Whether GPUs are CDI devices. Podman 4 accepts `--gpus`, and gives none.
    uses_cdi: bool
    log_config: Mapping[str, Any]
    # Podman refuses one beside the node's own IPC, where Docker ignores it.
    takes_shm_size: bool
    # For every container, to undo defaults that Docker does not have.
    options: tuple[str, ...]
    # The fields of `inspect` that starting a container changes, and that therefore show no drift.
    set_at_start: tuple[str, ...]
    # An earlier release's seccomp profile denies clone3, with which glibc 2.34 starts a thread.
    seccomp_allows_threads: tuple[int, ...]
    # The arguments that pull with the login in {folder}/config.json.
    pull_with_login: tuple[str, ...]
    shows_progress_on_stderr: bool
    # The options with which `save` keeps the id of an image that has an OCI manifest.
    save_as_oci: tuple[str, ...]
    # Under the node's state: the notes on the images that m3deploy brought.
    image_notes: str
    # For fixes: who pulls, and where that is set up.
    puller: str
    certificates: str
    allow_plain_http: str
    set_proxy: str
    revive: str
    down_code: str

    def is_rootless(self) -> bool:
        """On a node: whether containers have no more rights than this account."""
        return not self.has_daemon and os.geteuid() != 0


DOCKER = ContainerRuntime(
    name="docker",
    title="Docker",
    has_daemon=True,
    unit_prefix="start",
    unit_after="docker.service",
    uses_cdi=False,
    log_config={"Type": "json-file", "Config": {"max-size": "100m", "max-file": "3"}},
    takes_shm_size=True,
    options=(),
    set_at_start=(),
    seccomp_allows_threads=(20, 10, 10),
    pull_with_login=("--config", "{folder}", "pull"),
    shows_progress_on_stderr=False,
    save_as_oci=(),
    image_notes="images",
    puller="Docker's daemon",
    certificates="/etc/docker/certs.d",
    allow_plain_http="List it under insecure-registries in Docker's daemon.json.",
    set_proxy="Set HTTPS_PROXY for its service.",
    revive="Start Docker, and let this account use it: the docker group, or ssh.become: true.",
    down_code="docker-down",
)
PODMAN = ContainerRuntime(
    name="podman",
    title="Podman",
    has_daemon=False,
    unit_prefix="podman",
    unit_after="network-online.target",
    uses_cdi=True,
    log_config={"Type": "k8s-file", "Config": {"max-size": "300m"}},
    takes_shm_size=False,
    # Its defaults allow 2,048 threads, pass on the login's proxy, and have SELinux close the node's folders.
    options=("--pids-limit=-1", "--http-proxy=false", "--security-opt=label=disable", "--pull=never"),
    set_at_start=("Env", "Devices", "Ulimits"),
    seccomp_allows_threads=(),
    pull_with_login=("pull", "--authfile", "{folder}/config.json"),
    shows_progress_on_stderr=True,
    save_as_oci=("--format=oci-archive",),
    image_notes="podman-images",
    puller="Podman",
    certificates="/etc/containers/certs.d",
    allow_plain_http="Give it insecure = true in /etc/containers/registries.conf.",
    set_proxy="Set HTTPS_PROXY in the node's /etc/environment.",
    revive="Run `podman info` on the node as this account, and mend what it names.",
    down_code="podman-down",
)
CONTAINER_RUNTIMES: dict[str, ContainerRuntime] = {"docker": DOCKER, "podman": PODMAN}


def registry_of(reference: str) -> str:
    first, slash, _ = reference.partition("/")
    return first if slash and (re.search(r"[.:]", first) or first == "localhost") else "docker.io"
