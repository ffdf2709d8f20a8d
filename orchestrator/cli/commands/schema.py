import click

from orchestrator.cli import output


@click.command()
def command() -> None:
    """Print the JSON Schema of a profile, for editors.

    \b
    Example:
      m3deploy schema > m3deploy.schema.json
    """
    from orchestrator.profile.json_schema import json_schema

    output.print_json(json_schema())
