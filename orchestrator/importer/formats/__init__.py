"""Tells a file's format from its text, and hands it to that format's reader."""

import re
from collections.abc import Mapping

from orchestrator.findings import Refusal
from orchestrator.importer.formats import compose, dockerfile, engine_config, kubernetes, sbatch, systemd
from orchestrator.importer.formats.yaml_part import YamlPart
from orchestrator.importer.launch import LaunchRecord
from orchestrator.importer.report import ImportReport
from orchestrator.profile.source import parse_all

_FIRST_LINE = re.compile(r"^[ \t]*[^#;\s].*", re.MULTILINE)
_YAML_OPENING = re.compile(r"---|%YAML|\{\s*($|[\"{])")
_YAML_KEY = re.compile(r"^[ \t]*(- +)?[\"']?[\w./-]+[\"']? *:( |$)", re.MULTILINE)
# A terminal's second prompt, or a Markdown quotation. To a shell it would be a redirection.
_QUOTE_MARK = re.compile(r"^[ \t]*>(?=[ \t]+(--|(vllm|sglang|docker|python[\d.]*) ))", re.MULTILINE)


def read_launches(text: str, file: str, given: Mapping[str, str]) -> list[LaunchRecord]:
    """Read a record for each process that the file starts. `given` holds the values of --var."""
    report = ImportReport(file)
    if not (text.startswith("#!") or _is_yaml(text, file)):
        text = _code_blocks(text)
    if re.search(r"^#SBATCH\s", text, re.MULTILINE):
        return [sbatch.read(text, report)]
    if _is_yaml(text, file):
        return _from_yaml(text, report, given)
    if re.fullmatch(r"\[(Unit|Service|Install|Container)\]", _first_line(text)):
        return [systemd.read(text, report, given)]
    if re.match(r"(FROM|ARG)\s|from\s+\S+(\s+(as|AS)\s+\S+)?$|arg\s", _first_line(text)):
        return [dockerfile.read(text, report, given)]
    return [LaunchRecord(report, script=_QUOTE_MARK.sub("", text))]


def line_breaks(text: str) -> str:
    return "\n" * text.count("\n")


def _code_blocks(text: str) -> str:
    """Keep only the code of a Markdown page. The prose leaves its line breaks, for the line numbers."""
    parts = re.split(r"^[ \t]*```.*$", text, flags=re.MULTILINE)
    if len(parts) < 3:
        return text
    return "".join(part if index % 2 else line_breaks(part) for index, part in enumerate(parts))


def _first_line(text: str) -> str:
    return match[0].strip() if (match := _FIRST_LINE.search(text)) else ""


def _is_yaml(text: str, file: str) -> bool:
    if file.lower().endswith((".yaml", ".yml", ".json")):
        return True
    if text.startswith("#!") or re.search(r"^(```|(vllm|sglang|python[\d.]*|docker) )", text, re.MULTILINE):
        return False
    # One key alone is more likely a label, as in "Command: vllm serve".
    has_keys = _YAML_KEY.match(_first_line(text)) and len(_YAML_KEY.findall(text)) > 1
    return bool(has_keys or _YAML_OPENING.match(_first_line(text)))


def _from_yaml(text: str, report: ImportReport, given: Mapping[str, str]) -> list[LaunchRecord]:
    try:
        values, mistakes = parse_all(text, report.file)
    except Refusal:
        if template := re.search(r"^[^#\n\"']*\{[{%]", text, re.MULTILINE):
            line = text.count("\n", 0, template.start()) + 1
            fix = "Import what it renders to, such as the output of `helm template`."
            report.refuse("unknown-format", line, "this is a template, and its values are elsewhere", fix)
        raise
    if mistakes:
        raise Refusal(*mistakes)
    documents = [YamlPart(value) for value in values]
    if any(document.has("apiVersion") and document.has("kind") for document in documents):
        return kubernetes.read(documents, report, given)
    if len(documents) == 1 and documents[0].has("services"):
        return compose.read(documents[0], report, given)
    if any(document.has("meta") and document.has("variants") for document in documents):
        message = "this is a recipe, from which its site makes a command for each choice of hardware"
        fix = "Choose yours on the recipe's page, and import the command that it prints."
        report.refuse("unknown-format", None, message, fix)
    if len(documents) != 1 or not isinstance(documents[0].value.data, dict):
        report.refuse("unknown-format", None, engine_config.NOT_ONE, engine_config.COPY_THE_COMMAND)
    return [engine_config.read(documents[0], report)]
