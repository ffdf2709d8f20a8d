"""A bundle that runs alone holds its images to the rule that `apply` has."""

from types import SimpleNamespace

import pytest

from orchestrator.node.staging import ops
from orchestrator.resolve.build import resolve
from orchestrator.spec.findings import Fault
from tests.profile.texts import PARENT, load


def node(*sets):
    return SimpleNamespace(host=resolve(load(PARENT + "nodes: [a]", sets)).hosts["a"])


@pytest.mark.parametrize(
    ("sets", "image"),
    [(["engine.image=ours/vllm:latest"], "ours/vllm:latest"), (["gateway.hosts=a"], "caddy:")],
)
def test_a_tag_stops_the_staging(sets, image):
    with pytest.raises(Fault, match=f"nothing pins {image}"):
        ops.begin(node(*sets), offers={}, password="p")


def test_a_digest_or_an_id_does_not():
    for image in ("ours/vllm:1@sha256:" + "0" * 64, "sha256:" + "0" * 64):
        assert not ops.begin(node(f"engine.image={image}"), offers={}, password="p")["started"]
