"""The `m3deploy` command. A subcommand's module is imported only when it runs."""

import atexit
import errno
import gc
import importlib
import os
from typing import Any, NoReturn

import click

from orchestrator import __version__
from orchestrator.cli import output
from orchestrator.findings import Finding, Refusal, closest

SECTIONS = {
    "Starting a profile": ["init", "import", "profiles"],
    "Offline": ["schema", "validate", "fit", "size", "render", "diff", "diagnose"],
    "With the hub and the registry": ["lock", "outdated", "pack"],
    "Reading the nodes": [
        "preflight",
        "plan",
        "list",
        "status",
        "logs",
        "history",
        "verify",
        "tunnel",
        "bench",
        "certificate",
        "usage",
        "report",
    ],
    "Changing the nodes": [
        "trust",
        "stage",
        "apply",
        "rollback",
        "restart",
        "drain",
        "resume",
        "destroy",
        "prune",
        "unlock",
    ],
}
# Other tools' words for a command. By its letters alone, `deploy` is nearest to `destroy`.
SYNONYMS = {"deploy": "apply", "install": "apply", "up": "apply"}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        files = os.listdir(os.path.join(os.path.dirname(__file__), "commands"))
        return sorted(
            name.removesuffix(".py").rstrip("_") for name in files if not name.startswith(("_", "."))
        )

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = "import_" if cmd_name == "import" else cmd_name
        command: click.Command = importlib.import_module(f"orchestrator.cli.commands.{module}").command
        command.name = cmd_name
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        known = self.list_commands(ctx)
        guess = closest(args[0].lower(), [*known, *SYNONYMS])
        if guess and args[0] not in known and not ctx.resilient_parsing:
            ctx.fail(f"No such command {args[0]!r}. Did you mean {SYNONYMS.get(guess, guess)}?")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in SECTIONS.items():
            commands = [(name, self.get_command(ctx, name)) for name in names]
            with formatter.section(title):
                formatter.write_dl(
                    [(name, command.get_short_help_str(120)) for name, command in commands if command]
                )

    def invoke(self, ctx: click.Context) -> NoReturn:
        """Run the subcommand, and end with its result or its refusal."""
        try:
            try:
                result = super().invoke(ctx)
            except Refusal as refusal:
                result = output.refused(refusal)
            ctx.exit(output.conclude(result))
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            message = f"cannot write {error.filename or 'the output'}: {error.strerror}"
            output.warn([Finding("file-unwritable", message, "Free some space.")])
            # Python would try to write the rest once more as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            ctx.exit(1)


@click.group(
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit codes: 0 fine, 1 errors or a failed operation, 2 wrong usage, 3 differences.",
)
@click.version_option(__version__, prog_name="m3deploy")
def cli() -> None:
    """Run vLLM and SGLang clusters on your own accelerators, from a profile.

    \b
    Example:
      m3deploy apply quickstart
    """


def main() -> None:
    # A command is short-lived. Collecting garbage and looking for plugins would take a tenth of its time.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    cli(prog_name="m3deploy", color=False if os.environ.get("NO_COLOR") else None)
