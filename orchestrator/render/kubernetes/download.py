"""The download: the first container of every pod, and a Job that runs it while the old pods still serve."""

from typing import Any

from orchestrator.profile.schema.base import Secret
from orchestrator.render.kubernetes import storage
from orchestrator.render.kubernetes.command import from_secret
from orchestrator.render.kubernetes.workload import APP, NAME_LABEL, KubernetesWorkload, Object
from orchestrator.spec.digest import digest
from orchestrator.spec.network import PROXY_SECRET

_JOB_APP = f"{APP}-download"
# Small, to fit beside an engine. A namespace with a quota needs both requests and limits.
_JOB_RESOURCES = {"requests": {"cpu": "250m", "memory": "512Mi"}, "limits": {"cpu": "4", "memory": "8Gi"}}
_JOB_KEPT_SECONDS = 86400


def download_container(work: KubernetesWorkload, resources: Object, own: list[storage.Mounted]) -> Object:
    """The container that fetches the weights. `own` mounts the helper and its settings."""
    token = [from_secret(work, "M3_HUB_TOKEN", work.hub_token)] if work.hub_token else []
    no_devices = [{"name": name, "value": value} for name, value in work.platform.env_without_devices.items()]
    return {
        "name": "download",
        "image": work.image,
        "command": storage.helper_command("download"),
        "env": no_devices + token + _proxy_variables(work),
        "resources": resources,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": storage.volume_mounts([storage.weights_mount(work)._replace(read_only=False), *own]),
    }


def _proxy_variables(work: KubernetesWorkload) -> list[dict[str, Any]]:
    """network.proxy and network.no_proxy, in the lower case that wins over an image's own variables."""
    network = work.loaded.profile.network
    exempt = [{"name": "no_proxy", "value": ",".join(network.no_proxy)}] if network.no_proxy else []
    names = ("http_proxy", "https_proxy") if network.proxy else ()
    if isinstance(network.proxy, Secret):
        return [from_secret(work, name, PROXY_SECRET) for name in names] + exempt
    return [{"name": name, "value": network.proxy} for name in names] + exempt


def download_job(work: KubernetesWorkload, helper_map: str) -> Object:
    """A Job that needs no device. A Job cannot be changed, so its name follows from what it does."""
    annotated = storage.annotation_files(work, with_files=False)
    own = [storage.helper_mount(helper_map), *annotated.mounts]
    labels = work.labels | {NAME_LABEL: _JOB_APP}
    pod = {
        **work.shared_pod_fields(),
        "restartPolicy": "Never",
        "affinity": _beside_the_servers(work, labels),
        "containers": [download_container(work, _JOB_RESOURCES, own)],
        "volumes": storage.volumes([storage.weights_mount(work), *own]),
    }
    is_on_each_node = work.settings.weights and work.settings.weights.host_path
    count = work.pods if is_on_each_node else 1
    spec = {
        "completions": count,
        "parallelism": count,
        "ttlSecondsAfterFinished": _JOB_KEPT_SECONDS,
        "template": {"metadata": {"labels": labels, "annotations": annotated.annotations}, "spec": pod},
    }
    return work.object("batch/v1", "Job", f"{work.name[:45]}-download-{digest(spec)[:8]}", spec=spec)


def _beside_the_servers(work: KubernetesWorkload, own_labels: dict[str, str]) -> Object:
    """One pod on a node, and only where the pool serves: a volume may be tied to its first node or zone.

    The term selects the Job's pods too, for which the scheduler waives it while no pod matches at all.
    """
    pool = {key: value for key, value in own_labels.items() if key != NAME_LABEL}
    either = {"key": NAME_LABEL, "operator": "In", "values": [APP, _JOB_APP]}

    def on_one_node(selector: Object) -> Object:
        term = {"labelSelector": selector, "topologyKey": "kubernetes.io/hostname"}
        return {"requiredDuringSchedulingIgnoredDuringExecution": [term]}

    return {
        "podAffinity": on_one_node({"matchLabels": pool, "matchExpressions": [either]}),
        "podAntiAffinity": on_one_node({"matchLabels": own_labels}),
    }
