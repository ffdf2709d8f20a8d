import pytest

from tests.lab.gateway import haproxy
from tests.meter.alone import Meter


def running(folder):
    if haproxy() is None:
        pytest.skip("needs HAProxy: run scripts/install-lab")
    meter = Meter(folder)
    yield meter
    meter.close()


@pytest.fixture(scope="session")
def meter(tmp_path_factory):
    """Tests share it, each with keys of its own."""
    yield from running(tmp_path_factory.mktemp("meter"))


@pytest.fixture
def own_meter(tmp_path):
    yield from running(tmp_path)
