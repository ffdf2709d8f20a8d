"""From a command line or a launch script to a profile, without running any of it."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from orchestrator.catalog import Accelerator
from orchestrator.engines.flags import flag_table
from orchestrator.findings import Finding
from orchestrator.importer import layout, remainder, secrets, serving, weights
from orchestrator.importer.document import nested, profile_text
from orchestrator.importer.draft import ProfileDraft
from orchestrator.importer.options import read_options
from orchestrator.importer.release import image_and_version
from orchestrator.importer.report import ImportReport
from orchestrator.importer.server import find_server
from orchestrator.importer.shell.values import Word
from orchestrator.profile.source import decoded
from orchestrator.spec import placeholders

MAX_BYTES = 256 << 10
_OUR_HEADER = re.compile(
    r"^# Starts \S+ of (\S+)\. Rendered by m3deploy.*\n(?:# Image: (\S+)\n)?", re.MULTILINE
)
# What our own launch script does for the node, and will do again: it waits for mounts and raises a limit.
_OUR_PREPARATIONS = re.compile(
    r'^if \[ -s "[^"]*/\.mounted" \].*?^fi$|^ulimit -n [^\n]*', re.MULTILINE | re.DOTALL
)
# A terminal's second prompt, or a Markdown quotation. To a shell it would be a redirection.
_QUOTE_MARK = re.compile(r"^[ \t]*>(?=[ \t]+(--|(vllm|sglang|docker|python[\d.]*) ))", re.MULTILINE)
_FACTS = (
    placeholders.STATE,
    placeholders.FABRIC_ADDRESS,
    placeholders.FABRIC_INTERFACE,
    placeholders.HEAD_ADDRESS,
    placeholders.ARCH,
)
# In this order: secrets go before anything is copied, and mounts depend on all that is kept.
_STEPS = (
    secrets.take_secrets,
    remainder.follow_moves,
    weights.take_model,
    weights.take_eagle,
    layout.take_layout,
    serving.take_serving,
    remainder.report_gaps,
    weights.take_caches,
    remainder.take_flags,
    remainder.take_variables,
    weights.take_mounts,
    remainder.report_container,
)


class Imported(NamedTuple):
    document: dict[str, Any]
    findings: list[Finding]

    @property
    def text(self) -> str:
        return profile_text(self.document, self.findings)


def import_script(
    content: bytes,
    file: str,
    accelerator: Accelerator | None = None,
    version: str | None = None,
    variables: Mapping[str, str] | None = None,
) -> Imported:
    """Make a profile from a script. Refuses one with no server; whatever else goes amiss is a finding."""
    report = ImportReport(file)
    text = _script_text(content, report)
    ours = _OUR_HEADER.search(text)
    if ours:
        text = _OUR_PREPARATIONS.sub(lambda match: _line_breaks(match[0]), text)
    facts = {placeholders.fact_variable(fact[2:-1]): fact for fact in _FACTS} if ours else {}
    server = find_server(text, {**facts, **(variables or {})}, report)
    named = Word(ours[2], 0) if ours and ours[2] else server.container and server.container.image
    image, version = image_and_version(server, named or None, version, accelerator, report)
    table = flag_table(server.engine, version)
    options = read_options(server.arguments, table, report)
    draft = ProfileDraft(server, table, accelerator, options, dict(server.env), report, is_ours=bool(ours))
    draft.put("name", ours and ours[1])
    draft.put("hardware.accelerator", accelerator and accelerator.id)
    draft.put("engine.name", server.engine)
    draft.put("engine.version", version)
    draft.put("engine.image", image)
    if accelerator is None:
        fix = "Import again with --accelerator, or set hardware.accelerator."
        report.left_out(None, "a command does not say which accelerator it runs on", fix)
    for step in _STEPS:
        step(draft)
    return Imported(nested(draft.settings), report.findings)


def _script_text(content: bytes, report: ImportReport) -> str:
    if len(content) > MAX_BYTES:
        message = f"this is larger than {MAX_BYTES >> 10} KiB"
        report.refuse("too-large", None, message, "Give only the lines that start the server.")
    text = decoded(content, report.file)
    if "\0" in text:
        report.refuse("file-unreadable", None, "this is not UTF-8 text", "Save it as UTF-8.")
    text = _QUOTE_MARK.sub("", text)
    # From a Markdown page only the code counts. The prose leaves its line breaks, for the line numbers.
    parts = re.split(r"^[ \t]*```.*$", text, flags=re.MULTILINE)
    if len(parts) < 3 or text.startswith("#!"):
        return text
    return "".join(part if index % 2 else _line_breaks(part) for index, part in enumerate(parts))


def _line_breaks(text: str) -> str:
    return "\n" * text.count("\n")
