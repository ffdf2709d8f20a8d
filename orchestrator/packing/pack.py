"""`pack`: list every file with its hash, and then make the folder hold them."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from orchestrator.findings import Finding, Refusal
from orchestrator.node.staging.hashing import size_and_hash
from orchestrator.node.staging.parts import Part
from orchestrator.node.staging.progress import JobProgress
from orchestrator.packing import wheels
from orchestrator.packing.contents import contents
from orchestrator.packing.folder import PackFile, PackFolder
from orchestrator.packing.images import ImageBlobs, find_blobs
from orchestrator.packing.layout import WHEELS
from orchestrator.packing.sources import HubSource, RegistrySource
from orchestrator.pinning.listed import PinError
from orchestrator.pinning.web import using_network
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.rollout.change import Reporter
from orchestrator.spec.findings import Fault
from orchestrator.spec.staging import ARCHITECTURES


class PackedItem(NamedTuple):
    # model, draft, image or wheels
    kind: str
    name: str
    bytes: int


class Packed(NamedTuple):
    folder: str
    contents: list[PackedItem]
    left_out: list[str]
    written_bytes: int


def pack(
    loaded: LoadedProfile, out: Path, architectures: Sequence[str], pythons: Sequence[str], reporter: Reporter
) -> Packed:
    """Write a pack. With no `architectures`, for each that an image has. With no `pythons`, no wheels."""
    wanted, progress = contents(loaded), JobProgress()
    items: list[PackedItem] = []
    files: dict[str, PackFile] = {}

    def add(kind: str, name: str, its_files: dict[str, PackFile]) -> None:
        items.append(PackedItem(kind, name, sum(file.size for file in its_files.values())))
        files.update(its_files)

    with _as_refusals(out), ExitStack() as stack:
        stack.enter_context(using_network(loaded))
        for checkpoint, pool in wanted.checkpoints:
            hub = stack.enter_context(closing(HubSource(checkpoint, pool, progress)))
            add(checkpoint["role"], f"{checkpoint['repo']} at {checkpoint['revision']}", hub.files())
        for image, pool in wanted.images.items():
            registry = stack.enter_context(closing(RegistrySource(image, pool, progress)))
            for architecture, build in _builds(image, registry, architectures).items():
                add("image", f"{image} for {architecture}", registry.files(build))
        if pythons:
            reporter.say("Collecting the wheels")
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            add("wheels", f"m3deploy for Linux and Python {', '.join(pythons)}", _wheels(scratch, pythons))
        reporter.say(f"Writing {out}")
        written_bytes = PackFolder(out, progress, lambda text: reporter.progress("pack", text)).fill(files)
    return Packed(str(out), items, wanted.left_out, written_bytes)


def _builds(image: str, registry: RegistrySource, architectures: Sequence[str]) -> dict[str, ImageBlobs]:
    found = {
        architecture: find_blobs(image, architecture, registry.read)
        for architecture in architectures or ARCHITECTURES.values()
    }
    builds = {architecture: build for architecture, build in found.items() if build}
    if not builds:
        message = f"{image} has no build for Linux on {' or '.join(found)}"
        raise Refusal(Finding("cpu-architecture", message, "Pin an image or an index for the nodes' CPU."))
    return builds


def _wheels(scratch: Path, pythons: Sequence[str]) -> dict[str, PackFile]:
    def copy(part: Part) -> None:
        part.discard()
        part.write((scratch / part.name).read_bytes(), "index")
        if not part.settle():
            raise Fault("corrupt-download", f"{part.name} changed while it was copied", "Run this again.")

    wheels.write_own_wheel(scratch)
    for python in pythons:
        for machine in ARCHITECTURES:
            wheels.download_dependencies(scratch, python, machine)
    return {
        f"{WHEELS}/{wheel.name}": PackFile(*size_and_hash(wheel), wheel.name, copy)
        for wheel in scratch.iterdir()
    }


@contextmanager
def _as_refusals(out: Path) -> Iterator[None]:
    """Turn the exceptions of the code that `pack` shares with `lock` and the nodes into refusals."""
    disk_fix = (
        "Check the folder's room and rights; FAT32 holds no file of over 4 GB. What was written is kept."
    )
    try:
        yield
    except PinError as error:
        raise Refusal(Finding(error.code, str(error), error.fix, detail=error.detail)) from None
    except Fault as fault:
        finding = Finding(**fault.finding)
        is_disk = finding.code in ("disk-full", "storage-unusable")
        raise Refusal(finding._replace(fix=disk_fix) if is_disk else finding) from None
    except OSError as error:
        message = f"cannot write {error.filename or out}: {error.strerror}"
        raise Refusal(Finding("file-unwritable", message, disk_fix)) from None
