"""Room for what is still to be fetched, and a way to it."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Mapping
from urllib.parse import urlsplit

from orchestrator.node.preflight.judge.verdict import Verdict
from orchestrator.node.runtimes.interface import RATE_LIMIT
from orchestrator.node.staging.progress import FREE_SPACE
from orchestrator.spec.network import DIRECT, PROXY_SECRET, untrusted
from orchestrator.spec.text import binary_size_text

if TYPE_CHECKING:
    from orchestrator.spec.facts import Disk, Facts, HubAnswer, ImageFacts

# No manifest gives an unpacked size, so each image or environment gets an allowance, and less is a warning.
CPU_ALLOWANCE_BYTES = 5 << 30
ACCELERATOR_ALLOWANCE_BYTES = 40 << 30
# No engine fits in less.
FLOOR_BYTES = 64 << 20


def is_supplied(surveys: Mapping[str, Facts]) -> bool:
    """Whether some node holds the weights or can download them. The others copy from that one."""
    return any(
        len(facts["supplies"]["hub_urls"])
        == sum(0 < answer["status"] < 400 for answer in facts.get("hub", []))
        for facts in surveys.values()
        if "supplies" in facts and facts["supplies"]["wants_weights"]
    )


def check(verdict: Verdict, supplied: bool) -> None:
    checks = ("disk", "fetch", "weights") if verdict.engines else ("disk", "fetch")
    verdict.mark(*checks, decided="supplies" in verdict.facts)
    if not verdict.begin("disk", "supplies"):
        return
    supplies = verdict.facts["supplies"]
    if verdict.begin("disk", "disks"):
        for disk in supplies["disks"]:
            _check_disk(verdict, disk)
    verdict.include("weights", supplies["weights"])
    if supplies["hub_urls"] and not supplied:
        verdict.mark("fetch", decided="hub" in verdict.facts)
        for answer in verdict.facts.get("hub", []):
            _check_hub(verdict, answer)
    docker = verdict.facts.get("docker")
    if "docker" in verdict.facts["unread"] or (docker and docker["state"] != "read"):
        # The runtime's finding has the reason.
        verdict.mark("disk", "fetch", decided=False)
    for reference, image in docker["images"].items() if docker else ():
        _check_registry(verdict, reference, image)


def _check_disk(verdict: Verdict, disk: Disk) -> None:
    for folder in disk["unwritable"]:
        fix = "Give the account that folder, choose another storage.weights, or set ssh.become: true."
        verdict.add("disk", "folder-unwritable", f"this account cannot write in {folder}", fix)
    each = ACCELERATOR_ALLOWANCE_BYTES if verdict.vendor["reader"] else CPU_ALLOWANCE_BYTES
    allowance = disk["unsized"] * each
    free, needed = disk["free_bytes"], disk["needed_bytes"]
    where = f"{disk['mount']} has {binary_size_text(free)} free for {' and '.join(disk['folders'])}"
    fix = f"{FREE_SPACE} Or move {' or '.join(disk['folders'])} to a larger disk."
    if needed > free:
        if disk["larger"]:
            mount, room = disk["larger"]
            where += f" ({mount} has {binary_size_text(room)})"
            fix = f"{FREE_SPACE} Or set storage.weights to a folder on {mount}."
        verdict.add(
            "disk", "disk-full", f"{binary_size_text(needed)} is still to be fetched, but {where}", fix
        )
    elif needed + allowance > free:
        beside = f", beside {binary_size_text(needed)} of weights" if needed else ""
        message = f"{where}; the engine itself may take {binary_size_text(allowance)}{beside}"
        verdict.add("disk", "disk-full", message, fix, "error" if free - needed < FLOOR_BYTES else "warning")


def _check_hub(verdict: Verdict, answer: HubAnswer) -> None:
    status, url = answer["status"], re.sub(r"//[^/]*@", "//", answer["url"])
    said = f"{status} {answer['reason']}" if status else answer["reason"]
    if answer["lacks_proxy"]:
        verdict.unknown("fetch", "the proxy's address is a secret that is not at hand", "Set its variable.")
    elif refused := untrusted(answer["cdn"] or urlsplit(url).netloc, said):
        verdict.add("fetch", *refused, detail=said)
    elif answer["cdn"] and (status == 0 or 400 <= status < 500) and status != 429:
        message = f"the hub redirects downloads to {answer['cdn']}, which no node can use ({said})"
        verdict.add("fetch", "hub-unreachable", message, "Allow that host too, in the firewall or the proxy.")
    elif status == 401 and answer["token"] == "withheld":
        verdict.unknown(
            "fetch", f"{url} needs model.token, which is not at hand", "Set the token's variable."
        )
    elif status == 401:
        what = (
            "refuses the token" if answer["token"] == "sent" else "wants a token, or has no such repository"
        )
        fix = "Check model.repo, accept its licence on the hub, and give a valid token in model.token."
        verdict.add("fetch", "gated-repo", f"the hub {what}: {url} ({said})", fix)
    elif status == 403:
        fix = "Ask for access on the model's page, with the account that owns model.token."
        verdict.add("fetch", "gated-repo", f"the hub has not granted access to {url} ({said})", fix)
    elif status == 404:
        fix = "Check model.repo, model.revision and model.endpoint."
        verdict.add("fetch", "hub-unreachable", f"the hub does not have {url} ({said})", fix)
    elif status == 0 or status == 407:
        fix = "Give one node a route, or set network.proxy, or model.endpoint to a mirror, or model.source."
        verdict.add("fetch", "hub-unreachable", f"no node can reach {url} ({said})", fix)
    elif status >= 400:
        verdict.unknown("fetch", f"the hub answers {said} for {url}", "A download will try again.")


def _runtime_lacks(verdict: Verdict, reason: str) -> str | None:
    """The setting that the runtime is missing, as a fix. Its pulls do not follow `network`."""
    runtime = verdict.runtime
    if "x509:" in reason:
        where = f"{runtime.certificates}/REGISTRY/ca.crt"
        return f"{runtime.puller} does not trust that certificate, nor use network.ca. Put the CA in {where}."
    if "HTTP response to HTTPS client" in reason:
        return f"The registry speaks plain HTTP. {runtime.allow_plain_http}"
    has_proxy = (
        verdict.deployment.get("network", DIRECT)["proxy"] or PROXY_SECRET in verdict.deployment["secrets"]
    )
    if has_proxy and not verdict.facts["docker"]["pulls_by_proxy"]:
        return f"{runtime.puller} has no proxy, and does not use network.proxy. {runtime.set_proxy}"
    return None


def _check_registry(verdict: Verdict, reference: str, image: ImageFacts) -> None:
    if image["status"] == 200:
        return
    runtime, reason = verdict.runtime, image["reason"]
    lacking = _runtime_lacks(verdict, reason)
    if re.search("toomanyrequests|429 Too Many", reason):
        verdict.unknown("fetch", f"the registry will not show {reference} just now", RATE_LIMIT)
    elif image["status"] == 0:
        # From release 25 on, Docker waits for every mirror and for Docker Hub, where a pull takes the first.
        fix = lacking or f"A pull may still work, through a mirror. Try `{runtime.name} pull` on the node."
        verdict.unknown("fetch", f"{runtime.title} did not say in time whether it can fetch {reference}", fix)
    elif image["status"] in (401, 403) or re.search(
        "denied|unauthorized|authentication required|no basic auth", reason
    ):
        fix = "If the image is private, see that the node or the profile has a login. If not, check its name."
        verdict.unknown("fetch", f"the registry shows {reference} only after a login", fix)
    elif image["status"] == 404 or "manifest unknown" in reason:
        verdict.add(
            "fetch", "registry-unreachable", f"the registry has no {reference}", "Check engine.image."
        )
    else:
        fix = lacking or f"Give {runtime.puller} a route, proxy or mirror, or bring the image as an archive."
        message = f"{runtime.title} cannot fetch {reference}"
        verdict.add("fetch", "registry-unreachable", message, fix, detail=reason)
