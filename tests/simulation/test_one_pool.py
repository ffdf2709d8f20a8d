"""`--pool` on a cluster where it can succeed, which few drawn series reach."""

import pytest

from tests.simulation.commands import fresh_operator
from tests.simulation.series import HOSTS, Command, Profile

pytestmark = pytest.mark.usefixtures("simulation")


@pytest.mark.parametrize(("size", "gateways"), [(1, HOSTS[:1]), (2, ())])
def test_one_pool_is_rolled_back_and_restarted_while_the_other_runs_on(size, gateways):
    first = Profile("demo", HOSTS[:2], size, gateways, pools=("a", "b"))
    second = first._replace(version=2, second_version=2)
    with fresh_operator() as operator:

        def run(verb, profile, pool=None):
            """The engines that this command has started, by their version."""
            before = set(operator.world.containers())
            operator.take(Command(0, verb, profile, (1,), pool=pool))
            assert operator.runs[-1].exit_code == 0, operator.runs[-1].findings
            started = [it for it in set(operator.world.containers()) - before if it.role == "engine"]
            return [it.spec["env"]["VERSION"] for it in started]

        run("apply", first)
        each_pool = len(run("apply", second)) // 2
        assert each_pool == 2 // size
        assert run("rollback", second, "b") == ["1"] * each_pool
        assert run("restart", second, "a") == ["2"] * each_pool
        assert run("restart", second, "b") == ["1"] * each_pool
        operator.conclude()
