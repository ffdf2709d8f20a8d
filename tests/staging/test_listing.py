import pytest

from orchestrator.spec.listing import flaw, needed

HASH = "sha256:" + "0" * 64


@pytest.mark.parametrize(
    ("kept", "left_out"),
    [
        (
            "LICENSE.md a.model a.py config.json model-1.safetensors model.safetensors.index.json",
            "README.md .gitattributes a/a.png pytorch_model.bin pytorch_model.bin.index.json a.gguf "
            "original/a.json onnx/a.json consolidated.safetensors consolidated.safetensors.index.json",
        ),
        ("config.json pytorch_model.bin pytorch_model.bin.index.json", "tf_model.h5 flax_model.msgpack"),
        ("consolidated.safetensors params.json", "consolidated.00.pth"),
        ("optional/quarot.safetensors quant_model_description.json quant_model_weights-1.safetensors", ""),
    ],
)
def test_one_copy_of_the_weights_is_needed(kept, left_out):
    assert needed([*kept.split(), *left_out.split()]) == kept.split()


def test_include_brings_a_file_back():
    assert needed(["model.safetensors", "d2t.pt", "x.bin"], ["*.pt"]) == ["d2t.pt", "model.safetensors"]


@pytest.mark.parametrize(
    "name",
    ["", ".", "..", "../a", "a/..", "/a", "a/", "a//b", "a\\b", "a\0", "\ud800", "é" * 128, ".m3deploy.json"],
)
def test_a_name_that_is_not_a_file_under_the_folder(name):
    assert "not a usable file name" in flaw({name: (1, HASH)})


@pytest.mark.parametrize("entry", [(-1, HASH), ("1", HASH), (1, "sha256:../x"), (1, None), (1, HASH + "\n")])
def test_a_size_or_hash_that_is_none(entry):
    assert "no valid size and hash" in flaw({"a": entry})
