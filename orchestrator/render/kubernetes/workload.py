"""The profile as a cluster sees it: equal replicas on nodes that the scheduler picks."""

from dataclasses import dataclass

from orchestrator.engines.base import API_KEY
from orchestrator.findings import Refusal
from orchestrator.platforms import platform_of
from orchestrator.platforms.base import Platform
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.schema.base import Secret
from orchestrator.profile.schema.kubernetes import Kubernetes
from orchestrator.render import helper
from orchestrator.resolve.checkpoints import pinned_image
from orchestrator.resolve.deployment import Deployment
from orchestrator.resolve.pool import Pool, RankPlace, ReplicaPlace, Surroundings
from orchestrator.resolve.secrets import secret_files
from orchestrator.spec.layout import cache_folder
from orchestrator.spec.network import PROXY_SECRET
from orchestrator.spec.server import ServerSpec
from orchestrator.spec.staging import HUB_TOKEN, CheckpointSpec

WEIGHTS = "/models"
# A group's StatefulSet is named NAME-INDEX, and a label holds that with 11 characters more.
_LONGEST_STATEFUL_SET = 52


@dataclass(frozen=True)
class KubernetesWorkload:
    loaded: LoadedProfile
    name: str
    platform: Platform
    replicas: int
    # The servers of one replica, the head first.
    ranks: list[ServerSpec]
    pool: Pool

    @property
    def settings(self) -> Kubernetes:
        return self.loaded.profile.kubernetes

    @property
    def port(self) -> int:
        return self.loaded.profile.serving.port

    @property
    def service(self) -> str:
        """The Service's name. LeaderWorkerSet takes the plain name for a headless Service of its own."""
        return f"{self.name}-api"

    @property
    def secret(self) -> str:
        return self.settings.secret or self.loaded.profile.name

    @property
    def downloads(self) -> list[CheckpointSpec]:
        return helper.downloads(self.pool)

    @property
    def secret_keys(self) -> list[str]:
        keys = {key for server in self.ranks for key in server["secret_env"].values()}
        keys |= {API_KEY} if self.loaded.profile.serving.api_key else set()
        keys |= {HUB_TOKEN} if self.downloads and self.loaded.profile.model.token else set()
        if self.downloads and isinstance(self.loaded.profile.network.proxy, Secret):
            keys.add(PROXY_SECRET)
        return sorted(keys)

    @property
    def labels(self) -> dict[str, str]:
        """The pods' labels. These are selectors too, which can never change."""
        return {"app.kubernetes.io/name": "m3deploy", "app.kubernetes.io/instance": self.loaded.profile.name}

    def labels_of(self, rank: int) -> dict[str, str]:
        return self.labels | {"app.kubernetes.io/component": "worker" if rank else "server"}


def workload(loaded: LoadedProfile, deployment: Deployment) -> KubernetesWorkload:
    profile = loaded.profile
    if loaded.other_pools:
        message = "manifests for several pools are not built yet"
        raise Refusal(
            loaded.top.nearest(("pools",))[0].position.finding(
                "not-built", message, "Make each pool a profile of its own."
            )
        )
    sizes = [len(replica["hosts"]) for replica in deployment.spec["replicas"] if replica["role"] == "engine"]
    # A Service's name has to start with a letter.
    name = profile.name if profile.name[0].isalpha() else f"m3-{profile.name}"
    _refuse_what_a_cluster_lacks(loaded, name, sizes)
    image = pinned_image(loaded, profile.kubernetes.image or profile.engine.image or "")
    pool = Pool(loaded, Surroundings(image, "0.0.0.0", WEIGHTS), secret_files(loaded)[loaded.pool])
    # A pod sees only its own devices, and has every port to itself.
    pod = RankPlace(list(range(profile.parallel.devices // sizes[0])), profile.serving.port)
    return KubernetesWorkload(
        loaded=loaded,
        name=name,
        platform=platform_of(loaded),
        replicas=len(sizes),
        ranks=pool.servers(ReplicaPlace([pod] * sizes[0], cache_folder(profile.name))),
        pool=pool,
    )


def _refuse_what_a_cluster_lacks(loaded: LoadedProfile, name: str, sizes: list[int]) -> None:
    profile = loaded.profile
    longest_name = _LONGEST_STATEFUL_SET - len(f"-{len(sizes) - 1}")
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
            sizes[0] > 1
            and platform_of(loaded).needs_imex(loaded)
            and not profile.kubernetes.resource_claims,
            "hardware.accelerator",
            "a replica across these nodes needs an IMEX channel, which a pod gets only by a claim",
            "Name the claim template of a ComputeDomain in kubernetes.resource_claims. To do without NVLink"
            " between nodes, set NCCL_MNNVL_ENABLE to 0 in engine.env.",
        ),
        (
            len(set(sizes)) > 1,
            "nodes",
            "the replicas span different numbers of nodes, and a LeaderWorkerSet's groups are all alike",
            "Give every group the same number of nodes.",
        ),
        (
            sizes[0] > 1 and len(name) > longest_name,
            "name",
            f"the pods of a LeaderWorkerSet named {name} would get labels that are too long",
            f"Shorten the name by {len(name) - longest_name} characters.",
        ),
    ]
    findings = [
        loaded.finding("kubernetes-unsupported", key, message, fix)
        for found, key, message, fix in obstacles
        if found
    ]
    if findings:
        raise Refusal(*findings)
