"""The system's ssh, with the profile's settings laid over the user's own."""

import os
import re
import shutil
import subprocess
import tempfile
import weakref
from functools import cached_property
from pathlib import Path

from orchestrator.findings import Finding, Refusal
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.remote import secrets
from orchestrator.spec.deployment import Address

PASSWORD_VARIABLE = "M3DEPLOY_SSH_PASSWORD"
# Any other question, such as whether to trust a new host key, is declined.
ASKPASS = f"""#!/bin/sh
case $1 in *[Pp]assword*) printf '%s\\n' "${PASSWORD_VARIABLE}" ;; *) exit 1 ;; esac
"""
# The mount flag, which only Linux reports.
_NOEXEC = getattr(os, "ST_NOEXEC", 0)
HOST_KEY_CHANGED = "REMOTE HOST IDENTIFICATION HAS CHANGED"
# What ssh and sudo say, with the code, the cause and the fix. A cause can quote the pattern's groups.
_COMPLAINTS = [
    (
        f"{HOST_KEY_CHANGED}|REVOKED HOST KEY",
        "host-key-changed",
        "this host's key is not the one that was trusted",
        "Find out why. If it was reinstalled, remove its old key (`ssh-keygen -R`) and run `m3deploy trust`.",
    ),
    (
        "Host key verification failed",
        "host-key-unknown",
        "this host's key, or its bastion's, is not trusted yet",
        "Run `m3deploy trust` with this profile.",
    ),
    (
        r"Permission denied \(|Too many authentication failures",
        "ssh-denied",
        "the host refused the login",
        "Check ssh.user and ssh.key. A key with a passphrase needs `ssh-add`, and a password ssh.password.",
    ),
    (
        r"needs Python (\S+) or later",
        "python-version",
        r"this node has no Python \1 or later",
        "Install a newer one, such as the package python3.9 or python3.11. It may stand beside `python3`.",
    ),
    (
        # In any language, sudo and sudo-rs start a complaint with their name.
        r"(?m)^\s*sudo(-rs)?\s?[:\uff1a]|not in the sudoers|not allowed to|sudo: .*not found",
        "sudo-denied",
        "sudo refused",
        "Give this account sudo without requiretty, and set ssh.become_password if sudo asks for one.",
    ),
]


class SshRoute:
    def __init__(self, loaded: LoadedProfile) -> None:
        self.loaded, self.settings = loaded, loaded.profile.ssh
        self.config, self.known_hosts, self.key = map(self._path, ("config", "known_hosts", "key"))
        self.password = self._password("password")
        self.become_password = self._password("become_password")

    @cached_property
    def folder(self) -> Path:
        """A private folder with a short path: on macOS a socket's has 104 bytes, and TMPDIR takes half."""
        return self._private_folder(Path("/tmp"))

    @cached_property
    def env(self) -> dict[str, str]:
        if self.password is None:
            return {**os.environ, "SSH_ASKPASS_REQUIRE": "never"}
        is_noexec = os.statvfs(self.folder).f_flag & _NOEXEC
        askpass = (self._private_folder(Path.home()) if is_noexec else self.folder) / "askpass"
        askpass.write_text(ASKPASS)
        askpass.chmod(0o700)
        asking = {
            "SSH_ASKPASS": str(askpass),
            "SSH_ASKPASS_REQUIRE": "force",
            PASSWORD_VARIABLE: self.password,
        }
        return {"DISPLAY": "none", **os.environ, **asking}

    @cached_property
    def options(self) -> list[str]:
        settings = [
            f"ConnectTimeout={self.settings.connect_timeout_seconds}",
            "BatchMode=yes" if self.password is None else "NumberOfPasswordPrompts=1",
            "ServerAliveInterval=5",
            "ServerAliveCountMax=3",
            # An alias that is made for a person may start tmux.
            "RemoteCommand=none",
            "RequestTTY=no",
        ]
        return [*self._config_option(), *(word for setting in settings for word in ("-o", setting))]

    def argv(self, address: Address, *options: str) -> list[str]:
        return ["ssh", *options, *self.options, *self._destination(address)]

    def shown(self, address: Address) -> list[str]:
        """A command for the operator to type."""
        options = ["-F", str(self.config)] if self.config else []
        options += ["-i", str(self.key)] if self.key else []
        options += ["-o", f"UserKnownHostsFile={_quoted(self.known_hosts)}"] if self.known_hosts else []
        return ["ssh", *options, *(word for word in self._destination(address) if word != "--")]

    def resolved(self, address: Address) -> dict[str, str]:
        """What ssh makes of its configuration for this host."""
        try:
            listing = subprocess.run(self.argv(address, "-G"), capture_output=True, text=True, check=False)
        except OSError:  # the login that follows says so
            return {}
        return dict(line.partition(" ")[::2] for line in listing.stdout.splitlines())

    def _private_folder(self, parent: Path) -> Path:
        folder = tempfile.mkdtemp(prefix="m3d-", dir=parent)
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return Path(folder)

    def _destination(self, address: Address) -> list[str]:
        user, port = address["user"] or self.settings.user, address["port"] or self.settings.port
        return [
            *(["-l", user] if user else []),
            *(["-p", str(port)] if port else []),
            "--",
            address["hostname"],
        ]

    def _config_option(self) -> list[str]:
        """Write our settings to a configuration file, since a bastion's own ssh sees no -o options."""
        own = [f"IdentityFile {_quoted(self.key)}"] if self.key else []
        if self.known_hosts:
            own += [f"UserKnownHostsFile {_quoted(self.known_hosts)}", "StrictHostKeyChecking yes"]
            own += ["UpdateHostKeys no"]
        if not own:
            return ["-F", str(self.config)] if self.config else []
        # Copied, since `Include` refuses a file that the group may write, as in a checkout.
        theirs = self.config.read_bytes() if self.config else b"Include ~/.ssh/config /etc/ssh/ssh_config\n"
        path = self.folder / "config"
        path.write_bytes("".join(f"{line}\n" for line in own).encode() + theirs)
        return ["-F", str(path)]

    def _path(self, name: str) -> Path | None:
        if getattr(self.settings, name) is None:
            return None
        path = self.loaded.local_path(("ssh", name)).absolute()
        if name != "known_hosts" and not (os.access(path, os.R_OK) and not path.is_dir()):
            fix = "Check the path. A relative one starts at the profile's folder."
            raise Refusal(self.loaded.finding("file-unreadable", ("ssh", name), f"cannot read {path}", fix))
        return path

    def _password(self, name: str) -> str | None:
        reference, password = getattr(self.settings, name), secrets.value(self.loaded, ("ssh", name))
        if reference and password is None:
            message = f"{reference.env or reference.file} is not set, or is empty"
            raise Refusal(
                self.loaded.finding("secret-unset", ("ssh", name), message, "Put the password in it.")
            )
        return password


def login_failure(host: str, said: str) -> Finding:
    detail = "\n".join([line for line in said.splitlines() if line.strip("@ ")][-8:]) or None
    for pattern, code, message, fix in _COMPLAINTS:
        if match := re.search(pattern, said):
            return Finding(code, match.expand(message), fix, node=host, detail=detail)
    fix = "Check that `ssh` reaches it. To go on without a dead node, add --exclude HOST."
    return Finding("unreachable", "this node cannot be reached", fix, node=host, detail=detail)


def _quoted(path: Path) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", str(path)).replace("%", "%%") + '"'
