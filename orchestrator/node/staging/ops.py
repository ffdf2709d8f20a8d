"""The operations of staging. Those that `plan` and `preflight` call import little and read no weights."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from orchestrator.node.staging.absent import absent_images, absent_virtualenvs, lacks_gateway
from orchestrator.node.staging.store import Revision, checkpoint_key, checkpoints
from orchestrator.node.system.context import Node
from orchestrator.node.system.operations import operation
from orchestrator.spec.findings import Fault, NodeFinding
from orchestrator.spec.hubs import sample_url
from orchestrator.spec.staging import Missing, is_complete

if TYPE_CHECKING:
    from orchestrator.node.staging.chain import Holding, Offer, Orders
    from orchestrator.node.staging.progress import JobStatus
    from orchestrator.spec.staging import CheckpointSpec

PEER_PORTS = 10
MAX_PROBE_SECONDS = 20


@operation
def missing(node: Node, with_images: bool = True) -> Missing:
    result = Missing(bytes={}, hub=[], images=[], virtualenvs=0, checks=[], altered=[])
    for checkpoint in checkpoints(node):
        if not checkpoint["managed"]:
            from orchestrator.node.staging.model_path import is_checked

            if not is_checked(node, checkpoint):
                result["checks"].append(checkpoint["folder"])
        elif not (revision := Revision(node, checkpoint)).is_whole():
            from orchestrator.node.staging.reuse import absent_bytes

            to_fetch, result["bytes"][str(revision.folder)] = absent_bytes(node, revision)
            staged = revision.manifest["files"] if revision.manifest else {}
            altered = (path for path, (_, checksum) in staged.items() if not revision.holds(path, checksum))
            result["altered"] += [str(revision.folder / path) for path in altered]
            if checkpoint["endpoint"] and (to_fetch or revision.files is None):
                result["hub"].append(sample_url(checkpoint))
    result["images"] = absent_images(node) if with_images else []
    result["virtualenvs"] = len(absent_virtualenvs(node)) + (1 if lacks_gateway(node) else 0)
    return result


def problems(node: Node) -> list[NodeFinding]:
    """What is wrong with model.path, short of hashing it."""
    findings = []
    for checkpoint in checkpoints(node):
        try:
            if checkpoint["managed"]:
                Revision(node, checkpoint).require_ours()
                continue
            from orchestrator.node.staging.model_path import is_checked, quick_check

            if not is_checked(node, checkpoint):
                quick_check(node, checkpoint)
        except Fault as fault:
            findings.append(fault.finding)
    return findings


def linked_folders(node: Node) -> list[str]:
    manifests = [
        Revision(node, checkpoint).manifest for checkpoint in checkpoints(node) if checkpoint["managed"]
    ]
    return sorted({folder for manifest in manifests if manifest for folder in manifest["linked"]})


def require_whole(node: Node) -> None:
    """Refuse to start an engine unless its weights are whole."""
    from orchestrator.node.staging.claims import claim_all
    from orchestrator.node.staging.model_path import is_checked

    for checkpoint in checkpoints(node):
        is_managed = checkpoint["managed"]
        if not (Revision(node, checkpoint).is_whole() if is_managed else is_checked(node, checkpoint)):
            message = f"{node.path(checkpoint['folder'])} is not staged, or has changed since it was verified"
            raise Fault("corrupt-download", message, "Run `m3deploy stage`, which repairs it.")
    claim_all(node)


@operation
def offer(node: Node, password: str | None = None, probe_hub: bool = True) -> Offer:
    """Say what this node has, lacks and can pass on. `password` is kept for the `begin` that follows."""
    from orchestrator.node.staging import archives, control
    from orchestrator.node.staging.reuse import absent_bytes, has_files

    absent, current = missing(node), control.current_orders(node)
    if password:
        control.keep_password(node, password)
    has_peers = len(node.deployment["members"]) > 1
    address, port = None, None
    if serve := current and current["serve"]:
        address, port = serve["address"], serve["port"]
    elif has_peers:
        address, port = _free_port(node)

    def holding(checkpoint: CheckpointSpec) -> Holding:
        revision = Revision(node, checkpoint)
        link = current and current["links"].get(checkpoint_key(checkpoint))
        urls = [url for url in absent["hub"] if url == sample_url(checkpoint)]
        return {
            "is_whole": str(revision.folder) not in absent["bytes"],
            "to_fetch_bytes": absent_bytes(node, revision)[0],
            "has_files": has_files(node, revision),
            "reaches_hub": not (has_peers and probe_hub and urls) or _reaches(node, urls),
            "place": link["place"] if link else None,
        }

    return {
        "address": address,
        "port": port,
        "has_work": not is_complete(absent),
        "checkpoints": {
            checkpoint_key(checkpoint): holding(checkpoint)
            for checkpoint in checkpoints(node)
            if checkpoint["managed"]
        },
        "stock": archives.stock(node),
        "wanted_archives": [image for image in absent["images"] if not archives.is_on_disk(node, image)],
    }


def _free_port(node: Node) -> tuple[str | None, int | None]:
    """A port on which to serve peers. With no address or port, the node fetches for itself."""
    import socket

    from orchestrator.node.system import network

    try:
        address = network.fabric(node)["address"]
    except Fault:
        return None, None
    first = node.deployment["staging"]["peer_port"]
    for port in range(first, first + PEER_PORTS):
        try:
            family = socket.AF_INET6 if ":" in address else socket.AF_INET
            socket.create_server((address, port), family=family).close()
        except OSError:
            continue
        return address, port
    return None, None


def _reaches(node: Node, urls: list[str]) -> bool:
    from orchestrator.node.staging import reach

    timeouts = [node.in_pool(pool).pool["requirements"]["tool_timeout_seconds"] for pool in node.pools]
    answers = reach.ask(node, urls, {}, min(max(timeouts), MAX_PROBE_SECONDS))
    # A hub that limits the rate has been reached.
    return all(0 < answer["status"] < 400 or answer["status"] == 429 for answer in answers)


@operation
def begin(
    node: Node,
    orders: Orders | None = None,
    verify: bool = False,
    offers: dict[str, Offer] | None = None,
    password: str | None = None,
) -> dict[str, bool]:
    """Start staging. `apply` passes `orders`. A bundle that runs alone passes `offers` and `password`."""
    from orchestrator.node.staging import chain, control, job
    from orchestrator.node.state import lock

    orders = orders or chain.arrange(offers or {}, verify).get(node.host["host"])
    if orders is None:
        return {"changed": False, "started": False}
    with lock.step(node):
        if password:
            control.keep_password(node, password)
        has_work = not is_complete(missing(node))
        control.start(node, orders, verify, not has_work, job.run.given)
    return {"changed": has_work, "started": True}


@operation
def watch(node: Node, seconds: float = 0) -> JobStatus | None:
    from orchestrator.node.staging import control

    return control.watch(node, seconds)


@operation
def wait(node: Node) -> dict[str, Any]:
    """For the bundle alone: returns when the job has ended."""
    while not (status := watch(node, 60)) or status["state"] == "running":
        pass
    if finding := status["finding"]:
        raise Fault(finding["code"], finding["message"], finding["fix"], finding["detail"])
    return {"changed": False, "notes": status["notes"], "suspects": status["suspects"]}


@operation
def conclude(node: Node, suspects: list[str]) -> dict[str, bool]:
    """Judge how staging ended, for the bundle alone. `suspects` are the hosts that gave a damaged file."""
    result = cancel(node)
    if node.host["host"] in suspects:
        fix = "Run the playbook again with -e m3_verify=true, which repairs it."
        raise Fault("corrupt-download", "a file that this node passed on was damaged", fix)
    return result


@operation
def cancel(node: Node) -> dict[str, bool]:
    """End the job, and with it the peers' access. What it has fetched is kept."""
    from orchestrator.node.staging import control, inbox
    from orchestrator.node.staging.progress import job_folder

    control.stop(node)
    inbox.drop_loaded_images(node)
    (job_folder(node) / control.PASSWORD).unlink(missing_ok=True)
    return {"changed": False}
