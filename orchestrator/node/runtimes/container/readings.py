"""The parts of preflight's facts that are the same for Docker and Podman."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Iterable, Mapping

from orchestrator.node.system.network import proxy_facts
from orchestrator.spec.nested import value_at

if TYPE_CHECKING:
    from orchestrator.spec.facts import DockerFacts, ImageFacts


def nothing_read() -> DockerFacts:
    return {
        "state": "missing",
        "reason": "",
        "version": "",
        "root": "",
        "image_root": "",
        "cgroup_driver": "",
        "security_options": [],
        "nvidia_hook": False,
        "proxy": proxy_facts({}),
        "pulls_by_proxy": False,
        "images": {},
    }


def local_image(described: Mapping[str, Any]) -> ImageFacts:
    variables = (entry.partition("=") for entry in value_at(described, "Config", "Env") or [])
    env = {key: value for key, _, value in variables if key == "NVIDIA_REQUIRE_CUDA"}
    return {
        **absent_image(200, ""),
        "present": True,
        "architectures": [described["Architecture"]],
        "env": env,
    }


def absent_image(status: int, reason: str, platforms: Iterable[Mapping[str, str]] = ()) -> ImageFacts:
    """An image that the node lacks, with what its registry says."""
    built_for = sorted({platform.get("architecture", "") for platform in platforms} - {"", "unknown"})
    return {"present": False, "architectures": built_for, "env": {}, "status": status, "reason": reason}
