"""A change that restarts nothing is checked like any other."""

import pytest

from tests.rollout.support import behind_gateway, document, error_codes

pytestmark = [pytest.mark.lab, pytest.mark.slow]
# For documentation, and here only on a lab host's own interface.
PUBLIC = "203.0.113.7"


def test_a_route_is_not_moved_to_a_public_address(lab, caddy):
    engines, edge = lab.add_hosts(2)
    front = behind_gateway(lab, [edge], tls="off")
    deployed = lab.profile([engines], **front)
    lab.m3deploy("apply", deployed)
    engines.run(f"ip address add {PUBLIC} dev lo")

    moved = lab.profile([engines], nodes=[{"host": engines.name, "fabric_address": PUBLIC}], **front)
    assert "0 to create, 0 to restart, 0 to remove" in lab.m3deploy("plan", moved).stdout
    assert error_codes(document(lab, "apply", moved, "--yes", expect=1)) == ["public-network"]
    assert document(lab, "status", moved)["healthy"]
