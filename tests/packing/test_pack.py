"""`pack` on a laptop, and what `stage --from` makes of the folder before it visits a node."""

import json
import platform
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from orchestrator import __version__
from orchestrator.findings import Refusal
from orchestrator.node.staging import inbox
from orchestrator.packing import wheels
from orchestrator.packing.layout import INDEX, blob_path
from orchestrator.packing.reading import Pack
from orchestrator.profile.load import load_profile
from orchestrator.spec.findings import Fault
from tests.lab import models
from tests.lab.hub import Hub
from tests.lab.proxy import Proxy, private_authority

SHARD = "model-00002-of-00002.safetensors"
OUT = Path("usb")


@pytest.fixture
def pack(cli):
    def run(path, *options, expect=0):
        result = cli("pack", path, "--out", OUT, "--no-wheels", *options, "--format", "json")
        assert result.exit_code == expect, result.output
        answer = json.loads(result.stdout)
        return answer["findings"][-1] if expect else answer

    return run


@pytest.fixture
def no_weights(locked):
    """A profile whose pack holds only its image, which is quicker."""
    return lambda **changes: locked(model={"path": "/models/tiny"}, **changes)


def held(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def flip_bit(path):
    content = bytearray(path.read_bytes())
    content[-1] ^= 1
    path.chmod(0o644)
    path.write_bytes(content)


def test_it_resumes_within_files_and_repairs_only_what_is_damaged(locked, pack, hub, registry):
    path, layer = locked(), registry.layers["arm64"]
    weights = OUT / "weights/lab--tiny" / hub.head(models.TINY)
    OUT.mkdir()
    (OUT / "notes.txt").write_text("mine")
    registry.die_after[layer["digest"]] = 2 << 20
    assert [it["kind"] for it in pack(path)["contents"]] == ["model", "image", "image"]
    assert held(weights) == models.tiny_model()
    assert registry.sent[layer["digest"]] == layer["size"]
    blobs = {f"sha256:{name}": content for name, content in held(OUT / "blobs/sha256").items()}
    # The index, and a manifest, a config and a layer for two of the three processors.
    assert len(blobs) == 7 and blobs.items() < registry.blobs.items()
    assert registry.layers["s390x"]["digest"] not in blobs
    whole = held(OUT)

    flip_bit(weights / SHARD)
    assert pack(path)["written_bytes"] == len(models.tiny_model()[SHARD])
    assert held(OUT) == whole and whole["notes.txt"] == b"mine"


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["huggingface", "modelscope"])
def test_it_goes_through_the_profiles_proxy_and_trusts_its_authority(
    locked, pack, tmp_path, monkeypatch, kind
):
    with closing(Hub("127.0.0.2")) as hub, Proxy([hub.name, hub.cdn.name]) as proxy:
        hub.add(models.TINY, models.tiny_model(), ref="master")
        hub.use_tls(private_authority(tmp_path, "127.0.0.2"))
        monkeypatch.setenv("WAY_OUT", proxy.url)
        path = locked(
            model={"hub": kind, "endpoint": hub.url, "revision": "master"},
            network={"proxy": {"env": "WAY_OUT"}, "ca": "ca.pem"},
        )
        proxy.asked.clear()
        pack(path)
    (weights,) = OUT.glob("weights/*/*")
    assert held(weights) == models.tiny_model()
    assert hub.name in proxy.asked


def test_a_blob_that_keeps_arriving_damaged_is_not_packed(no_weights, pack, registry):
    layer = registry.layers["amd64"]
    registry.blobs[layer["digest"]] = bytes(layer["size"])
    assert pack(no_weights(), expect=1)["code"] == "corrupt-download"
    assert not (OUT / blob_path(layer["digest"])).exists()


@pytest.mark.parametrize("is_index", [True, False])
def test_a_strangers_file_is_never_overwritten(no_weights, pack, registry, is_index):
    name = INDEX if is_index else blob_path(registry.index["digest"])
    (OUT / name).parent.mkdir(parents=True)
    (OUT / name).write_text("{}")
    assert name in pack(no_weights(), expect=1)["message"]
    assert held(OUT) == {name: b"{}"}


