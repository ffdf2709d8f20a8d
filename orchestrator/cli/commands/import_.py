import re
from typing import Any, BinaryIO, NamedTuple

import click

from orchestrator import catalog
from orchestrator.cli import output
from orchestrator.cli.options import format_option
from orchestrator.cli.result import Aside, Result
from orchestrator.findings import Finding, did_you_mean
from orchestrator.importer import import_file
from orchestrator.importer.launch import MAX_BYTES
from orchestrator.profile.schema.hardware import accelerator_id


class ImportedProfile(NamedTuple):
    profile: dict[str, Any]
    findings: list[Finding]


def _accelerator(ctx: click.Context, param: click.Parameter, value: str | None) -> catalog.Accelerator | None:
    if value is None:
        return None
    name, known = accelerator_id(value), catalog.accelerators()
    if name not in known:
        raise click.BadParameter(did_you_mean(name, known, f"Use one of {', '.join(known)}."))
    return known[name]


def _version(ctx: click.Context, param: click.Parameter, value: str | None) -> str | None:
    """Check --engine-version. It becomes part of an image's tag, so a word such as `latest` will not do."""
    if value is None:
        return None
    if not (match := re.fullmatch(r"[vV]?(\d+\.\d+[\w.+-]*)", value.strip(), re.ASCII)):
        raise click.BadParameter("Give a release's number, such as 0.27.1.")
    return match[1]


def _variables(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    if not all(re.match(r"\w+=", value) and value.isprintable() for value in values):
        raise click.BadParameter("Write NAME=VALUE.")
    return {name: text for name, _, text in (value.partition("=") for value in values)}


@click.command()
@click.argument("file", type=click.File("rb"), default="-")
@click.option("--accelerator", metavar="ID", callback=_accelerator, help="The hardware, such as h200.")
@click.option(
    "--engine-version",
    metavar="VERSION",
    callback=_version,
    help="The engine's version, if no image's tag gives it.",
)
@click.option(
    "--var",
    "variables",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_variables,
    help="The value of one of the file's variables. Repeatable.",
)
@click.option("--service", metavar="NAME", help="The service or workload, in a file with several servers.")
@format_option()
def command(
    file: BinaryIO,
    accelerator: catalog.Accelerator | None,
    engine_version: str | None,
    variables: dict[str, str],
    service: str | None,
) -> Result:
    """Turn a launch command, script or deployment file into a profile.

    FILE is a shell command or script, a Compose file, a Kubernetes manifest, a systemd unit, a Dockerfile,
    an sbatch script or an engine's config file; - (the default) is standard input. It is read, and never
    run. The profile goes to standard output, and what could not be carried over to standard error.

    \b
    Example:
      m3deploy import start.sh --accelerator h200 > prod.yaml
    """
    if file.isatty():
        raise click.UsageError("Give a file, or pipe a command in.")
    name = getattr(file, "name", "<stdin>")
    imported = import_file(file.read(MAX_BYTES + 1), name, accelerator, engine_version, variables, service)
    remarks = map(Aside, output.described(imported.findings))
    return Result(ImportedProfile(imported.document, imported.findings), [imported.text.encode(), *remarks])
