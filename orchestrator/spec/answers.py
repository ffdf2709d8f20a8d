"""The question that proves a server of each task, and what it means to have answered correctly.

This file is copied to pods, so it imports no other.
"""

from __future__ import annotations

import math
import re
import unicodedata
from abc import ABC, abstractmethod
from typing import Any, Dict, Mapping, Sequence

Body = Dict[str, Any]
# What reading a reply raises if it does not have the form of its route.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError)

THINKING_ENDS = re.compile(r"</(?:\w+:)?think>")
_THINKING_BEGINS = re.compile(r"<(?:\w+:)?think>")
# Digits, and the letters and accents of Latin, Greek and Cyrillic. In other scripts a word may have no space
# around it, as in Chinese and Thai, or bear a particle, as in Korean and Arabic.
_PART_OF_A_WORD = "[0-9a-z\u00df-\u00f6\u00f8-\u02af\u0300-\u052f\u1e00-\u1fbc]"
_EMPHASIS = re.compile(r"[*_`]")


class ServingTask(ABC):
    """How a model of one task is asked, and how its reply is judged."""

    path: str
    generates: bool
    # What `verify` can check. The first is the known answer.
    checks: tuple[str, ...]
    # The path and the body of the least work that runs the model, for the hang watcher.
    smallest_request: tuple[str, Body]
    # The values of `health` that this task takes where the profile sets none.
    health: Mapping[str, Any]

    @abstractmethod
    def fields(self, prompt: str, documents: Sequence[str] = ()) -> Body:
        """The part of a request that holds the question."""

    @abstractmethod
    def texts(self, request: Body) -> list[str]:
        """A request's prompt, then its documents."""

    @abstractmethod
    def complaint(self, request: Body, reply: Any, expected: str) -> str | None:
        """What is wrong with a reply, or None. Raises one of MALFORMED for a reply of another form."""

    @abstractmethod
    def summary(self, request: Body, reply: Any) -> str:
        """A correct reply in a few words."""

    def ran_out_thinking(self, reply: Any) -> bool:
        return False


class GeneratingTask(ServingTask):
    """The answer is correct if it holds the expected text."""

    generates = True
    smallest_request = ("/v1/completions", {"prompt": "1", "max_tokens": 1})

    @abstractmethod
    def text(self, choice: Body) -> str:
        """The text of a reply's choice, or of a piece of a stream."""

    def complaint(self, request: Body, reply: Any, expected: str) -> str | None:
        return text_complaint(self.text(reply["choices"][0]), expected)

    def summary(self, request: Body, reply: Any) -> str:
        return repr(final_text(self.text(reply["choices"][0]))[:40])


class ChatTask(GeneratingTask):
    path = "/v1/chat/completions"
    checks = ("chat", "streaming", "tool-call", "reasoning", "image", "long-prompt", "adapters", "key")
    health: Mapping[str, Any] = {}

    def fields(self, prompt: str, documents: Sequence[str] = ()) -> Body:
        return {"messages": [{"role": "user", "content": prompt}]}

    def texts(self, request: Body) -> list[str]:
        return [request["messages"][-1]["content"]]

    def text(self, choice: Body) -> str:
        return (choice["delta"].get("content") if "delta" in choice else choice["message"]["content"]) or ""

    def ran_out_thinking(self, reply: Any) -> bool:
        choice = reply["choices"][0]
        return choice.get("finish_reason") == "length" and not final_text(self.text(choice))


class CompletionTask(GeneratingTask):
    path = "/v1/completions"
    checks = ("completion", "streaming", "long-prompt", "adapters", "key")
    # A small base model knows few facts, but one of any language or of code can count.
    health: Mapping[str, Any] = {
        "prompt": "1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12,",
        "expect": "13, 14, 15",
        "max_tokens": 16,
    }

    def fields(self, prompt: str, documents: Sequence[str] = ()) -> Body:
        return {"prompt": prompt}

    def texts(self, request: Body) -> list[str]:
        return [request["prompt"]]

    def text(self, choice: Body) -> str:
        return choice["text"] or ""


