"""The checkpoint, the image and the container against the accelerator."""

import re
from collections.abc import Iterator

from orchestrator import catalog
from orchestrator.checks.memory.weights import is_widened
from orchestrator.checks.subject import Subject
from orchestrator.engines.flags import release
from orchestrator.findings import Finding, Severity
from orchestrator.resources import catalog_file
from orchestrator.spec.addresses import image_name_and_tag

# Emulating one of these formats gets a warning. Recipes often emulate the others, which get only a note.
_RARELY_WIDENED = ("nvfp4", "quark-mxfp4")
# Words in a tag of vllm-ascend. With none, it is built for A2.
_ASCEND_TAGS = {"-a3": "A3", "-310p": "310P"}


def hardware_findings(subject: Subject) -> Iterator[Finding]:
    engine = subject.profile.engine
    if subject.model:
        yield from _format(subject, subject.model)
    else:
        yield from _format_by_name(subject)
    if engine.image and engine.runtime != "process":
        yield from _image(subject, engine.image)
    yield from _device_variables(subject)
    yield from _shared_memory(subject)


def _device_variables(subject: Subject) -> Iterator[Finding]:
    loaded, engine = subject.loaded, subject.profile.engine
    for variable in subject.platform.device_variables:
        if variable in engine.env:
            message = (
                f"{variable} overrides the devices that m3deploy gives each server and checks in preflight"
            )
            fix = "Remove it, and list `devices` on the node."
            yield loaded.finding("device-variable", ("engine", "env", variable), message, fix, "warning")
    for variable in subject.platform.widening_variables:
        if engine.runtime == "docker" and engine.env.get(variable, "") not in ("", "disabled"):
            message = f"{variable} gives each container device files of the node beyond its own accelerators"
            fix = "Remove it, or waive device-variable if the engine needs them."
            yield loaded.finding("device-variable", ("engine", "env", variable), message, fix, "warning")


def _shared_memory(subject: Subject) -> Iterator[Finding]:
    loaded, engine = subject.loaded, subject.profile.engine
    for index, mount in enumerate(engine.mounts):
        if mount.target == "/dev/shm" or (
            mount.source == "/dev/shm" and mount.target is None and mount.read_only
        ):
            message = "this mount replaces the node's shared memory, through which the ranks talk"
            fix = "Remove it: containers already share the node's /dev/shm."
            must_fail = (
                mount.read_only and engine.runtime != "process" and subject.profile.parallel.tensor > 1
            )
            severity: Severity = "error" if must_fail else "warning"
            yield loaded.finding("shm", ("engine", "mounts", index), message, fix, severity)


def _format(subject: Subject, model: catalog.Model) -> Iterator[Finding]:
    loaded, accelerator, name = subject.loaded, subject.accelerator, model.quantization.format
    key = subject.blame("model.repo", "hardware.accelerator", "model.config")
    if is_widened(subject, model):
        message = (
            f"{accelerator.title} has no FP8, so these weights are widened to BF16 and take twice the memory"
        )
        yield loaded.finding("quant-hardware", key, message, _other_checkpoints(subject, model), "warning")
    elif name in accelerator.slower:
        message = (
            f"{accelerator.title} has no {name.upper()} arithmetic, so at best the engine widens these"
            " weights as it computes, which is slower"
        )
        severity: Severity = "warning" if name in _RARELY_WIDENED else "note"
        yield loaded.finding("quant-emulated", key, message, _other_checkpoints(subject, model), severity)
    elif name in accelerator.absent:
        parts = catalog.accelerators().values()
        able = [part.id for part in parts if name not in part.absent + part.slower]
        message = f"{name.upper()} weights do not run on {accelerator.title}"
        fix = f"{_other_checkpoints(subject, model)} This format is native on {', '.join(able)}."
        yield loaded.finding("quant-hardware", key, message, fix)
    method = subject.arg("quantization")
    # An Ascend checkpoint's config.json does not say that it is quantized.
    if method == "ascend" and name != "ascend-w8a8" and (model.checkpoint or name != "bf16"):
        message = f"quantization: ascend would misread these {name.upper()} weights"
        fix = "Remove it (`quantization: null`), or use a W8A8 checkpoint."
        yield loaded.finding("quant-mismatch", subject.arg_key("quantization"), message, fix)


