"""The YAML file that vLLM or SGLang takes with --config, as the flags that the engine makes of it."""

import json

from orchestrator.engines.flags import flag_table, versions
from orchestrator.engines.moves import moved
from orchestrator.importer.formats.yaml_part import YamlPart
from orchestrator.importer.launch import LaunchRecord
from orchestrator.importer.report import ImportReport
from orchestrator.importer.shell.values import Word
from orchestrator.profile.scalars import typed

NOT_ONE = "this YAML is no Compose file, Kubernetes manifest or config file of an engine"
COPY_THE_COMMAND = "Copy the server's command out of it, and import that."


def read(document: YamlPart, report: ImportReport) -> LaunchRecord:
    entries = {key.replace("_", "-"): part for key, part in document.entries().items()}
    engine = "sglang" if "model-path" in entries else "vllm"
    known = {name for version in versions(engine) for name in flag_table(engine, version).spellings}
    strangers = [key for key in entries if key.partition(".")[0] not in known | moved(engine).keys()]
    # A plugin may add a flag or two. Many unknown keys are another program's.
    if len(strangers) * 4 >= len(entries) or isinstance(document["model"].value.data, dict):
        cause = f"; no flag is called {', '.join(strangers[:5])}" if strangers else ""
        report.refuse("unknown-format", None, NOT_ONE + cause, COPY_THE_COMMAND)
    command = [Word(engine, document.line), Word("serve", document.line)]
    for key, part in entries.items():
        command += [Word(word, part.line) for word in _flag(key, part, f"no-{key}" in known, report)]
    return LaunchRecord(report, command=command)


def _flag(key: str, part: YamlPart, has_opposite: bool, report: ImportReport) -> list[str]:
    meant = typed(part.value.plain(), nested=True)
    if meant is False and has_opposite:
        message = f"{key}: false is imported as off, although an older engine skips such a line"
        report.replaced(part.line, message, "Remove it from the profile to have the default.")
        return [f"--no-{key}"]
    if isinstance(meant, bool) or meant in (None, []):
        return [f"--{key}"] if meant else []
    if isinstance(meant, list):
        return [f"--{key}", *map(_word, part.items())]
    return [f"--{key}={_word(part)}"]


def _word(part: YamlPart) -> str:
    if isinstance(part.value.data, dict | list):
        return json.dumps(typed(part.value.plain(), nested=True))
    # YAML's 32_768 reaches the engine as 32768.
    return part.text().replace("_", "") if isinstance(typed(part.value.data), int) else part.text()
