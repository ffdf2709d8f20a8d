"""The upstreams' files, and fetching Caddy."""

import hashlib
import io
import random
import tarfile

import pytest

from orchestrator.node.gateway.slots import Slots
from orchestrator.node.staging import absent, caddy
from orchestrator.resolve.build import resolve
from orchestrator.spec.findings import Fault
from tests.gateway.rig import loaded, node_of

ROUTES = [{"model_name": "chat", "shares": {"main": None}}]


class Killed(BaseException):
    pass


def upstreams(numbers):
    return {
        f"gpu-{n}:0": {"address": f"fd00::{n}" if n % 2 else f"10.0.0.{n}", "port": 8100} for n in numbers
    }


def test_routes_are_exact_and_a_kill_never_misroutes(tmp_path, monkeypatch):
    chance, writes_left = random.Random(1), [0]

    def write(path, text, mode=0):
        writes_left[0] -= 1
        if not writes_left[0]:
            raise Killed
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)

    monkeypatch.setattr("orchestrator.node.gateway.slots.write_file", write)
    before = {}
    for turn in range(40):
        wanted = upstreams(chance.sample(range(50), chance.randrange(turn + 2)))
        places = {name: Slots(tmp_path).place(name) for name in wanted.keys() & before.keys()}
        writes_left[0] = chance.randrange(1, 12)
        try:
            Slots(tmp_path).fill(wanted, ROUTES, None)
        except Killed:
            found = Slots(tmp_path).upstreams()
            assert all(found[name] == {**before, **wanted}[name] for name in found)
            assert found.keys() >= places.keys()
        writes_left[0] = 0
        Slots(tmp_path).fill(wanted, ROUTES, None)
        assert Slots(tmp_path).upstreams() == wanted
        assert {name: Slots(tmp_path).place(name) for name in places} == places
        before = wanted


def release(version, name="caddy"):
    program, content = f"#!/bin/sh\necho {version}\n".encode(), io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        entry = tarfile.TarInfo(name)
        entry.size = len(program)
        archive.addfile(entry, io.BytesIO(program))
    return content.getvalue()


@pytest.fixture
def node_with(tmp_path):
    def node_with(content, checksum=None):
        for arch in ("amd64", "arm64") if content else ():
            (tmp_path / f"caddy_{arch}.tar.gz").write_bytes(content)
        checksums = ["1" * 64, checksum or hashlib.sha512(content).hexdigest().upper()]
        download = {"url": f"file://{tmp_path}/caddy_{{arch}}.tar.gz", "checksum": checksums}
        return node_of(resolve(loaded(tmp_path, gateway={"download": download})), tmp_path / "state")

    return node_with


def test_caddy_is_unpacked_where_its_servers_expect_it(node_with):
    node = node_with(release("v2.11.2"))
    assert absent.lacks_gateway(node)
    caddy.stage_caddy(node)
    (program,) = (node.root / "bin").iterdir()
    assert not absent.lacks_gateway(node) and program in map(node.path, node.server("gateway")["argv"])


@pytest.mark.parametrize(
    ("content", "checksum", "words"),
    [
        (release("v2.11.2"), "sha256:" + "0" * 64, "does not have a checksum"),
        (release("2.6.2"), None, "too old"),
        (release("v2.11.2", "README"), None, "nor a tar archive that holds caddy"),
        (b"<html>Sign in</html>", None, "nor a tar archive"),
        (b"\x7fELF for another machine", None, "does not run here"),
        (b"", None, "cannot fetch"),
    ],
    ids=["checksum", "old", "archive", "page", "machine", "absent"],
)
def test_a_wrong_download_leaves_nothing(node_with, content, checksum, words):
    node = node_with(content, checksum)
    with pytest.raises(Fault, match=words):
        caddy.stage_caddy(node)
    assert not list(node.root.glob("bin/*"))
