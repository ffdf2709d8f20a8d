"""The one login by password, which installs a key."""

import re
import shlex
import subprocess
from collections.abc import Mapping
from pathlib import Path

import paramiko

from orchestrator.findings import Finding, Refusal
from orchestrator.remote.trust import HostKey, changed
from orchestrator.remote.trust_route import SshHop, handshake

PUBLIC_KEY = re.compile(r"(ssh|ecdsa|sk)-\S+ [A-Za-z0-9+/=]+( [^\r\n]*)?")
# One line, so that csh and fish can pass it on. Under SELinux a new file has a label that sshd may not read.
INSTALL = (
    "cd && umask 077 && IFS= read -r key && mkdir -p .ssh && f=.ssh/authorized_keys && touch $f && "
    '{ grep -qxF "$key" $f || { [ -z "$(tail -c 1 $f)" ] || echo; printf "%s\\n" "$key"; } >>$f; } && '
    "{ PATH=$PATH:/usr/sbin restorecon -F .ssh $f 2>/dev/null; true; }"
)


def public_key(target: SshHop) -> str:
    """The first key that ssh would offer this host: from its identity files, or else from the agent."""
    for text in [*map(_public_half, target.identities), _output(["ssh-add", "-L"])]:
        if match := PUBLIC_KEY.match(text):
            return match[0]
    fix = "Make one with `ssh-keygen -t ed25519`, or name one in ssh.key."
    raise Refusal(Finding("ssh-no-key", "there is no key to install", fix, node=target.label))


def accepts_key(target: SshHop, env: Mapping[str, str]) -> bool:
    # The first value of an option wins. A shared connection would prove nothing.
    options = ["BatchMode=yes", "PreferredAuthentications=publickey", "ControlPath=none"]
    argv = [target.argv[0], *(f"-o{option}" for option in options), *target.argv[1:], "true"]
    return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, env=env).returncode == 0


def install_key(
    host_key: HostKey, key: str, password: str, env: Mapping[str, str], timeout_seconds: int
) -> None:
    target = host_key.endpoint

    def refusal(message: str, fix: str, detail: str | None = None) -> Refusal:
        return Refusal(Finding("ssh-key-install", message, fix, node=target.label, detail=detail))

    if host_key.state == "certified":
        raise refusal(
            "only ssh itself can check this host's certificate", "Install the key with ssh-copy-id."
        )
    with handshake(target, env, timeout_seconds, [host_key.kind]) as transport:
        # The password goes only to the host whose key was shown.
        shown = transport.get_remote_server_key().get_base64()
        if shown != host_key.blob:
            raise Refusal(changed(host_key._replace(blob=shown), target.known_hosts[0], host_key.blob))
        try:
            transport.auth_password(target.user, password)
        except paramiko.BadAuthenticationType:
            raise refusal("it takes no passwords", "Have its administrator install your key.") from None
        except paramiko.AuthenticationException:
            raise refusal(f"it refuses the password of {target.user}", "Check it, and ssh.user.") from None
        channel = transport.open_session(timeout=timeout_seconds)
        channel.settimeout(3 * timeout_seconds)
        channel.set_combine_stderr(True)
        channel.exec_command(shlex.join(["sh", "-c", INSTALL]))
        channel.sendall(f"{key}\n".encode())
        channel.shutdown_write()
        said = channel.makefile().read().decode(errors="replace")
        if channel.recv_exit_status():
            raise refusal(
                "cannot write ~/.ssh/authorized_keys", "Mend that folder on the node.", said[-1000:]
            )
    if not accepts_key(target, env):
        fix = (
            "Load the key into your agent if it has a passphrase. On the node, see sshd's log for the reason."
        )
        raise refusal("the key is installed, but ssh cannot log in with it", fix)


def _public_half(identity: Path) -> str:
    public = identity if identity.suffix == ".pub" else identity.with_name(f"{identity.name}.pub")
    if public.is_file():
        return public.read_text(errors="replace")
    return _output(["ssh-keygen", "-y", "-P", "", "-f", str(identity)]) if identity.is_file() else ""


def _output(argv: list[str]) -> str:
    return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True).stdout
