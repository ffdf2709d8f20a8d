"""The second run of seeds, in a file of their own so that another worker runs them."""

from tests.simulation.test_seeds import AT_ONCE, check_seeds


def test_seeds(simulation):
    check_seeds(AT_ONCE)
