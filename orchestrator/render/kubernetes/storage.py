"""What a pod has mounted: weights, shared memory, the node's folders and m3deploy's helper."""

import math
import posixpath
import re
from typing import Any, NamedTuple

from orchestrator.findings import Refusal
from orchestrator.profile.schema.kubernetes import Volume
from orchestrator.render import helper
from orchestrator.render.kubernetes.workload import WEIGHTS, KubernetesWorkload, Object
from orchestrator.render.templates import as_document
from orchestrator.spec import layout
from orchestrator.spec.digest import digest
from orchestrator.spec.server import ServerSpec

_HELPER = "/opt/m3deploy/m3pod"
_SETTINGS = "/etc/m3deploy/pod.json"
_GIB = 1 << 30
# Kubernetes allows 256 for all of a pod's annotations, and its controllers add some.
_MAX_ANNOTATIONS_KIB = 250
_USUAL_SHM_GIB = 16
# The pods that a failed rollout leaves serving need the claim that the manifests no longer name.
_NEVER_PRUNED = {
    "argocd.argoproj.io/sync-options": "Prune=false",
    "argocd.argoproj.io/compare-options": "IgnoreExtraneous",
    "kustomize.toolkit.fluxcd.io/prune": "disabled",
}


class Mounted(NamedTuple):
    name: str
    source: dict[str, Any]
    path: str
    read_only: bool = True


class AnnotationFiles(NamedTuple):
    """Files that a pod's template holds itself, as annotations, and the volumes that show them."""

    annotations: dict[str, str]
    # The helper's settings come first.
    mounts: list[Mounted]


def volumes(mounts: list[Mounted]) -> list[Object]:
    return [{"name": mount.name, **mount.source} for mount in mounts]


def volume_mounts(mounts: list[Mounted]) -> list[Object]:
    return [{"name": mount.name, "mountPath": mount.path, "readOnly": mount.read_only} for mount in mounts]


def helper_mount(config_map: str) -> Mounted:
    return Mounted("helper", {"configMap": {"name": config_map}}, _HELPER)


def helper_command(*arguments: str) -> list[str]:
    folder, package = posixpath.split(_HELPER)
    return ["env", f"PYTHONPATH={folder}", "python3", "-m", package, _SETTINGS, *arguments]


def weights_bytes(work: KubernetesWorkload) -> int | None:
    sizes = [checkpoint["total_bytes"] for checkpoint in work.downloads]
    return None if None in sizes else sum(filter(None, sizes))


def new_claim(work: KubernetesWorkload) -> Object | None:
    volume = work.settings.weights or Volume()
    if not work.downloads or volume.claim or volume.host_path:
        return None
    size = weights_bytes(work)
    if not (volume.size_gib or size):
        message = "the size of the weights is not known, so no volume can be claimed for them"
        fix = "Run `m3deploy lock`, or set kubernetes.weights.size_gib."
        raise Refusal(work.loaded.finding("kubernetes-unsupported", "model", message, fix))
    spec = {
        "accessModes": [volume.access_mode or ("ReadWriteOnce" if work.pods == 1 else "ReadWriteMany")],
        "resources": {
            "requests": {"storage": f"{volume.size_gib or math.ceil((size or 0) * 1.1 / _GIB) + 1}Gi"}
        },
        **({"storageClassName": volume.storage_class} if volume.storage_class else {}),
    }
    # A claim can neither shrink nor change its mode, and nothing would remove old weights from it.
    identity = digest([spec, [checkpoint["folder"] for checkpoint in work.downloads]])
    claim = work.object("v1", "PersistentVolumeClaim", f"{work.name}-weights-{identity[:8]}", spec=spec)
    claim["metadata"]["annotations"] |= _NEVER_PRUNED
    return claim


def annotation_files(work: KubernetesWorkload, with_files: bool = True) -> AnnotationFiles:
    """The helper's settings and engine.files. In ConfigMaps, pruning would take them from the old pods."""
    settings_folder, settings_file = posixpath.split(_SETTINGS)
    settings = as_document(helper.settings(work.loaded, work.pool, key_file=None))
    places = [("settings", "model", settings_folder, {settings_file: settings})]
    head = work.ranks[0]
    if with_files and head["files"]:
        folder = layout.as_root(layout.server_folder(work.loaded.profile.name, head["name"]))
        places.append(("files", "engine.files", folder, head["files"]))
    found = AnnotationFiles({}, [])
    for volume, key, folder, files in places:
        items = []
        # A file's own name may be too long for an annotation.
        for number, (name, text) in enumerate(files.items()):
            annotation = f"m3deploy/{volume}-{number}"
            found.annotations[annotation] = text
            items.append({"path": name, "fieldRef": {"fieldPath": f"metadata.annotations['{annotation}']"}})
        found.mounts.append(Mounted(volume, {"downwardAPI": {"items": items}}, folder))
        _require_fit_for_annotations(work, volume, key, "".join(found.annotations.values()))
    return found


def _require_fit_for_annotations(work: KubernetesWorkload, what: str, key: str, text: str) -> None:
    if len(text.encode()) > _MAX_ANNOTATIONS_KIB << 10:
        message = f"the {what} would not fit in a pod's annotations, which hold {_MAX_ANNOTATIONS_KIB} KiB"
        fix = "Put large files on the nodes, and use engine.mounts or model.path."
        raise Refusal(work.loaded.finding("kubernetes-unsupported", key, message, fix))
    if re.search("[\x7f-\x9f\ufffe\uffff]", text):
        message = f"the {what} hold a control character that kustomize would change or refuse"
        raise Refusal(work.loaded.finding("kubernetes-unsupported", key, message, "Remove it."))


def weights_mount(work: KubernetesWorkload) -> Mounted:
    volume, claim = work.settings.weights or Volume(), new_claim(work)
    if volume.host_path:
        return Mounted(
            "weights", {"hostPath": {"path": volume.host_path, "type": "DirectoryOrCreate"}}, WEIGHTS
        )
    name = claim["metadata"]["name"] if claim else volume.claim
    return Mounted("weights", {"persistentVolumeClaim": {"claimName": name}}, WEIGHTS)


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
