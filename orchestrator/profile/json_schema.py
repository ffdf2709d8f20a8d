"""The JSON Schema of one profile file, which unlike a merged profile may leave anything to its parent."""

import ast
import inspect
from functools import cache
from itertools import pairwise
from typing import Any

from orchestrator.profile.schema import Profile
from orchestrator.profile.schema.base import Section
from orchestrator.profile.schema.engine import MountSection
from orchestrator.profile.schema.nodes import NodeEntry
from orchestrator.resources import catalog_file
from orchestrator.spec.deployment import DEPLOYMENT_KEYS

# A list replaces its parent's whole, so its entries must be complete.
_LIST_ENTRIES = (NodeEntry, MountSection)


def json_schema() -> dict[str, Any]:
    schema = Profile.model_json_schema()
    classes = {section.__name__: section for section in Section.__subclasses__()}
    for name, section in {"Profile": schema, **schema["$defs"]}.items():
        if classes[name] not in _LIST_ENTRIES:
            section.pop("required", None)
        for key, text in _docstrings(classes[name]).items():
            section["properties"][key]["description"] = text
        section["properties"] = {key: _as_written(field) for key, field in section["properties"].items()}
    accelerators = catalog_file("accelerators.yaml")["accelerators"]
    schema["$defs"]["Hardware"]["properties"]["accelerator"]["examples"] = list(accelerators)
    schema["$defs"]["Pool"] = _pool(schema)
    schema["properties"]["pools"]["anyOf"][0]["additionalProperties"] = {"$ref": "#/$defs/Pool"}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **schema,
        "title": "m3deploy profile",
        "patternProperties": {"^x-": {"description": "Ignored: a place for anchors and notes."}},
        # With no parent and no pools, a file has to say what runs and where.
        "if": {"not": {"anyOf": [{"required": ["extends"]}, {"required": ["pools"]}]}},
        "then": {"required": ["model", "hardware"]},
    }


def _pool(schema: dict[str, Any]) -> dict[str, Any]:
    """A pool's schema: the profile's keys, but for those of the whole deployment."""
    left_out = {"version", "pools", *(key[0] for key in DEPLOYMENT_KEYS if len(key) == 1)}
    properties = {key: field for key, field in schema["properties"].items() if key not in left_out}
    return {
        "type": ["object", "null"],
        "properties": properties,
        "patternProperties": {"^x-": {}},
        "additionalProperties": False,
    }


@cache
def _docstrings(section: type[Section]) -> dict[str, str]:
    """The text that follows each field."""
    definition = ast.parse(inspect.getsource(section)).body[0]
    assert isinstance(definition, ast.ClassDef)
    return {
        ast.unparse(field.target): inspect.cleandoc(ast.literal_eval(after.value))
        for field, after in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def _as_written(field: dict[str, Any]) -> dict[str, Any]:
    """Loosen a schema: any value may be null, and text that looks like a number needs no quotes."""
    notes = {key: field[key] for key in ("description", "default") if field.get(key) is not None}
    bare = {key: value for key, value in field.items() if key not in ("description", "default", "title")}
    choices = [dict(choice) for choice in bare.get("anyOf", [bare])]
    # A list of one word needs no brackets.
    items = [choice.get("items", {}) for choice in choices]
    if any(item.get("type") == "string" or "NodeEntry" in item.get("$ref", "") for item in items):
        choices.append({"type": "string"})
    for choice in choices:
        if choice.get("type") == "string" and not {"enum", "const"} & set(choice):
            choice["type"] = ["string", "number"]
        if isinstance(inner := choice.get("additionalProperties"), dict) and inner:
            choice["additionalProperties"] = _as_written(inner)
            # A variable's value may be written true or false.
            choice["additionalProperties"]["anyOf"].append({"type": "boolean"})
    null = [] if {"type": "null"} in choices else [{"type": "null"}]
    return {"anyOf": choices + null, **notes}
