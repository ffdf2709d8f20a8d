"""Writes the reference pages under docs/, and the examples of output. A test fails while they are stale."""

import json
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import yaml
from click.testing import CliRunner

from orchestrator.cli.main import SECTIONS, cli
from orchestrator.cli.options import Source
from orchestrator.plan import offline, views
from orchestrator.profile.json_schema import json_schema
from orchestrator.resources import data_folder

DOCS = Path(__file__).parents[1] / "docs"
NOTICE = "<!-- Written by scripts/references.py. -->"
EXAMPLE = "<!-- Output by scripts/references.py. -->"
WITH_EXAMPLES = ("../README.md", "sizing.md", "gitops.md")
EXAMPLE_FILES = {
    "m3.yaml": "{name: m3-prod, extends: m3-bf16-h200, nodes: [gpu-01, gpu-02], replicas: auto}",
    "prod.yaml": """
        extends: m3-bf16-h200
        nodes: ["gpu-[01:40]"]
        replicas: auto
        serving: {api_key: {env: API_KEY}}
        gateway: {hosts: [edge-01]}
    """,
}
TYPES = {
    "string": "text",
    "integer": "whole number",
    "boolean": "true or false",
    "object": "map",
    "array": "list",
}
FINDINGS = """# Findings by code

Each finding has a code, a severity (`error`, `warning` or `note`), a message and a fix. A cause has the same
code whether `validate`, `preflight` or `diagnose` finds it. Most findings of `validate` and `preflight`
can be [waived](profiles.md#waivers).

| Code | Meaning |
|---|---|"""
COMMANDS = """# Commands

PROFILE is a path or a bundled name. Results go to standard output, and progress to standard error.

| Exit code | Meaning |
|---|---|
| 0 | Fine |
| 1 | Errors were found, or the operation failed |
| 2 | Wrong usage |
| 3 | There are differences (`--exit-code`, `--check`) |

With `--format json`, a command prints one document, whose `ok` is false if the exit code is 1. One
that is refused prints `{"ok": false, "findings": [...]}`. `logs` prints an object for each line.

For completion, put `eval "$(_M3DEPLOY_COMPLETE=bash_source m3deploy)"` in `~/.bashrc`. There are
`zsh_source` and `fish_source` too."""
KEYS = """# Profile keys

[Writing profiles](profiles.md) explains `extends`, `--set` and the limits. A secret is `{env: NAME}` or
`{file: PATH}`, never the value itself."""


def pages() -> dict[str, str]:
    writers = {"profile-keys.md": profile_keys, "commands.md": commands, "findings.md": findings}
    whole = {name: "\n".join([NOTICE, *writer()]) + "\n" for name, writer in writers.items()}
    return whole | {name: with_examples((DOCS / name).read_text(encoding="utf-8")) for name in WITH_EXAMPLES}


def with_examples(page: str) -> str:
    """Runs the commands of each console block that follows the mark, and puts their output under them."""

    def rewritten(block: re.Match[str]) -> str:
        lines = re.findall(r"(?m)^\$ m3deploy (.*)", block[1])
        outputs = (f"$ m3deploy {line}\n{example_output(shlex.split(line))}" for line in lines)
        return f"{EXAMPLE}\n```console\n" + "\n".join(outputs) + "```"

    return re.sub(f"(?s){re.escape(EXAMPLE)}\n```console\n(.*?)```", rewritten, page)


def example_output(words: list[str]) -> str:
    with TemporaryDirectory() as folder, chdir(folder):
        for name, text in EXAMPLE_FILES.items():
            Path(name).write_text(text, encoding="utf-8")
        if words[0] == "plan":
            # Against nodes that run nothing, so that none has to be asked.
            changes = offline.changes_between(None, offline.Side(*Source(words[1], (), ()).checked()))
            return views.text(replace(changes, is_offline=False)) + "\n"
        result = CliRunner().invoke(cli, words, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout


def codes() -> dict[str, str]:
    files = sorted((data_folder("profiles") / "catalog/codes").glob("*.yaml"))
    return {code: meaning for path in files for code, meaning in yaml.safe_load(path.read_bytes()).items()}


def findings() -> Iterator[str]:
    yield FINDINGS
    yield from (f"| `{code}` | {cell(meaning)} |" for code, meaning in sorted(codes().items()))


def commands() -> Iterator[str]:
    yield COMMANDS
    parent = click.Context(cli, info_name="m3deploy", terminal_width=100, help_option_names=[])
    for title, names in SECTIONS.items():
        yield f"\n## {title}"
        for name in names:
            command = cli.get_command(parent, name)
            assert command
            yield f"\n### {name}\n\n```text\n{click.Context(command, parent, name).get_help()}\n```"


def profile_keys() -> Iterator[str]:
    yield KEYS
    schema = json_schema()
    sections: dict[str, list[str]] = defaultdict(list)
    for key, field in keys(schema, schema["$defs"], ""):
        default = "" if field.get("default") in (None, [], {}) else f"`{json.dumps(field['default'])}`"
        meaning = field.get("description") or ("" if "." in key else f"See [{key}](#{key}).")
        section = key.partition(".")[0].removesuffix("[]") if "." in key else "Top level"
        sections[section].append(f"| `{key}` | {kind(field)} | {default} | {cell(meaning)} |")
    for section, rows in sections.items():
        yield from [f"\n## {section}\n", "| Key | Type | Default | Meaning |", "|---|---|---|---|", *rows]


def keys(section: dict[str, Any], definitions: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, field in section["properties"].items():
        yield prefix + name, field
        for choice in field["anyOf"]:
            inner = choice.get("items", choice).get("$ref", "").rpartition("/")[2]
            if inner not in ("", "Secret"):
                yield from keys(
                    definitions[inner], definitions, f"{prefix}{name}{'[]' * ('items' in choice)}."
                )


def kind(field: dict[str, Any]) -> str:
    words = []
    for choice in field["anyOf"]:
        if "$ref" in choice:
            words.append("secret" if choice["$ref"].endswith("/Secret") else "map")
        elif "enum" in choice or "const" in choice:
            words += [f"`{value}`" for value in choice.get("enum", [choice.get("const")])]
        elif (name := choice.get("type", "null")) != "null":
            name = name[0] if isinstance(name, list) else name
            words.append(TYPES.get(name, name))
    return ", ".join(dict.fromkeys(words))


def cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


if __name__ == "__main__":
    for name, text in pages().items():
        (DOCS / name).write_text(text, encoding="utf-8")
