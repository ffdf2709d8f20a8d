"""The tiers of tests, and the fixtures that all of them share. See docs/testing.md."""

import gc
import signal

import pytest

from tests.field import field_folder


def pytest_addoption(parser):
    parser.addoption(
        "--full", action="store_true", help="also run slow tests, and fail where a tier cannot run"
    )


def pytest_configure():
    # A shell starts a background job with Ctrl-C ignored, and the commands under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    # As the command does. The collector would otherwise walk every collected test again and again.
    gc.freeze()
    gc.set_threshold(50_000)


def pytest_collection_modifyitems(config, items):
    for item in items:
        item.add_marker(pytest.mark.xdist_group(_group(item)))
    items.sort(key=_turn)
    is_full, has_field = config.getoption("--full"), bool(field_folder())

    def is_wanted(item):
        if item.get_closest_marker("slow") and not is_full:
            return False
        return has_field or "field" not in item.fixturenames

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


def _group(item):
    """One worker runs all of a group. A file's tests share their labs, and real engines take much memory."""
    if item.originalname == "test_seeds":
        return f"seeds from {item.callspec.id}"
    if all(map(item.get_closest_marker, ("engine", "lab", "slow"))):
        return "real engines"
    return item.nodeid.partition("::")[0]


def _turn(item):
    """The long groups start first, and the slow blocks of seeds keep every worker busy to the end."""
    if item.originalname == "test_seeds":
        return 2 if item.get_closest_marker("slow") else 0
    return 0 if _group(item) == "real engines" else 1


@pytest.fixture(scope="session")
def unavailable(pytestconfig):
    """`unavailable(reason)` skips the test, or under --full fails it."""
    return pytest.fail if pytestconfig.getoption("--full") else pytest.skip


@pytest.fixture(scope="session")
def field():
    """The folder of real samples. Where there is none, a test that asks for it is deselected."""
    return field_folder()


@pytest.fixture
def cli():
    """`cli("validate", path)` runs the command in this process, and gives click's result."""
    from click.testing import CliRunner

    from orchestrator.cli.main import cli as group

    def invoke(*arguments, **options):
        return CliRunner().invoke(group, list(map(str, arguments)), catch_exceptions=False, **options)

    return invoke


@pytest.fixture(scope="session")
def new_lab(unavailable):
    """The Lab class, where this machine can run one."""
    from tests.lab.lab import Lab, obstacle

    if obstacle():
        unavailable(obstacle())
    return Lab


@pytest.fixture
def lab(new_lab):
    """An empty lab for one test."""
    with new_lab() as lab:
        yield lab


@pytest.fixture(scope="module")
def module_lab(new_lab):
    """An empty lab that the tests of one file share."""
    with new_lab() as lab:
        yield lab


@pytest.fixture
def hub():
    """An empty stand-in hub on loopback, for tests that need no hosts."""
    from tests.lab.hub import Hub

    hub = Hub()
    yield hub
    hub.close()


@pytest.fixture(scope="session")
def caddy(unavailable):
    from tests.lab import gateway

    return gateway.caddy() or unavailable("needs Caddy 2.11.2 or later: run scripts/install-lab")
