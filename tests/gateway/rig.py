"""A node's gateway, guards and watchers, started from their launch scripts in a lab's own network."""

import json
import os
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPSConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import NamedTuple

import yaml

from orchestrator.node.gateway import client, ops
from orchestrator.node.state import key_table
from orchestrator.node.system.context import Node
from orchestrator.node.system.files import write_file
from orchestrator.profile.load import load_profile
from orchestrator.render.servers import launch_script
from orchestrator.resolve.build import resolve
from orchestrator.spec import layout
from orchestrator.spec.gateway import caddy_path, verdict_folder
from orchestrator.spec.routes import with_duty
from tests.lab import gateway
from tests.lab.host import wait_until
from tests.lab.lab import merged
from tests.lab.standin_engine import routes

KEY, GUARD_KEY = "sk-client-marker-4e7b19d0", "guard-marker"
PROFILE = {
    "name": "demo",
    "model": {"path": "/srv/model"},
    "hardware": {"accelerator": "cpu", "devices_per_node": 2},
    "engine": {"version": "0.27.1", "runtime": "process", "packages": ["vllm==0.27.1"]},
    "serving": {"api_key": {"env": "KEYS"}},
    "replicas": 2,
    "nodes": ["node"],
    "gateway": {"hosts": ["node"], "download": {"url": "file:///caddy", "checksum": "0" * 64}},
}
NAMED = {"serving": {"api_key": None}, "gateway": {"keys": {"tester": {"key": {"env": "KEYS"}}}}}


def loaded(folder, **changes):
    path = folder / "demo.yaml"
    path.write_text(yaml.safe_dump(merged(PROFILE, changes)))
    return load_profile(str(path))


def node_of(deployment, root, host="node"):
    files = {"deployment.json": json.dumps(deployment.spec), "host.json": json.dumps(deployment.hosts[host])}
    node = Node(deployment.name, files)
    node.root = root
    node.folder = node.path(layout.deployment_folder(node.name))
    return node


def children(process):
    return list(
        map(int, subprocess.run(["pgrep", "-P", str(process.pid)], capture_output=True).stdout.split())
    )


class Seen(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes


class Recorder(ThreadingHTTPServer):
    """In an engine's place: answers every route, and keeps what reached it."""

    request_queue_size = 1024
    server_bind = TCPServer.server_bind

    def __init__(self, port, context=None):
        super().__init__(("127.0.0.1", port), Handler)
        if context:
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.seen, self.progressing, self.dying = [], False, False
        # The status for a request's body, and how often the watcher has asked.
        self.status_for, self.questions = lambda body: 200, 0
        # While one is clear, requests wait: before their answer, or after their first token.
        self.answering, self.finishing = threading.Event(), threading.Event()
        self.answering.set()
        self.finishing.set()
        # How many health checks have come. While `passing` is clear, they wait.
        self.checks, self.passing = 0, threading.Event()
        self.passing.set()
        self.left_early = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, request, client_address):
        self.left_early.set()

    def close(self):
        self.answering.set()
        self.finishing.set()
        self.passing.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        server, body = self.server, self.read_body()
        if self.path == "/health":
            server.checks += 1
            server.passing.wait()
        if self.path in ("/health", "/metrics"):
            return self.send(f"vllm:generation_tokens_total {time.time() if server.progressing else 0}\n")
        if self.headers.get("Via"):  # not the watcher's own question
            server.seen.append(Seen(self.command, self.path, dict(self.headers), body))
        else:
            server.questions += 1
        server.answering.wait()
        if server.dying:
            return None
        if b'"stream": true' not in body:
            return self.send("{}", status=server.status_for(body))
        self.send("", "text/event-stream")
        for number in range(json.loads(body)["max_tokens"]):
            self.wfile.write(f'data: {{"content": "{number + 1} "}}\n\n'.encode())
            server.finishing.wait()
            time.sleep(0.002)
        return self.wfile.write(b"data: [DONE]\n\n")

    read_body = routes.Handler.read_body
    do_POST = do_PUT = do_DELETE = do_OPTIONS = do_GET

    def send(self, text, kind="application/json", status=200):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(text.encode())


class Reply(NamedTuple):
    status: int
    text: str
    headers: dict

    @property
    def replica(self):
        return self.headers.get("M3deploy-Replica")


