"""How the drain of a pod or a job reads an engine's gauges."""

from types import SimpleNamespace

from orchestrator.render.helper import steps
from orchestrator.spec import metrics


def test_a_busy_engine_is_waited_for_and_one_that_asks_for_the_key_gets_it(monkeypatch):
    replies = [PermissionError(), TimeoutError(), "running 1", "running 0"]
    asked = []

    def ask(*_, with_key):
        asked.append(with_key)
        if isinstance(reply := replies[len(asked) - 1], Exception):
            raise reply
        return reply

    monkeypatch.setattr(steps, "_ask", ask)
    monkeypatch.setattr(steps, "_module", lambda _: metrics)
    monkeypatch.setattr(steps, "time", SimpleNamespace(sleep=lambda _: None, monotonic=lambda: 0))
    steps.drain({"drain_seconds": 1, "busy_gauges": ["running"]}, "0")
    assert asked == [False, True, True, True]
