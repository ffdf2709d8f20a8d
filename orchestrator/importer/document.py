"""Dotted settings as the text of a profile."""

import textwrap
from typing import Any

from pydantic import BaseModel

from orchestrator.findings import Finding
from orchestrator.profile.errors import section_in
from orchestrator.profile.schema import Profile
from orchestrator.profile.yaml_text import block


def nested(settings: dict[str, Any]) -> dict[str, Any]:
    """Turn dotted keys into nested maps, in the order of the profile's reference."""
    document: dict[str, Any] = {}
    for key, value in settings.items():
        *parents, last = key.split(".", 2)
        section = document
        for parent in parents:
            section = section.setdefault(parent, {})
        section[last] = value
    return _ordered(document, Profile)


def _ordered(values: dict[str, Any], section: type[BaseModel]) -> dict[str, Any]:
    ordered = {key: values[key] for key in section.model_fields if key in values}
    for key in ordered.keys() & {"model", "engine", "serving"}:
        inner = section_in(section.model_fields[key].annotation)
        assert inner
        ordered[key] = _ordered(values[key], inner)
    return ordered


def profile_text(document: dict[str, Any], findings: list[Finding]) -> str:
    """Write the profile as YAML, with the warnings as comments for whoever reviews it."""
    comments = []
    for finding in findings:
        if finding.severity == "warning":
            place = f"line {finding.line}: " if finding.line else ""
            text = "".join(filter(str.isprintable, f"{place}{finding.message}. {finding.fix}"))
            comments += textwrap.wrap(
                text, 100, initial_indent="# - ", subsequent_indent="#   ", break_on_hyphens=False
            )
    header = (
        ["# Imported by m3deploy. Still to check:", *comments] if comments else ["# Imported by m3deploy."]
    )
    return "\n".join([*header, block(document)])
