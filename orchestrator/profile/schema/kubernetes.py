"""What only `render --target kubernetes` reads."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, model_validator

from orchestrator.profile.schema.base import Count, NodePath, OneOrMore, Section, problem
from orchestrator.profile.schema.nodes import Word

_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_DOMAIN = rf"(?=[^/]{{1,253}}(/|$)){_LABEL}(\.{_LABEL})*"
_WORD = r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?"


def _shaped(pattern: str, what: str, example: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value, re.ASCII):
            raise problem(f"Kubernetes does not take {value!r} as {what}", f"Write it like {example}.")
        return value

    return AfterValidator(check)


Name = Annotated[str, _shaped(_DOMAIN, "an object's name", "my-name, in lower case")]
Key = Annotated[str, _shaped(f"({_DOMAIN}/)?{_WORD}", "a key", "nvidia.com/gpu.product")]
Amount = Annotated[str, _shaped(r"\d{1,15}(\.\d{1,3})?([mkMGT]|[KMGT]i)?", "an amount", "16 or 512Gi")]
Resource = Annotated[
    str,
    _shaped(
        f"cpu|memory|ephemeral-storage|hugepages-\\w+|{_DOMAIN}/{_WORD}", "a resource", "memory or rdma/ib"
    ),
]


class Volume(Section):
    storage_class: Name | None = None
    """The class of the claim that is rendered. Default: the cluster's."""
    size_gib: Count | None = None
    """That claim's size. Default: the weights and a tenth more."""
    access_mode: Literal["ReadWriteOnce", "ReadWriteMany"] | None = None
    """That claim's mode. Default: ReadWriteOnce for a single pod, else ReadWriteMany."""
    claim: Name | None = None
    """An existing claim, used instead."""
    host_path: NodePath | None = None
    """A folder on each node, used instead."""

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        new_claim = self.storage_class or self.size_gib or self.access_mode
        if len([kind for kind in (self.claim, self.host_path, new_claim) if kind]) > 1:
            raise problem(
                "names more than one volume", "Keep claim, or host_path, or the keys of a new claim."
            )
        return self


class Kubernetes(Section):
    namespace: Annotated[str, _shaped(_LABEL, "a namespace", "inference")] | None = None
    """The namespace of every object. Default: the one that they are applied to."""
    image: Annotated[str, _shaped(r"\w[\w.:/@-]{0,511}", "an image", "NAME:TAG@sha256:DIGEST")] | None = None
    """The pods' image, where `engine.image` is not set or not the cluster's. The lock does not pin it."""
    secret: Name | None = None
    """The Secret that holds `api-key`, `hub-token` and `env-NAME`. Default: the deployment's name."""
    image_pull_secrets: Annotated[list[Name], OneOrMore] = []
    """Secrets with the registry's login."""
    weights: Volume | None = None
    """The volume to which the weights are downloaded. Default: a new claim."""
    device_resource: Annotated[str, _shaped(f"{_DOMAIN}/{_WORD}", "a device", "nvidia.com/gpu")] | None = None
    """The device plugin's name for an accelerator. Default: the vendor's."""
    resources: dict[Resource, Amount] = {}
    """Each pod's other needs, such as `memory: 512Gi` or `rdma/ib: 1`, as both request and limit."""
    resource_claims: Annotated[list[Name], OneOrMore] = []
    """ResourceClaimTemplates from which each pod gets a claim, such as a ComputeDomain's IMEX channel."""
    node_selector: dict[Key, Annotated[str, _shaped(f"({_WORD})?", "a label's value", "NVIDIA-H200")]] = {}
    """Labels that a node must have."""
    tolerations: Annotated[list[Key], OneOrMore] = []
    """Keys of taints to tolerate, besides the accelerator's own."""
    runtime_class: Name | None = None
    """The RuntimeClass that gives containers their devices, where it is not the default."""
    shared_memory_gib: Count | None = None
    """The size of /dev/shm. Default: 16, or what the vendor's recipe asks for."""
    host_network: bool = False
    """Whether pods use the node's network, as some RDMA set-ups need."""
    fabric_interface: Word = "eth0"
    """The interface on which the pods of one replica reach each other."""
