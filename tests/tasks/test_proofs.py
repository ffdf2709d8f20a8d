"""Each task's question, its flags, and what `validate` makes of a task."""

import math
import random

import pytest

from orchestrator.profile.schema.gateway import Gateway
from orchestrator.profile.schema.serving import TASKS
from orchestrator.spec import answers
from tests.tasks.support import add_model

SGLANG = {"name": "sglang", "version": "1.0.1"}
HEALTH = answers.ScoringTask.health
RIGHT = [0.9 if "Paris" in document else 0.1 for document in HEALTH["documents"]]


def as_vectors(scores):
    vectors = [[1, 0], *([score, math.sqrt(1 - score**2)] for score in scores)]
    return "embed", {"data": [{"index": index, "embedding": it} for index, it in enumerate(vectors)][::-1]}


def as_vllm_ranks(scores):
    return "rerank", {"results": [{"index": at, "relevance_score": it} for at, it in enumerate(scores)][::-1]}


def as_sglang_ranks(scores):
    return "rerank", [{"index": index, "score": 20 * score - 20} for index, score in enumerate(scores)][::-1]


def complaint(name, reply):
    task = answers.TASKS[name]
    return task.complaint(task.fields(HEALTH["prompt"], HEALTH["documents"]), reply, HEALTH["expect"])


@pytest.mark.parametrize("reply", [as_vectors, as_vllm_ranks, as_sglang_ranks])
def test_only_the_right_order_passes(reply):
    assert complaint(*reply(RIGHT)) is None
    assert "should score above" in complaint(*reply([0.5] * len(RIGHT)))
    assert "Brush your teeth" in complaint(*reply([*RIGHT[:-1], 0.95]))
    assert "not numbers" in complaint(*reply([*RIGHT[:-1], math.nan]))
    assert "11 came back" in complaint(*reply(RIGHT[:-1]))
    chance = random.Random(0)
    assert sum(not complaint(*reply([chance.random() for _ in RIGHT])) for _ in range(100)) <= 1


def test_vectors_of_zeros_fail():
    assert "empty vector" in complaint(
        "embed", {"data": [{"index": at, "embedding": [0]} for at in range(13)]}
    )


def test_every_task_of_the_schema_has_a_proof_and_a_route():
    assert tuple(answers.TASKS) == TASKS
    assert {f"POST {task.path}" for task in answers.TASKS.values()} <= set(Gateway(hosts=["edge"]).routes)


@pytest.mark.parametrize(
    ("task", "engine", "flags"),
    [
        ("completion", {}, []),
        ("embed", {}, ["--runner pooling"]),
        ("rerank", SGLANG, ["--is-embedding", "--disable-radix-cache", "--chunked-prefill-size=-1"]),
    ],
)
def test_the_lock_decides_the_question_and_the_flags(hub, locked, resolved, findings, task, engine, flags):
    path = locked(model=add_model(hub, task), engine=engine)
    probe, command = resolved(path)
    assert (probe["task"], probe["expect"]) == (task, answers.TASKS[task].health["expect"])
    assert all(flag in command for flag in flags) and ("--runner" in command) == (task == "embed")
    assert "error" not in findings(path).values()


def test_a_profile_asks_in_its_own_language(profile, resolved, refusal):
    health = {"prompt": "法国的首都是哪里", "expect": "巴黎"}
    assert (
        "health.documents"
        in refusal("validate", profile(serving={"task": "embed"}, health=health))["message"]
    )
    documents = ["巴黎是法国的首都", "今天下雨"]
    probe, _ = resolved(profile(serving={"task": "embed"}, health=health | {"documents": documents}))
    assert probe["request"]["input"] == [health["prompt"], *documents]


def test_a_task_that_cannot_be_proven_is_refused_even_if_waived(hub, locked, refusal):
    path = locked(model=add_model(hub, "classify"), waive={"unsupported-task": "we know"})
    assert "is for classification" in refusal("validate", path)["message"]


def test_a_model_with_no_chat_template_cannot_chat(hub, locked, refusal):
    path = locked(model=add_model(hub, "completion"), serving={"task": "chat"})
    assert "chat-template" in refusal("validate", path)["fix"]


def test_a_gateway_that_leaves_out_the_route_is_named(profile, findings):
    gateway = {"hosts": ["edge"], "routes": ["/v1/embeddings"]}
    assert "route-closed" in findings(profile(serving={"task": "rerank"}, gateway=gateway))


def test_sglang_is_refused_where_it_would_give_other_vectors(hub, locked, refusal):
    model = add_model(hub, "embed", {"1_Pooling/config.json": {"pooling_mode_mean_tokens": True}})
    assert "first token" in refusal("validate", locked(model=model, engine=SGLANG))["message"]
