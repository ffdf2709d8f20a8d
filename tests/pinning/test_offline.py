"""`lock --offline`, with a folder and an archive on this machine."""

import hashlib
import io
import json
import re
import tarfile

import pytest

from orchestrator.profile.load import load_profile
from orchestrator.resolve.checkpoints import pin_findings, pinned_image, pool_checkpoints, staging
from tests.lab.models import TINY, tiny_model

CONFIG = b'{"architecture": "amd64"}'
IMAGE_ID = f"sha256:{hashlib.sha256(CONFIG).hexdigest()}"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "weights").mkdir()
    for name, content in (tiny_model() | {"README.md": b"Hello"}).items():
        (tmp_path / "weights" / name).write_bytes(content)
    return str(tmp_path / "weights")


def archive(path, tags, mode="w"):
    manifest = json.dumps([{"Config": "config.json", "RepoTags": tags, "Layers": []}]).encode()
    with tarfile.open(path, mode) as tar:
        for name, content in (("config.json", CONFIG), ("manifest.json", manifest)):
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    return str(path)


@pytest.mark.parametrize("key", ["path", "source"])
@pytest.mark.parametrize(("tags", "mode"), [(["engine:latest"], "w"), (None, "w:gz")])
def test_pins_a_folder_by_hash_and_an_archive_by_id(cli, hub, profile, folder, tmp_path, key, tags, mode):
    image = "docker.io/library/engine"
    storage = {"image_archives": archive(tmp_path / "engine.tar", tags, mode)}
    path = profile(model={key: folder}, engine={"image": image}, storage=storage)
    assert cli("lock", path, "--offline").exit_code == 0
    loaded = load_profile(str(path))
    assert set(loaded.lock.weights[0].files) == set(tiny_model())
    assert pinned_image(loaded, image) == IMAGE_ID
    assert staging(loaded)["architectures"] == {IMAGE_ID: "amd64"}
    assert (pin_findings(loaded), hub.requests) == ([], [])


def test_says_what_it_cannot_pin(profile, refusal, folder, tmp_path):
    assert f"{TINY} cannot be pinned" in refusal("lock", profile(), "--offline")["message"]
    assert refusal("lock", profile(model={"source": "/no/such"}), "--offline")["code"] == "model-path"
    storage = {"image_archives": archive(tmp_path / "engine.tar", ["other:2"])}
    path = profile(model={"path": folder}, engine={"image": "engine:1"}, storage=storage)
    assert "the archives hold other:2" in refusal("lock", path, "--offline")["message"]
    (tmp_path / "engine.tar").write_bytes((tmp_path / "engine.tar").read_bytes()[:700])
    assert refusal("lock", path, "--offline")["code"] == "bad-archive"


def test_a_draft_that_cannot_be_pinned_offline_can_spread_from_a_folder(cli, profile, refusal, folder):
    def with_draft(**keys):
        return profile(model={"source": folder}, serving={"speculative": {"draft": "lab/draft", **keys}})

    assert "serving.speculative.source" in refusal("lock", with_draft(), "--offline")["fix"]
    path = with_draft(source=folder)
    assert cli("lock", path, "--offline").exit_code == 0
    loaded = load_profile(str(path))
    draft = pool_checkpoints(loaded, "/srv", None)[1]
    assert (draft["managed"], draft["source"], draft["endpoint"]) == (True, folder, None)
    assert (set(draft["files"]), pin_findings(loaded)) == (set(tiny_model()), [])


def test_does_not_pin_a_truncated_shard(profile, refusal, folder, tmp_path):
    shard = tmp_path / "weights/model-00002-of-00002.safetensors"
    shard.write_bytes(shard.read_bytes()[:-1])
    finding = refusal("lock", profile(model={"path": folder}), "--offline")
    assert (finding["code"], shard.name in finding["message"]) == ("corrupt-download", True)


def test_a_plain_lock_hashes_model_path(cli, profile, refusal, folder, tmp_path):
    path, shard = profile(model={"path": folder}), tmp_path / "weights/model-00002-of-00002.safetensors"
    whole = shard.read_bytes()
    shard.write_bytes(whole[:-1])
    assert refusal("lock", path)["code"] == "corrupt-download"
    shard.write_bytes(whole)
    assert cli("lock", path).exit_code == 0
    (checkpoint,) = pool_checkpoints(load_profile(str(path)), "/srv", None)
    assert checkpoint["files"][shard.name][1] == f"sha256:{hashlib.sha256(whole).hexdigest()}"


def test_a_model_path_out_of_reach_is_said_to_be_unpinned(cli, profile):
    result = cli("lock", profile(model={"path": "/no/such"}))
    assert (result.exit_code, "/no/such is not pinned" in result.stderr) == (0, True)


