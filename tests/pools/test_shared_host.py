"""Preflight on a host that two pools share."""

import copy
import json

import pytest

from orchestrator.node.preflight import ops
from orchestrator.node.preflight.judge import judge
from orchestrator.node.preflight.read import supplies
from orchestrator.node.system.context import Node
from orchestrator.resolve.build import resolve
from orchestrator.spec.deployment import part_of
from tests.preflight.test_judge import SOUND
from tests.profile.texts import load

GIB = 1 << 30


def shared_host(tmp_path, revision):
    """Pools with 3 and 4 GiB of weights, which a CPU holds in RAM."""

    def pool(device, revision, gib):
        model = {"repo": "lab/tiny", "revision": revision * 40, "weights_bytes": gib * GIB}
        engine = {"image": f"engine@sha256:{revision * 64}"}
        return {"nodes": [{"host": "a", "devices": [device]}], "model": model, "engine": engine}

    document = {
        "hardware": {"accelerator": "cpu", "devices_per_node": 2},
        "engine": {"version": "0.27.1"},
        "storage": {"weights": str(tmp_path)},
        "pools": {"x": pool(0, "1", 3), "y": pool(1, revision, 3 if revision == "1" else 4)},
    }
    deployment = resolve(load(json.dumps(document)))
    files = {"deployment.json": deployment.spec, "host.json": deployment.hosts["a"]}
    return Node("prod", {name: json.dumps(it) for name, it in files.items()}, root=tmp_path)


@pytest.mark.parametrize(("revision", "gib", "images"), [("2", 7, 2), ("1", 3, 1)])
def test_the_disk_has_to_hold_what_all_pools_lack_once(tmp_path, monkeypatch, revision, gib, images):
    monkeypatch.setattr("orchestrator.node.runtimes.container.images.Images.inspect", lambda *_: None)
    node = shared_host(tmp_path, revision)
    own = node.in_pool("x")
    docker = {"images": {own.host["servers"][0]["container"]["image"]: {"present": False}}}
    facts = {"supplies": supplies.read(own, node, 5), "docker": docker | {"image_root": str(tmp_path)}}
    ops._finish_disks(facts, node)
    (disk,) = facts["supplies"]["disks"]
    assert (disk["needed_bytes"], disk["unsized"]) == (gib * GIB, images)


@pytest.mark.parametrize(("gib", "found"), [(6, ["error"]), (10, ["warning"]), (11, [])])
def test_ram_has_to_hold_all_pools(tmp_path, gib, found):
    node, facts = shared_host(tmp_path, "2"), copy.deepcopy(SOUND)
    facts["machine"].update(memory_total_mib=gib << 10, memory_available_mib=gib << 10)
    part = part_of(node.deployment, node.host, "x")
    verdict = judge(node.deployment, part, {"a": facts}, None, True, whole=node.host)
    assert [it["severity"] for _, it in verdict.findings if it["code"] == "ram"] == found
