"""The least that a node needs of a release, for tests that resolve no profile."""

import json
from pathlib import Path

# As m3deploy 0.1 rendered m3-bf16-h200.
FORMAT_1 = {path.name: path.read_text() for path in (Path(__file__).parent / "format-1").iterdir()}


def release_files(checkpoints, *servers, **deployment):
    """One pool on gpu-01, with a replica of these servers."""
    documents = {
        "deployment.json": {
            "pools": {"main": {"checkpoints": list(checkpoints)}},
            "replicas": [{"name": "gpu-01:0", "pool": "main"}],
            "secrets": {},
            **deployment,
        },
        "host.json": {
            "host": "gpu-01",
            "servers": [{"name": "engine-0", "replica": "gpu-01:0", **server} for server in servers],
        },
    }
    return {name: json.dumps(document) for name, document in documents.items()}
