"""The systemd unit of a server that runs as a process."""

from orchestrator.render.servers import start_command
from orchestrator.render.templates import render_template
from orchestrator.spec.layout import SYSTEM_STATE, server_folder, unit_name
from orchestrator.spec.placeholders import fill
from orchestrator.spec.server import ServerSpec


def unit(name: str, server: ServerSpec) -> str:
    """A server's unit. The profile's text is all in the launch script, safe from systemd's % and $."""
    facts = {"state": SYSTEM_STATE}
    return render_template(
        "systemd/server.service.j2",
        unit=unit_name(name, server["name"]),
        deployment=name,
        server=server,
        folder=fill(server_folder(name, server["name"]), facts),
        command=[_word(fill(word, facts)) for word in start_command(name, server)],
    )


def _word(text: str) -> str:
    for special, escaped in (("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n"), ("%", "%%"), ("$", "$$")):
        text = text.replace(special, escaped)
    return f'"{text}"'
