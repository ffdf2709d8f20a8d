"""A pool as a cluster sees it: equal replicas on nodes that the scheduler picks."""

import re
from dataclasses import dataclass
from typing import Any

from orchestrator import engines
from orchestrator.engines.base import API_KEY
from orchestrator.findings import Refusal
from orchestrator.platforms.base import Platform
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.schema.base import Secret
from orchestrator.profile.schema.kubernetes import Kubernetes
from orchestrator.render import helper
from orchestrator.resolve.checkpoints import pinned_image
from orchestrator.resolve.deployment import Deployment
from orchestrator.resolve.pool import Pool, RankPlace, ReplicaPlace, Surroundings
from orchestrator.resolve.secrets import secret_files
from orchestrator.spec.deployment import MAIN_POOL
from orchestrator.spec.digest import digest
from orchestrator.spec.layout import cache_folder
from orchestrator.spec.network import PROXY_SECRET
from orchestrator.spec.server import ServerSpec
from orchestrator.spec.staging import CheckpointSpec

Object = dict[str, Any]

WEIGHTS = "/models"
APP = "m3deploy"
NAME_LABEL = "app.kubernetes.io/name"
# On a pod that takes requests: the name of its model's Service.
SERVICE_LABEL = "m3deploy/service"
# Of a label's value, and of a Service.
_LONGEST_NAME = 63
# A group's StatefulSet is named NAME-INDEX, and a label holds that with 11 characters more.
_LONGEST_STATEFUL_SET = 52


@dataclass(frozen=True)
class KubernetesWorkload:
    loaded: LoadedProfile
    image: str
    replicas: int
    # The servers of one replica, the head first.
    ranks: list[ServerSpec]
    pool: Pool

    @property
    def settings(self) -> Kubernetes:
        return self.loaded.profile.kubernetes

    @property
    def platform(self) -> Platform:
        return self.pool.platform

    @property
    def device_resource(self) -> str | None:
        return self.settings.device_resource or self.platform.kubernetes_resource

    @property
    def port(self) -> int:
        return self.loaded.profile.serving.port

    @property
    def model(self) -> str:
        return engines.model_name(self.loaded)

    @property
    def spans_nodes(self) -> bool:
        return len(self.ranks) > 1

    @property
    def pods(self) -> int:
        return self.replicas * len(self.ranks)

    @property
    def deployment_name(self) -> str:
        """The start of every object's name. A Service's has to start with a letter."""
        name = self.loaded.profile.name
        return name if name[0].isalpha() else f"m3-{name}"

    @property
    def name(self) -> str:
        pool = self.loaded.pool
        return self.deployment_name if pool == MAIN_POOL else f"{self.deployment_name}-{pool}"

    @property
    def helper_map(self) -> str:
        return f"{self.deployment_name}-helper"

    @property
    def main_service(self) -> str:
        """LeaderWorkerSet takes the plain name for a headless Service of its own."""
        return f"{self.deployment_name}-api"

    @property
    def model_service(self) -> str:
        """Named after the model. Where too little of that is left, a digest tells it from others."""
        words = re.findall(r"[a-z0-9]+", self.model.lower())
        name = "-".join([self.main_service, *words])
        if words and self.model.isascii() and len(name) <= _LONGEST_NAME:
            return name
        return f"{name[: _LONGEST_NAME - 9]}-{digest([name, self.model])[:8]}"

    @property
    def secret(self) -> str:
        return self.settings.secret or self.loaded.profile.name

    @property
    def downloads(self) -> list[CheckpointSpec]:
        return helper.downloads(self.pool)

    @property
    def hub_token(self) -> str | None:
        """The Secret's key that holds the download's token."""
        return self.downloads[0]["token"] if self.downloads else None

    @property
    def secret_keys(self) -> set[str]:
        keys = {key for server in self.ranks for key in server["secret_env"].values()}
        keys |= {API_KEY} if self.loaded.profile.serving.api_key else set()
        keys |= {self.hub_token} if self.hub_token else set()
        if self.downloads and isinstance(self.loaded.profile.network.proxy, Secret):
            keys.add(PROXY_SECRET)
        return keys

    @property
    def labels(self) -> dict[str, str]:
        """The pods' labels. These are selectors too, which can never change.

        Those of `main` name no pool, so every other pool is another instance. No deployment's name has a dot.
        """
        name, pool = self.loaded.profile.name, self.loaded.pool
        instance = name if pool == MAIN_POOL else f"{name}.{pool}"
        return {NAME_LABEL: APP, "app.kubernetes.io/instance": instance}

    def labels_of(self, rank: int) -> dict[str, str]:
        return self.labels | {"app.kubernetes.io/component": "worker" if rank else "server"}

    def object(self, version: str, kind: str, name: str, **body: Any) -> Object:
        namespace = self.settings.namespace
        metadata = {
            "name": name,
            **({"namespace": namespace} if namespace else {}),
            "labels": self.labels | {"app.kubernetes.io/managed-by": APP},
            # Flux would otherwise replace any ${NAME} in the profile's text.
            "annotations": {"kustomize.toolkit.fluxcd.io/substitute": "disabled"},
        }
        return {"apiVersion": version, "kind": kind, "metadata": metadata, **body}

    def shared_pod_fields(self) -> Object:
        """What the servers' pods and the download's have in common."""
        settings = self.settings
        taints = [*filter(None, [self.device_resource]), *settings.tolerations]
        on_host = {"hostNetwork": True, "dnsPolicy": "ClusterFirstWithHostNet"}
        fields = {
            # A Service named vllm would otherwise set VLLM_PORT.
            "enableServiceLinks": False,
            "automountServiceAccountToken": False,
            "runtimeClassName": settings.runtime_class,
            **(on_host if settings.host_network else {}),
            "nodeSelector": dict(sorted(settings.node_selector.items())),
            "tolerations": [{"key": key, "operator": "Exists"} for key in taints],
            "imagePullSecrets": [{"name": name} for name in settings.image_pull_secrets],
            "securityContext": {"runAsUser": 0},
        }
        return without_blanks(fields)


