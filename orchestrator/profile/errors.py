"""pydantic's errors in the operator's words, each with its position and a fix."""

import re
from collections.abc import Iterator
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from orchestrator.findings import Finding, closest, did_you_mean
from orchestrator.profile.schema import Profile
from orchestrator.profile.source import Key, Value

_EXPECTED = {
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "string_type": "text",
    "string_too_short": "some text",
    "list": "a list",
    "dict": "a map",
    "model": "a map",
}
_BOUNDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}
_URL_PASSWORD = re.compile(r"(://[^/\s:@]{0,256}:)[^/\s@]+@")
# What the engines call a setting, which operators write from habit.
_ENGINE_SPELLINGS = {
    "serving.max_context": "max_model_len context_length",
    "serving.max_sequences": "max_num_seqs max_running_requests",
    "serving.memory_fraction": "gpu_memory_utilization mem_fraction_static",
    "serving.model_name": "served_model_name",
    "serving.tool_calls": "tool_call_parser",
    "serving.reasoning": "reasoning_parser",
    "serving.prefix_caching": "enable_prefix_caching",
    "serving.chunked_prefill": "enable_chunked_prefill",
    "model.token": "hf_token",
    "parallel.tensor": "tp tp_size tensor_parallel_size",
    "parallel.pipeline": "pp pp_size pipeline_parallel_size",
    "parallel.data": "dp dp_size data_parallel_size",
    "parallel.expert": "ep enable_expert_parallel",
}


def schema_findings(error: ValidationError, tree: Value) -> list[Finding]:
    # Each branch of a union fails by itself; a validator's own words, or else the last, say it best.
    by_key: dict[Key, Finding] = {}
    for detail in sorted(error.errors(), key=lambda detail: detail["type"] == "m3deploy"):
        key = _profile_key(detail, tree)
        finding = _finding(detail, key, tree)
        by_key[key] = finding._replace(message=_URL_PASSWORD.sub(r"\1***@", finding.message))
    meant = {
        (*key[:-1], closest(str(key[-1]).lower(), _keys_at(key[:-1])))
        for key, finding in by_key.items()
        if finding.code == "unknown-key"
    }
    parents = {key[:length] for key in by_key for length in range(1, len(key))}
    # With a faulty `extends`, a missing key may well be in the parent, so it is not reported.
    lacks_parent = ("extends",) in meant or ("extends",) in by_key
    findings = [
        finding
        for key, finding in by_key.items()
        if key not in parents and not (finding.code == "missing-key" and (key in meant or lacks_parent))
    ]
    return sorted(findings, key=lambda finding: (finding.file or "", finding.line or 0))


def _profile_key(detail: ErrorDetails, tree: Value) -> Key:
    """The error's location without the names that pydantic gives to a union's branches."""
    key: Key = ()
    for part in detail["loc"]:
        if tree.has((*key, part)):
            key = (*key, part)
    return (*key, detail["loc"][-1]) if detail["type"] == "missing" else key