def test_room_is_checked_first(no_weights, pack, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=5_000_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert "has 5.0 MB free, and 6.0 MB are still to come" in pack(no_weights(), expect=1)["message"]
    assert held(OUT) == {}


def test_what_cannot_be_packed_is_refused_or_named(locked, no_weights, pack, registry):
    process = {"runtime": "process", "image": None, "packages": ["vllm==0.27.1"]}
    assert pack(no_weights(engine=process), expect=1)["code"] == "cannot-pack"
    amd64 = no_weights(engine={"image": registry.reference(registry.builds["amd64"])})
    assert pack(amd64, "--arch", "arm64", expect=1)["code"] == "cpu-architecture"
    assert pack(amd64)["left_out"] == ["/models/tiny"]
    Path("demo.lock").unlink()
    path = locked()
    Path("demo.lock").unlink()
    assert pack(path, expect=1)["code"] == "unpinned-revision"


def test_an_image_is_followed_from_its_pinned_digest(no_weights, pack, registry):
    path, image = no_weights(), registry.reference(registry.index)
    pack(path, "--arch", "arm64")

    def refusal(reference=image, architecture="arm64"):
        with pytest.raises(Refusal) as raised:
            Pack(OUT, load_profile(str(path), (), ())).image(reference, architecture)
        return raised.value.findings[0]

    assert refusal(architecture="amd64").code == "cpu-architecture"
    assert "was not packed with" in refusal(registry.reference(registry.builds["s390x"])).message
    layer, manifest = registry.layers["arm64"]["digest"], registry.builds["arm64"]["digest"]
    (OUT / blob_path(layer)).unlink()
    assert refusal().message == f"usb/{blob_path(layer)} is missing"
    for digest in (
        json.loads(registry.blobs[manifest])["config"]["digest"],
        manifest,
        registry.index["digest"],
    ):
        flip_bit(OUT / blob_path(digest))
        assert refusal().message == f"usb/{blob_path(digest)} does not have the pinned hash"
    (OUT / INDEX).write_text('{"format": 2}')
    assert refusal().code == pack(path, expect=1)["code"] == "format-version"


def test_dependencies_are_chosen_for_the_python_inside():
    ansible = [
        next(pin for pin in wheels.pins(python, "aarch64") if "ansible-core" in pin)
        for python in ("3.11", "3.13")
    ]
    assert ansible[0] != ansible[1]
    assert not any("pywin32" in pin for pin in wheels.pins("3.11", "x86_64"))


@pytest.mark.slow
def test_the_wheels_install_with_no_index(no_weights, cli, tmp_path):
    """Asks this machine's package index, for both processors."""
    path = no_weights()
    result = cli("pack", path, "--out", OUT)
    assert result.exit_code == 0, result.output
    names = " ".join(path.name for path in (OUT / "wheels").glob("pydantic_core-*"))
    assert "aarch64" in names and "x86_64" in names and platform.machine() in names

    def run(*command):
        return subprocess.check_output(
            command, text=True, env={"PIP_CONFIG_FILE": "/dev/null", "PATH": "/usr/bin"}
        )

    run(sys.executable, "-m", "venv", "inside")
    run("inside/bin/pip", "install", "--no-compile", "--no-index", "--find-links", "usb/wheels", "m3deploy")
    assert __version__ in run("inside/bin/m3deploy", "--version")
    run("inside/bin/m3deploy", "render", "m3-bf16-h200", "--node", "gpu-01", "--out", "bundle")
    assert cli("render", "m3-bf16-h200", "--node", "gpu-01", "--out", "bundle", "--check").exit_code == 0

    # What a pack installed can pack itself again.
    Path("again").mkdir()
    run(
        "inside/bin/python", "-c", "from orchestrator.packing.wheels import *; write_own_wheel(Path('again'))"
    )
    ((name, content),) = held(Path("again")).items()
    assert content == (OUT / "wheels" / name).read_bytes()


def test_files_for_one_disk_need_room_together(tmp_path):
    most = shutil.disk_usage(tmp_path).free * 2 // 3
    inbox.require_room(None, {f"{tmp_path}/inbox/layer": most})
    with pytest.raises(Fault, match="still to come from the pack"):
        inbox.require_room(None, {f"{tmp_path}/inbox/layer": most, f"{tmp_path}/weights/shard": most})


def test_each_pools_weights_and_builds_are_packed_once(locked, pack, hub, registry):
    hub.add("lab/second", models.tiny_model(seed=1))
    second = {"model": {"repo": "lab/second", "revision": "main"}}
    second["engine"] = {"image": registry.reference(registry.builds["amd64"])}
    packed = pack(locked(pools={"a": {}, "b": second, "c": {}}), "--arch=amd64")
    assert sorted(it["kind"] for it in packed["contents"]) == ["image", "image", "model", "model"]
    assert held(OUT / "weights/lab--tiny" / hub.head(models.TINY)) == models.tiny_model()
    assert held(OUT / "weights/lab--second" / hub.head("lab/second")) == models.tiny_model(seed=1)
    assert registry.sent[registry.layers["amd64"]["digest"]] == registry.layers["amd64"]["size"]