def without_blanks(fields: Object) -> Object:
    return {key: value for key, value in fields.items() if value not in (None, [], {})}


def workloads(loaded: LoadedProfile, deployment: Deployment) -> list[KubernetesWorkload]:
    """One for each pool: `main` first, then by name, so that their order in the profile changes nothing."""
    works, secrets = [], secret_files(loaded)
    for one in sorted(loaded.pools, key=lambda one: (one.pool != MAIN_POOL, one.pool)):
        profile = one.profile
        replicas = [replica for replica in deployment.spec["replicas"] if replica["pool"] == one.pool]
        nodes = len(replicas[0]["hosts"])
        image = pinned_image(one, profile.kubernetes.image or profile.engine.image or "")
        pool = Pool(one, Surroundings(image, "0.0.0.0", WEIGHTS), secrets[one.pool])
        # A pod sees only its own devices, and has every port to itself.
        pod = RankPlace(list(range(profile.parallel.devices // nodes)), profile.serving.port)
        ranks = pool.servers(ReplicaPlace([pod] * nodes, cache_folder(profile.name)))
        works.append(KubernetesWorkload(one, image, len(replicas), ranks, pool))
        _refuse_what_a_cluster_lacks(works[-1])
    return works


def _refuse_what_a_cluster_lacks(work: KubernetesWorkload) -> None:
    loaded, profile, name = work.loaded, work.loaded.profile, work.name
    longest = _LONGEST_STATEFUL_SET - len(f"-{work.replicas - 1}") if work.spans_nodes else _LONGEST_NAME
    obstacles = [
        (
            not (profile.kubernetes.image or profile.engine.image),
            "engine.runtime",
            "a pod needs an image, and the process runtime names none",
            "Set kubernetes.image to an image of the same engine and version.",
        ),
        (
            profile.storage.image_archives and not profile.kubernetes.image,
            "storage.image_archives",
            "a pod pulls its image from a registry, not from an archive",
            "Push the image to the cluster's registry, and set kubernetes.image.",
        ),
        (
            profile.model.source,
            "model.source",
            "pods cannot copy weights from one node's folder",
            "Use model.path for a folder that every node has, or model.repo with a mirror in model.endpoint.",
        ),
        (
            work.spans_nodes and work.platform.needs_imex(loaded) and not profile.kubernetes.resource_claims,
            "hardware.accelerator",
            "a replica across these nodes needs an IMEX channel, which a pod gets only by a claim",
            "Name the claim template of a ComputeDomain in kubernetes.resource_claims. To do without NVLink"
            " between nodes, set NCCL_MNNVL_ENABLE to 0 in engine.env.",
        ),
        (
            len(name) > longest,
            "name",
            f"the pods of {name} would get labels that are too long",
            f"Shorten the name, or the pool's, by {len(name) - longest} characters.",
        ),
    ]
    findings = [
        loaded.finding("kubernetes-unsupported", key, message, fix)
        for found, key, message, fix in obstacles
        if found
    ]
    if findings:
        raise Refusal(*findings)
