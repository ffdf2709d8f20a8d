"""The accelerators of the catalog, and those that a profile describes."""

from functools import cache
from typing import NamedTuple

from orchestrator.findings import Refusal, closest
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.schema.hardware import Hardware
from orchestrator.resources import catalog_file
from orchestrator.spec.vendor import name_words

# By what share a device's memory may differ from the catalog's. ECC alone takes a sixteenth.
# Parts that have the same name differ by more.
_MEMORY_TOLERANCE = 0.1


class Accelerator(NamedTuple):
    id: str
    title: str
    platform: str
    family: str
    # The compute capability, gfx target or Ascend generation.
    architecture: str
    # The name that the vendor's tool shows holds all the words of one of these.
    names: list[str]
    # As the vendor's tool shows it. None where only the profile can say.
    memory_mib: int | None
    devices_per_node: int
    # Checkpoint formats that it computes in a wider type, and those that it cannot run. Others are native.
    slower: list[str]
    absent: list[str]
    status: str
    source: str
    cpu_arch: str | None = None
    nvlink_across_nodes: bool = False
    # Whether its memory is the host's.
    unified_memory: bool = False
    # What the driver keeps of memory_mib, where that is known for this part.
    driver_mib: int | None = None


@cache
def accelerators() -> dict[str, Accelerator]:
    data = catalog_file("accelerators.yaml")
    return {name: _part(id=name, **entry) for name, entry in data["accelerators"].items()}


def _part(**fields: object) -> Accelerator:
    """Build a catalog entry, with what it inherits from its architecture's family."""
    data = catalog_file("accelerators.yaml")
    family = data["architectures"][fields["architecture"]]
    return Accelerator(**fields, family=family, **data["families"][family])  # type: ignore[arg-type]


def identify(name: str, memory_mib: int | None = None) -> Accelerator | None:
    """The part that a vendor's tool shows by this name, with about this much memory.

    Where several match, it is the one whose name says most, and then the nearest in size.
    """
    shown = set(name_words(name))
    matches = []
    for part in accelerators().values():
        spellings = (set(name_words(each)) for each in part.names)
        words = max((len(spelling) for spelling in spellings if spelling <= shown), default=0)
        is_sized = memory_mib and part.memory_mib and not part.unified_memory
        distance = abs((memory_mib or 0) / (part.memory_mib or 1) - 1) if is_sized else 0
        if words and distance <= _MEMORY_TOLERANCE:
            matches.append((-words, distance, part))
    return min(matches, key=lambda match: match[:2])[2] if matches else None


def has_unified_memory(loaded: LoadedProfile) -> bool:
    """Whether the accelerator shares the host's memory. Unlike `accelerator`, it refuses nothing."""
    try:
        return accelerator(loaded).unified_memory
    except Refusal:
        return False


def accelerator(loaded: LoadedProfile) -> Accelerator:
    """The profile's accelerator, with its overrides."""
    hardware = loaded.profile.hardware
    known = accelerators().get(hardware.accelerator)
    if known is None and hardware.memory_mib:
        known = identify(hardware.accelerator, hardware.memory_mib)
        known = known if known and hardware.architecture in (None, known.architecture) else None
    known = known or _described(loaded, hardware)
    if hardware.architecture not in (None, known.architecture):
        message = f"{known.id} has the architecture {known.architecture}, not {hardware.architecture}"
        fix = "Remove hardware.architecture, or give a part that the catalog lacks a name of its own."
        raise Refusal(loaded.finding("unknown-accelerator", "hardware.architecture", message, fix))
    return known._replace(
        memory_mib=hardware.memory_mib or known.memory_mib,
        devices_per_node=hardware.devices_per_node or known.devices_per_node,
        unified_memory=hardware.unified_memory or known.unified_memory,
    )


def _described(loaded: LoadedProfile, hardware: Hardware) -> Accelerator:
    """A part that the catalog lacks. Preflight knows it by its architecture, or else by its id's words."""
    name, architectures = hardware.accelerator, catalog_file("accelerators.yaml")["architectures"]
    if not (hardware.architecture and hardware.memory_mib and hardware.devices_per_node):
        named = identify(name)
        guess = named.id if named else closest(name, accelerators())
        fix = (
            f"Did you mean {guess}? " if guess else f"The ids are {', '.join(accelerators())}. "
        ) + "For another part, also set hardware.architecture, memory_mib and devices_per_node."
        message = f"{name!r} is not an accelerator in the catalog"
        raise Refusal(loaded.finding("unknown-accelerator", "hardware.accelerator", message, fix))
    if hardware.architecture not in architectures:
        message = f"nothing is known of the architecture {hardware.architecture}"
        fix = f"Use the nearest of {', '.join(architectures)}, and waive device-model."
        raise Refusal(loaded.finding("unknown-accelerator", "hardware.architecture", message, fix))
    return _part(
        id=name,
        title=name.upper(),
        architecture=hardware.architecture,
        names=[name],
        memory_mib=hardware.memory_mib,
        devices_per_node=hardware.devices_per_node,
        status="described",
        source="the profile",
    )