def _is_usual(accelerator: catalog.Accelerator, name: str) -> bool:
    return name not in accelerator.absent and not (name in accelerator.slower and name in _RARELY_WIDENED)


def _format_by_name(subject: Subject) -> Iterator[Finding]:
    """Judge the weight format by the model's name, which is all there is until a config.json is known."""
    stated, accelerator = subject.profile.model, subject.accelerator
    words = re.split(r"[-_.]", (stated.repo or stated.path or "").rpartition("/")[2].lower())
    if name := next((word for word in words if not _is_usual(accelerator, word)), None):
        message = (
            f"by its name this checkpoint is {name.upper()}, for which {accelerator.title} has no kernels"
        )
        fix = "Choose another format. With model.config or after `m3deploy lock`, its config.json decides."
        key = subject.blame("model.repo", "model.path", "hardware.accelerator")
        yield subject.loaded.finding("quant-hardware", key, message, fix, "warning")


def _other_checkpoints(subject: Subject, model: catalog.Model) -> str:
    known = model.entry.checkpoints if model.entry else []
    usable = [
        each.repo
        for each in known
        if each != model.checkpoint and _is_usual(subject.accelerator, each.format)
    ]
    if usable:
        return f"Use {' or '.join(usable)}."
    return f"Use a {'' if 'ascend-w8a8' in subject.accelerator.absent else 'W8A8 or '}BF16 checkpoint."


def _image(subject: Subject, reference: str) -> Iterator[Finding]:
    """Check that the image suits the engine and accelerator, by name. Only the makers' own can be errors."""
    loaded, accelerator, engine = subject.loaded, subject.accelerator, subject.profile.engine
    name, tag = image_name_and_tag(reference)
    images = catalog_file("accelerators.yaml")["images"]
    known = next((entry for suffix, entry in images.items() if f"/{name}".endswith(f"/{suffix}")), None)
    if known is None:
        return
    platform = next((word for mark, word in known.get("tags", {}).items() if mark in tag), known["platform"])
    built_for = next((chip for word, chip in _ASCEND_TAGS.items() if word in tag), "A2")
    is_official = name.removeprefix("docker.io/").removeprefix("quay.io/") in images
    if (known["engine"], platform) != (engine.name, accelerator.platform):
        message = (
            f"{name} holds {known['engine']} for {platform}, not {engine.name} for {accelerator.platform}"
        )
        fix = "Set engine.image, or extend the bundled profile for this accelerator and engine."
        key = subject.blame("engine.image", "hardware.accelerator", "engine.name")
        # Where the tag tells the platform, it may do so by a word that the catalog lacks.
        is_certain = is_official and (known["engine"] != engine.name or "tags" not in known)
        yield loaded.finding("image-hardware", key, message, fix, "error" if is_certain else "warning")
    elif platform == "ascend" and tag and built_for != accelerator.architecture:
        message = f"the tag {tag} is built for {built_for}, not {accelerator.architecture}"
        key = subject.blame("engine.image", "hardware.accelerator")
        fix = "Only A3 takes a tag with -a3, and only 310P one with -310p."
        yield loaded.finding("image-hardware", key, message, fix, "error" if is_official else "warning")
    if release(tag) and release(engine.version) and release(tag) != release(engine.version):
        message = f"engine.version is {engine.version}, but the image's tag is {tag}"
        fix = "Change the two together: the image is what runs, and the version what it is checked as."
        yield loaded.finding(
            "image-version", subject.blame("engine.version", "engine.image"), message, fix, "warning"
        )
