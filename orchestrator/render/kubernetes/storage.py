"""What a pod has mounted: weights, shared memory, the node's folders and m3deploy's helper."""

import math
import re
from typing import Any, NamedTuple

from orchestrator.engines.base import API_KEY
from orchestrator.findings import Refusal
from orchestrator.profile.schema.kubernetes import Volume
from orchestrator.render import helper
from orchestrator.render.kubernetes.workload import WEIGHTS, KubernetesWorkload
from orchestrator.render.templates import as_document
from orchestrator.spec import layout
from orchestrator.spec.digest import digest
from orchestrator.spec.server import ServerSpec

HELPER = "/opt/m3deploy/m3pod"
SETTINGS = "/etc/m3deploy"
KEY_FOLDER = "/etc/m3deploy-key"
_GIB = 1 << 30
_LARGEST_CONFIG_MAP_BYTES = 1 << 20
_USUAL_SHM_GIB = 16


class VolumeClaim(NamedTuple):
    name: str
    spec: dict[str, Any]


class Mounted(NamedTuple):
    name: str
    source: dict[str, Any]
    path: str
    read_only: bool = True


def weights_bytes(work: KubernetesWorkload) -> int | None:
    sizes = [checkpoint["total_bytes"] for checkpoint in work.downloads]
    return None if None in sizes else sum(filter(None, sizes))


def new_claim(work: KubernetesWorkload) -> VolumeClaim | None:
    volume = work.settings.weights or Volume()
    if not work.downloads or volume.claim or volume.host_path:
        return None
    size = weights_bytes(work)
    if not (volume.size_gib or size):
        message = "the size of the weights is not known, so no volume can be claimed for them"
        fix = "Run `m3deploy lock`, or set kubernetes.weights.size_gib."
        raise Refusal(work.loaded.finding("kubernetes-unsupported", "model", message, fix))
    is_one_pod = work.replicas * len(work.ranks) == 1
    claim = {
        "accessModes": [volume.access_mode or ("ReadWriteOnce" if is_one_pod else "ReadWriteMany")],
        "resources": {
            "requests": {"storage": f"{volume.size_gib or math.ceil((size or 0) * 1.1 / _GIB) + 1}Gi"}
        },
        **({"storageClassName": volume.storage_class} if volume.storage_class else {}),
    }
    # A claim can neither shrink nor change its mode, and nothing would remove old weights from it.
    identity = digest([claim, [checkpoint["folder"] for checkpoint in work.downloads]])
    return VolumeClaim(f"{work.name}-weights-{identity[:8]}", claim)


def config_maps(work: KubernetesWorkload) -> dict[str, dict[str, str]]:
    """The helper, its settings, and engine.files. Only the last two restart pods, through their names."""
    key_file = f"{KEY_FOLDER}/{API_KEY}" if API_KEY in work.secret_keys else None
    settings = helper.settings(work.loaded, work.pool, key_file)
    maps = {f"{work.name}-helper": helper.source_files()}
    for kind, key, data in (
        ("settings", "model", {"pod.json": as_document(settings)}),
        ("files", "engine.files", work.ranks[0]["files"]),
    ):
        if sum(len(text.encode()) for text in data.values()) > _LARGEST_CONFIG_MAP_BYTES:
            message = f"the {kind} would not fit in a ConfigMap, which holds 1 MiB"
            fix = "Put large files on the nodes, and use engine.mounts or model.path."
            raise Refusal(work.loaded.finding("kubernetes-unsupported", key, message, fix))
        if re.search("[\x7f-\x9f\ufffe\uffff]", "".join(data.values())):
            message = f"the {kind} hold a control character that kustomize would change or refuse"
            raise Refusal(work.loaded.finding("kubernetes-unsupported", key, message, "Remove it."))
        if data:
            maps[f"{work.name}-{kind}-{digest(data)[:8]}"] = data
    return maps


def helper_mounts(work: KubernetesWorkload) -> list[Mounted]:
    files = layout.as_root(layout.server_folder(work.loaded.profile.name, work.ranks[0]["name"]))
    places = (("helper", HELPER), ("settings", SETTINGS), ("files", files))
    return [
        Mounted(volume, {"configMap": {"name": name}}, path)
        for (volume, path), name in zip(places, config_maps(work), strict=False)
    ]


def weights_mount(work: KubernetesWorkload) -> Mounted:
    volume, claim = work.settings.weights or Volume(), new_claim(work)
    if volume.host_path:
        return Mounted(
            "weights", {"hostPath": {"path": volume.host_path, "type": "DirectoryOrCreate"}}, WEIGHTS
        )
    return Mounted(
        "weights", {"persistentVolumeClaim": {"claimName": claim.name if claim else volume.claim}}, WEIGHTS
    )


def engine_mounts(work: KubernetesWorkload, server: ServerSpec) -> list[Mounted]:
    container = server["container"]
    assert container is not None
    shm_gib = work.settings.shared_memory_gib or (container["shm_bytes"] or 0) // _GIB or _USUAL_SHM_GIB
    mounts = [
        Mounted("shm", {"emptyDir": {"medium": "Memory", "sizeLimit": f"{shm_gib}Gi"}}, "/dev/shm", False)
    ]
    mounts += [weights_mount(work)] if work.downloads else []
    downloaded = {checkpoint["folder"] for checkpoint in work.downloads}
    for index, mount in enumerate(container["mounts"]):
        if mount["source"] == layout.cache_folder(work.loaded.profile.name):
            mounts.append(Mounted("cache", {"emptyDir": {}}, mount["target"], False))
        elif mount["source"] not in downloaded:
            source = {"hostPath": {"path": layout.as_root(mount["source"])}}
            target = layout.as_root(mount["target"])
            mounts.append(Mounted(f"node-{index}", source, target, mount["read_only"]))
    return list({mount.path: mount for mount in mounts}.values())
