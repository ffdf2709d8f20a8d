"""The profile format."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from orchestrator.profile.schema.base import OneOrMore, Section, Text, all_defaults, problem
from orchestrator.profile.schema.engine import EngineSection
from orchestrator.profile.schema.gateway import Gateway
from orchestrator.profile.schema.hardware import Hardware, Parallel
from orchestrator.profile.schema.kubernetes import Kubernetes
from orchestrator.profile.schema.model import ModelSection, Storage
from orchestrator.profile.schema.network import Network
from orchestrator.profile.schema.nodes import Inventory, NodeEntry, Ssh
from orchestrator.profile.schema.operations import Health, Rollout
from orchestrator.profile.schema.preflight import Preflight
from orchestrator.profile.schema.serving import Serving
from orchestrator.profile.schema.slurm import Slurm

NAME = re.compile(r"[a-z0-9]([a-z0-9-]{0,46}[a-z0-9])?")


def _name(value: str) -> str:
    if not NAME.fullmatch(value):
        raise problem(
            f"{value!r} cannot name containers, units and Kubernetes objects",
            "Use up to 48 lower-case letters, digits and inner dashes.",
        )
    return value


def _version(value: Any) -> int:
    if str(value) != "1":
        raise problem(
            f"this m3deploy reads profile format 1, not {value}",
            "Upgrade m3deploy. The engine's version belongs in engine.version.",
            "format-version",
        )
    return 1


def _replicas(value: Any) -> int | str:
    text = str(value).lower()
    if text == "auto":
        return text
    if not re.fullmatch(r"[1-9]\d{0,5}", text):
        raise problem(f"must be a number above 0 or auto, not {value!r}", "Write replicas: 2, or auto.")
    return int(text)


class Profile(Section):
    version: Annotated[Literal[1], BeforeValidator(_version)] = 1
    """The format's version."""
    name: Annotated[str, AfterValidator(_name)]
    """The deployment's name; a new name is a new deployment. Default: the file's stem."""
    extends: Annotated[list[Text], OneOrMore] = []
    """Bundled names or paths, merged from left to right. Maps merge, lists replace, and null removes."""
    model: ModelSection
    hardware: Hardware
    engine: EngineSection
    parallel: Parallel = all_defaults()
    serving: Serving = all_defaults()
    replicas: Annotated[int | Literal["auto"], BeforeValidator(_replicas)] = 1
    """How many copies serve, or `auto` for as many as the nodes hold."""
    storage: Storage = all_defaults()
    network: Network = all_defaults()
    ssh: Ssh = all_defaults()
    nodes: Annotated[list[NodeEntry], OneOrMore] = []
    """The machines. An entry is a host, or a map with `host` and more."""
    inventory: Inventory | None = None
    gateway: Gateway | None = None
    rollout: Rollout = all_defaults()
    health: Health = all_defaults()
    preflight: Preflight = all_defaults()
    kubernetes: Kubernetes = all_defaults()
    slurm: Slurm | None = None
    """For `render --target slurm`. Any other key in it is a directive of sbatch, such as `qos: high`."""
    waive: dict[str, Text] = {}
    """Findings to turn into notes: each code with the reason."""
    pools: dict[str, Any] = {}
    """Sets of equal replicas, by name. Each holds the keys in which it differs from the top level."""
    role: Literal["serve", "prefill", "decode"] = "serve"
    """Whether a pool serves whole requests, or only computes prompts, or only generates from their cache."""
    share: Annotated[float, Field(ge=0, le=100)] | None = None
    """A pool's percentage of its model's requests. The pools with none divide the rest."""
