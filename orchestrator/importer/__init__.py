"""From a command, a launch script or a deployment file to a profile, without running any of it."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from orchestrator.catalog import Accelerator
from orchestrator.engines.flags import flag_table
from orchestrator.findings import Finding
from orchestrator.importer import layout, remainder, secrets, serving, weights
from orchestrator.importer.document import nested, profile_text
from orchestrator.importer.draft import ProfileDraft
from orchestrator.importer.formats import line_breaks, read_launches
from orchestrator.importer.launch import MAX_BYTES, LaunchRecord
from orchestrator.importer.options import read_options
from orchestrator.importer.release import image_and_version
from orchestrator.importer.report import ImportReport
from orchestrator.importer.server import ServerCommand, find_server
from orchestrator.importer.shell.values import ShellError, Word
from orchestrator.profile.source import decoded
from orchestrator.spec import placeholders

_OUR_HEADER = re.compile(
    r"^# Starts \S+ of (\S+)\. Rendered by m3deploy.*\n(?:# Image: (\S+)\n)?", re.MULTILINE
)
# What our own launch script does for the node, and will do again: it waits for mounts and raises a limit.
_OUR_PREPARATIONS = re.compile(
    r'^if \[ -s "[^"]*/\.mounted" \].*?^fi$|^ulimit -n [^\n]*', re.MULTILINE | re.DOTALL
)
_FACTS = (
    placeholders.STATE,
    placeholders.FABRIC_ADDRESS,
    placeholders.FABRIC_INTERFACE,
    placeholders.HEAD_ADDRESS,
    placeholders.ARCH,
)
# In this order: secrets go before anything is copied, and mounts depend on all that is kept.
_STEPS = (
    remainder.require_whole_command,
    secrets.take_secrets,
    serving.take_task,
    remainder.follow_moves,
    weights.take_model,
    weights.take_eagle,
    weights.take_adapters,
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


def import_file(
    content: bytes,
    file: str,
    accelerator: Accelerator | None = None,
    version: str | None = None,
    variables: Mapping[str, str] | None = None,
    service: str | None = None,
) -> Imported:
    """Make a profile from a file. Refuses one whose server cannot be read; anything less is a finding."""
    text = _text(content, ImportReport(file))
    ours = _OUR_HEADER.search(text)
    if ours:
        text = _OUR_PREPARATIONS.sub(lambda match: line_breaks(match[0]), text)
    facts = {placeholders.fact_variable(fact[2:-1]): fact for fact in _FACTS} if ours else {}
    launch, server = _read(text, ImportReport(file), {**facts, **(variables or {})}, service)
    report = launch.report
    named = Word(ours[2], 0) if ours and ours[2] else server.container and server.container.image
    image, version = image_and_version(server, named or None, version or launch.version, accelerator, report)
    table = flag_table(server.engine, version)
    options = read_options(server.arguments, table, report, is_pasted=launch.script is not None)
    draft = ProfileDraft(
        launch, server, table, accelerator, options, dict(server.env), report, is_ours=bool(ours)
    )
    draft.settings |= launch.settings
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


def _read(
    text: str, report: ImportReport, given: Mapping[str, str], service: str | None
) -> tuple[LaunchRecord, ServerCommand]:
    try:
        launches = read_launches(text, report.file, given)
        if not (chosen := [launch for launch in launches if service in (None, launch.name)]) and service:
            names = ", ".join(dict.fromkeys(launch.name for launch in launches))
            fix = f"Use one of {names}." if names else "Leave out --service."
            report.refuse("no-server-command", None, f"no service or workload here is called {service}", fix)
        return find_server(chosen, given, report)
    except ShellError as error:
        fix = "Give only the lines that start the server." if error.code == "too-large" else "Correct it."
        report.refuse(error.code, error.line, f"this cannot be read: {error.message}", fix)
    except RecursionError:
        report.refuse("too-large", None, "this nests too deeply", "Give only the server's command.")


def _text(content: bytes, report: ImportReport) -> str:
    if len(content) > MAX_BYTES:
        message = f"this is larger than {MAX_BYTES >> 10} KiB"
        report.refuse("too-large", None, message, "Give only the lines that start the server.")
    text = decoded(content, report.file).replace("\r", "\n")
    if "\0" in text:
        report.refuse("file-unreadable", None, "this is not UTF-8 text", "Save it as UTF-8.")
    return text
