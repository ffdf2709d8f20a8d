"""`lock` against the real hub and a real registry."""

import json

import pytest

from orchestrator.node.staging.hashing import matches
from orchestrator.profile.load import load_profile
from tests.lab import images, real


@pytest.fixture
def alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
def test_the_quickstart_model_on_the_real_hub(cli, tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text("extends: quickstart\n")
    result = cli("lock", path)
    assert result.exit_code == 0, result.output
    pin = load_profile(str(path)).lock.weights[0]
    assert pin.commit == load_profile("quickstart").profile.model.revision
    assert [name for name in pin.files if name.endswith((".safetensors", ".onnx", ".bin"))] == [
        "model.safetensors"
    ]
    assert pin.config["num_hidden_layers"] == 30
    for name in ("model.safetensors", "config.json", "tokenizer.json"):
        assert matches(real.model_folder() / name, *pin.files[name])


@pytest.mark.lab
def test_a_real_registry_with_and_without_a_password(lab):
    image, registry = images.standin_image(), lab.registry
    registry.push(image)

    def lock(reference, expect, env=None, **changes):
        path = lab.profile(["gpu-01"], engine={"image": reference}, **changes)
        result = lab.m3deploy("lock", path, "--update", "--format", "json", expect=expect, env=env)
        assert registry.password not in result.stdout + result.stderr
        if expect:
            return json.loads(result.stdout)["findings"][0]["code"]
        return load_profile(str(path)).lock.images[0].digest

    guarded = f"{registry.guarded}/{image.name}"
    assert lock(f"{registry.open}/{image.name}", 0) == image.digest
    assert lock(f"{registry.open}/lab/engine:none", 1) == "image-not-found"
    assert lock(guarded, 1) == "registry-auth"
    login = {"registry_login": {"user": registry.user, "password": {"env": "PASSWORD"}}}
    assert lock(guarded, 1, {"PASSWORD": "wrong"}, storage=login) == "registry-auth"
    assert lock(guarded, 0, {"PASSWORD": registry.password}, storage=login) == image.digest
    (lab.home / ".docker").mkdir()
    (lab.home / ".docker/config.json").write_text(registry.docker_config())
    assert lock(guarded, 0) == image.digest
