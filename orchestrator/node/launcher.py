"""Runs one rank of a replica that spans nodes, and ends when any rank ends.

Usage: launcher.py GROUP RANK SIZE HEAD_ADDRESS PORT -- COMMAND...

An engine's ranks cannot rejoin one another, so the restart policy has to restart them all. No rank
starts before every launcher has met the head's. This file stands alone: it runs inside the engine's image.
"""

from __future__ import annotations

import os
import select
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

GRACE_SECONDS = 10
GO = b"go\n"


def say(text: str) -> None:
    print(f"m3deploy launcher: {text}", file=sys.stderr, flush=True)


def watched(peer: socket.socket) -> socket.socket:
    """A node that loses power or its link is noticed within a minute."""
    peer.settimeout(None)
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in ((socket.TCP_KEEPIDLE, 10), (socket.TCP_KEEPINTVL, 5), (socket.TCP_KEEPCNT, 8)):
        peer.setsockopt(socket.IPPROTO_TCP, option, value)
    return peer


def gather(group: str, size: int, address: tuple[str, int]) -> list[socket.socket]:
    ranks = {f"{group} {rank}\n".encode(): rank for rank in range(1, size)}
    peers: dict[int, socket.socket] = {}
    with socket.create_server(
        address, family=socket.AF_INET6 if ":" in address[0] else socket.AF_INET
    ) as listener:
        while len(peers) < size - 1:
            readable = select.select([listener, *peers.values()], [], [])[0]
            peers = {rank: peer for rank, peer in peers.items() if peer not in readable}
            if listener in readable:
                with suppress(OSError, KeyError):  # whoever else knocks is ignored
                    peer = listener.accept()[0]
                    peer.settimeout(5)
                    with peer.makefile("rb") as greeting:
                        rank = ranks[greeting.readline(1024)]
                    peers[rank] = watched(peer)
    for peer in peers.values():
        with suppress(OSError):
            peer.sendall(GO)
    return list(peers.values())


def join(group: str, rank: int, address: tuple[str, int]) -> list[socket.socket]:
    while True:
        with suppress(OSError):
            head = watched(socket.create_connection(address, timeout=5))
            head.sendall(f"{group} {rank}\n".encode())
            if head.recv(len(GO), socket.MSG_WAITALL) == GO:
                return [head]
            head.close()
        time.sleep(0.25)


def supervise(command: list[str], peers: list[socket.socket]) -> int:
    engine = subprocess.Popen(command, preexec_fn=os.setpgrp)
    signal.signal(signal.SIGTERM, lambda *_: engine.terminate())
    while engine.poll() is None and not select.select(peers, [], [], 0.2)[0]:
        pass
    status = engine.poll()
    if status is None:
        say("another rank of this replica has ended, so this one stops too")
        engine.terminate()
    for peer in peers:
        peer.close()
    with suppress(subprocess.TimeoutExpired):
        engine.wait(GRACE_SECONDS)
    with suppress(ProcessLookupError):
        os.killpg(engine.pid, signal.SIGKILL)
    if status is None:
        return 1
    return status if status >= 0 else 128 - status


def main(arguments: list[str]) -> int:
    group, rank, size, host, port, _, *command = arguments
    # As process 1 of a container it would otherwise ignore the signal.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    say(f"rank {rank} of {size} waits for the others, at {host} port {port}")
    address = (host, int(port))
    return supervise(
        command, gather(group, int(size), address) if rank == "0" else join(group, int(rank), address)
    )


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
