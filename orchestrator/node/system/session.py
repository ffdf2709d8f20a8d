"""What an operation may ask of the session that it runs in."""

from __future__ import annotations

from typing import Callable

SILENCE_SECONDS = 30
# Called for each line from the laptop, and as the session ends.
on_heartbeat: list[Callable[[], object]] = []
on_exit: list[Callable[[], object]] = []