def test_a_known_commit_needs_no_hub(cli, hub, profile):
    path = profile(model={"revision": hub.head(TINY)})
    assert cli("lock", path, "--offline").exit_code == 0
    assert (pin_findings(load_profile(str(path))), hub.requests) == ([], [])


def flip_bit(path):
    content = bytearray(path.read_bytes())
    content[-2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("key", ["path", "source"])
def test_a_copy_of_the_hubs_weights_must_have_the_hubs_hashes(cli, profile, refusal, folder, tmp_path, key):
    cli("lock", profile())
    listed = load_profile("demo.yaml").lock.weights[0]
    path, shard = profile(model={key: folder}), tmp_path / "weights/model-00002-of-00002.safetensors"
    flip_bit(shard)
    for options in ([], ["--offline", "--update"]):
        finding = refusal("lock", path, *options)
        assert (finding["code"], f"{shard.name} has another hash" in finding["message"]) == (
            "corrupt-download",
            True,
        )
    flip_bit(shard)
    assert cli("lock", path).exit_code == 0
    pin = load_profile(str(path)).lock.weights[0]
    assert (pin.files, pin.copy_of) == (listed.files, f"{TINY}@{listed.commit}")
    assert pin_findings(load_profile(str(path))) == []

    # Damage that comes later is not pinned either, unless it is said to be meant.
    flip_bit(shard)
    assert refusal("lock", path, "--offline", "--update")["code"] == "corrupt-download"
    assert cli("lock", path, "--new-weights").exit_code == 0
    pin = load_profile(str(path)).lock.weights[0]
    assert pin.files[shard.name][1] == f"sha256:{hashlib.sha256(shard.read_bytes()).hexdigest()}"
    assert pin.copy_of is None


def test_a_copy_that_lacks_a_file_is_refused(cli, hub, profile, refusal, folder):
    path = profile()
    hub.add(TINY, tiny_model() | {"chat_template.jinja": b"{{ messages }}"})
    cli("lock", path)
    assert "chat_template.jinja is missing" in refusal("lock", profile(model={"source": folder}))["message"]


def test_a_copy_that_is_not_there_yet_gets_the_hubs_hashes(cli, profile):
    cli("lock", profile())
    listed = load_profile("demo.yaml").lock.weights[0]
    assert cli("lock", profile(model={"source": "/mnt/usb/inside"})).exit_code == 0
    pin = load_profile("demo.yaml").lock.weights[0]
    assert (pin.origin.source, pin.files, pin.config) == ("/mnt/usb/inside", listed.files, listed.config)


@pytest.mark.parametrize("spelling", ['"quickstart"', "quickstart"])
def test_a_second_lock_leaves_the_file_alone(cli, folder, tmp_path, spelling):
    (tmp_path / "mine.yaml").write_text(f"extends: quickstart\nmodel: {{source: {folder}}}\n")
    assert cli("lock", "mine.yaml", "--offline").exit_code == 0
    lock = tmp_path / "mine.lock"
    text, count = re.subn(r"  quickstart:", f"  {spelling}:", lock.read_text(), count=1)
    lock.write_text(text)
    assert json.loads(cli("lock", "mine.yaml", "--format", "json").stdout)["changed"] is False
    assert (count, lock.read_text()) == (1, text)


def test_a_lock_from_outside_keeps_its_hashes_and_takes_an_archive(cli, hub, profile, tmp_path):
    model = {"revision": hub.head(TINY)}
    cli("lock", profile(model=model))
    listed = load_profile("demo.yaml").lock.weights
    path = profile(model=model, storage={"image_archives": archive(tmp_path / "engine.tar", ["engine:1"])})
    for options in (["--offline"], ["--offline", "--update"]):
        assert cli("lock", path, *options).exit_code == 0
        lock = load_profile(str(path)).lock
        assert (lock.weights, lock.images[0].digest) == (listed, IMAGE_ID)


@pytest.mark.lab
@pytest.mark.slow
def test_model_path_is_hashed_on_a_node_and_left_unpinned_while_none_answers(lab):
    host = lab.add_host(docker=False)
    for name, content in tiny_model().items():
        host.write(f"/srv/own/{name}", content)
    path = lab.profile([host], model={"path": "/srv/own"}, ssh={"connect_timeout_seconds": 2})
    lab.m3deploy("lock", path)
    assert set(load_profile(str(path)).lock.weights[0].files) == set(tiny_model())
    path.with_suffix(".lock").unlink()
    host.cut()
    assert "/srv/own is not pinned" in lab.m3deploy("lock", path).stderr
