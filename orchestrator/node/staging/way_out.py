"""The proxy and the certificates with which this node downloads."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Mapping

from orchestrator.node.staging.progress import job_folder
from orchestrator.node.staging.store import engine_for
from orchestrator.node.system.context import Node
from orchestrator.node.system.files import write_file
from orchestrator.spec import network
from orchestrator.spec.authorities import trusted_certificates
from orchestrator.spec.staging import CheckpointSpec


def secrets(node: Node, given: Mapping[str, str] | None = None) -> dict[str, str]:
    """The secrets that a download needs, empty where not at hand. `given` has those not yet delivered."""
    return {
        name: ((given or {}).get(name) or node.secret(name) or "").strip()
        for name in node.deployment["secrets"]
        if network.is_staging_secret(name)
    }


def hub_proxies(node: Node, checkpoint: CheckpointSpec, known: Mapping[str, str]) -> dict[str, str]:
    """network.proxy, else its pool's engine.env, else the login's. `known` is from `secrets`."""
    engine = engine_for(node, checkpoint)
    hidden = {variable: known.get(file, "") for variable, file in engine["secret_env"].items()}
    return _proxies(node, known, network.proxies_in({**engine["env"], **hidden}))


def certificates(node: Node) -> str:
    return trusted_certificates(node.deployment.get("network", network.DIRECT)["ca"])


def job_environment(node: Node) -> dict[str, str]:
    """The staging job's variables, which pip and the download of Caddy follow."""
    environment = {**os.environ, **network.proxy_variables(_proxies(node, secrets(node), {}))}
    if node.deployment.get("network", network.DIRECT)["ca"]:
        bundle = job_folder(node) / "ca.pem"
        write_file(bundle, certificates(node))
        environment.update(dict.fromkeys(network.CA_VARIABLES, str(bundle)))
    return environment


def _proxies(node: Node, known: Mapping[str, str], engines: Mapping[str, str]) -> dict[str, str]:
    inherited = {**(network.proxies_in(os.environ) or _proxies_before_sudo()), **engines}
    # Neither urllib nor a new environment's pip speaks SOCKS, and httpx fails on the mere variable.
    usable = {name: value for name, value in inherited.items() if not re.match(r"socks\w*://", value)}
    settings = node.deployment.get("network", network.DIRECT)
    return network.chosen_proxies(usable, settings, known.get(network.PROXY_SECRET))


def _proxies_before_sudo() -> dict[str, str]:
    """The login's proxy variables, which sudo drops. Read from its process, they show on no command line."""
    pid = os.getppid() if "SUDO_UID" in os.environ else 0
    with suppress(OSError):
        while pid > 1:
            name, _, fields = Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")
            if name.endswith(("(sudo", "(sudo-rs")):
                entries = os.fsdecode(Path(f"/proc/{pid}/environ").read_bytes()).split("\0")
                return network.proxies_in(dict(entry.partition("=")[::2] for entry in entries))
            pid = int(fields.split()[1])
    return {}


def without_logins(text: str) -> str:
    """Text without a proxy's password, or the signature in a download's address."""
    return re.sub(r"(?<=://)[^/\s]*@|\?\S*Signature=[^\s']*", "", text)