def _finding(detail: ErrorDetails, key: Key, tree: Value) -> Finding:
    position = tree.nearest(key)[0].position
    name = ".".join(map(str, key)) or "the profile"
    kind, context = detail["type"], detail.get("ctx", {})
    if kind == "m3deploy":
        return position.finding(context["code"], f"{name}: {context['message']}", context["fix"])
    if kind == "extra_forbidden":
        if detail["input"] is None and ":" in str(key[-1]):
            # What follows the colon may be a secret.
            name = name.partition(":")[0]
            return position.finding("unknown-key", f"{name} has no value", "Put a space after the colon.")
        return position.finding("unknown-key", f"{name} is not a profile key", _key_fix(key))
    if kind == "missing":
        fix = f"Add {name}, or extend a profile that `m3deploy profiles` lists."
        return position.finding("missing-key", f"{name} is missing", fix)
    given = detail["input"]
    shown = {dict: "a map", list: "a list", type(None): "empty"}.get(type(given)) or repr(str(given)[:60])
    if kind == "literal_error":
        choices = context["expected"].replace("'", "")
        fix = did_you_mean(str(given), choices.replace(" or ", ", ").split(", "), f"Use {choices}.")
        return position.finding("invalid-value", f"{name} must be {choices}, not {shown}", fix)
    if bound := next((name for name in _BOUNDS if name in context), None):
        limit = f"{_BOUNDS[bound]} {context[bound]:,.16g}"
        is_percentage = context[bound] == 1 and bound == "le"
        fix = "Give a share, such as 0.9 for 90%." if is_percentage else f"Give a number that is {limit}."
        return position.finding("invalid-value", f"{name} must be {limit}, not {shown}", fix)
    if kind == "too_short" and not given:
        return position.finding("invalid-value", f"{name} is empty", "Give at least one, or remove the key.")
    expected = _EXPECTED.get(kind) or _EXPECTED.get(kind.partition("_")[0])
    expected = expected or detail["msg"].removeprefix("Input should be ")
    if expected in ("a map", "a list") and isinstance(given, str):
        # Text in place of a structure is often a pasted command or variable, secrets and all.
        shown = "text"
    message = f"{name} must be {expected}, not {shown}"
    return position.finding("invalid-value", message, _value_fix(key, kind, expected, given))


def _value_fix(key: Key, kind: str, expected: str, given: Any) -> str:
    if expected == "a list":
        return "Write it as [a, b], or one to a line after `- `."
    if expected == "a number" and str(given).endswith("%"):
        return "Give a share, such as 0.9 for 90%."
    if expected != "a map":
        return f"Give {expected}."
    if isinstance(given, str) and re.match(r"[\w-]+:(?![ /])", given):
        return "Put a plain space after the colon."
    keys = f" Its keys are {', '.join(_keys_at(key))}." if kind.startswith("model") else ""
    return f"Write one `NAME: VALUE` to a line, indented below it.{keys}"


def _key_fix(key: Key) -> str:
    word = str(key[-1]).lstrip("-").replace("-", "_").lower()
    siblings = _keys_at(key[:-1])
    outer, dot, inner = word.partition(".")
    if dot and outer in siblings:
        return f"Dots are for --set. Here, write `{outer}:` and indent `{inner}:` below it."
    if ours := next((ours for ours, theirs in _ENGINE_SPELLINGS.items() if word in theirs.split()), None):
        unit = " There k is 1,024, while to the engines it is 1,000." if ours == "serving.max_context" else ""
        return f"In a profile it is {ours}.{unit}"
    if key[:-1] == ("serving", "api_key") and not closest(word, siblings):
        return "Write {env: NAME} or {file: PATH}. Keys with names go under gateway.keys."
    if key == ("serving", "host"):
        return "Did you mean bind?"
    elsewhere = [".".join(path) for path in _all_keys(Profile) if path[-1] == word]
    if elsewhere and word not in siblings:
        return f"Move it to {' or '.join(elsewhere[:3])}."
    hint = " An engine's own flag goes under engine.args." if key[0] in ("serving", "engine") else ""
    return did_you_mean(word, siblings, f"The keys here are {', '.join(siblings)}.{hint}")


def section_in(annotation: Any) -> type[BaseModel] | None:
    """The section that a field holds, alone, optionally or in a collection."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(section_in, get_args(annotation))), None)


def is_possible_key(key: Key) -> bool:
    """False only for a name that its section does not have. A free map takes any."""
    section: type[BaseModel] | None = Profile
    for part in key:
        if section is None:
            return True
        if (field := section.model_fields.get(str(part))) is None:
            return False
        section = None if get_origin(field.annotation) is dict else section_in(field.annotation)
    return True


def _keys_at(key: Key) -> list[str]:
    section: type[BaseModel] = Profile
    for part in key:
        if field := section.model_fields.get(str(part)):
            section = section_in(field.annotation) or section
    return list(section.model_fields)


def _all_keys(section: type[BaseModel], prefix: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    for name, field in section.model_fields.items():
        yield (*prefix, name)
        if len(prefix) < 1 and (inner := section_in(field.annotation)):
            yield from _all_keys(inner, (*prefix, name))