class ScoringTask(ServingTask):
    """The answer is correct if each document that holds the expected text scores above each that does not.

    Only the order counts, since every model has its own scale.
    """

    generates = False
    # One order in 495 is right by chance. The wrong documents share the prompt's small words, and one of the
    # right ones shares none, so that a model with random weights, which only matches words, fails.
    health: Mapping[str, Any] = {
        "prompt": "What is the capital of France?",
        "expect": "Paris",
        "documents": [
            "The yolk is the yellow part of the egg.",
            "Paris is the capital of France.",
            "My printer has run out of ink again.",
            "What the dog wants is a bowl of water.",
            "France has its capital in Paris, on the Seine.",
            "Stir the soup and add a pinch of salt.",
            "The square root of nine is three.",
            "Paris, French capital city and seat for its government.",
            "She knitted a pair of warm socks.",
            "Tuning is the first step of playing the guitar.",
            "For centuries, Paris has been France's capital and largest city.",
            "Brush your teeth twice a day.",
        ],
    }

    @abstractmethod
    def scores(self, reply: Any) -> list[float]:
        """How well each document suits the prompt, in the order of the request."""

    def complaint(self, request: Body, reply: Any, expected: str) -> str | None:
        documents, scores = self.texts(request)[1:], self.scores(reply)
        if len(scores) != len(documents):
            return f"{len(documents)} documents were sent, but {len(scores)} came back"
        if not all(map(math.isfinite, scores)):
            return "the answer holds an empty vector, or values that are not numbers"
        scored = list(zip(scores, documents))
        worst_score, worst = min(each for each in scored if holds(each[1], expected))
        rival_score, rival = max(each for each in scored if not holds(each[1], expected))
        if worst_score > rival_score:
            return None
        return f"{worst!r} should score above {rival!r}, but has {worst_score:.4g} against {rival_score:.4g}"

    def summary(self, request: Body, reply: Any) -> str:
        scores = self.scores(reply)
        return f"{len(scores)} documents in a right order, from {max(scores):.3g} to {min(scores):.3g}"


class EmbedTask(ScoringTask):
    path = "/v1/embeddings"
    checks = ("embed", "batch", "adapters", "key")
    smallest_request = (path, {"input": "1"})

    def fields(self, prompt: str, documents: Sequence[str] = ()) -> Body:
        return {"input": [prompt, *documents]}

    def texts(self, request: Body) -> list[str]:
        return list(request["input"])

    def scores(self, reply: Any) -> list[float]:
        prompt, *documents = (item["embedding"] for item in _in_order(reply["data"]))
        return [_cosine(prompt, document) for document in documents]


class RerankTask(ScoringTask):
    path = "/v1/rerank"
    checks = ("rerank", "batch", "adapters", "key")
    smallest_request = (path, {"query": "1", "documents": ["1"]})

    def fields(self, prompt: str, documents: Sequence[str] = ()) -> Body:
        return {"query": prompt, "documents": list(documents)}

    def texts(self, request: Body) -> list[str]:
        return [request["query"], *request["documents"]]

    def scores(self, reply: Any) -> list[float]:
        # SGLang answers with a bare list, and vLLM in Cohere's form.
        if isinstance(reply, list):
            return [float(item["score"]) for item in _in_order(reply)]
        return [float(item["relevance_score"]) for item in _in_order(reply["results"])]


TASKS: dict[str, ServingTask] = {
    "chat": ChatTask(),
    "completion": CompletionTask(),
    "embed": EmbedTask(),
    "rerank": RerankTask(),
}


def task_of(probe: Mapping[str, Any]) -> ServingTask:
    return TASKS[probe.get("task", "chat")]


def questions(probe: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """The model's question, then each adapter's. Each has a `request` and an `expect`."""
    return [probe, *probe.get("adapters", {}).values()]


def served_names(probe: Mapping[str, Any]) -> list[str]:
    """What a client may give as `model`: the model's name, then each adapter's."""
    return [question["request"]["model"] for question in questions(probe)]


def _in_order(items: list[Body]) -> list[Body]:
    return sorted(items, key=lambda item: item["index"])


def _cosine(first: list[float], second: list[float]) -> float:
    lengths = math.hypot(*first) * math.hypot(*second)
    if not lengths or len(first) != len(second):
        return math.nan
    return sum(left * right for left, right in zip(first, second)) / lengths


def final_text(content: str | None) -> str:
    """A reply's text without the thinking, which comes first in it where the engine has no parser."""
    after_thinking = THINKING_ENDS.split(content or "")[-1]
    return _THINKING_BEGINS.split(after_thinking)[0].strip()


def text_complaint(content: str | None, expected: str) -> str | None:
    """What is wrong with a reply's text. None if its answer holds `expected`."""
    answer = final_text(content)
    return (
        None if holds(answer, expected) else f"the answer should hold {expected!r}, but is {answer[:200]!r}"
    )


def holds(text: str, expected: str) -> bool:
    """Whether `expected` stands in a text as whole words, in any case and through Markdown's emphasis."""
    wanted = _plain(expected)
    start = f"(?<!{_PART_OF_A_WORD})" if re.match(_PART_OF_A_WORD, wanted[:1]) else ""
    end = f"(?!{_PART_OF_A_WORD})" if re.match(_PART_OF_A_WORD, wanted[-1:]) else ""
    pattern = re.compile(start + re.escape(wanted) + end)
    return any(pattern.search(_plain(each)) for each in (text, _EMPHASIS.sub("", text)))


def _plain(text: str) -> str:
    """In lower case, with single spaces, and with one spelling for accents and full-width forms."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
