"""Start-up and shutdown: load, meet the other ranks, listen, and stop on SIGTERM."""

import os
import signal
import socket
import sys
import threading
import time
from pathlib import Path

from .options import parse, rendezvous
from .routes import KV_TOKENS, Server, crash_if_told, setting


def vllm():
    serve(parse("vllm", sys.argv[1:]))


def sglang():
    serve(parse("sglang", sys.argv[1:]))


def serve(options):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    sys.stdout.reconfigure(line_buffering=True)
    print(f"INFO Starting to load model {options.model}...")
    if not Path(options.model or "", "config.json").is_file():
        sys.exit(f"ValueError: Invalid repository ID or local directory specified: '{options.model}'.")
    for folder in options.adapters.values():
        if not Path(folder, "adapter_config.json").is_file():
            sys.exit(f"LoRAAdapterNotFoundError: No adapter found for {folder}")
    time.sleep(setting("load_seconds"))
    crash_if_told("crash")
    peers = meet(*rendezvous(options), options.is_head)
    if options.engine == "vllm":
        print(f"INFO GPU KV cache size: {KV_TOKENS:,} tokens")
    else:
        print(f"KV Cache is allocated. #tokens: {KV_TOKENS}\nmax_total_num_tokens={KV_TOKENS}")
    if options.headless:
        signal.pause()
    server = Server(options, peers)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print("INFO:     Application startup complete.")
    try:
        signal.pause()
    finally:
        server.draining = True
        deadline = time.monotonic() + options.shutdown_timeout
        while server.running and not setting("hang") and time.monotonic() < deadline:
            time.sleep(0.05)
        os._exit(0)


def meet(address, nodes, is_head):
    """The head waits for every other node, so a wrong address or a missing rank keeps it from serving."""
    if nodes == 1:
        return []
    if is_head:
        family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        listener = socket.create_server(address, family=family)
        return [listener, *(listener.accept()[0] for _ in range(nodes - 1))]
    while True:
        try:
            return [socket.create_connection(address)]
        except OSError:
            time.sleep(0.1)
