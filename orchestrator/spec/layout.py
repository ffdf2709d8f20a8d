"""The names of a deployment's folders, files and units on a node."""

from __future__ import annotations

import re

from orchestrator.spec.placeholders import STATE, fill

# Where @{state} is for root, and inside every container.
SYSTEM_STATE = "/var/lib/m3deploy"

# What a node puts in a server's folder, beside the server's own `files`.
SCRIPT = "launch.sh"
FACTS = "facts.env"
LAUNCHER = "launcher.py"
VLLM_ACCESS = "vllm_access.py"
SERVER_FILES = (SCRIPT, FACTS, LAUNCHER, VLLM_ACCESS)
# The devices and folders that it needs after a reboot, and those of them that its launch script checks.
NEEDS, MOUNTED = ".needs.json", ".mounted"


def unit_name(deployment: str, server: str) -> str:
    """The name of a server's container or systemd unit. Deployment names hold no dots."""
    return f"m3deploy.{deployment}.{server}"


def as_root(text: str) -> str:
    """Text with @{state} filled in as it is for root, and inside every container."""
    return fill(text, {"state": SYSTEM_STATE})


def deployment_folder(deployment: str) -> str:
    return f"{STATE}/deployments/{deployment}"


def server_folder(deployment: str, server: str) -> str:
    return f"{deployment_folder(deployment)}/servers/{server}"


def secret_path(deployment: str, secret: str) -> str:
    return f"{deployment_folder(deployment)}/secrets/{secret}"


def cache_folder(deployment: str) -> str:
    """Compiled kernels, which outlive the container."""
    return f"{deployment_folder(deployment)}/cache"


def repository_folder(repo: str | None) -> str:
    """The folder of the store that holds a repository's revisions."""
    return re.sub(r"[^\w.-]", "--", repo or "folder", flags=re.ASCII)
