"""A prefiller's and a decoder's part in a request. The decoder really reads from the prefiller's port.

vLLM's prefiller answers first and holds its blocks, and its answer tells the decoder where to read. SGLang's
two get the request at once, with a room to meet in, and its prefiller answers once the decoder has read.
"""

import json
import os
import threading
import time
import urllib.request
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer

LEASE_SECONDS = 30
BY_SOURCE = 'vllm:prompt_tokens_by_source_total{engine="0",source="%s"}'
FAILED = {"vllm": "vllm:nixl_num_failed_transfers_total", "sglang": "sglang:num_transfer_failed_reqs_total"}


class TransferError(Exception):
    def __init__(self, message, status=500):
        super().__init__(message)
        self.status = status


class SideChannel(ThreadingHTTPServer):
    request_queue_size = 128
    server_bind = TCPServer.server_bind


class Transfer:
    def __init__(self, options, counters):
        self.options, self.counters = options, counters
        # By a request's name: when its lease ends, and whether it has been read.
        self.blocks, self.fields = {}, []
        if options.engine == "vllm":
            side = (os.environ[f"VLLM_NIXL_SIDE_CHANNEL_{part}"] for part in ("HOST", "PORT"))
            self.address = next(side), int(next(side))
        else:
            self.address = options.host, options.disaggregation_bootstrap_port
        if self.address[1]:
            threading.Thread(
                target=SideChannel(self.address, self.handler()).serve_forever, daemon=True
            ).start()

    @property
    def held(self):
        return sum(
            time.monotonic() < until and not read.is_set() for until, read in list(self.blocks.values())
        )

    def state(self):
        return {"held": self.held, "transfer_fields": self.fields[-100:]}

    def kind(self):
        return f"{self.options.model} {os.environ.get('STANDIN_CACHE_KIND', '')}"

    def take_part(self, request, tokens):
        """Returns the fields to add to the answer."""
        self.fields.append({key: request[key] for key in request if "transfer" in key or "bootstrap" in key})
        if self.options.role == "prefill":
            time.sleep(float(os.environ.get("STANDIN_PREFILL_SECONDS") or 0))
        return (self.as_vllm if self.options.engine == "vllm" else self.as_sglang)(request, tokens)

    def as_vllm(self, request, tokens):
        asked = (
            {} if os.environ.get("STANDIN_NO_TRANSFER") == "1" else request.get("kv_transfer_params") or {}
        )
        if asked.get("do_remote_prefill"):
            self.read(asked["remote_host"], asked["remote_port"], asked["remote_request_id"])
            self.counters.add({BY_SOURCE % "external_kv_transfer": tokens, BY_SOURCE % "local_compute": 0})
            return {}
        self.counters.add({BY_SOURCE % "local_compute": tokens, BY_SOURCE % "external_kv_transfer": 0})
        if not asked.get("do_remote_decode"):
            return {}
        name, (host, port) = str(uuid.uuid4()), self.address
        self.hold(name)
        offer = {
            "do_remote_prefill": True,
            "remote_host": host,
            "remote_port": port,
            "remote_request_id": name,
        }
        return {"kv_transfer_params": offer}

    def as_sglang(self, request, tokens):
        # For a list of prompts, each is a list.
        asked = [request.get(f"bootstrap_{part}") for part in ("host", "port", "room")]
        host, port, room = (each[0] if isinstance(each, list) else each for each in asked)
        if room is None:
            raise TransferError(
                "Invalid request: Disaggregated request received without bootstrap room id.", 400
            )
        if self.options.role == "decode":
            self.read(host, port, room)
        elif self.hold(str(room)).wait(LEASE_SECONDS):
            self.counters.add({"sglang:kv_transfer_total_mb_sum": tokens / 64})
        else:
            self.fail("Prefill bootstrap failed")
        return {}

    def hold(self, name):
        read = threading.Event()
        self.blocks[name] = time.monotonic() + LEASE_SECONDS, read
        return read

    def read(self, host, port, name):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://{host}:{port}/{name}", timeout=LEASE_SECONDS) as reply:
                theirs = json.load(reply)
        except OSError as error:
            self.fail(f"NIXL transfer failure: {error}")
        if theirs != self.kind():
            self.fail("RuntimeError: NIXL compatibility hash mismatch. Local: 0a1b, Remote: 2c3d.")

    def fail(self, message):
        self.counters.add({FAILED[self.options.engine]: 1})
        raise TransferError(message)

    def handler(self):
        transfer = self

        class Handler(BaseHTTPRequestHandler):
            def log_message(self, *_):
                pass

            def do_GET(self):
                name, deadline = self.path[1:], time.monotonic() + LEASE_SECONDS
                # SGLang's decoder can come first.
                while name not in transfer.blocks and time.monotonic() < deadline:
                    time.sleep(0.005)
                self.send_response(200 if name in transfer.blocks else 404)
                self.end_headers()
                self.wfile.write(json.dumps(transfer.kind()).encode())
                if name in transfer.blocks:
                    transfer.blocks.pop(name)[1].set()

        return Handler
