"""model.path, as `preflight` and `stage` judge it."""

import json
import os

import pytest

from orchestrator.node.staging import model_path_check, ops
from orchestrator.node.system.context import Node
from orchestrator.spec.findings import Fault
from orchestrator.spec.staging import is_complete
from tests.lab.models import safetensors, tiny_model
from tests.node.documents import release_files

SHARD = "model-00002-of-00002.safetensors"


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "cache/snapshots/abc"
    folder.mkdir(parents=True)
    for name, content in tiny_model().items():
        (folder / name).write_bytes(content)
    return folder


def node_for(folder, state, *mounts):
    checkpoint = {"role": "model", "folder": str(folder), "managed": False, "include": [], "files": None}
    container = {"image": "e", "mounts": [{"source": str(path), "target": str(path)} for path in mounts]}
    server = {"role": "engine", "container": container if mounts else None, "virtualenv": None}
    node = Node("demo", release_files([checkpoint], server))
    node.root = state
    return node


@pytest.mark.parametrize(
    ("name", "content", "code", "said"),
    [
        (SHARD, tiny_model()[SHARD][:-1], "corrupt-download", "but its header describes"),
        (SHARD, tiny_model()[SHARD] + b"x", "corrupt-download", "but its header describes"),
        (SHARD, b"", "corrupt-download", "no whole safetensors header"),
        (SHARD, b"\x02" + bytes(7) + b"[]", "corrupt-download", "damaged safetensors header"),
        (SHARD, b"version https://git-lfs.github.com/spec/v1\n", "corrupt-download", "Git LFS pointer"),
        (SHARD, safetensors("other", 8, 0), "corrupt-download", "holds none of the tensors"),
        (SHARD, None, "corrupt-download", f"{SHARD} is missing"),
        ("model.safetensors.index.json", b"{", "corrupt-download", "not a safetensors index"),
        ("config.json", None, "model-path", "holds no config.json"),
    ],
    ids=range(9),
)
def test_damage_is_named(folder, tmp_path, name, content, code, said):
    (folder / name).unlink() if content is None else (folder / name).write_bytes(content)
    (finding,) = ops.problems(node_for(folder, tmp_path))
    assert (finding["code"], said in finding["message"]) == (code, True)


def test_an_index_whose_total_size_is_wrong_is_fine(folder, tmp_path):
    index = json.loads((folder / "model.safetensors.index.json").read_text())
    (folder / "model.safetensors.index.json").write_text(json.dumps(index | {"metadata": {"total_size": 1}}))
    assert ops.problems(node_for(folder, tmp_path, folder)) == []


def test_a_cache_entry_named_instead_of_its_snapshot(folder, tmp_path):
    assert ops.problems(node_for(tmp_path / "cache", tmp_path))[0]["fix"] == f"Did you mean {folder}?"


def test_links_must_resolve_in_the_container(folder, tmp_path):
    cache = tmp_path / "cache"
    (cache / "blobs").mkdir()
    (folder / SHARD).rename(cache / "blobs/1")
    (folder / SHARD).symlink_to("../../blobs/1")
    (finding,) = ops.problems(node_for(folder, tmp_path, folder))
    assert "the container cannot see" in finding["message"]
    assert f"{{source: {cache / 'blobs'}}}" in finding["fix"]
    assert ops.problems(node_for(folder, tmp_path, folder, cache / "blobs")) == []
    assert ops.problems(node_for(folder, tmp_path)) == []
    # Mounted by another name, the snapshot's relative links start from that name.
    (tmp_path / "alias").symlink_to(folder)
    (finding,) = ops.problems(node_for(tmp_path / "alias", tmp_path, tmp_path / "alias", cache))
    assert f"model.path to {folder}" in finding["fix"]
    (cache / "blobs/1").unlink()
    assert "which does not exist" in ops.problems(node_for(folder, tmp_path))[0]["message"]


def test_a_check_holds_until_a_file_changes(folder, tmp_path):
    node = node_for(folder, tmp_path / "state")
    assert ops.missing(node)["checks"] == [str(folder)]
    model_path_check.check(node, node.pool["checkpoints"][0], print)
    assert is_complete(ops.missing(node))
    os.truncate(folder / SHARD, 100)
    assert ops.missing(node)["checks"] == [str(folder)]
    with pytest.raises(Fault, match="has changed since"):
        ops.require_whole(node)
