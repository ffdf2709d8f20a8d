"""The model against the engine's version and the settings."""

import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from orchestrator import catalog
from orchestrator.catalog.entries import entries
from orchestrator.checks.memory.workload import stated_context
from orchestrator.checks.subject import Subject
from orchestrator.engines.flags import by_version, release
from orchestrator.findings import Finding, Severity
from orchestrator.profile.layers import is_bundled
from orchestrator.profile.source import Key
from orchestrator.resources import catalog_folder

# A published first load read 163 shards, about 690 GB, in 15 minutes.
LOAD_BYTES_PER_SECOND = 750_000_000
# From here on, vLLM picks a block size that suits every layer, and not only the first.
_FIRST_TO_PICK_BLOCK_SIZE = "0.31.0"
# Before it, vLLM can fall back on FlexAttention, which declared no limit.
_FIRST_TO_NEED_BLOCKS_OF_16 = "0.21.0"


def model_findings(subject: Subject) -> Iterator[Finding]:
    yield from _block_size(subject)
    yield from _inherited_revision(subject)
    if (model := subject.model) is None:
        return
    yield from _inherited_serving(subject, model)
    yield from _versions(subject, model)
    yield from _context(subject)
    yield from _timeouts(subject, model)
    yield from _tool_template(subject, model)
    if model.entry and model.entry.licence and model.checkpoint:
        message, fix = f"{model.title}: {model.entry.licence}", "Read the LICENSE file in its repository."
        yield subject.loaded.finding("licence", "model.repo", message, fix, "note")


@cache
def _vllm_architectures() -> dict[str, Any]:
    return dict(json.loads((catalog_folder() / "architectures.json").read_bytes()))


def _versions(subject: Subject, model: catalog.Model) -> Iterator[Finding]:
    version, title = subject.profile.engine.version, subject.engine_module.TITLE
    support = model.family.support(subject.engine)
    since = (model.checkpoint and model.checkpoint.since.get(subject.engine)) or support.since
    until, lacking = support.until, None
    # A vendor's plugin, or the Transformers backend, has models that vLLM's own list does not.
    is_stock = not subject.platform.is_port and not subject.arg("model-impl")
    if subject.engine == "vllm" and is_stock and not model.entry:
        lacking, since = _vllm_architectures()["added"].get(model.architecture, (None, None))
        until = _vllm_architectures()["removed"].get(model.architecture)
    pinned = release(version)
    key = subject.blame("engine.version", "model.repo", "model.config")
    # vLLM tries Transformers' code for an architecture that it lacks. A checkpoint's `since` is a recipe's.
    lacks_code = subject.is_before(support.since or "0.0") or since == support.since
    is_certain = model.entry and lacks_code
    severity = by_version(subject.loaded, "error" if is_certain else "warning")
    # Between a release that lacks it and one that has it, nothing is known.
    if pinned and since and subject.is_before(since) and pinned <= (release(lacking or since) or pinned):
        message = f"{title} {version} predates {model.title} ({model.architecture})"
        fix = f"Use {title} {since} or later, with its image."
        yield subject.loaded.finding("engine-too-old", key, message, fix, severity)
    if pinned and until and pinned > (release(until) or pinned):
        message = f"{title} dropped {model.title} ({model.architecture}) after {until}"
        fix = f"Use {title} {until}, with its image."
        yield subject.loaded.finding("engine-too-new", key, message, fix, severity)


def _tool_template(subject: Subject, model: catalog.Model) -> Iterator[Finding]:
    template = model.family.support(subject.engine).tool_template
    if template and subject.profile.serving.tool_calls and not subject.arg("chat-template"):
        message = f"for tool calls, the recipe for {model.family.title} replaces its chat template"
        fix = (
            f"Save examples/{template} from the engine's source, name it in engine.files, and set"
            f" engine.args.chat-template to @{{files}}/{template}."
        )
        yield subject.loaded.finding("tool-template", "serving.tool_calls", message, fix, "warning")


def _context(subject: Subject) -> Iterator[Finding]:
    asked, limit = stated_context(subject), subject.shape and subject.shape.max_context
    if not (asked and limit and asked > limit):
        return
    variable = subject.engine_module.LONGER_CONTEXT_VARIABLE
    message = f"a context of {asked:,} tokens is beyond the {limit:,} that the model's files allow"
    severity: Severity = "error"
    fix = f"Set serving.max_context to {limit} or less. Going further takes RoPE scaling."
    if str(subject.profile.engine.env.get(variable)).lower() in ("1", "true"):
        message += f"; {variable} lets it start, but answers past that may be nonsense"
        severity = "warning"
    yield subject.loaded.finding("max-len-beyond-config", "serving.max_context", message, fix, severity)


def _block_size(subject: Subject) -> Iterator[Finding]:
    # The vendors' ports choose or correct the size themselves.
    if subject.engine != "vllm" or subject.platform.is_port:
        return
    required = subject.model.family.support("vllm").block_size if subject.model else None
    yield from _required_block_size(subject, required) if required else _usual_block_size(subject)


