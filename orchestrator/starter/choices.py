"""Each choice in turn: hardware, task, engine, parsers and layout."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from orchestrator import catalog, checks
from orchestrator.checks.known_bad import known_bad_findings
from orchestrator.checks.model import model_findings
from orchestrator.checks.subject import subject
from orchestrator.engines.task import task
from orchestrator.findings import Finding, Refusal, has_errors
from orchestrator.monitor.hardware import read_hardware
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.pins import weights_pin
from orchestrator.profile.schema.hardware import accelerator_id
from orchestrator.profile.schema.serving import TASKS
from orchestrator.resources import catalog_file
from orchestrator.spec.text import size_text
from orchestrator.starter.draft import Starter
from orchestrator.starter.layout import choose_layout, node_count

_TASK_REASONS = {
    "chat": "It generates text, and has a chat format.",
    "completion": "It generates text, and has no chat template.",
    "embed": "It turns a text into one vector.",
    "rerank": "It gives a pair of texts one score.",
}
_VERSION_CODES = ("engine-too-old", "engine-too-new")


def from_name(
    path: Path, name: str, repo: str, accelerator: str | None, nodes: Sequence[str], sets: Sequence[str]
) -> tuple[Starter, list[Finding]]:
    """A profile and lock that pass every rule, with the warnings that remain. Else it raises a Refusal."""
    own = [f"name={json.dumps(name)}", f"model.repo={json.dumps(repo)}"]
    own += [f"nodes={json.dumps(list(nodes))}"] if nodes else []
    starter = Starter(path, [*own, *sets])
    try:
        _choose_hardware(starter, accelerator)
        _choose_hub(starter)
        model = _read_model(starter)
        _choose_task(starter)
        _choose_engine(starter)
        _choose_family_settings(starter)
        choose_layout(starter)
        _choose_replicas(starter)
        _warn_of_remote_code(starter, model)
        starter.lock()
        findings = checks.check(starter.load()).findings
        if has_errors(findings):
            raise Refusal(*(finding for finding in findings if finding.severity == "error"))
    except Refusal as refusal:
        raise Refusal(*(_without_place(finding, starter) for finding in refusal.findings)) from None
    return starter, [_without_place(finding, starter) for finding in findings]


def _without_place(finding: Finding, starter: Starter) -> Finding:
    """Drop a finding's position in the draft, which is in no file yet."""
    return finding._replace(file=None, line=None) if finding.file == str(starter.path) else finding


def _choose_hardware(starter: Starter, accelerator: str | None) -> None:
    if accelerator:
        hardware, why = {"accelerator": accelerator_id(accelerator)}, "The hardware that was asked for."
    else:
        # Any profile will do to log in with.
        login = [text for text in starter.given if text.startswith(("name=", "nodes", "ssh"))]
        hardware = read_hardware(
            Starter(starter.path, ["extends=quickstart", "replicas=auto", *login]).load()
        )
        is_cpu = hardware["accelerator"] == "cpu"
        why = "The nodes have no accelerator." if is_cpu else "The hardware that the nodes report."
    starter.choose(why, *(f"hardware.{key}={_as_text(value)}" for key, value in hardware.items()))
    if hardware["accelerator"] == "cpu" and not any(map(starter.is_given, ("engine.name", "engine.runtime"))):
        why = "vLLM for the CPU, in a virtual environment, without the quickstart's own model."
        starter.choose(why, "extends=quickstart", "model.revision=null", "serving.max_context=null")
    # Before the hub is asked, this also refuses an accelerator or a setting that is not known.
    if not subject(starter.load()).accelerator.memory_mib:
        starter.choose("The weights are not checked against memory, until hardware.memory_mib gives it.")


def _choose_replicas(starter: Starter) -> None:
    nodes = node_count(subject(starter.load()))
    if nodes > 1:
        starter.choose("As many replicas as the nodes hold.", "replicas=auto")
    elif nodes and not starter.is_given("replicas"):
        starter.choose("One replica. For as many as the node holds, set `replicas: auto`.")


def _as_text(value: object) -> str:
    return value if isinstance(value, str) and value.replace("-", "").isalnum() else json.dumps(value)


def _choose_hub(starter: Starter) -> None:
    mirror = os.environ.get("HF_ENDPOINT", "").rstrip("/")
    if mirror not in ("", "https://huggingface.co") and not starter.is_given("model.hub"):
        starter.choose("The hub that HF_ENDPOINT names.", f"model.endpoint={json.dumps(mirror)}")


