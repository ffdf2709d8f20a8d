"""What differs between Docker's releases, with no daemon."""

import json
import resource
import subprocess
from http.server import BaseHTTPRequestHandler
from socketserver import UnixStreamServer
from threading import Thread

import pytest

from orchestrator.node.runtimes.container import docker, docker_socket
from orchestrator.profile.load import load_profile
from orchestrator.render.servers import launch_script
from orchestrator.resolve.build import resolve

CONTAINERD_STORE = [["driver-type", "io.containerd.snapshotter.v1"]]


@pytest.mark.parametrize(
    ("status", "socket", "settings", "expected"),
    [
        ([["Backing Filesystem", "xfs"]], "system.sock", "", "/nvme/docker"),
        (CONTAINERD_STORE, "own.sock", "", "/nvme/docker/containerd"),
        (CONTAINERD_STORE, "system.sock", '#root = "/no"\n[plugins.x]\nroot = "/no"', "/var/lib/containerd"),
        (CONTAINERD_STORE, "system.sock", "version = 2\nroot = '/big'\n", "/big"),
    ],
)
def test_where_images_lie(monkeypatch, tmp_path, status, socket, settings, expected):
    (tmp_path / socket).touch()
    (tmp_path / "config.toml").write_text(settings)
    monkeypatch.setattr(docker, "CONTAINERD_SOCKET", str(tmp_path / "system.sock"))
    monkeypatch.setattr(docker, "CONTAINERD_SETTINGS", str(tmp_path / "config.toml"))
    containerd = {"Address": str(tmp_path / socket)}
    info = {"DockerRootDir": "/nvme/docker", "DriverStatus": status, "Containerd": containerd}
    assert docker.image_root(info) == expected


def test_a_server_gets_all_the_open_files_that_its_container_may_have():
    (host,) = resolve(load_profile("quickstart-docker")).hosts.values()
    script = launch_script("demo", host["servers"][0] | {"argv": ["sh", "-c", "ulimit -n"]})
    limit = subprocess.check_output(["sh", "-c", f"ulimit -S -n 64\n{script}"])
    assert int(limit) == resource.getrlimit(resource.RLIMIT_NOFILE)[1]


def test_the_socket_is_believed_only_when_each_answer_is_clear(tmp_path, monkeypatch):
    class Daemon(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response_only(int(self.path.split("/")[2]))
            self.end_headers()
            self.wfile.write(json.dumps({"path": self.path}).encode())

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(docker_socket, "endpoint", lambda _: "unix://own.sock")
    assert docker_socket.inspect("container", ["200"]) == []
    with UnixStreamServer("own.sock", Daemon) as daemon:
        Thread(target=daemon.serve_forever, args=[0.01], daemon=True).start()
        assert docker_socket.inspect("container", ["404", "200"]) == [{"path": "/containers/200/json"}]
        # A container that Docker fails to describe must not look removed.
        assert docker_socket.inspect("container", ["500", "200"]) == []
        daemon.shutdown()
