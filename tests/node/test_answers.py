"""One definition of a correct answer, whoever asks."""

import json
import sys

import pytest

from orchestrator.node.ops import verify
from orchestrator.node.ops.chat import CheckFailure
from orchestrator.node.servers.engine import EngineClient
from orchestrator.node.system.web import Reply
from orchestrator.render.helper import steps
from orchestrator.spec import answers
from orchestrator.spec.findings import Fault

RIGHT = [
    ("The capital is Paris.", "Paris"),
    ("PARIS", "paris"),
    ("<think>Lyon?</think>Paris", "Paris"),
    ("Lyon?</mm:think>\nParis's the one", "Paris"),
    ("**Paris**", "Paris"),
    ("_Paris_", "Paris"),
    ("**New**\nYork", "New York"),
    ("法国的首都是巴黎市。", "巴黎"),
    ("首都是Paris。", "Paris"),
    ("수도는 파리입니다", "파리"),
    ("เมืองหลวงคือปารีสครับ", "ปารีส"),
    ("答案是\uff13\uff19\uff11。", "391"),
    ("Bogota\u0301", "Bogotá"),
    ("2*3=6", "2*3"),
]
WRONG = [
    ("A comparison is hard.", "Paris"),
    ("A parish.", "Paris"),
    ("<think>Maybe Paris?</think>It is Lyon.", "Paris"),
    ("Maybe Paris?</mm:think>It is Lyon.", "Paris"),
    ("<think>Maybe Paris", "Paris"),
    ("rendered", "red"),
    ("13910", "391"),
    ("Парижанин", "Париж"),
    ("23", "2*3"),
    (None, "Paris"),
]


def in_apply_status_and_site_yml(reply, expected, _):
    client = object.__new__(EngineClient)
    client.probe, client.request = (
        {"request": {}, "expect": expected},
        lambda *_: Reply(200, json.dumps(reply)),
    )
    client.pool = {}
    client.check_answer(1)


def in_verify(reply, expected, _):
    chat = type("Chat", (), {"complete": lambda *_: reply})()
    verify.CHECKS["chat"](chat, {"probe": {"request": {}, "expect": expected}})


def in_a_pod(reply, expected, monkeypatch):
    monkeypatch.setitem(sys.modules, f"{steps.__package__}.answers", answers)
    monkeypatch.setattr(steps, "_ask", lambda *_: json.dumps(reply))
    steps.prove({"probe": {"request": {}, "expect": expected, "answer_timeout_seconds": 1}})


@pytest.mark.parametrize("judge", [in_apply_status_and_site_yml, in_verify, in_a_pod])
def test_all_judge_alike(judge, monkeypatch):
    def passes(content, expected):
        try:
            judge({"choices": [{"message": {"content": content}}]}, expected, monkeypatch)
        except (Fault, CheckFailure, SystemExit):
            return False
        return True

    assert [case for case in RIGHT + WRONG if passes(*case)] == RIGHT
