import json
import os
import shlex
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click
from click.core import ParameterSource

from orchestrator.cli import output
from orchestrator.cli.options import complete_profile, format_option
from orchestrator.cli.result import Result
from orchestrator.findings import Finding, Refusal, did_you_mean

if TYPE_CHECKING:
    from orchestrator.starter.draft import Choice

SCHEMA_FILE = "m3deploy.schema.json"


class StarterReport(NamedTuple):
    files: list[str]
    choices: "list[Choice]"
    findings: list[Finding]


@click.command()
@click.argument("file", default="profile.yaml", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--extends",
    "--from",
    "parent",
    default="m3-bf16-h200",
    show_default=True,
    metavar="NAME",
    shell_complete=complete_profile,
    help="The bundled profile to start from.",
)
@click.option(
    "--model", "repo", metavar="OWNER/NAME", help="Start from this repository, and write a lock too."
)
@click.option("--accelerator", metavar="ID", help="With --model: the hardware. Default: what the nodes have.")
@click.option("--node", "nodes", multiple=True, metavar="HOST", help="List this node. Repeatable.")
@click.option(
    "--set", "sets", multiple=True, metavar="KEY=VALUE", help="With --model: set a key. Repeatable."
)
@format_option()
def command(
    file: Path,
    parent: str,
    repo: str | None,
    accelerator: str | None,
    nodes: tuple[str, ...],
    sets: tuple[str, ...],
) -> Result:
    """Write a short profile, and the schema that an editor checks it with.

    With --model, it reads the repository, chooses the engine, layout, context, parsers and task, and says
    why. No existing file is overwritten.

    \b
    Examples:
      m3deploy init prod.yaml --extends m3-mxfp8-b300 --node gpu-01
      m3deploy init qwen.yaml --model Qwen/Qwen3-32B --accelerator l40s
    """
    if repo is None and (accelerator or sets):
        raise click.UsageError("--accelerator and --set go with --model.")
    if repo is None:
        return _written(file, {file: _from_parent(file, parent, nodes)}, [], [], "validate")
    if click.get_current_context().get_parameter_source("parent") != ParameterSource.DEFAULT:
        raise click.UsageError("Give either --model or --extends.")
    if not (accelerator or nodes):
        raise click.UsageError("--model needs --accelerator ID, or --node HOST to read the hardware from.")
    if any(text.startswith(("pools.", "pools=")) for text in sets):
        raise click.UsageError("--model writes one pool. Extend that file from a profile that has `pools`.")
    from orchestrator.starter.choices import from_name

    lock = file.with_suffix(".lock")
    if lock == file:
        raise click.UsageError("FILE names the profile, such as prod.yaml. The lock is written beside it.")
    for path in filter(os.path.lexists, (file, lock)):
        raise _exists(path)
    starter, findings = from_name(file, _name(file), repo, accelerator, nodes, sets)
    text = f"# yaml-language-server: $schema=./{SCHEMA_FILE}\n{starter.text()}"
    texts = {file: text, lock: starter.lock_text or ""}
    return _written(file, texts, starter.choices, findings, "apply" if nodes else "fit")


def _written(
    file: Path, texts: dict[Path, str], choices: "list[Choice]", findings: list[Finding], next_command: str
) -> Result:
    """Write the files, with the schema if there is none, and say what was done."""
    from orchestrator.profile.json_schema import json_schema

    schema = file.with_name(SCHEMA_FILE)
    if not os.path.lexists(schema):
        texts = texts | {schema: json.dumps(json_schema(), indent=2) + "\n"}
    _create_all(texts)
    lines = [output.outline("\n  ".join([choice.why, *choice.set])) for choice in choices]
    lines += [*output.described(findings), f"Wrote {', '.join(map(str, texts))}."]
    if schema not in texts:
        lines.append(f"Kept {schema} as it is; `m3deploy schema` prints the current one.")
    lines.append(f"Next: m3deploy {next_command} {shlex.quote(str(file))}")
    return Result(StarterReport(list(map(str, texts)), choices, findings), lines)


def _create_all(texts: dict[Path, str]) -> None:
    """Write every file or none, and replace nothing, not even a link to nothing."""
    with ExitStack() as undo:
        try:
            for path, text in texts.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("x", encoding="utf-8") as stream:
                    undo.callback(path.unlink)
                    stream.write(text)
        except FileExistsError as error:
            raise _exists(error.filename) from None
        except OSError as error:
            message = f"cannot write {error.filename or path}: {error.strerror}"
            raise Refusal(
                Finding("file-unwritable", message, "Check the folder and its permissions.")
            ) from None
        undo.pop_all()


def _exists(path: object) -> Refusal:
    fix = "Name another file, as in `m3deploy init staging.yaml`."
    return Refusal(Finding("file-exists", f"{path} already exists", fix))


def _name(file: Path) -> str:
    from orchestrator.profile.load import default_name

    return default_name(file)[:48].strip("-") or "deployment"


def _from_parent(file: Path, parent: str, nodes: tuple[str, ...]) -> str:
    from orchestrator.profile.hosts import expand
    from orchestrator.profile.layers import bundled_names
    from orchestrator.profile.load import load_profile
    from orchestrator.render.templates import render_template

    if parent not in bundled_names():
        fix = did_you_mean(parent, bundled_names(), "Give a name from `m3deploy profiles`.")
        raise Refusal(Finding("profile-not-found", f"{parent} is not a bundled profile", fix))
    pools = [pool.pool for pool in load_profile(parent).pools]
    if nodes and len(pools) > 1:
        message = f"{parent} has the pools {' and '.join(pools)}, and --node cannot say whose a node is"
        raise Refusal(Finding("pool-needed", message, "Leave out --node, and fill in each pool's nodes."))
    profile = load_profile(parent, nodes=nodes).profile
    return render_template(
        "init/profile.yaml.j2",
        schema=SCHEMA_FILE,
        name=_name(file),
        parent=parent,
        pools=pools,
        hosts=[node.host for node in profile.nodes],
        several=sum(len(expand(node.host)) for node in profile.nodes) > 1,
        max_context=profile.serving.max_context,
    )
