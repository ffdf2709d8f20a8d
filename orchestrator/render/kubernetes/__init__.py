"""Manifests for Argo CD, Flux or `kubectl apply -k`."""

from collections import defaultdict
from typing import Any

from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.yaml_text import block
from orchestrator.render import helper
from orchestrator.render.kubernetes import storage
from orchestrator.render.kubernetes.download import download_job
from orchestrator.render.kubernetes.pod import pod_template
from orchestrator.render.kubernetes.services import services
from orchestrator.render.kubernetes.workload import KubernetesWorkload, Object, workloads
from orchestrator.render.templates import render_template
from orchestrator.resolve.deployment import Deployment

# What a Deployment allows for the download before it reports that its rollout has stalled.
_SLOW_BYTES_PER_SECOND = 50_000_000
_PULL_SECONDS = 1800


def manifests(loaded: LoadedProfile, deployment: Deployment) -> dict[str, str]:
    """The deployment's folder, and within it `download/`, which can be applied first."""
    works = workloads(loaded, deployment)
    first, served = works[0], services(works)
    claims = [claim for work in works if (claim := storage.new_claim(work))]
    objects = [_helper_map(first, first.helper_map), *claims, *(service for _, service in served)]
    for work in works:
        objects += [_leader_worker_set(work) if work.spans_nodes else _deployment(work)]
        objects += [_budget(work), _policy(work)]
    keys = sorted({key for work in works for key in work.secret_keys})
    files = _folder(objects, "kustomization.yaml.j2", served=served, secret=first.secret, keys=keys)

    own_map = f"{first.deployment_name}-download"
    if jobs := [download_job(work, own_map) for work in works if work.downloads]:
        step = _folder([_helper_map(first, own_map), *claims, *jobs], "download.yaml.j2")
        files |= {f"download/{path}": text for path, text in step.items()}
    return dict(sorted(files.items()))


def _folder(objects: list[Object], kustomization: str, **about: Any) -> dict[str, str]:
    """A file for each kind of object, and the kustomization that lists them."""
    by_path = defaultdict(list)
    for found in objects:
        # Only this name is plural. It stays so, since users' overlays may refer to it.
        stem = "configmaps" if found["kind"] == "ConfigMap" else found["kind"].lower()
        by_path[f"{stem}.yaml"].append(block(found))
    files = {
        path: render_template("kubernetes/objects.yaml.j2", documents=documents)
        for path, documents in by_path.items()
    }
    index = render_template(f"kubernetes/{kustomization}", resources=sorted(files), **about)
    return files | {"kustomization.yaml": index}


def _helper_map(work: KubernetesWorkload, name: str) -> Object:
    """The helper's code. Its name holds no digest, so a new m3deploy restarts no pod and prunes no map."""
    return work.object("v1", "ConfigMap", name, data=helper.source_files())


def _rolling(work: KubernetesWorkload) -> Object:
    """The update strategy. It has no surge: the old pod holds the devices that the new one needs."""
    return {"maxSurge": 0, "maxUnavailable": work.loaded.profile.rollout.max_unavailable}


def _deployment(work: KubernetesWorkload) -> Object:
    profile, template = work.loaded.profile, pod_template(work, rank=0)
    stopping = template["spec"]["terminationGracePeriodSeconds"]
    fetching = _PULL_SECONDS + (storage.weights_bytes(work) or 0) // _SLOW_BYTES_PER_SECOND
    spec = {
        "replicas": work.replicas,
        "revisionHistoryLimit": profile.rollout.keep_releases,
        "progressDeadlineSeconds": stopping + fetching + profile.health.start_timeout_seconds,
        "strategy": {"type": "RollingUpdate", "rollingUpdate": _rolling(work)},
        "selector": {"matchLabels": work.labels_of(rank=0)},
        "template": template,
    }
    return work.object("apps/v1", "Deployment", work.name, spec=spec)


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
    return work.object("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", work.name, spec=spec)


def _budget(work: KubernetesWorkload) -> Object:
    spec = {
        "maxUnavailable": work.loaded.profile.rollout.max_unavailable,
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
        "selector": {"matchLabels": work.labels},
    }
    return work.object("policy/v1", "PodDisruptionBudget", work.name, spec=spec)


def _policy(work: KubernetesWorkload) -> Object:
    """A NetworkPolicy that opens the keyless sockets between ranks only to the pool's own pods."""
    ours = {"matchLabels": work.labels}
    spec = {
        "podSelector": ours,
        "policyTypes": ["Ingress"],
        "ingress": [{"from": [{"podSelector": ours}]}, {"ports": [{"port": work.port, "protocol": "TCP"}]}],
    }
    return work.object("networking.k8s.io/v1", "NetworkPolicy", work.name, spec=spec)
