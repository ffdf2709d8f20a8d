"""Host entries as operators write them: aliases, user@host:port, IPv6, ranges and lists."""

import ipaddress
import re
from contextlib import suppress
from functools import cache
from socket import inet_aton, inet_ntoa
from typing import NamedTuple

from orchestrator.profile import ranges

MAX_NODES = 4096
# A domain's account is ops@corp.example, CORP\ops or CORP+ops.
ACCOUNT = re.compile(r"\w[\w.@+-]*(\\\w[\w.@+-]*)?", re.ASCII)
NAME = re.compile(r"\w[\w.-]{0,199}", re.ASCII)

_RANGE = re.compile(rf"\[(?:(?P<numbers>{ranges.NUMBERS})|(?P<letters>{ranges.LETTERS}))\]", re.ASCII)
# A comma or a line's end, outside brackets. A space may as well stand between a name and its address.
_SEPARATOR = re.compile(r"[,\n](?![\d\s,:/-]{0,2000}\])")
_PLACE = re.compile(
    rf"(?:\[(?P<bracketed>[^\]]+)\]|(?P<name>{NAME.pattern}))(?::(?P<port>\d{{1,5}}))?", re.ASCII
)
_LOCALHOST = re.compile(r"localhost[46]?(\.localdomain[46]?)?|ip6-(localhost|loopback)|127\.0\.0\.1|::1")
_FORMS = "Write an ssh_config alias, host, user@host:port, [IPv6]:port, or a list such as a,b[01-04,07]."


class HostError(ValueError):
    def __init__(self, message: str, fix: str = _FORMS) -> None:
        super().__init__(message)
        self.message, self.fix = message, fix


class Target(NamedTuple):
    hostname: str
    user: str | None = None
    port: int | None = None

    @property
    def name(self) -> str:
        """The node's identity, safe as a file name and in Ansible. The account is no part of it."""
        return self.hostname.replace(":", "_") + (f"_{self.port}" if self.port not in (None, 22) else "")

    @property
    def local(self) -> bool:
        return self == Target("localhost")

    def socket(self, default_port: int | None) -> tuple[str, int]:
        """The address and port that ssh would connect to, in one spelling."""
        return _one_spelling(self.hostname), self.port or default_port or 22


@cache
def _one_spelling(hostname: str) -> str:
    name = hostname.lower().removesuffix(".")
    if ":" in name:
        name = str(ipaddress.IPv6Address(name).ipv4_mapped or name)
    else:
        # The resolver also takes 127.1 and 10.0.0.01. What it does not take as a number is a name.
        with suppress(OSError):
            name = inet_ntoa(inet_aton(name))
    return "localhost" if _LOCALHOST.fullmatch(name) else name


def expand(entry: str) -> list[Target]:
    """The machines that one entry names, in its order."""
    parts = [part.strip() for part in _SEPARATOR.split(entry) if part.strip()] or [""]
    if len({"@" in part for part in parts}) > 1:
        raise HostError("only some hosts of this list have an account", "Set ssh.user, or give each its own.")
    targets: list[Target] = []
    for part in parts:
        if len(parts) > 1 and part.isdigit():
            raise HostError("this list holds a bare number", "Put numbers in brackets, as in gpu[01,02].")
        targets += map(_target, _spelled_out(part))
        if len(targets) > MAX_NODES:
            raise HostError(f"this list names more than {MAX_NODES} nodes", "Split it into deployments.")
    return targets


def _spelled_out(pattern: str) -> list[str]:
    """Each text that a pattern with any number of ranges stands for."""
    texts = [pattern]
    for match in _RANGE.finditer(pattern):
        try:
            by_letter = match["letters"]
            items = ranges.letters(by_letter) if by_letter else ranges.numbers(match["numbers"], MAX_NODES)
        except ValueError as error:
            fix = f"Put the lower end first, and keep a deployment to {MAX_NODES} nodes."
            raise HostError(f"the range {match[0]} {error}", fix) from None
        if len(texts) * len(items) > MAX_NODES:
            raise HostError(f"these ranges name more than {MAX_NODES} nodes", "Split them into deployments.")
        texts = [text.replace(match[0], item, 1) for text in texts for item in items]
    return texts


def _target(text: str) -> Target:
    if text.startswith("ssh://"):
        text = text.removeprefix("ssh://").removesuffix("/")
    # No message quotes the account: whatever stands before an @ could be a password.
    user, has_user, rest = text.rpartition("@")
    is_bare_ipv6 = rest.count(":") > 1 and not rest.startswith("[")
    match = _PLACE.fullmatch(f"[{rest}]" if is_bare_ipv6 else rest)
    if not match:
        raise HostError(f"{rest!r} is not a host")
    if has_user and not ACCOUNT.fullmatch(user):
        fix = "Write it as ops, ops@corp.example or CORP\\ops. A password belongs in ssh.password."
        raise HostError(f"the account before {rest!r} is not a plain name", fix)
    if not 0 < int(match["port"] or 22) < 65536:
        raise HostError(f"the port of {rest!r} is not from 1 to 65535")
    hostname = match["name"]
    if match["bracketed"]:
        try:
            hostname = str(ipaddress.IPv6Address(match["bracketed"].partition("%")[0]))
        except ValueError:
            raise HostError(f"{rest!r} is not an IPv6 address") from None
        if "%" in match["bracketed"]:
            raise HostError(f"{rest!r} has a zone", "Give that address an alias in ssh_config.")
    elif re.fullmatch(r"\d+(\.\d+){3}", hostname) and re.search(r"\b0+([89]|[1-9]\d)", hostname):
        raise HostError(f"ssh would read {hostname} as octal, which is not that address", "Drop the zeros.")
    return Target(hostname, user or None, int(match["port"]) if match["port"] else None)
