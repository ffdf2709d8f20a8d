"""The pod of one rank."""

import math
import posixpath
from typing import Any

from orchestrator import engines
from orchestrator.engines.base import API_KEY
from orchestrator.profile.schema.base import Secret
from orchestrator.render.kubernetes import storage
from orchestrator.render.kubernetes.command import command_line, environment, from_secret
from orchestrator.render.kubernetes.storage import Mounted
from orchestrator.render.kubernetes.workload import KubernetesWorkload
from orchestrator.spec import layout
from orchestrator.spec.answers import questions
from orchestrator.spec.network import PROXY_SECRET
from orchestrator.spec.server import Container
from orchestrator.spec.staging import HUB_TOKEN

# New requests keep coming until every proxy has heard that the pod is leaving.
DRAIN_DELAY_SECONDS = 10
_PERIOD_SECONDS = 10
# SGLang's /health generates a token, and waits 20 s for it.
_HEALTH_TIMEOUT_SECONDS = 25
# A long prefill can hold up that token, and a needless restart costs a whole load.
_LIVENESS_PERIOD_SECONDS, _LIVENESS_FAILURES = 30, 10


def pod_template(work: KubernetesWorkload, rank: int) -> dict[str, Any]:
    settings = work.settings
    rollout = work.loaded.profile.rollout
    server = work.ranks[rank]
    container = server["container"]
    assert container is not None
    own = storage.helper_mounts(work)
    mounts = [*storage.engine_mounts(work, server), *own]
    first = [_download(work, container, own)] if work.downloads else []
    if API_KEY in work.secret_keys and not rank:
        key_mounts, key_steps = _key(work, container, own)
        mounts, first = mounts + key_mounts, first + key_steps
    device = settings.device_resource or work.platform.kubernetes_resource
    taints = [*([device] if device else []), *settings.tolerations]
    pod = {
        "terminationGracePeriodSeconds": DRAIN_DELAY_SECONDS + rollout.drain_seconds + rollout.stop_seconds,
        # A Service named vllm would otherwise set VLLM_PORT.
        "enableServiceLinks": False,
        "automountServiceAccountToken": False,
        "runtimeClassName": settings.runtime_class,
        **({"hostNetwork": True, "dnsPolicy": "ClusterFirstWithHostNet"} if settings.host_network else {}),
        "nodeSelector": dict(sorted(settings.node_selector.items())),
        "tolerations": [{"key": key, "operator": "Exists"} for key in taints],
        "imagePullSecrets": [{"name": name} for name in settings.image_pull_secrets],
        "securityContext": {"runAsUser": 0},
        "resourceClaims": [
            {"name": name, "resourceClaimTemplateName": template} for name, template in _claims(work).items()
        ],
        "initContainers": first,
        "containers": [_engine(work, rank, container, device, mounts)],
        "volumes": [{"name": mount.name, **mount.source} for mount in mounts],
    }
    return {"metadata": {"labels": work.labels_of(rank)}, "spec": _without_blanks(pod)}


def _claims(work: KubernetesWorkload) -> dict[str, str]:
    """Each claim's template, by the claim's name in the pod. A template's own name may be too long for it."""
    return {f"claim-{number}": template for number, template in enumerate(work.settings.resource_claims)}


def _without_blanks(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value not in (None, [], {})}


def _volume_mounts(mounts: list[Mounted]) -> list[dict[str, Any]]:
    return [{"name": mount.name, "mountPath": mount.path, "readOnly": mount.read_only} for mount in mounts]


def _helper(*arguments: str) -> list[str]:
    folder, package = posixpath.split(storage.HELPER)
    return [
        "env",
        f"PYTHONPATH={folder}",
        "python3",
        "-m",
        package,
        f"{storage.SETTINGS}/pod.json",
        *arguments,
    ]