class Rig:
    """Use inside `lab.network()`. The replicas are node:0 and node:1."""

    metered = False

    def __init__(self, lab, folder, secrets=None, metered=False, profile=None, **settings):
        """If `metered`, the clients' keys are not serving.api_key, but have the name `tester`."""
        self.lab, self.folder, self.processes = lab, folder, {}
        self.metered, self.profile = metered, profile or {}
        self.configure(**settings)
        for name, value in {"api-key": KEY, "guard-key": GUARD_KEY, **(secrets or {})}.items():
            self.deliver(name, value)
        program = self.node.path(caddy_path(self.node.deployment["gateway"]["download"]))
        program.parent.mkdir()
        program.symlink_to(gateway.caddy())
        self.engines = {f"node:{number}": Recorder(8000 + number) for number in (0, 1)}
        self.route(*self.engines)
        proxies = [name for name, server in self.servers.items() if server["role"] != "engine"]
        for name in proxies:
            self.start(name)
        self.wait_for(*self.engines)

    def close(self):
        for process in self.processes.values():
            for child in children(process):
                os.kill(child, signal.SIGKILL)
            process.kill()
            process.wait()
        for engine in self.engines.values():
            engine.close()

    def configure(self, **settings):
        named = NAMED if self.metered else {"gateway": {}}
        gateway = {"tls": "off", "port": 8443, **named["gateway"], **settings}
        deployment = resolve(loaded(self.folder, **named | self.profile | {"gateway": gateway}))
        self.node = node_of(deployment, self.folder / "state")
        self.servers = {server["name"]: server for server in self.node.host["servers"]}

    def deliver(self, name, value):
        name = "key-tester" if self.metered and name == "api-key" else name
        write_file(self.node.path(layout.secret_path("demo", name)), value, 0o600)
        key_table.refresh(self.node)

    def start(self, name):
        server, folder = self.servers[name], self.node.path(layout.server_folder("demo", name))
        for file, text in {**server["files"], "start.sh": launch_script("demo", server)}.items():
            write_file(folder / file, text)
        ops.prepare(self.node, server)
        with open(self.folder / f"{name}.log", "a") as log:
            options = {"stdout": log, "stderr": subprocess.STDOUT, "env": {"M3_STATE": str(self.node.root)}}
            self.processes[name] = self.lab.popen(["sh", folder / "start.sh"], **options)
        wait_until(lambda: self.processes[name].poll() is not None or ops.answers(self.node, server), name)
        assert self.processes[name].poll() is None, self.log(name)

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def is_ejected(self, engine):
        return (self.node.path(verdict_folder("demo")) / engine).exists()

    def route(self, *replicas):
        ports = {replica: ops.upstream_port(self.node.host, replica) for replica in replicas}
        places = {name: {"address": "127.0.0.1", "port": port} for name, port in ports.items()}
        ops.route(self.node, {name: with_duty(it, self.node.deployment, name) for name, it in places.items()})

    def wait_for(self, *replicas):
        wait_until(lambda: all(ops.reaches(self.node, name) for name in replicas), f"{replicas} to join")

    def seen(self):
        return [request for engine in self.engines.values() for request in engine.seen]

    def connect(self, port=8443, context=None, address="127.0.0.1"):
        if context:
            return HTTPSConnection(address, port, timeout=20, context=context)
        return HTTPConnection(address, port, timeout=60)

    def ask(self, line="POST /v1/completions", body=b"{}", key=KEY, headers=None, **where):
        method, path = line.split(" ")
        headers = {**({"Authorization": f"Bearer {key}"} if key is not None else {}), **(headers or {})}
        with closing(self.connect(**where)) as connection:
            with suppress(
                BrokenPipeError, ConnectionResetError
            ):  # a refusal can come before the body is sent
                connection.request(method, path, body if method != "GET" else None, headers)
            response = connection.getresponse()
            return Reply(response.status, response.read().decode(), dict(response.headers))

    @contextmanager
    def holding(self, bodies, key=KEY):
        """Send these at once, and keep them unanswered in the engines. Gives the futures of their replies."""

        def early(replies):
            return [reply.result() for reply in replies if reply.done()]

        bodies, before = list(bodies), len(self.seen())
        for engine in self.engines.values():
            engine.answering.clear()
        with ThreadPoolExecutor(len(bodies)) as pool:
            try:
                replies = [pool.submit(self.ask, body=body, key=key) for body in bodies]
                wait_until(lambda: len(self.seen()) == before + len(bodies) or early(replies), "the requests")
                assert not early(replies), early(replies)
                yield replies
            finally:
                for engine in self.engines.values():
                    engine.answering.set()

    @contextmanager
    def half_sent(self, count):
        """Connections whose requests the gateway has begun to read. Each lacks its last byte, `}`."""
        headers = {"Authorization": f"Bearer {KEY}", "Content-Length": "2"}
        with ExitStack() as stack:
            connections = [stack.enter_context(closing(self.connect())) for _ in range(count)]
            for connection in connections:
                connection.request("POST", "/v1/completions", b"{", headers)
            folder = self.node.folder / "gateway"
            wait_until(lambda: client.open_requests(folder)["unix/class-4.sock"] == count, "the requests")
            yield connections

    def stream(self):
        """A response whose first token has come."""
        connection = self.connect()
        body = json.dumps({"stream": True, "max_tokens": 200})
        connection.request("POST", "/v1/completions", body, {"Authorization": f"Bearer {KEY}"})
        response = connection.getresponse()
        assert response.readline() == b'data: {"content": "1 "}\n'
        response.connection = connection
        return response
