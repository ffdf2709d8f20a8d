from functools import cache
from typing import NamedTuple

from orchestrator.catalog.files import document
from orchestrator.findings import Refusal, closest
from orchestrator.profile.loaded import LoadedProfile


class Accelerator(NamedTuple):
    id: str
    title: str
    platform: str
    family: str
    # The compute capability, gfx target or Ascend generation.
    architecture: str
    # Whole words, any one of which is in the name that the vendor's tool shows.
    names: list[str]
    # As the vendor's tool shows it. None for a CPU, unless the profile says.
    memory_mib: int | None
    devices_per_node: int
    # Checkpoint formats that it cannot run.
    lacks: list[str]
    status: str
    source: str
    cpu_arch: str | None = None
    nvlink_across_nodes: bool = False


@cache
def accelerators() -> dict[str, Accelerator]:
    data = document("accelerators.yaml")
    return {
        name: Accelerator(id=name, **entry, **data["families"][entry["family"]])
        for name, entry in data["accelerators"].items()
    }


def accelerator(loaded: LoadedProfile) -> Accelerator:
    """The profile's accelerator, with its overrides."""
    hardware = loaded.profile.hardware
    known = accelerators().get(hardware.accelerator)
    if known is None:
        words = hardware.accelerator.upper().split("-")
        named = [part.id for part in accelerators().values() if set(part.names) & set(words)]
        guess = named[0] if named else closest(hardware.accelerator, accelerators())
        choices = f"The ids are {', '.join(accelerators())}; memory_mib adapts one to a similar part."
        message = f"{hardware.accelerator!r} is not an accelerator in the catalog"
        fix = f"Did you mean {guess}? {choices}" if guess else choices
        raise Refusal(loaded.finding("unknown-accelerator", "hardware.accelerator", message, fix))
    return known._replace(
        memory_mib=hardware.memory_mib or known.memory_mib,
        devices_per_node=hardware.devices_per_node or known.devices_per_node,
    )