def _required_block_size(subject: Subject, required: int) -> Iterator[Finding]:
    size = subject.number("block-size")
    if size == required or (size is None and not subject.is_before(_FIRST_TO_PICK_BLOCK_SIZE)):
        return
    given = f"not {size:g}" if size else "and this vLLM's default is another"
    message = f"this model's sparse attention needs a block size of {required}, {given}"
    fix = f"Set engine.args.block-size to {required}."
    # vLLM cuts a multiple into blocks of the kernel's size.
    severity: Severity = "warning" if size and size % required == 0 else "error"
    if size is None:
        severity = by_version(subject.loaded)
    yield subject.loaded.finding("block-size", subject.arg_key("block-size"), message, fix, severity)


def _usual_block_size(subject: Subject) -> Iterator[Finding]:
    size, shape = subject.number("block-size"), subject.shape
    # AITER's kernel for latent attention takes any size.
    takes_any = subject.accelerator.platform == "amd" and (shape is None or shape.latent_dim)
    if not size or size % 16 == 0 or takes_any:
        return
    message = f"attention kernels take block sizes that are multiples of 16, not {size:g}"
    fix = "Use 16, 32, 64 or 128, or leave it out."
    # For a model with other kinds of layers, vLLM may replace the size.
    is_certain = shape and not shape.unmodelled and not subject.is_before(_FIRST_TO_NEED_BLOCKS_OF_16)
    severity = by_version(subject.loaded, "error" if is_certain else "warning")
    yield subject.loaded.finding("block-size", subject.arg_key("block-size"), message, fix, severity)


def _timeouts(subject: Subject, model: catalog.Model) -> Iterator[Finding]:
    needed = (model.weights_bytes or 0) // LOAD_BYTES_PER_SECOND
    profile = subject.profile
    limits = {
        "health.start_timeout_seconds": profile.health.start_timeout_seconds,
        "engine.env.VLLM_ENGINE_READY_TIMEOUT_S": profile.engine.env.get("VLLM_ENGINE_READY_TIMEOUT_S"),
    }
    for key, limit in limits.items():
        if str(limit).isdecimal() and float(str(limit)) < needed:
            message = (
                f"a first load of {(model.weights_bytes or 0) / 1e9:.0f} GB can take {needed} seconds,"
                f" and {key} gives up after {limit}"
            )
            fix = f"Set it to {max(3600, 2 * needed)}. A server that dies is noticed at once anyway."
            yield subject.loaded.finding("startup-timeout", key, message, fix, "warning")


def _inherited_revision(subject: Subject) -> Iterator[Finding]:
    """Warn of a commit that belongs to another repository, as when a profile changes its parent's model."""
    stated = subject.profile.model
    if not stated.revision or stated.path or stated.source:
        return
    own = catalog.checkpoint(stated.repo)
    for other in (checkpoint for entry in entries() for checkpoint in entry.checkpoints):
        if other.revision == stated.revision and other != own:
            message = f"model.revision is a commit of {other.repo}, not of {stated.repo}"
            fix = "Give that repository's commit, or set it to null and run `m3deploy lock`."
            if own and own.revision:
                fix = f"Set model.revision to {own.revision}."
            key = subject.blame("model.revision", "model.repo")
            yield subject.loaded.finding("revision-mismatch", key, message, fix, "warning")


def _inherited_serving(subject: Subject, model: catalog.Model) -> Iterator[Finding]:
    """Find parsers and drafts that the catalog has for another model than this one."""
    serving = subject.profile.serving
    for entry in entries():
        if model.entry is entry or not entry.family.architectures:
            continue
        support = entry.family.support(subject.engine)
        kept = {
            "tool_calls": serving.tool_calls != "auto" and serving.tool_calls == support.tool_parser,
            "reasoning": serving.reasoning != "auto" and serving.reasoning == support.reasoning_parser,
            "speculative": serving.speculative and catalog.draft(serving.speculative.draft) in entry.drafts,
        }
        for key in (key for key, is_kept in kept.items() if is_kept):
            message = f"serving.{key} is for {entry.title}, and the model is {model.title}"
            fix = f"Under serving, give this model's own, or remove it with `{key}: null`."
            # Nobody chose it for this model, whose tool calls and reasoning would come back as plain text.
            is_fault = key != "speculative" and _is_from_bundled_parent(subject, ("serving", key))
            severity: Severity = "error" if is_fault else "warning"
            yield subject.loaded.finding("model-mismatch", f"serving.{key}", message, fix, severity)


def _is_from_bundled_parent(subject: Subject, key: Key) -> bool:
    """Whether a bundled profile sets this key, be it a parent or itself named on the command line."""
    parents, position = subject.loaded.bundled_parents.values(), subject.loaded.position(key)
    if not parents:
        return is_bundled(Path(position.file))
    return any(parent.nearest(key)[0].position == position for parent in parents)
