"""Real Caddy, HAProxy and SMG for the lab's hosts, and a steady streaming load to send through it."""

import hashlib
import ipaddress
import json
import os
import re
import shutil
import subprocess
import tarfile
import threading
import uuid
import zipfile
from datetime import UTC, datetime, timedelta
from functools import cache
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from orchestrator.profile.schema.gateway import ROUTER_PACKAGES
from orchestrator.spec.gateway import OLDEST_CADDY, REPLICA_HEADER
from orchestrator.spec.meter import SYSTEM_PATH
from tests.lab import images, real
from tests.lab.cache import built, on_host
from tests.lab.host import wait_until


@cache
def caddy():
    """This machine's Caddy, or None if it has none that is new enough."""
    if not (path := shutil.which("caddy")):
        return None
    version = re.findall(r"\d+", subprocess.check_output([path, "version"], text=True))[:3]
    return Path(path) if tuple(map(int, version)) >= OLDEST_CADDY else None


@cache
def archive():
    """Caddy in a tar file, at the path that it has in its own image."""

    def build(folder):
        with tarfile.open(folder / "caddy.tar", "w", dereference=True) as tar:
            tar.add(caddy(), "usr/bin/caddy")
        (folder / "sha256").write_text(hashlib.sha256((folder / "caddy.tar").read_bytes()).hexdigest())

    return built("caddy", (caddy(), caddy().stat().st_mtime), build) / "caddy.tar"


def image(name="lab/caddy:1"):
    return images.make_image(name, [images.system_layer(), archive()])


def haproxy():
    return shutil.which("haproxy", path=f"{os.environ['PATH']}:{SYSTEM_PATH}")


def meter_image(name="lab/haproxy:1"):
    """This machine's HAProxy. As the official image does, it runs as an account other than root."""

    def build(folder):
        linked = subprocess.check_output(["ldd", haproxy()], text=True)
        with tarfile.open(folder / "haproxy.tar", "w", dereference=True) as tar:
            tar.add(haproxy(), "usr/local/sbin/haproxy")
            for library in re.findall(r"(/\S+) \(0x", linked):
                tar.add(library, "usr/" + library.removeprefix("/usr").lstrip("/"))

    layer = built("haproxy", (haproxy(), os.path.getmtime(haproxy())), build) / "haproxy.tar"
    return images.make_image(name, [images.system_layer(), layer], user="99")


@cache
def router_wheels():
    """A folder with SMG's own wheels, and one with what they hold."""

    def build(folder):
        assert real.pip("download", "--no-deps", "--dest", folder / "wheels", *ROUTER_PACKAGES)
        for wheel in (folder / "wheels").iterdir():
            zipfile.ZipFile(wheel).extractall(folder / "site")
        with tarfile.open(folder / "smg.tar", "w") as tar:
            tar.add(folder / "site", "usr/lib/python3/dist-packages")

    return built("smg", ROUTER_PACKAGES, build) / "wheels"


def router_image(name="lab/smg:1"):
    """As SMG's own image, it has an entrypoint, and runs as an account other than root."""
    layers = [images.system_layer(), router_wheels().with_name("smg.tar")]
    return images.make_image(name, layers, entrypoint=("python3", "-m", "smg.launch_router"), user="65532")


def settings(lab, hosts, runtime="docker", *, roles=False, **changes):
    """A profile's `gateway` section. Its clients use port 8443, or 8080 with tls="off"."""
    if runtime == "docker":
        source = {"image": lab.registry.push(image())}
        source |= {"meter_image": lab.registry.push(meter_image())} if changes.get("keys") else {}
        source |= {"router_image": lab.registry.push(router_image())} if roles else {}
    else:
        for wheel in router_wheels().iterdir() if roles else ():
            shutil.copy(wheel, lab.shared / "wheels")
        checksum = archive().with_name("sha256").read_text()
        source = {"download": {"url": f"file://{on_host(archive())}", "checksum": checksum}}
    return {"hosts": [str(host) for host in hosts], **source, **changes}


class Pair(NamedTuple):
    public: str
    key: str


def certificate(names=("localhost", "127.0.0.1"), days=(-1, 90)):
    """A self-signed certificate and its key in PEM. `days` are its start and end, counted from now."""

    def entry(name):
        try:
            return x509.IPAddress(ipaddress.ip_address(name))
        except ValueError:
            return x509.DNSName(name)

    key, subject = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=localhost")
    start, end = (datetime.now(UTC) + timedelta(count) for count in days)
    builder = x509.CertificateBuilder(
        subject, subject, key.public_key(), x509.random_serial_number(), start, end
    )
    if names:
        builder = builder.add_extension(x509.SubjectAlternativeName(map(entry, names)), critical=False)
    public = builder.sign(key, hashes.SHA256()).public_bytes(Encoding.PEM)
    return Pair(
        public.decode(), key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
    )


class Outcome(NamedTuple):
    replica: str | None
    problem: str | None


class Load:
    """Clients that stream one answer after another on kept connections, and never try again.

    Use as a context manager. `failures` lists each request that was refused, cut or answered wrongly.
    """

    def __init__(self, lab, address, port, key, *, context=None, clients=4, tokens=25, model=None):
        self.lab, self.address, self.port, self.key = lab, address, port, key
        self.context, self.tokens, self.model = context, tokens, model
        self.outcomes, self._done = [], threading.Event()
        self._threads = [threading.Thread(target=self._client, daemon=True) for _ in range(clients)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        self.wait_for_more()
        return self

    def __exit__(self, *_):
        self._done.set()
        for thread in self._threads:
            thread.join()

    @property
    def failures(self):
        return [outcome for outcome in self.outcomes if outcome.problem]

    def wait_for_more(self, count=None):
        """The replicas that answer the next `count` requests."""
        start, count = len(self.outcomes), count or 2 * len(self._threads)
        wait_until(lambda: len(self.outcomes) >= start + count, "requests to finish")
        return {outcome.replica for outcome in self.outcomes[start:]}

    def _client(self):
        with self.lab.network():
            if self.context:
                connection = HTTPSConnection(self.address, self.port, timeout=60, context=self.context)
            else:
                connection = HTTPConnection(self.address, self.port, timeout=60)
            while not self._done.is_set():
                try:
                    self.outcomes.append(self._request(connection))
                except (OSError, HTTPException) as error:
                    self.outcomes.append(Outcome(None, repr(error)))
                    connection.close()
                    self._done.wait(0.1)
            connection.close()

    def _request(self, connection):
        body = {
            "messages": [{"role": "user", "content": "Count."}],
            "max_tokens": self.tokens,
            "stream": True,
            **({"model": self.model} if self.model else {}),
        }
        headers = {"Authorization": f"Bearer {self.key}", "Content-Type": "application/json"}
        headers["X-Session-Id"] = str(uuid.uuid4())
        connection.request("POST", "/v1/chat/completions", json.dumps(body), headers)
        response = connection.getresponse()
        text = response.read().decode()
        numbers = re.findall(r'"content": "(\d+) "', text)
        whole = numbers == [str(n + 1) for n in range(self.tokens)] and text.endswith("data: [DONE]\n\n")
        return Outcome(
            response.getheader(REPLICA_HEADER), None if whole else f"{response.status}: {text[-200:]}"
        )
