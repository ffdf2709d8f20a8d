"""Combinations that are reported to fail, from profiles/catalog/known-bad.yaml."""

from collections.abc import Iterator
from typing import Any

from orchestrator.checks.subject import Subject
from orchestrator.engines.flags import by_version
from orchestrator.findings import Finding, Refusal
from orchestrator.profile.source import Key
from orchestrator.resolve.ledger import Ledger
from orchestrator.resolve.placement import place
from orchestrator.resources import catalog_file


def known_bad_findings(subject: Subject) -> Iterator[Finding]:
    for rule in catalog_file("known-bad.yaml")["rules"]:
        if all(_holds(subject, name, wanted) for name, wanted in rule["when"].items()):
            key = subject.blame(*(_key(subject, name) for name in rule["at"]))
            names_versions = rule["when"].keys() & {"since", "before"}
            severity = by_version(subject.loaded, rule["severity"]) if names_versions else rule["severity"]
            yield subject.loaded.finding(rule["code"], key, rule["message"], rule["fix"], severity)


def _key(subject: Subject, name: str) -> str | Key:
    return subject.arg_key(name.removeprefix("args.")) if name.startswith("args.") else name


def _holds(subject: Subject, name: str, wanted: Any) -> bool:
    if name == "since":
        return not subject.is_before(wanted)
    if name == "before":
        return subject.is_before(wanted)
    if isinstance(wanted, dict) and "has" in wanted:
        return wanted["has"] in str(_value(subject, name))
    if isinstance(wanted, dict):
        return not _holds(subject, name, wanted["not"])
    choices = wanted if isinstance(wanted, list) else [wanted]
    return str(_value(subject, name)).lower() in (str(choice).lower() for choice in choices)


def _value(subject: Subject, name: str) -> Any:
    section, _, rest = name.partition(".")
    profile, model = subject.profile, subject.model
    if section == "args":
        return subject.arg(rest)
    if section == "env":
        return profile.engine.env.get(rest)
    if section in ("serving", "parallel"):
        return getattr(getattr(profile, section), rest)
    if name == "spans_nodes":
        return _devices_on_one_node(subject) < profile.parallel.devices
    if name == "tensor_spans_nodes":
        return _devices_on_one_node(subject) < profile.parallel.tensor
    return {
        "engine": subject.engine,
        "role": profile.role,
        "runtime": profile.engine.runtime,
        "accelerator": subject.accelerator.id,
        "platform": subject.accelerator.platform,
        "family": subject.accelerator.family,
        "model": model and model.entry and model.entry.title,
        "architecture": model and model.architecture,
        "latent_attention": bool(subject.shape and subject.shape.latent_dim),
        "heads_per_device": subject.shape and subject.shape.heads // profile.parallel.tensor,
        "format": model and model.quantization.format,
    }[name]


def _devices_on_one_node(subject: Subject) -> int:
    """The smallest share of a replica that any node runs."""
    try:
        replicas = place(subject.loaded, Ledger(), "node")
    except Refusal:
        # The layout's own error is reported when the profile is resolved.
        return subject.profile.parallel.devices
    return min(len(rank.devices) for replica in replicas for rank in replica.ranks)
