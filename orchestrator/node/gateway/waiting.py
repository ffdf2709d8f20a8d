"""Waiting for a gateway, a router or an engine to catch up with a change."""

from __future__ import annotations

import time
from typing import Callable


def wait_for(condition: Callable[[], bool], seconds: float, poll_seconds: float = 0.1) -> bool:
    """Wait until a condition holds. Returns False if it still does not after `seconds`."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(poll_seconds)
    return True