def _engine(
    work: KubernetesWorkload, rank: int, container: Container, device: str | None, mounts: list[Mounted]
) -> dict[str, Any]:
    server = work.ranks[rank]
    program, arguments = command_line(work, rank)
    needs = dict(sorted(work.settings.resources.items())) | (
        {device: str(len(server["devices"]))} if device else {}
    )
    claims = [{"name": name} for name in _claims(work)]
    security = {
        "capabilities": container["cap_add"] and {"add": container["cap_add"]},
        "seccompProfile": {"type": "Unconfined"}
        if "seccomp=unconfined" in container["security_opt"]
        else None,
    }
    return _without_blanks(
        {
            "name": "engine",
            "image": container["image"],
            "command": None if container["keep_entrypoint"] else program,
            "args": program + arguments if container["keep_entrypoint"] else arguments,
            "env": environment(work, server),
            "resources": _without_blanks({"requests": needs, "limits": needs, "claims": claims}),
            "securityContext": _without_blanks(security),
            # A worker serves no HTTP, or a stub that passes any check. It lives and dies with its leader.
            **({} if rank else _serving(work)),
            "lifecycle": {"preStop": {"exec": {"command": _helper("drain", str(DRAIN_DELAY_SECONDS))}}},
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "volumeMounts": _volume_mounts(mounts),
        }
    )


def _serving(work: KubernetesWorkload) -> dict[str, Any]:
    health = work.loaded.profile.health
    check = {"httpGet": {"path": "/health", "port": "http"}, "timeoutSeconds": _HEALTH_TIMEOUT_SECONDS}
    return {
        "ports": [{"name": "http", "containerPort": work.port}],
        "startupProbe": {
            "exec": {"command": _helper("prove")},
            "timeoutSeconds": health.answer_timeout_seconds * len(questions(work.pool.spec["probe"]))
            + _HEALTH_TIMEOUT_SECONDS,
            "periodSeconds": _PERIOD_SECONDS,
            "failureThreshold": math.ceil(health.start_timeout_seconds / _PERIOD_SECONDS),
        },
        "readinessProbe": check | {"periodSeconds": _PERIOD_SECONDS, "failureThreshold": 3},
        "livenessProbe": check
        | {"periodSeconds": _LIVENESS_PERIOD_SECONDS, "failureThreshold": _LIVENESS_FAILURES},
    }


def _step(name: str, container: Container, command: list[str], mounts: list[Mounted]) -> dict[str, Any]:
    return {
        "name": name,
        "image": container["image"],
        "command": command,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": _volume_mounts(mounts),
    }


def _download(work: KubernetesWorkload, container: Container, own: list[Mounted]) -> dict[str, Any]:
    mounts = [storage.weights_mount(work)._replace(read_only=False), *own[:2]]
    token = [from_secret(work, "M3_HUB_TOKEN", HUB_TOKEN)] if HUB_TOKEN in work.secret_keys else []
    env = [{"name": name, "value": value} for name, value in work.platform.env_without_devices.items()]
    step = _step("download", container, _helper("download"), mounts)
    return _without_blanks(step | {"env": env + token + _proxy_variables(work)})


def _proxy_variables(work: KubernetesWorkload) -> list[dict[str, Any]]:
    """network.proxy and network.no_proxy, in the lower case that wins over an image's own variables."""
    network = work.loaded.profile.network
    exempt = [{"name": "no_proxy", "value": ",".join(network.no_proxy)}] if network.no_proxy else []
    names = ("http_proxy", "https_proxy") if network.proxy else ()
    if isinstance(network.proxy, Secret):
        return [from_secret(work, name, PROXY_SECRET) for name in names] + exempt
    return [{"name": name, "value": network.proxy} for name in names] + exempt


def _key(
    work: KubernetesWorkload, container: Container, own: list[Mounted]
) -> tuple[list[Mounted], list[dict[str, Any]]]:
    """Give a pod its API key as a file, for the start-up probe, and for SGLang as a config file too."""
    source = {"secret": {"secretName": work.secret, "items": [{"key": API_KEY, "path": API_KEY}]}}
    key = Mounted("key", source, storage.KEY_FOLDER)
    engine = engines.engine(work.loaded.profile.engine.name)
    if engine.KEY_IN_CONFIG is None:
        return [key], []
    path = layout.as_root(layout.secret_path(work.loaded.profile.name, engine.KEY_SECRET))
    config = Mounted("key-config", {"emptyDir": {"medium": "Memory"}}, posixpath.dirname(path))
    mounts = [key, config._replace(read_only=False), *own[:2]]
    return [key, config], [_step("key", container, _helper("key", path, engine.KEY_IN_CONFIG), mounts)]
