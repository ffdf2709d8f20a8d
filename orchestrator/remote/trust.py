"""Reading hosts' keys, and pinning them in known_hosts."""

import base64
import hashlib
import re
import shlex
import subprocess
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

from orchestrator.findings import Finding, Refusal
from orchestrator.remote.trust_route import SshHop, handshake

T = TypeVar("T")
R = TypeVar("R")


class HostKey(NamedTuple):
    endpoint: SshHop
    kind: str
    blob: str
    # "certified": a certificate authority in known_hosts vouches for the host, and ssh checks that by itself.
    state: Literal["new", "known", "certified"]

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.blob)


class KnownHost(NamedTuple):
    """A line of known_hosts."""

    file: Path
    marker: str
    kind: str
    blob: str


def fingerprint(blob: str) -> str:
    return "SHA256:" + base64.b64encode(hashlib.sha256(base64.b64decode(blob)).digest()).decode().rstrip("=")


def at_once(work: Callable[[T], R], items: Iterable[T], concurrency: int) -> tuple[list[R], list[Finding]]:
    def attempt(item: T) -> R | Refusal:
        try:
            return work(item)
        except Refusal as refusal:
            return refusal

    with ThreadPoolExecutor(concurrency) as pool:
        outcomes = list(pool.map(attempt, items))
    findings = [
        finding for outcome in outcomes if isinstance(outcome, Refusal) for finding in outcome.findings
    ]
    return [outcome for outcome in outcomes if not isinstance(outcome, Refusal)], findings


def rounds(nodes: Sequence[SshHop]) -> Iterator[list[SshHop]]:
    """Group the hosts so that jump hosts come first: nothing logs in to a host that is not yet trusted."""
    everyone = {(node.label, node.key_name): node for node in nodes}
    for node in nodes:
        hop = node.jump
        while hop:
            everyone.setdefault((hop.label, hop.key_name), hop)
            hop = hop.jump
    for depth in range(max((node.depth + 1 for node in nodes), default=0)):
        yield [each for each in everyone.values() if each.depth == depth]


def scan(target: SshHop, env: Mapping[str, str], timeout_seconds: int) -> HostKey:
    """Fetch a host's key and compare it with the pinned one. Raises a Refusal if they differ."""
    entries = list(_entries(target))
    pinned = [entry for entry in entries if not entry.marker]
    with handshake(target, env, timeout_seconds, [entry.kind for entry in pinned]) as transport:
        shown = transport.get_remote_server_key()
    key = HostKey(target, shown.get_name(), shown.get_base64(), "new")
    if any(entry.marker == "@revoked" and entry.blob == key.blob for entry in entries):
        message = f"its host key {key.fingerprint} is marked as revoked"
        raise Refusal(Finding("host-key-changed", message, "Give the host a new key.", node=target.label))
    if any(entry.blob == key.blob for entry in pinned):
        return key._replace(state="known")
    if pinned:
        raise Refusal(changed(key, pinned[0].file, pinned[0].blob))
    return (
        key._replace(state="certified")
        if any(entry.marker == "@cert-authority" for entry in entries)
        else key
    )


def changed(key: HostKey, file: Path, pinned_blob: str) -> Finding:
    forget = shlex.join(["ssh-keygen", "-R", key.endpoint.key_name, "-f", str(file)])
    return Finding(
        "host-key-changed",
        f"its host key has changed: it shows {key.fingerprint}, but {fingerprint(pinned_blob)} is pinned",
        f"Someone may be posing as it. If it was reinstalled, run `{forget}` and trust it again.",
        node=key.endpoint.label,
    )


def pin(keys: Iterable[HostKey]) -> None:
    """Append the new keys to known_hosts. Names are not hashed, so that a review can read the change."""
    lines: dict[Path, dict[str, HostKey]] = {}
    for key in keys:
        file = key.endpoint.known_hosts[0]
        first = lines.setdefault(file, {}).setdefault(key.endpoint.key_name, key)
        if first.blob != key.blob:
            message = (
                f"it shares the name {key.endpoint.key_name} with {first.endpoint.label}, but not its key"
            )
            fix = "Give each a HostKeyAlias in ssh_config."
            raise Refusal(Finding("ssh-config", message, fix, node=key.endpoint.label))
    for file, named in lines.items():
        text = "".join(f"{name} {key.kind} {key.blob}\n" for name, key in sorted(named.items()))
        try:
            if file.exists() and not file.is_file():
                raise OSError("it is not a file")
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            before = file.read_bytes() if file.exists() else b""
            if not _is_known_hosts(before):
                raise OSError("it holds something other than host keys")
            missing_end = "\n" if before and not before.endswith(b"\n") else ""
            with file.open("a") as pinned:
                pinned.write(missing_end + text)
        except OSError as error:
            message = f"cannot pin keys in {file}: {error.strerror or error}"
            raise Refusal(
                Finding("ssh-config", message, "Name a writable file in ssh.known_hosts.")
            ) from None


def _is_known_hosts(content: bytes) -> bool:
    """Whether it has a host's key, or else nothing but comments. ssh skips a damaged line among good ones."""
    lines = [line for line in map(bytes.strip, content.splitlines()) if line and not line.startswith(b"#")]
    return not lines or any(re.match(rb"(@\S+\s+)?\S+\s+\S+\s+AAAA", line) for line in lines)


def _entries(target: SshHop) -> Iterator[KnownHost]:
    """Look a host up with ssh-keygen, which knows hashed names and patterns, and skips what ssh would."""
    for file in filter(Path.is_file, target.known_hosts):
        search = ["ssh-keygen", "-F", target.key_name, "-f", str(file)]
        for line in subprocess.run(
            search, capture_output=True, text=True, errors="replace"
        ).stdout.splitlines():
            words = line.split() if line.lstrip().startswith("@") else ["", *line.split()]
            if not line.startswith("#") and len(words) >= 4 and _is_base64(words[3]):
                yield KnownHost(file, words[0], words[2], words[3])


def _is_base64(text: str) -> bool:
    try:
        return bool(base64.b64decode(text, validate=True))
    except ValueError:
        return False
