import json

import pytest

from orchestrator.profile.load import load_profile
from orchestrator.resolve.build import resolve
from tests.pinning.conftest import alone, profile, refusal  # noqa: F401


@pytest.fixture
def locked(cli, profile):  # noqa: F811
    """Writes a profile and its lock."""

    def write(**changes):
        path = profile(**changes)
        result = cli("lock", path)
        assert result.exit_code == 0, result.output
        return path

    return write


@pytest.fixture
def findings(cli):
    """The severity of each finding of `validate`, by its code."""

    def validate(*arguments):
        document = json.loads(cli("validate", *arguments, "--format=json").stdout)
        return {finding["code"]: finding["severity"] for finding in document["findings"]}

    return validate


@pytest.fixture
def resolved():
    """A profile's probe, and its engine's command line."""

    def read(path):
        deployment = resolve(load_profile(str(path)))
        _, engine = next(deployment.servers())
        return deployment.spec["pools"]["main"]["probe"], " ".join(engine["argv"])

    return read
