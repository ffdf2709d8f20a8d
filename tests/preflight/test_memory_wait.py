"""The wait between stop and start, on a node whose stand-in tool changes its answer as time passes."""

import json
from types import SimpleNamespace

import pytest

from orchestrator.node.ops import memory
from orchestrator.node.system.context import Node
from orchestrator.profile.load import load_profile
from orchestrator.resolve.build import resolve
from orchestrator.spec.findings import Fault
from tests.lab import vendors


@pytest.fixture
def awaited(install, monkeypatch, tmp_path):
    """Ask a profile's first node, where device 2 uses `first` MiB, and `then` a moment later."""

    def ask(profile, first, then, *sets, waited=0, tool=None):
        deployment = resolve(load_profile(profile, sets))
        host = next(iter(deployment.hosts.values()))

        def use(mib):
            accelerator = deployment.spec["pools"]["main"]["requirements"]["accelerator"]
            for name, script in vendors.tools(accelerator, each={2: {"used_mib": mib}}).items():
                install(name, tool or script)

        use(first)
        files = {"deployment.json": json.dumps(deployment.spec), "host.json": json.dumps(host)}
        node = Node("d", files, root=tmp_path)
        monkeypatch.setattr(memory, "stored", SimpleNamespace(at=lambda *_: node))
        monkeypatch.setattr(memory, "time", SimpleNamespace(sleep=lambda _: use(then)))
        return memory.awaited(node, {"engine-0": "release"}, waited)

    return ask


@pytest.mark.parametrize(
    "profile", ["m3-bf16-h200", "m3-mxfp4-mi355x", "m3-int8-ascend910b", "deepseek-v32-mlu590"]
)
def test_every_vendors_memory_is_waited_for(awaited, profile):
    assert awaited(profile, 61440, 61440) == "60.0 GiB in use on device 2"


@pytest.mark.parametrize(
    ("first", "then", "waits"), [(0, 0, False), (90_000, 0, False), (90_000, 4000, True), (4000, 4000, False)]
)
def test_a_little_is_waited_for_only_while_it_falls(awaited, first, then, waits):
    assert bool(awaited("m3-bf16-h200", first, then)) == waits


def test_what_does_not_block(awaited):
    assert awaited("m3-int8-ascend910b", 3380, 3380, "serving.memory_fraction=0.99") is None
    assert awaited("m3-bf16-h200", 90_000, 90_000, "waive.gpu-busy=shared") is None
    assert awaited("m3-bf16-h200", 90_000, 90_000, tool=vendors.failing("no driver")) is None
    assert awaited("m3-bf16-h200", "[N/A]", "[N/A]") is None


def test_the_wait_has_a_limit(awaited):
    with pytest.raises(Fault, match="not back after 60 s"):
        awaited("m3-bf16-h200", 90_000, 90_000, "rollout.memory_wait_seconds=60", waited=61)
