"""What preflight and status ask of Podman, and the CDI specifications from which it takes GPUs."""

from __future__ import annotations

import glob
import json
import os
import re
from functools import partial
from typing import TYPE_CHECKING

from orchestrator.node.runtimes.container.images import Images, names, with_registry
from orchestrator.node.runtimes.container.readings import absent_image, local_image, nothing_read
from orchestrator.node.system.commands import NOT_FOUND, TIMED_OUT, run
from orchestrator.node.system.network import proxy_facts
from orchestrator.node.system.tools import ask, text_of, together
from orchestrator.spec.containers import CDI_GPU, PODMAN

if TYPE_CHECKING:
    from orchestrator.spec.facts import CdiSpecification, DockerFacts, ImageFacts

# Of two that name a device, the later folder's holds.
CDI_FOLDERS = ("/etc/cdi", "/var/run/cdi")


def read(images: list[str], timeout_seconds: float, ask_registry: bool) -> DockerFacts:
    podman = nothing_read()
    answer = run(["podman", "info", "--format", "json"], timeout_seconds)
    if answer.status == NOT_FOUND:
        return podman
    if not answer.ok:
        podman["state"], podman["reason"] = "down", answer.err.strip().rpartition("\n")[2]
        return podman
    info = json.loads(answer.out)
    podman["state"] = "read"
    podman["version"] = info["version"]["Version"]
    podman["root"] = podman["image_root"] = info["store"]["graphRoot"]
    podman["pulls_by_proxy"] = bool(proxy_facts(os.environ)["variables"])
    podman["cdi"] = gpu_specifications()
    if info["host"]["security"]["rootless"]:
        podman["security_options"] = ["name=rootless"]
        podman["lacks_subordinate_ids"] = len(info["host"]["idMappings"]["uidmap"] or []) < 2
    jobs = {image: partial(_image, image, timeout_seconds, ask_registry) for image in images}
    podman["images"], unread = together(jobs, timeout_seconds)
    podman["images"].update({image: absent_image(0, reason) for image, reason in unread.items()})
    return podman


def root_folder() -> str:
    return ask("podman info --format {{.Store.GraphRoot}}", 5).out.strip()


def container_names(timeout_seconds: float) -> dict[str, str]:
    listing = run(["podman", "ps", "--no-trunc", "--format", "{{.ID}} {{.Names}}"], timeout_seconds)
    return dict(line.split() for line in listing.out.splitlines()) if listing.ok else {}


def gpu_specifications() -> list[CdiSpecification]:
    """The specifications of NVIDIA's GPUs that this account can read."""
    found: list[CdiSpecification] = []
    for file in (file for folder in CDI_FOLDERS for file in sorted(glob.glob(f"{folder}/*"))):
        text = text_of(file) if file.endswith((".yaml", ".json")) else ""
        if CDI_GPU in _values(text, "kind"):
            version, sources = "".join(_values(text, "cdiVersion")), set(_values(text, "hostPath"))
            absent = sorted(path for path in sources if not os.path.exists(path))
            found.append({"file": file, "version": version, "names": _values(text, "name"), "absent": absent})
    return found


def _values(text: str, key: str) -> list[str]:
    """Every value of a key, in YAML or JSON. A node's Python has no YAML parser."""
    return re.findall(rf"""\b{key}["']?\s*:\s*["']?([^\s"',}}]+)""", text)


def _image(reference: str, timeout_seconds: float, ask_registry: bool) -> ImageFacts:
    for local in Images(PODMAN).described(names(reference)):
        return local_image(local)
    if reference.startswith("sha256:") or not ask_registry:
        # It will come from an archive.
        return absent_image(200, "")
    # This command refuses a name with both a tag and a digest.
    by_digest = re.sub(r":[^:/@]+@", "@", with_registry(reference))
    answer = run(["podman", "manifest", "inspect", by_digest], timeout_seconds)
    if answer.ok:
        listed = json.loads(answer.out).get("manifests") or []
        return absent_image(200, "", [entry.get("platform", {}) for entry in listed])
    # It has fetched the manifest of a single image, and shows only lists.
    if "Treating single images as manifest lists" in answer.err:
        return absent_image(200, "")
    return absent_image(0 if answer.status == TIMED_OUT else 500, answer.err.strip())
