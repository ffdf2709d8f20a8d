"""The way to a host's SSH port, as OpenSSH itself works it out."""

import logging
import re
import socket
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import paramiko

from orchestrator.findings import Finding, Refusal

MAX_JUMPS = 8

# It would print a traceback for each failure that it also raises.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


class SshHop(NamedTuple):
    """A node, or a jump host on the way to one."""

    label: str
    # The ssh command that logs in to it, which ends with the destination.
    argv: tuple[str, ...]
    hostname: str
    port: int
    user: str
    # What known_hosts calls it.
    key_name: str
    # The first is the one that ssh adds to.
    known_hosts: tuple[Path, ...]
    identities: tuple[Path, ...]
    jump: "SshHop | None"
    proxy_command: str | None

    @property
    def depth(self) -> int:
        return self.jump.depth + 1 if self.jump else 0


def endpoint(label: str, argv: Sequence[str], jumps_left: int = MAX_JUMPS) -> SshHop:
    done = subprocess.run(
        [argv[0], "-G", *argv[1:]], stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if done.returncode or not jumps_left:
        detail = done.stderr.strip() or "ProxyJump goes in a circle"
        raise Refusal(
            Finding("ssh-config", "ssh refuses its settings", "Correct them.", node=label, detail=detail)
        )
    settings: dict[str, list[str]] = defaultdict(list)
    for line in done.stdout.splitlines():
        name, _, value = line.partition(" ")
        settings[name].append(value)
    hostname = settings["hostname"][0]
    port = int(settings["port"][0])
    user = settings["user"][0]
    alias = "".join(settings["hostkeyalias"])
    tokens = {
        "h": hostname,
        "p": str(port),
        "r": user,
        "n": "".join(settings["host"]),
        "k": alias or hostname,
    }
    tokens |= {"d": str(Path.home()), "%": "%"}

    def expanded(text: str) -> str:
        return re.sub("%(.)", lambda match: tokens.get(match[1], match[0]), text)

    # The list is printed unquoted, so a blank ends a path only where another one starts.
    files = re.split(" (?=[/~])", " ".join(settings["userknownhostsfile"] + settings["globalknownhostsfile"]))
    jumps, command = expanded("".join(settings["proxyjump"])), expanded("".join(settings["proxycommand"]))
    return SshHop(
        label=label,
        argv=tuple(argv),
        hostname=hostname,
        port=port,
        user=user,
        key_name=alias or (hostname if port == 22 else f"[{hostname}]:{port}"),
        known_hosts=tuple(Path(file).expanduser() for file in files),
        identities=tuple(Path(expanded(file)).expanduser() for file in settings["identityfile"]),
        jump=_jump(argv, jumps, jumps_left - 1) if jumps not in ("", "none") else None,
        proxy_command=command if command not in ("", "none") else None,
    )


def _jump(argv: Sequence[str], jumps: str, jumps_left: int) -> SshHop:
    """The last jump host on the way to a node. Of its own options, ssh hands a jump host only -F."""
    earlier, _, last = jumps.rpartition(",")
    user, _, place = last.rpartition("@")
    host, port = place.rsplit(":", 1) if re.search(r":\d+$", place) else (place, "")
    config = argv[argv.index("-F") + 1] if "-F" in argv else ""
    options = {"-F": config, "-J": earlier, "-l": user, "-p": port}
    words = [word for option in options.items() if option[1] for word in option]
    return endpoint(host.strip("[]"), [argv[0], *words, "--", host.strip("[]")], jumps_left)


@contextmanager
def handshake(
    target: SshHop, env: Mapping[str, str], timeout_seconds: int, key_types: Sequence[str] = ()
) -> Iterator[paramiko.Transport]:
    """A connection on which the host has proved its key, one of `key_types` if it has any. No login yet."""
    with ExitStack() as stack:
        said = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
        try:
            if target.jump or target.proxy_command:
                near, far = socket.socketpair()
                with far:
                    end = far.fileno()
                    proxy = subprocess.Popen(_proxy(target), stdin=end, stdout=end, stderr=said, env=env)
                stack.callback(proxy.wait)
                stack.callback(proxy.kill)
            else:
                near = socket.create_connection((target.hostname, target.port), timeout_seconds)
            transport = stack.enter_context(paramiko.Transport(stack.enter_context(near)))
            transport.banner_timeout = timeout_seconds * (target.depth + 1)
            options = transport.get_security_options()
            # An ssh-rsa key is asked for as rsa-sha2-*.
            preferred = [kind.replace("ssh-rsa", "rsa-sha2") for kind in key_types]
            options.key_types = sorted(
                options.key_types, key=lambda kind: not kind.startswith(tuple(preferred))
            )
            transport.start_client(timeout=transport.banner_timeout + timeout_seconds)
            transport.get_remote_server_key()
            yield transport
        except (OSError, EOFError, paramiko.SSHException) as error:
            said.seek(0)
            message = f"no SSH connection to {target.hostname} port {target.port}: {error or 'it was closed'}"
            fix = "Check that `ssh` gets there, or leave the node out with --exclude."
            detail = said.read()[-1000:].strip() or None
            raise Refusal(Finding("unreachable", message, fix, node=target.label, detail=detail)) from None


def _proxy(target: SshHop) -> list[str]:
    if target.jump is None:
        return ["sh", "-c", f"exec {target.proxy_command}"]
    program, *rest = target.jump.argv
    return [program, "-W", f"[{target.hostname}]:{target.port}", "-o", "StrictHostKeyChecking=yes", *rest]
