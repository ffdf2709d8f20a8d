import pytest


@pytest.fixture(
    scope="module", params=[False, pytest.param(True, marks=pytest.mark.slow)], ids=["plain", "metered"]
)
def metered(request):
    """What the gateway promises holds with serving.api_key, and with a named key."""
    return request.param
