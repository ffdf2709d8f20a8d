"""What is made of Docker's answers, with no daemon."""

import pytest

from orchestrator.node.runtimes.docker import daemon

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
    monkeypatch.setattr(daemon, "CONTAINERD_SOCKET", str(tmp_path / "system.sock"))
    monkeypatch.setattr(daemon, "CONTAINERD_SETTINGS", str(tmp_path / "config.toml"))
    containerd = {"Address": str(tmp_path / socket)}
    info = {"DockerRootDir": "/nvme/docker", "DriverStatus": status, "Containerd": containerd}
    assert daemon.image_root(info) == expected
