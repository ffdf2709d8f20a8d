import json

import click

from orchestrator.cli.result import Result


@click.command()
def command() -> Result:
    """Print the JSON Schema of a profile, for editors.

    \b
    Example:
      m3deploy schema > m3deploy.schema.json
    """
    from orchestrator.profile.json_schema import json_schema

    return Result(None, [json.dumps(json_schema(), indent=2)])
