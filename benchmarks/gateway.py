"""What the gateway adds to a request with everything on, beside a plain gateway and guard."""

import json
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path

from benchmarks.fleet import new_lab
from benchmarks.harness import Row, benchmark, medians
from tests.gateway.rig import GUARD_KEY, KEY, Handler, Rig, children
from tests.lab.cache import REPOSITORY
from tests.lab.gateway import caddy
from tests.lab.host import wait_until
from tests.lab.lab import Lab

# The last commit whose gateway neither read bodies nor had a meter.
PLAIN_COMMIT = "a92547e"
PLAIN = "a plain gateway and guard"
ENGINE_PORT, PLAIN_GUARD_PORT, PLAIN_PORT, FULL_PORT = 8000, 7100, 7443, 8443
# Streams are short, so that the median one falls between two rounds of health checks.
REQUESTS_PER_RUN, STREAMS_PER_RUN, CHUNKS = 40, 15, 50
LIMITS = {"requests_per_minute": 10**6, "concurrent": 100, "tokens_per_minute": 10**10, "models": ["chat"]}
CHUNK = {
    "id": "chatcmpl-8f1c2a9b7d3e4f60",
    "object": "chat.completion.chunk",
    "created": 1_700_000_000,
    "model": "chat",
    "choices": [{"index": 0, "delta": {"content": " word"}, "logprobs": None, "finish_reason": None}],
    "usage": {"prompt_tokens": 250, "total_tokens": 251, "completion_tokens": 1},
}
PLAIN_CONFIGURATIONS = f"""
import json
from orchestrator.node.gateway import config
settings = dict(client_keys="api-key", tls="off", allow=None, max_request_bytes=64 * 2**20, fallback=None,
                routes=["POST /v1/chat/completions"])
print(json.dumps(dict(
    gateway=config.gateway(settings, slots=16, names=[], certificate_tag="", drain_seconds=1),
    guard=config.guard(replica="node:0", port={PLAIN_GUARD_PORT}, engine_port={ENGINE_PORT},
                       health_path="/health", verdict="engine-0", scrapers=["127.0.0.1"]),
)))
"""


