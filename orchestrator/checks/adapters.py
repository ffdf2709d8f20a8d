"""Each LoRA adapter's adapter_config.json against the model and the engine."""

import re
from collections.abc import Iterator

from orchestrator import engines
from orchestrator.catalog.config import Config
from orchestrator.checks.subject import Subject
from orchestrator.engines.adapters import rank
from orchestrator.findings import Finding, Severity
from orchestrator.profile.pins import adapter_pins
from orchestrator.profile.schema.model import REPO

# Each engine either refuses an adapter that has one of these, or leaves that part of it out.
_NOT_PLAIN = ("use_dora", "modules_to_save", "bias", "lora_bias", "alpha_pattern", "trainable_token_indices")
# A quantized copy takes the adapters of its original.
_FORMAT_SUFFIX = re.compile(r"[-_.](bnb|awq|gptq|unsloth|quantized|bf16|(mx|nv)?fp\d|int\d|w\d+a\d+)\b.*")

# A finding's code, what follows the adapter's name in its message, its fix and its severity.
_AdapterFlaw = tuple[str, str, str, Severity]


def adapter_findings(subject: Subject) -> Iterator[Finding]:
    for name, pin in adapter_pins(subject.loaded).items():
        flaws: list[_AdapterFlaw] = []
        if name in (engines.model_name(subject.loaded), *subject.profile.serving.aliases):
            flaws.append(("adapter-name", "has the model's own name", "Rename it.", "error"))
        if pin is None:
            fix = "Run `m3deploy lock` where its repository or folder can be reached."
            flaws.append(
                ("adapter-unchecked", "is not locked, so its base and rank are unknown", fix, "warning")
            )
        elif pin.config is None:
            fix = "Name a LoRA adapter as PEFT saves it."
            flaws.append(("adapter-unsupported", "has no readable adapter_config.json", fix, "error"))
        else:
            flaws += [*_base(subject, pin.config), *_limits(subject, pin.config)]
        for code, what, fix, severity in flaws:
            message = f"the adapter {name} {what}"
            yield subject.loaded.finding(code, ("serving", "adapters", name), message, fix, severity)


def _base(subject: Subject, config: Config) -> Iterator[_AdapterFlaw]:
    """Compare names. Only two repositories with unrelated names are sure to be different models."""
    model = subject.profile.model
    base = str(config.get("base_model_name_or_path") or "")
    served = model.repo or model.path or model.source or ""
    shorter, longer = sorted(map(_plain_name, (base, served)), key=len)
    if base and shorter != longer:
        is_sure = model.repo and "/" in base and REPO.fullmatch(base) and shorter not in longer
        fix = "Serve that model, or waive adapter-base if it is this one under another name."
        severity: Severity = "error" if is_sure else "warning"
        yield "adapter-base", f"was trained on {base}, not on {served}", fix, severity


def _plain_name(repo_or_folder: str) -> str:
    return _FORMAT_SUFFIX.sub("", repo_or_folder.rstrip("/").rpartition("/")[2].lower())


def _limits(subject: Subject, config: Config) -> Iterator[_AdapterFlaw]:
    title, merge = subject.engine_module.TITLE, "Merge it into the model, and serve that."
    if (kind := config.get("peft_type", "LORA")) != "LORA":
        yield "adapter-unsupported", f"is of the kind {kind}, and {title} serves only LoRA", merge, "error"
    if used := [key for key in _NOT_PLAIN if config.get(key) and config[key] != "none"]:
        yield "adapter-unsupported", f"uses {' and '.join(used)}, which {title} cannot apply", merge, "error"
    flags = engines.flags_of(subject.loaded)
    if (limit := str(flags.get("max-lora-rank"))).isdigit() and rank(config) > int(limit):
        fix = "Remove engine.args.max-lora-rank." if subject.arg("max-lora-rank") else merge
        yield "adapter-rank", f"has rank {rank(config)}, above {title}'s limit of {limit}", fix, "error"
