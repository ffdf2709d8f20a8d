import json
import shlex
from contextlib import suppress
from pathlib import Path

import click

from orchestrator.cli import output
from orchestrator.cli.options import complete_profile, format_option
from orchestrator.findings import Finding, Refusal, closest

SCHEMA_FILE = "m3deploy.schema.json"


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
@click.option("--node", "nodes", multiple=True, metavar="HOST", help="List this node. Repeatable.")
@format_option()
def command(file: Path, parent: str, nodes: tuple[str, ...], output_format: str) -> None:
    """Write a short profile, and the schema that an editor checks it with.

    No existing file is overwritten.

    \b
    Example:
      m3deploy init prod.yaml --extends m3-mxfp8-b300 --node gpu-01
    """
    from orchestrator.profile.json_schema import json_schema

    text = _starter(file, parent, nodes)
    schema = file.with_name(SCHEMA_FILE)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        _create(file, text)
        written = [file]
        with suppress(FileExistsError):
            _create(schema, json.dumps(json_schema(), indent=2) + "\n")
            written.append(schema)
    except FileExistsError as error:
        fix = "Name another file, as in `m3deploy init staging.yaml`."
        raise Refusal(Finding("file-exists", f"{error.filename} already exists", fix)) from None
    except OSError as error:
        message = f"cannot write {error.filename}: {error.strerror}"
        raise Refusal(Finding("file-unwritable", message, "Check the folder and its permissions.")) from None
    if output_format == "json":
        output.print_json({"ok": True, "files": list(map(str, written))})
        return
    click.echo(f"Wrote {' and '.join(map(str, written))}.")
    if schema not in written:
        click.echo(f"Kept {schema} as it is; `m3deploy schema` prints the current one.")
    click.echo(f"Next: m3deploy validate {shlex.quote(str(file))}")


def _create(path: Path, text: str) -> None:
    """Write a new file. Raises FileExistsError for anything at that path, a link to nothing too."""
    with path.open("x", encoding="utf-8") as stream:
        stream.write(text)


def _starter(file: Path, parent: str, nodes: tuple[str, ...]) -> str:
    from orchestrator.profile.hosts import expand
    from orchestrator.profile.layers import bundled_names
    from orchestrator.profile.load import default_name, load_profile
    from orchestrator.render.templates import render_template

    if parent not in bundled_names():
        guess = closest(parent, bundled_names())
        fix = f"Did you mean {guess}?" if guess else "Give a name from `m3deploy profiles`."
        raise Refusal(Finding("profile-not-found", f"{parent} is not a bundled profile", fix))
    profile = load_profile(parent, nodes=nodes).profile
    return render_template(
        "init/profile.yaml.j2",
        schema=SCHEMA_FILE,
        name=default_name(file)[:48].strip("-") or "deployment",
        parent=parent,
        hosts=[node.host for node in profile.nodes],
        several=sum(len(expand(node.host)) for node in profile.nodes) > 1,
        max_context=profile.serving.max_context,
    )
