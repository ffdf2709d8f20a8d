"""Manifests for Argo CD, Flux or `kubectl apply -k`."""

from typing import Any

from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.yaml_text import block
from orchestrator.render.kubernetes import storage
from orchestrator.render.kubernetes.pod import DRAIN_DELAY_SECONDS, pod_template
from orchestrator.render.kubernetes.workload import KubernetesWorkload, workload
from orchestrator.render.templates import render_template
from orchestrator.resolve.deployment import Deployment

Object = dict[str, Any]

# What a Deployment allows for the download before it reports that its rollout has stalled.
_SLOW_BYTES_PER_SECOND = 50_000_000
_PULL_SECONDS = 1800


def manifests(loaded: LoadedProfile, deployment: Deployment) -> dict[str, str]:
    work = workload(loaded, deployment)
    spans_nodes = len(work.ranks) > 1
    objects = {
        "configmaps.yaml": [
            _object(work, "v1", "ConfigMap", n, data=d) for n, d in storage.config_maps(work).items()
        ],
        "service.yaml": [_service(work)],
        "poddisruptionbudget.yaml": [_budget(work)],
        "networkpolicy.yaml": [_policy(work)],
    }
    if spans_nodes:
        objects["leaderworkerset.yaml"] = [_leader_worker_set(work)]
    else:
        objects["deployment.yaml"] = [_deployment(work)]
    if claim := storage.new_claim(work):
        objects["persistentvolumeclaim.yaml"] = [
            _object(work, "v1", "PersistentVolumeClaim", claim.name, spec=claim.spec)
        ]
    files = {
        path: render_template("kubernetes/objects.yaml.j2", documents=map(block, found))
        for path, found in objects.items()
    }
    files["kustomization.yaml"] = render_template(
        "kubernetes/kustomization.yaml.j2", work=work, resources=sorted(files)
    )
    return dict(sorted(files.items()))


def _object(work: KubernetesWorkload, version: str, kind: str, name: str, **body: Any) -> Object:
    namespace = work.settings.namespace
    metadata = {
        "name": name,
        **({"namespace": namespace} if namespace else {}),
        "labels": work.labels | {"app.kubernetes.io/managed-by": "m3deploy"},
        # Flux would otherwise replace any ${NAME} in the profile's text.
        "annotations": {"kustomize.toolkit.fluxcd.io/substitute": "disabled"},
    }
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **body}


def _rolling(work: KubernetesWorkload) -> Object:
    """The update strategy. It has no surge: the old pod holds the devices that the new one needs."""
    return {"maxSurge": 0, "maxUnavailable": work.loaded.profile.rollout.max_unavailable}


def _deployment(work: KubernetesWorkload) -> Object:
    profile = work.loaded.profile
    stopping = DRAIN_DELAY_SECONDS + profile.rollout.drain_seconds + profile.rollout.stop_seconds
    fetching = _PULL_SECONDS + (storage.weights_bytes(work) or 0) // _SLOW_BYTES_PER_SECOND
    spec = {
        "replicas": work.replicas,
        "revisionHistoryLimit": profile.rollout.keep_releases,
        "progressDeadlineSeconds": stopping + fetching + profile.health.start_timeout_seconds,
        "strategy": {"type": "RollingUpdate", "rollingUpdate": _rolling(work)},
        "selector": {"matchLabels": work.labels_of(rank=0)},
        "template": pod_template(work, rank=0),
    }
    return _object(work, "apps/v1", "Deployment", work.name, spec=spec)


def _leader_worker_set(work: KubernetesWorkload) -> Object:
    spec = {
        "replicas": work.replicas,
        # The leader cannot become ready without its workers.
        "startupPolicy": "LeaderCreated",
        "rolloutStrategy": {"type": "RollingUpdate", "rollingUpdateConfiguration": _rolling(work)},
        "leaderWorkerTemplate": {
            "size": len(work.ranks),
            "restartPolicy": "RecreateGroupOnPodRestart",
            "leaderTemplate": pod_template(work, rank=0),
            "workerTemplate": pod_template(work, rank=1),
        },
    }
    return _object(work, "leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", work.name, spec=spec)


def _service(work: KubernetesWorkload) -> Object:
    port = {"name": "http", "port": work.port, "targetPort": "http", "appProtocol": "http"}
    return _object(
        work, "v1", "Service", work.service, spec={"selector": work.labels_of(rank=0), "ports": [port]}
    )


def _budget(work: KubernetesWorkload) -> Object:
    spec = {
        "maxUnavailable": work.loaded.profile.rollout.max_unavailable,
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
        "selector": {"matchLabels": work.labels},
    }
    return _object(work, "policy/v1", "PodDisruptionBudget", work.name, spec=spec)


def _policy(work: KubernetesWorkload) -> Object:
    """A NetworkPolicy that opens the keyless sockets between ranks only to the deployment's own pods."""
    ours = {"matchLabels": work.labels}
    spec = {
        "podSelector": ours,
        "policyTypes": ["Ingress"],
        "ingress": [{"from": [{"podSelector": ours}]}, {"ports": [{"port": work.port, "protocol": "TCP"}]}],
    }
    return _object(work, "networking.k8s.io/v1", "NetworkPolicy", work.name, spec=spec)