def _read_model(starter: Starter) -> catalog.Model:
    starter.lock()
    loaded = starter.load()
    pin, model = weights_pin(loaded, "model"), catalog.model(loaded)
    if not (pin and pin.config and model):
        is_adapter = pin and "adapter_config.json" in pin.files
        what = "is a LoRA adapter" if is_adapter else "has no config.json, so nothing says what it is"
        fix = (
            "Name the model that it adapts." if is_adapter else "Choose a checkpoint in Transformers' format."
        )
        raise Refusal(Finding("model-config", f"{loaded.profile.model.repo} {what}", fix))
    weights = f"{size_text(model.weights_bytes or 0)} of weights"
    if model.quantization.method or model.quantization.format != "bf16":
        weights += f" in {model.quantization.format.upper()}, which the engine reads from the checkpoint"
    starter.choose(f"{model.architecture} with {weights}. The lock pins {pin.commit or 'their hashes'}.")
    if model.quantization.format == "ascend-w8a8" or "quant_model_description.json" in pin.files:
        starter.choose(
            "Ascend's format, which config.json does not state.", "engine.args.quantization=ascend"
        )
    if pin.needs_token:
        why = "The repository is gated or private, so the nodes need a token. Set that variable for `apply`."
        starter.choose(why, "model.token={env: HF_TOKEN}")
    return model


def _choose_task(starter: Starter) -> None:
    loaded = starter.load()
    found, repo = task(loaded), str(loaded.profile.model.repo)
    if found not in TASKS:
        message = f"{repo} is for {found}, and a server's health can be proven only for {', '.join(TASKS)}"
        fix = "Choose another model. If it can do one of those, add --set serving.task=NAME."
        raise Refusal(Finding("unsupported-task", message, fix))
    if "rerank" in repo.lower() and found != "rerank" and not starter.is_given("serving.task"):
        message = f"{repo} is named as a reranker, but its config.json is that of a model for {found}"
        fix = "Give the overrides that its card names for vLLM, with --set 'engine.args.hf-overrides={...}'."
        raise Refusal(Finding("unsupported-task", message, fix))
    starter.choose(_TASK_REASONS[found], f"serving.task={found}")


def _choose_engine(starter: Starter) -> None:
    loaded = starter.load()
    if not loaded.default_release or starter.is_given("engine.version"):
        return
    engine, why = loaded.profile.engine, "The default engine for this hardware."
    if obstacle := _version_obstacle(loaded):
        versions = catalog_file("engines.yaml")["others"].get(engine.name, [])
        others = (starter.load(f"engine.version={version}") for version in versions)
        able = (other for other in others if other.profile.engine.image and not _version_obstacle(other))
        if other := next(able, None):
            engine, why = other.profile.engine, f"Not the default engine, since {obstacle.message}."
    sets = [f"engine.{key}={getattr(engine, key)}" for key in ("name", "version", "image")]
    starter.choose(why, *sets)


def _version_obstacle(loaded: LoadedProfile) -> Finding | None:
    about = subject(loaded)
    too_old_or_new = (finding for finding in model_findings(about) if finding.code in _VERSION_CODES)
    known_bad = (finding for finding in known_bad_findings(about) if finding.severity == "error")
    return next(too_old_or_new, None) or next(known_bad, None)


def _choose_family_settings(starter: Starter) -> None:
    loaded = starter.load()
    family = catalog.family(loaded)
    support = family.support(loaded.profile.engine.name)
    needed = [f"engine.args.block-size={support.block_size}"] if support.block_size else []
    needed += [*support.sets.get("any", []), *support.sets.get(catalog.accelerator(loaded).platform, [])]
    if needed:
        starter.choose(f"What {family.title} needs here.", *needed)
    if task(loaded) != "chat":
        return
    parsers = {"tool_calls": support.tool_parser, "reasoning": support.reasoning_parser}
    why = f"The parsers of the {family.title} family."
    sets = [f"serving.{key}={parser}" for key, parser in parsers.items() if parser]
    starter.choose(
        why if sets else "No parser is known for its tool calls or reasoning, so both are off.", *sets
    )


def _warn_of_remote_code(starter: Starter, model: catalog.Model) -> None:
    files = model.traits.names_code if model.traits else ()
    if files and not starter.is_given("engine.args.trust-remote-code"):
        starter.choose(
            f"NOT SET: trust-remote-code. The model has Python of its own, named in {' and '.join(files)}."
            " Unless the engine has its own code for that, it starts only with `trust-remote-code: true`"
            " under engine.args, and then runs that Python with its access to the node. Read it first."
        )
