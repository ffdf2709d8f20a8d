"""A lab: the operator's network namespace with its bridge, and the hosts plugged into it."""

import contextlib
import ctypes
import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import yaml

from tests.lab import images, models, rootfs
from tests.lab.cache import CACHE, built
from tests.lab.host import Host, checked, confined, wait_until
from tests.lab.hub import Hub
from tests.lab.registry import Registry, reference

M3DEPLOY = str(Path(sys.executable).with_name("m3deploy"))
TOOLS = """sshd ssh dockerd docker-registry nft ip tc rsync sudo tini curl unshare nsenter setpriv
    openssl ps""".split()  # noqa: SIM905
CLONE_NEWNET = 0x40000000


def cgroup_root():
    """This process's folder in the version 2 cgroup tree."""
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    own = Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip()
    return next((Path(mount[1], own) for mount in mounts if mount[2] == "cgroup2"), None)


@functools.cache
def obstacle():
    """Why this machine cannot run a lab, or None."""
    if sys.platform != "linux" or os.geteuid() != 0:
        return "the lab needs root on Linux"
    if missing := [tool for tool in TOOLS if not shutil.which(tool, path=rootfs.PATH)]:
        return f"the lab needs {', '.join(missing)}: run scripts/install-lab"
    if subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True).returncode:
        return "the lab needs the right to make namespaces"
    if not (root := cgroup_root()) or not os.access(root, os.W_OK):
        return "the lab needs a writable version 2 cgroup tree"
    return None


class Reply(NamedTuple):
    status: int
    text: str

    def json(self):
        return json.loads(self.text)


def merged(base, changes):
    """Maps merge, None removes, anything else replaces."""
    result = dict(base)
    for key, value in changes.items():
        if value is None:
            result.pop(key, None)
        elif isinstance(value, dict) and isinstance(result.get(key), dict):
            result[key] = merged(result[key], value)
        else:
            result[key] = value
    return result


