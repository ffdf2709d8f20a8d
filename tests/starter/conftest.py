import json

import pytest

from tests.lab.models import CONFIG, tiny_model


@pytest.fixture
def publish(hub, tmp_path, monkeypatch):
    """Adds a repository whose listing claims `size` bytes of weights, on the hub that `init` will ask."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    # No image's registry is within reach.
    monkeypatch.setattr("orchestrator.pinning.registry.digest", lambda *_: "sha256:" + "ab" * 32)

    def add(repo, config=CONFIG, size=10**8, files=None, **access):
        documents = {"config.json": config, **(files or {})}
        contents = tiny_model(1, 64) | {name: json.dumps(it).encode() for name, it in documents.items()}
        commit = hub.add(repo, contents, **access)
        listing = hub.commits[repo, commit]["model-00001-of-00001.safetensors"].listing
        listing["size"] = listing["lfs"]["size"] = size

    return add
