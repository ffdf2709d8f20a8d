"""The pod of one rank."""

import math
import posixpath

from orchestrator.engines.base import API_KEY
from orchestrator.render.helper.steps import HEALTH_TIMEOUT_SECONDS, KEY_VARIABLE
from orchestrator.render.kubernetes import storage
from orchestrator.render.kubernetes.command import command_line, environment, from_secret
from orchestrator.render.kubernetes.download import download_container
from orchestrator.render.kubernetes.storage import Mounted, helper_command
from orchestrator.render.kubernetes.workload import SERVICE_LABEL, KubernetesWorkload, Object, without_blanks
from orchestrator.spec import layout
from orchestrator.spec.answers import questions
from orchestrator.spec.server import Container

# New requests keep coming until every proxy has heard that the pod is leaving.
_DRAIN_DELAY_SECONDS = 10
_PERIOD_SECONDS = 10
# SGLang's /health generates a token. A long prefill can hold that up, and a restart costs a whole load.
_LIVENESS_PERIOD_SECONDS, _LIVENESS_FAILURES = 30, 10
# A floor, not an estimate: a pod that requests no memory is the first that a node evicts or kills.
_LEAST_MEMORY_GIB_PER_DEVICE = 4


def pod_template(work: KubernetesWorkload, rank: int) -> Object:
    rollout, annotated = work.loaded.profile.rollout, storage.annotation_files(work)
    helper = storage.helper_mount(work.helper_map)
    key_mounts, key_step = _key_config(work) if _has_key(work, rank) else ([], [])
    mounts = [*storage.engine_mounts(work, work.ranks[rank]), helper, *annotated.mounts, *key_mounts]
    pod = {
        "terminationGracePeriodSeconds": _DRAIN_DELAY_SECONDS + rollout.drain_seconds + rollout.stop_seconds,
        # As process 1, an engine that has no handler yet would ignore SIGTERM, and keep its devices.
        "shareProcessNamespace": True,
        **work.shared_pod_fields(),
        "resourceClaims": [
            {"name": name, "resourceClaimTemplateName": template} for name, template in _claims(work).items()
        ],
        "initContainers": [_download(work, [helper, annotated.mounts[0]])] if work.downloads else [],
        "containers": [_engine(work, rank, mounts, key_step)],
        "volumes": storage.volumes(mounts),
    }
    labels = work.labels_of(rank) | ({} if rank else {SERVICE_LABEL: work.model_service})
    return {"metadata": {"labels": labels, "annotations": annotated.annotations}, "spec": without_blanks(pod)}


def _claims(work: KubernetesWorkload) -> dict[str, str]:
    """Each claim's template, by the claim's name in the pod. A template's own name may be too long for it."""
    return {f"claim-{number}": template for number, template in enumerate(work.settings.resource_claims)}


def _resources(work: KubernetesWorkload, limits: dict[str, str]) -> Object:
    least = {"memory": f"{_LEAST_MEMORY_GIB_PER_DEVICE * len(work.ranks[0]['devices'])}Gi"}
    return without_blanks({"requests": least | limits, "limits": limits})


def _download(work: KubernetesWorkload, own: list[Mounted]) -> Object:
    """The init container. A quota needs its resources stated, and the engine's add nothing to the pod's."""
    stated = work.settings.resources
    limits = {name: stated[name] for name in sorted(stated.keys() & {"cpu", "ephemeral-storage", "memory"})}
    return download_container(work, _resources(work, limits), own)


def _engine(work: KubernetesWorkload, rank: int, mounts: list[Mounted], key_step: list[str]) -> Object:
    server = work.ranks[rank]
    container = server["container"]
    assert container is not None
    program, arguments = command_line(work, rank, before=key_step)
    limits = dict(sorted(work.settings.resources.items()))
    if work.device_resource:
        limits[work.device_resource] = str(len(server["devices"]))
    drain = helper_command("drain", str(_DRAIN_DELAY_SECONDS))
    claims = [{"name": name} for name in _claims(work)]
    # A variable is read when the container starts, so the probe has the engine's key even after a change.
    key = [from_secret(work, KEY_VARIABLE, API_KEY)] if _has_key(work, rank) else []
    return without_blanks(
        {
            "name": "engine",
            "image": work.image,
            "command": None if container["keep_entrypoint"] else program,
            "args": program + arguments if container["keep_entrypoint"] else arguments,
            "env": environment(work, server) + key,
            "resources": _resources(work, limits) | without_blanks({"claims": claims}),
            "securityContext": _security(container),
            # A worker serves no HTTP, or a stub that passes any check. It lives and dies with its leader.
            **({} if rank else _serving(work)),
            "lifecycle": {"preStop": {"exec": {"command": drain}}},
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "volumeMounts": storage.volume_mounts(mounts),
        }
    )


def _security(container: Container) -> Object:
    added = list(container["cap_add"])
    # A pod cannot set a ulimit. This lifts the one on locked memory, which RDMA needs.
    if "memlock" in container["ulimits"] and "IPC_LOCK" not in added:
        added.append("IPC_LOCK")
    seccomp = {"type": "Unconfined"} if "seccomp=unconfined" in container["security_opt"] else None
    return without_blanks({"capabilities": added and {"add": added}, "seccompProfile": seccomp})


def _serving(work: KubernetesWorkload) -> Object:
    health = work.loaded.profile.health
    check = {"httpGet": {"path": "/health", "port": "http"}, "timeoutSeconds": HEALTH_TIMEOUT_SECONDS}
    return {
        "ports": [{"name": "http", "containerPort": work.port}],
        "startupProbe": {
            "exec": {"command": helper_command("prove")},
            "timeoutSeconds": health.answer_timeout_seconds * len(questions(work.pool.spec["probe"]))
            + HEALTH_TIMEOUT_SECONDS,
            "periodSeconds": _PERIOD_SECONDS,
            "failureThreshold": math.ceil(health.start_timeout_seconds / _PERIOD_SECONDS),
        },
        "readinessProbe": check | {"periodSeconds": _PERIOD_SECONDS, "failureThreshold": 3},
        "livenessProbe": check
        | {"periodSeconds": _LIVENESS_PERIOD_SECONDS, "failureThreshold": _LIVENESS_FAILURES},
    }


def _has_key(work: KubernetesWorkload, rank: int) -> bool:
    return rank == 0 and work.loaded.profile.serving.api_key is not None


def _key_config(work: KubernetesWorkload) -> tuple[list[Mounted], list[str]]:
    """For an engine that reads its key from a config file: its volume, and what writes it at each start."""
    engine = work.pool.engine
    if engine.KEY_IN_CONFIG is None:
        return [], []
    path = layout.as_root(layout.secret_path(work.loaded.profile.name, engine.KEY_SECRET))
    volume = Mounted("key-config", {"emptyDir": {"medium": "Memory"}}, posixpath.dirname(path), False)
    return [volume], helper_command("key", path, engine.KEY_IN_CONFIG)