class Engine(Handler):
    """Answers at once. Each chunk waits until the one before has been read, so none travel together."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    was_read = threading.Semaphore(0)

    def do_POST(self) -> None:
        self.read_body()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        event = f"data: {json.dumps(CHUNK, separators=(',', ':'))}\n\n".encode()
        for _ in range(int(self.headers.get("X-Chunks", 0))):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(event), event))
            self.was_read.acquire()
        self.wfile.write(b"0\r\n\r\n")

    def do_GET(self) -> None:
        self.close_connection = True
        super().do_GET()


def conversation(size_bytes: int) -> bytes:
    """A chat request of about this size, in turns of up to 4 KB."""
    turns = max(1, size_bytes // 4000)
    text = 'Some "words", and more.\n' * (size_bytes // turns // 27)
    messages = [{"role": ("user", "assistant")[turn % 2], "content": text} for turn in range(turns)]
    return json.dumps({"messages": messages, "model": "chat", "stream": True}).encode()


def begin(connection: HTTPConnection, body: bytes, chunks: int) -> HTTPResponse:
    headers = {"Authorization": f"Bearer {KEY}", "X-Chunks": str(chunks)}
    connection.request("POST", "/v1/chat/completions", body, headers)
    response = connection.getresponse()
    assert response.status == 200, response.read()
    return response


def read_chunk(response: HTTPResponse) -> None:
    assert response.readline().startswith(b"data: ") and response.readline() == b"\n"


def first_token_ms(connection: HTTPConnection, body: bytes) -> float:
    start = time.perf_counter()
    response = begin(connection, body, 1)
    read_chunk(response)
    taken = time.perf_counter() - start
    Engine.was_read.release()
    response.read()
    return taken * 1000


def cpu_nanoseconds(pids: list[int]) -> int:
    threads = (file for pid in pids for file in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return sum(int(file.read_text().split()[0]) for file in threads)


def chunk_cpu_microseconds(connection: HTTPConnection, pids: list[int]) -> float:
    response = begin(connection, conversation(1000), CHUNKS + 1)
    read_chunk(response)
    before = cpu_nanoseconds(pids)
    for _ in range(CHUNKS):
        Engine.was_read.release()
        read_chunk(response)
    used = cpu_nanoseconds(pids) - before
    Engine.was_read.release()
    response.read()
    return used / CHUNKS / 1000


def idle_cpu_ms(pids: list[int]) -> float:
    before = cpu_nanoseconds(pids)
    time.sleep(1)
    return (cpu_nanoseconds(pids) - before) / 1e6


def start_plain(lab: Lab, folder: Path, stack: ExitStack) -> list[int]:
    """Start a gateway and a guard with the configuration that PLAIN_COMMIT wrote."""
    archive = subprocess.check_output(["git", "archive", PLAIN_COMMIT, "orchestrator"], cwd=REPOSITORY)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    documents = json.loads(subprocess.check_output([sys.executable, "-Sc", PLAIN_CONFIGURATIONS], cwd=folder))
    files = {f"run/upstreams/{slot}": "unix/vacant" for slot in range(16)}
    files |= {"run/upstreams/0": f"127.0.0.1:{PLAIN_GUARD_PORT}", "secrets/api-key": KEY}
    for name, text in (
        files | {f"run/{name}.json": json.dumps(it) for name, it in documents.items()}
    ).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    env = {"M3DEPLOY_GUARD_KEY": GUARD_KEY, "M3DEPLOY_LISTEN": f":{PLAIN_PORT}"}
    pids = []
    for name, port in ("guard", PLAIN_GUARD_PORT), ("gateway", PLAIN_PORT):
        script = f'cd "$0" && exec "$1" run --config {name}.json 2>{name}.log'
        process = stack.enter_context(lab.popen(["sh", "-c", script, folder / "run", caddy()], env=env))
        stack.callback(process.kill)
        wait_until(lambda port=port: f":{port} " in lab.run("ss -Hltn").stdout, name)
        pids.append(process.pid)
    return pids


def start_full(lab: Lab, folder: Path, stack: ExitStack) -> list[int]:
    """Start a gateway with two models, routing by conversation, and a key that has every limit."""
    pools = {
        name: {
            "nodes": [{"host": "node", "devices": [device]}],
            "replicas": 1,
            "serving": {"model_name": name},
        }
        for device, name in enumerate(("chat", "other"))
    }
    keys = {"tester": {"key": {"env": "KEYS"}, **LIMITS}}
    rig = Rig(lab, folder, metered=True, profile={"pools": pools}, keys=keys, routing="conversation")
    stack.callback(rig.close)
    rig.engines["node:0"].RequestHandlerClass = Engine
    return [rig.processes["gateway"].pid, *children(rig.processes["meter"]), rig.processes["guard-0"].pid]


@benchmark(runs=3)
def gateway(runs: int) -> Iterator[Row]:
    """The time that the gateway adds to a first token, and its CPU for each chunk."""
    with ExitStack() as stack:
        lab = stack.enter_context(new_lab())
        stack.enter_context(lab.network())
        full_pids, plain_pids = (
            start(lab, Path(stack.enter_context(tempfile.TemporaryDirectory())), stack)
            for start in (start_full, start_plain)
        )
        direct, plain, full = (
            stack.enter_context(closing(HTTPConnection("127.0.0.1", port, timeout=60)))
            for port in (ENGINE_PORT, PLAIN_PORT, FULL_PORT)
        )
        for kilobytes in (1, 400):
            body = conversation(kilobytes * 1000)
            measures = [partial(first_token_ms, connection, body) for connection in (direct, plain, full)]
            medians(10, *measures)  # to warm up
            alone, before, now = medians(runs * REQUESTS_PER_RUN, *measures)
            work = f"Everything on: added to the first token, {kilobytes} KB"
            yield Row(work, now - alone, PLAIN, before - alone, 3, "ms")
        before, now = medians(
            runs * STREAMS_PER_RUN,
            partial(chunk_cpu_microseconds, plain, plain_pids),
            partial(chunk_cpu_microseconds, full, full_pids),
        )
        yield Row("Everything on: CPU for each chunk", now, PLAIN, before, 3, "µs")
        before, now = medians(runs, partial(idle_cpu_ms, plain_pids), partial(idle_cpu_ms, full_pids))
        yield Row("Everything on: CPU in an idle second", now, PLAIN, before, unit="ms")
