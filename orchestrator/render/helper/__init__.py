"""The helper: a small program that downloads, proves and drains where no node program runs."""

from typing import Any

from orchestrator.profile.loaded import LoadedProfile
from orchestrator.render.helper.steps import FORMAT
from orchestrator.resolve.network import network
from orchestrator.resolve.pool import Pool
from orchestrator.resources import PACKAGE
from orchestrator.spec.staging import CheckpointSpec

_PROBE_KEYS = ("task", "request", "expect", "adapters", "answer_timeout_seconds")


def source_files() -> dict[str, str]:
    """The helper's files. In a folder NAME on Python's path, they run as `python3 -m NAME`."""
    paths = {
        "__main__.py": "render/helper/steps.py",
        "answers.py": "spec/answers.py",
        "authorities.py": "spec/authorities.py",
        "hub_client.py": "node/staging/hub_client.py",
        "listing.py": "spec/listing.py",
        "metrics.py": "spec/metrics.py",
    }
    return {name: (PACKAGE / path).read_text("utf-8") for name, path in paths.items()}


def settings(loaded: LoadedProfile, pool: Pool, key_file: str | None) -> dict[str, Any]:
    """The helper's settings file. With no `key_file`, it takes any key from KEY_VARIABLE."""
    return {
        "format": FORMAT,
        "checkpoints": downloads(pool),
        "ca": network(loaded)["ca"],
        "port": loaded.profile.serving.port,
        "key_file": key_file,
        "probe": {key: value for key, value in pool.spec["probe"].items() if key in _PROBE_KEYS},
        "busy_gauges": pool.spec["rollout"]["busy_gauges"],
        "drain_seconds": loaded.profile.rollout.drain_seconds,
    }


def downloads(pool: Pool) -> list[CheckpointSpec]:
    """The checkpoints that the helper fetches."""
    return [checkpoint for checkpoint in pool.spec["checkpoints"] if checkpoint["managed"]]
