import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from orchestrator.profile.schema.base import Count, Section


def accelerator_id(value: Any) -> Any:
    """The catalog's id for a name such as `H200`, `NVIDIA H200`, `ascend_910b` or `910B`."""
    if not isinstance(value, str):
        return value
    spelled = re.sub(r"[\s_]+", "-", value.strip().lower())
    spelled = re.sub(r"^((nvidia|amd|instinct|huawei|cambricon|geforce|tesla|radeon)-)+", "", spelled)
    return re.sub(r"^(ascend)?(910b|910b4|310p|a3)$", r"ascend-\2", spelled)


def architecture_name(value: Any) -> Any:
    """An architecture as text, since YAML reads a compute capability as a number."""
    if type(value) in (int, float):
        return f"{value:.1f}"
    if not isinstance(value, str):
        return value
    return value.strip().lower() if value.strip().lower().startswith("gfx") else value.strip().upper()


Size = Annotated[int, Field(ge=1, le=4096)]


class Hardware(Section):
    accelerator: Annotated[str, BeforeValidator(accelerator_id)]
    """The accelerator's id, such as `h200`, or a name for one that the keys below describe."""
    architecture: Annotated[str, BeforeValidator(architecture_name)] | None = None
    """For a part that the catalog lacks: its compute capability, such as `"8.9"`, or its gfx target."""
    unified_memory: bool | None = None
    """For a part that the catalog lacks: whether it shares the host's memory."""
    devices_per_node: Annotated[int, Field(ge=1, le=128)] | None = None
    """How many each node has. Default: the usual number for that accelerator."""
    memory_mib: Count | None = None
    """Memory of one device as the vendor's tool shows it, where that differs from the catalog's."""


class Parallel(Section):
    tensor: Size = 1
    """Tensor-parallel size."""
    pipeline: Size = 1
    """Pipeline-parallel size."""
    data: Size = 1
    """Data-parallel size within one replica."""
    expert: bool = False
    """Expert parallelism: whole experts on each device."""

    @property
    def devices(self) -> int:
        """How many devices one replica takes."""
        return self.tensor * self.pipeline * self.data

    @property
    def words(self) -> list[str]:
        """As in `TP4 DP2 EP`."""
        sizes = {"TP": self.tensor, "PP": self.pipeline, "DP": self.data}
        return [f"{name}{size}" for name, size in sizes.items() if size > 1] + (["EP"] if self.expert else [])
