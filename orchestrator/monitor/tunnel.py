"""`tunnel`: a node's endpoint on this machine's loopback, through OpenSSH."""

import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPException
from typing import IO, NamedTuple

from orchestrator.findings import Finding, Refusal
from orchestrator.monitor.listeners import HostListener, serving
from orchestrator.monitor.site import Site
from orchestrator.node.gateway.client import connection
from orchestrator.remote.ssh import SshRoute
from orchestrator.spec.addresses import host_port
from orchestrator.spec.deployment import Address, paired_pools

READY = "m3deploy-tunnel"
OPTIONS = ["-T", "-S", "none", "-o", "ExitOnForwardFailure=yes", "-o", "ServerAliveInterval=10"]


class Tunnel(NamedTuple):
    host: str
    port: int
    ssh: "subprocess.Popen[bytes]"
    log: IO[bytes]

    def wait(self) -> None:
        self.ssh.wait()
        raise self.failure("the connection was lost", "Start the tunnel again.")

    def failure(self, message: str, fix: str) -> Refusal:
        self.log.seek(0)
        detail = self.log.read().decode(errors="replace").strip() or None
        return Refusal(Finding("tunnel-failed", message, fix, node=self.host, detail=detail))


def hold_open(
    site: Site, replica: str | None, port: int | None, announce: Callable[[str, str], None]
) -> None:
    """Open a tunnel, and wait until it is lost. `announce` gets its base URL, and a remark."""
    with site.reading(partial=True) as cluster:
        running, paired = serving(cluster), paired_pools(cluster.deployment.spec)
        to_gateway = running.gateways and not replica and (not site.pool or site.pool in paired)
        found = running.gateways[0] if to_gateway else running.engine(replica)
        address, listener = cluster.addresses[found.host], found.listener
    half = " It is one half of a pair: asked straight, it moves no cache, or refuses."
    caveat = half if listener["pool"] in paired else ""
    if address["local"]:
        url = base_url(found, listener["address"], listener["port"])
        announce(url, f"It runs on this machine, so it needs no tunnel.{caveat}")
        return
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with suppress(KeyboardInterrupt), opened(SshRoute(site.loaded), address, found, port) as tunnel:
        url = base_url(found, "127.0.0.1", tunnel.port)
        announce(url, f"This leads to {listener['replica']}.{caveat} Ctrl-C closes it.")
        tunnel.wait()


def base_url(found: HostListener, address: str, port: int) -> str:
    return f"{'https' if found.listener['secure'] else 'http'}://{host_port(address, port)}/v1"


@contextmanager
def opened(
    route: SshRoute, address: Address, found: HostListener, wanted_port: int | None
) -> Iterator[Tunnel]:
    listener = found.listener
    port = _free_port(wanted_port, listener["port"])
    forward = f"127.0.0.1:{port}:{host_port(listener['address'], listener['port'])}"
    # With a command that reads our pipe, in place of -N, ssh cannot outlive this process.
    argv = [*route.argv(address, *OPTIONS, "-L", forward), f"echo {READY}; exec cat >/dev/null"]
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryFile("a+b") as log,
        subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=log, env=route.env) as ssh,
    ):
        tunnel = Tunnel(found.host, port, ssh, log)
        try:
            if not any(READY.encode() in line for line in ssh.stdout or ()):
                raise tunnel.failure("ssh did not open the tunnel", "Try `ssh HOST` by hand.")
            _try_it(tunnel, listener["secure"])
            yield tunnel
        finally:
            ssh.terminate()


def _free_port(wanted: int | None, usual: int) -> int:
    """The port that was asked for; else the node's own number if that is free here, or any."""
    try:
        with socket.create_server(("127.0.0.1", usual if wanted is None else wanted)) as trial:
            return int(trial.getsockname()[1])
    except OSError as error:
        if wanted is None:
            return _free_port(0, usual)
        message = f"cannot listen on port {wanted} of this machine: {error.strerror}"
        raise Refusal(Finding("tunnel-failed", message, "Give another --port, or none.")) from None


def _try_it(tunnel: Tunnel, secure: bool) -> None:
    try:
        with closing(connection("127.0.0.1", tunnel.port, secure, 30)) as client:
            client.request("GET", "/v1/models")
            status = client.getresponse().status
    except (OSError, HTTPException):
        fix = "Check `m3deploy status`, and that the node's sshd has AllowTcpForwarding on."
        raise tunnel.failure("nothing answers through the tunnel", fix) from None
    if status == 403:
        fix = "Add the gateway's own address (127.0.0.1) to gateway.allow, or give --replica."
        raise tunnel.failure("the gateway refuses the address that the tunnel comes from", fix)
