"""The real meter with nothing around it: its upstream answers with the pieces that a request lists."""

import json
import os
import socket
import subprocess
import threading
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingUnixStreamServer

from orchestrator.node.gateway import usage
from orchestrator.node.system.context import Node
from orchestrator.resources import data_folder
from orchestrator.spec.gateway import gateway_folder
from tests.lab.host import wait_until

# In place of a piece: wait for `Meter.go_on`, or hang up.
HOLD, DIE = 0, 1
# A path that gets no answer. Of a large body, only the start is read.
HANG_UP = "/hang-up"


class Replay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_POST(self):
        if self.path == HANG_UP:
            self.rfile.read(min(int(self.headers["Content-Length"]), 2**16))
            self.close_connection = True
            return
        order = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.received += 1
        if order["status"] == HOLD:
            self.server.go_on.wait()
        self.send_response(order["status"] or 200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for piece in order["pieces"]:
            if piece == DIE:
                self.close_connection = True
                return
            if piece == HOLD:
                self.server.go_on.wait()
            else:
                self.wfile.write(b"%x\r\n%b\r\n" % (len(piece.encode()), piece.encode()))
                time.sleep(order["pause"])
        self.wfile.write(b"0\r\n\r\n")


class Upstream(ThreadingUnixStreamServer):
    daemon_threads, request_queue_size, received = True, 128, 0

    def handle_error(self, *_):
        pass


class Meter:
    def __init__(self, root):
        self.node = Node("demo", {})
        self.node.root = root
        self.folder = self.node.path(gateway_folder("demo"))
        self.folder.mkdir(parents=True)
        # A socket's path may be only 107 bytes long.
        self.descriptor = os.open(self.folder, os.O_RDONLY)
        self.upstream = Upstream(f"/proc/self/fd/{self.descriptor}/balancer.sock", Replay)
        self.go_on = self.upstream.go_on = threading.Event()
        threading.Thread(target=self.upstream.serve_forever, args=(0.01,), daemon=True).start()
        self.start()

    def start(self, scrapers="10.0.0.0/8 127.0.0.1"):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        settings = {"METER_BIND": "127.0.0.1", "METER_PORT": str(self.port), "METER_SCRAPERS": scrapers}
        command = ["sh", data_folder("templates") / "meter/haproxy.sh", self.folder]
        self.process = subprocess.Popen(command, env=os.environ | settings, start_new_session=True)
        wait_until(lambda: self.process.poll() is not None or self._is_up(), "HAProxy")
        assert self.process.poll() is None

    def _is_up(self):
        with socket.socket(socket.AF_UNIX) as probe:
            return self._listens() and probe.connect_ex(f"/proc/self/fd/{self.descriptor}/meter.sock") == 0

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self):
        os.killpg(self.process.pid, 9)
        self.process.wait()

    def close(self):
        self.go_on.set()
        if self.process.poll() is None:
            self.kill()
        self.upstream.shutdown()
        self.upstream.server_close()
        os.close(self.descriptor)

    @contextmanager
    def open(self, key, pieces, limits="0 0 0", status=200, pause=0, path="/v1/completions", padding=0):
        with closing(HTTPConnection("meter")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(20)
            connection.sock.connect(f"/proc/self/fd/{self.descriptor}/meter.sock")
            body = json.dumps({"pieces": pieces, "status": status, "pause": pause}) + " " * padding
            headers = {"M3deploy-Key": key, "M3deploy-Limits": limits, "M3deploy-Model": "org/m%203"}
            connection.request("POST", path, body, headers)
            yield connection

    def ask(self, key, pieces, limits="0 0 0", **options):
        with self.open(key, pieces, limits, **options) as connection:
            response = connection.getresponse()
            response.text = response.read().decode()
            return response

    def counts(self, key, last_seconds=None):
        """Those that are not 0."""
        rows = [row for row in usage.read(self.node, last_seconds) if row["key"] == key]
        return {name: count for row in rows for name, count in row["counts"].items() if count}