class Lab:
    """Use as a context manager. Addresses are the same in every lab, since no two share a network."""

    address, address6 = "10.77.0.1", "fd77::1"
    cdn_address = "10.77.0.5"  # a second one of the hub's host
    # None gives OpenSSH's default, which costs each connection about 0.1 s more of CPU.
    key_exchange = "curve25519-sha256"
    addresses = {
        "registry": "10.77.0.2",
        "hub": "10.77.0.3",
        "bastion": "10.77.0.4",
        **{f"gpu-{number:02}": f"10.77.0.{100 + number}" for number in range(1, 100)},
    }

    def __init__(self):
        (CACHE / "runs").mkdir(parents=True, exist_ok=True)
        self.key = rootfs.credentials() / "id_ed25519"
        self.folder = Path(tempfile.mkdtemp(prefix="m3lab-", dir=CACHE / "runs"))
        self.cgroup = cgroup_root() / self.folder.name
        self.cgroup.mkdir()
        keeper = Path(__file__).with_name("keeper.sh")
        self._keeper = subprocess.Popen(
            ["unshare", "--net", "sh", keeper, self.cgroup, self.folder, self.address, self.address6],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"PATH": rootfs.PATH},
            start_new_session=True,
        )
        with self._keeper.stdout as console:
            assert console.readline() == b"ready\n"
        self.hosts = {}
        self.home = self.folder / "home"
        self.shared = self.folder / "shared"  # /mnt/shared on every host
        self.ssh_config, self.known_hosts = self.home / "ssh_config", self.home / "known_hosts"
        self.home.mkdir()
        (self.shared / "wheels").mkdir(parents=True)  # where the hosts' pip looks
        self.shared.chmod(0o1777)
        certificate = str(rootfs.credentials() / "tls.crt")
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not name.upper().endswith("_PROXY") and not name.startswith(("HF_", "SSH_", "XDG_", "DOCKER_"))
        } | {
            "HOME": str(self.home),
            "PATH": f"{Path(sys.executable).parent}:{rootfs.PATH}",
            "LANG": "C.UTF-8",
            "SSL_CERT_FILE": certificate,
            "REQUESTS_CA_BUNDLE": certificate,
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if "hub" in self.__dict__:
            self.hub.close()
        self._keeper.stdin.close()
        self._keeper.wait()
        for host in self.hosts.values():
            host._unshare.wait()

    # Hosts

    def add_hosts(self, count, *, docker=True, systemd=False, preload=True):
        """Boot the next `count` of gpu-01, gpu-02... With `preload`, Docker has the stand-in image.

        `docker="containerd"` is Docker 28 with the containerd image store, which has to pull that image.
        """
        preload = preload and docker != "containerd"
        names = [name for name in self.addresses if name.startswith("gpu-") and name not in self.hosts]
        data = docker_data(images.standin_image()) if docker and preload else None
        if docker and not preload:
            self.registry.push(images.standin_image())
        return self.boot(names[:count], docker=docker, systemd=systemd, docker_data=data)

    def add_host(self, **options):
        return self.add_hosts(1, **options)[0]

    def add_bastion(self, hosts):
        """Boot a bastion, and make it the operator's only way to `hosts`."""
        (bastion,) = self.boot(["bastion"])
        for host in hosts:
            host.hide_behind(bastion)
        return bastion

    def boot(self, names, **options):
        hosts = [Host(self, name, **options) for name in names]
        for host in hosts:
            host.power_on()
            self.hosts[host.name] = host
        for host in hosts:
            host.wait_until_up()
        self.write_ssh_files()
        return hosts

    @functools.cached_property
    def hub(self):
        """The stand-in model hub, which already holds `models.TINY`."""
        (host,) = self.boot(["hub"], sshd=False)
        host.run(["ip", "address", "add", f"{self.cdn_address}/24", "dev", "eth0"])
        with network_of(host.pid):
            hub = Hub(host.address, 80, self.cdn_address)
        hub.host = host
        hub.add(models.TINY, models.tiny_model())
        return hub

    @functools.cached_property
    def registry(self):
        return Registry(self)

    def write_ssh_files(self):
        blocks, keys = [], []
        for host in self.hosts.values():
            jump = f"  ProxyJump ops@{host.bastion}\n" if host.bastion else ""
            blocks.append(f"Host {host}\n  HostName {host.address}\n{jump}")
            key = (host.folder / "upper/etc/ssh/ssh_host_ed25519_key.pub").read_text()
            keys.append(f"{host},{host.address},{host.address6} {key}")
        blocks.append(
            f"Host *\n  IdentityFile {self.key}\n  IdentitiesOnly yes\n"
            f"  UserKnownHostsFile {self.known_hosts}\n"
            + (f"  KexAlgorithms {self.key_exchange}\n" if self.key_exchange else "")
        )
        self.ssh_config.write_text("".join(blocks))
        self.known_hosts.write_text("".join(keys))

    # The operator

    def run(self, command, *, env=None, **options):
        """Run a shell line or an argument list as the operator. The exit status is the caller's to check."""
        options = {"capture_output": True, "text": True, "timeout": 800, "cwd": self.home, **options}
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        return subprocess.run(self._enter(command), env=self.env | (env or {}), **options)

    def popen(self, command, *, env=None, **options):
        """As `run`, without waiting. The process is the command itself, so signals reach it."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = {**pipes, "text": True, "cwd": self.home, **options}
        return subprocess.Popen(self._enter(command), env=self.env | (env or {}), **options)

    def m3deploy(self, *arguments, expect=0, **options):
        """Run the command, and fail the test unless it exits with `expect` (None: with anything)."""
        result = self.run([M3DEPLOY, *arguments], **options)
        output = f"exit status {result.returncode}\n{result.stdout}\n{result.stderr}"
        assert expect in (None, result.returncode), output
        return result

    def start_m3deploy(self, *arguments, **options):
        return self.popen([M3DEPLOY, *arguments], **options)

    def ssh(self, host, command, *, user="root", **options):
        return self.run(["ssh", "-F", self.ssh_config, f"{user}@{host}", command], **options)

    @contextlib.contextmanager
    def operator(self):
        """Make this thread, and what it starts, the operator. Use addresses, not names."""
        with self.network(), mock.patch.dict(os.environ, self.env, clear=True):
            yield

    def network(self, host=None):
        """As `operator`, for this thread's network alone. With `host`, 127.0.0.1 is that host."""
        return network_of(host.pid if host else self._keeper.pid)

    def http(self, url, body=None, *, headers=None, method=None, on=None, timeout=60, context=None):
        """GET, or POST `body` as JSON, from the operator or from the host `on`."""
        data = None if body is None else json.dumps(body).encode()
        headers = {"Content-Type": "application/json", **(headers or {})}
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
        request = urllib.request.Request(url, data, headers, method=method)
        with self.network(on):
            try:
                response = urllib.request.build_opener(*handlers).open(request, timeout=timeout)
            except urllib.error.HTTPError as error:
                response = error
            with response:
                return Reply(response.status, response.read().decode())

    def profile(self, hosts, name="demo", *, runtime="docker", **changes):
        """Write a profile that serves the tiny model on each host with the stand-in engine; return its path.

        Keywords are the profile's top-level keys, and merge as `extends` does.
        """
        if runtime != "process":
            engine = {"image": reference(images.standin_image())}
        else:
            shutil.copy(images.standin_wheel(), self.shared / "wheels")
            engine = {"packages": [images.STANDIN_PIN]}
        document = {
            "name": name,
            "model": {"repo": models.TINY, "revision": self.hub.head(models.TINY), "endpoint": self.hub.url},
            "hardware": {"accelerator": "cpu"},
            "engine": {"name": "vllm", "version": "0.27.1", "runtime": runtime, **engine},
            "serving": {"max_context": 1024, "port": 8000},
            "replicas": len(hosts),
            "storage": {"weights": "/srv/models"},
            "ssh": {"user": "root", "config": str(self.ssh_config), "known_hosts": str(self.known_hosts)},
            "nodes": [str(host) for host in hosts],
        }
        path = self.home / f"{name}.yaml"
        path.write_text(yaml.safe_dump(merged(document, changes), sort_keys=False))
        return path

    def _enter(self, command):
        argv = ["sh", "-c", command] if isinstance(command, str) else command
        (self.cgroup / "operator").mkdir(exist_ok=True)
        return confined(
            self.cgroup / "operator", ["nsenter", f"--net=/proc/{self._keeper.pid}/ns/net", *argv]
        )


@contextlib.contextmanager
def network_of(pid):
    def enter(namespace):  # os.setns came with Python 3.12
        if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), "setns")

    with open("/proc/thread-self/ns/net") as before, open(f"/proc/{pid}/ns/net") as wanted:
        enter(wanted)
        try:
            yield
        finally:
            enter(before)


def docker_data(image):
    """A Docker data root that has pulled `image`."""

    def build(folder):
        with Lab() as lab:
            (host,) = lab.boot(["gpu-01"], docker=True)
            host.run(["docker", "pull", lab.registry.push(image)])
            for part in ("image", "overlay2"):
                checked(lab.run(["cp", "-al", host.folder / "docker" / part, folder]))

    return built("docker-data", image.digest, build)


__all__ = ["M3DEPLOY", "Host", "Lab", "checked", "obstacle", "wait_until"]
