"""Real requests with known answers, one for each thing that a profile turns on."""

from __future__ import annotations

import base64
import json
import math
import struct
import time
import zlib
from typing import Any, Callable, TypedDict

from orchestrator.node.ops.chat import Chat, CheckFailure
from orchestrator.node.ops.listeners import Listener
from orchestrator.node.state import secrets
from orchestrator.node.system.context import Node
from orchestrator.node.system.operations import operation
from orchestrator.spec import answers
from orchestrator.spec.deployment import Probe, Question

FILLER = "The river runs past the mill, and the road follows it down the valley. "
DEFAULT_LONG_TOKENS = 32_768
# How far rounding may move a score, as a share of the distance between the best and the worst.
BATCH_TOLERANCE = 0.1
WEATHER_TOOL = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "description": "The weather in a city now.",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
    },
}


class _OfPairs(TypedDict, total=False):
    # The prefillers and decoders, among which the router chooses.
    answerers: list[str]
    # The longest request that both roles take, which the router need not say. 0 if it is not known.
    context: int


class VerifyScript(_OfPairs):
    checks: list[str]
    probe: Probe
    # The chat template's arguments that turn thinking on.
    thinking: dict[str, Any] | None
    long_tokens: int | None
    timeout_seconds: float


class CheckResult(TypedDict):
    replica: str
    check: str
    ok: bool
    seconds: float
    detail: str


@operation
def run(node: Node, listener: Listener, replica: str, script: VerifyScript) -> list[CheckResult]:
    """Run the checks on one replica. A wrong answer ends them, since all others would fail likewise."""
    chat = Chat(node, listener, replica, script["timeout_seconds"], script.get("answerers", ()))
    mask = secrets.masker(node)
    results = []
    for name in script["checks"]:
        started = time.monotonic()
        try:
            ok, detail = True, CHECKS[name](chat, script)
        except CheckFailure as failure:
            ok, detail = False, str(failure)
        except answers.MALFORMED as error:
            ok, detail = False, f"the reply is not in OpenAI's format: {error!r}"
        seconds = round(time.monotonic() - started, 2)
        results.append(CheckResult(replica=replica, check=name, ok=ok, seconds=seconds, detail=mask(detail)))
        if name in answers.TASKS and not ok:
            break
    return results


def _known_answer(chat: Chat, script: VerifyScript) -> str:
    probe, task = script["probe"], answers.task_of(script["probe"])
    return task.summary(probe["request"], _correct_reply(chat, task, probe))


def _streaming(chat: Chat, script: VerifyScript) -> str:
    started = time.monotonic()
    first_seconds = 0.0
    pieces = []
    ended = False
    probe, task = script["probe"], answers.task_of(script["probe"])
    assert isinstance(task, answers.GeneratingTask)
    with chat.answer(task.path, {**probe["request"], "stream": True}) as response:
        for data in (line[5:].strip() for line in response if line.startswith(b"data:")):
            ended = data == b"[DONE]"
            event = {"choices": []} if ended else json.loads(data)
            if "error" in event:
                raise CheckFailure(f"the stream ends in an error: {event['error']}")
            first_seconds = first_seconds or time.monotonic() - started
            pieces += [piece for choice in event["choices"] if (piece := task.text(choice))]
    if not ended:
        raise CheckFailure("the stream stops without [DONE]")
    _require_answer("".join(pieces), probe["expect"])
    return f"{len(pieces)} pieces, the first after {first_seconds:.2f} s"


def _tool_call(chat: Chat, script: VerifyScript) -> str:
    request = _asking(script, "What is the weather in Paris now? Use the tool.")
    message = _message(chat, {**request, "tools": [WEATHER_TOOL]})
    if not message.get("tool_calls"):
        raise CheckFailure(f"no call was parsed from {(message['content'] or '')[:200]!r}")
    call = message["tool_calls"][0]["function"]
    shown = f"{call['name']}({call['arguments']})"
    if call["name"] != "get_weather" or "paris" not in json.loads(call["arguments"]).get("city", "").lower():
        raise CheckFailure(f"the call should be get_weather for Paris, but is {shown[:200]}")
    return shown


def _reasoning(chat: Chat, script: VerifyScript) -> str:
    request = {**_asking(script, "What is 17 times 23?"), "chat_template_kwargs": script["thinking"] or {}}
    message = _message(chat, request)
    # vLLM's name for it, then SGLang's.
    reasoning = message.get("reasoning") or message.get("reasoning_content")
    if answers.THINKING_ENDS.search(message["content"] or ""):
        raise CheckFailure("the thinking is still in the answer's text")
    if not reasoning:
        raise CheckFailure("the reply has no reasoning")
    if not message["content"]:
        raise CheckFailure("the model was still thinking when health.max_tokens ran out")
    _require_answer(message["content"], "391")
    return f"{len(reasoning)} characters of reasoning, apart from the answer"


def _image(chat: Chat, script: VerifyScript) -> str:
    url = "data:image/png;base64," + base64.b64encode(red_square()).decode()
    content = [
        {"type": "image_url", "image_url": {"url": url}},
        {"type": "text", "text": "What colour is this image? Answer in one English word."},
    ]
    return _require_answer(_message(chat, _asking(script, content))["content"], "red")


def _long_prompt(chat: Chat, script: VerifyScript) -> str:
    probe, task = script["probe"], answers.task_of(script["probe"])
    question = task.texts(probe["request"])[0]

    def padded(sentences: int) -> dict[str, Any]:
        return _asking(script, f"{FILLER * sentences}\n\n{question}")

    def tokens(sentences: int) -> int:
        return int(chat.complete(task.path, {**padded(sentences), "max_tokens": 1})["usage"]["prompt_tokens"])

    context = script.get("context") or int(chat.complete("/v1/models")["data"][0]["max_model_len"])
    answer_tokens = min(probe["request"]["max_tokens"], context // 8)
    if (script["long_tokens"] or 0) > context:
        raise CheckFailure(f"{script['long_tokens']:,} tokens were asked for, but the context is {context:,}")
    wanted = min(script["long_tokens"] or DEFAULT_LONG_TOKENS, context - answer_tokens - 8)
    one = tokens(1)
    sentences = 1 + max(0, wanted - one) // max(1, tokens(2) - one)
    request = {**padded(sentences), "max_tokens": answer_tokens}
    reply = _correct_reply(chat, task, Question(request=request, expect=probe["expect"]))
    return f"{reply['usage']['prompt_tokens']:,} tokens, of a context of {context:,}"


def _batch(chat: Chat, script: VerifyScript) -> str:
    """Compare each document's score among the others with its score alone, as padding can change it."""
    request, task = script["probe"]["request"], answers.task_of(script["probe"])
    assert isinstance(task, answers.ScoringTask)
    prompt, *documents = task.texts(request)
    together = task.scores(chat.complete(task.path, request))
    tolerance = BATCH_TOLERANCE * (max(together) - min(together))
    for document, in_batch in zip(documents, together):
        (alone,) = task.scores(chat.complete(task.path, {**request, **task.fields(prompt, [document])}))
        if not math.isclose(alone, in_batch, abs_tol=tolerance):
            raise CheckFailure(f"{document!r} scores {alone:.4g} alone, but {in_batch:.4g} among others")
    return f"{len(documents)} documents score the same alone as together"


def _adapters(chat: Chat, script: VerifyScript) -> str:
    task, said = answers.task_of(script["probe"]), []
    for name, question in script["probe"].get("adapters", {}).items():
        try:
            reply = _correct_reply(chat, task, question)
        except CheckFailure as failure:
            raise CheckFailure(f"{name}: {failure}") from None
        said.append(f"{name}: {task.summary(question['request'], reply)}")
    return ", ".join(said) or "there are none"


def _key(chat: Chat, script: VerifyScript) -> str:
    probe = script["probe"]
    with chat.open(answers.task_of(probe).path, probe["request"], with_key=False) as response:
        if response.status != 401:
            raise CheckFailure(f"a request with no key got HTTP {response.status}")
    return "a request with no key is refused"


def red_square(side: int = 224) -> bytes:
    def chunk(content: bytes) -> bytes:
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    pixels = zlib.compress((b"\0" + b"\xff\0\0" * side) * side)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + header) + chunk(b"IDAT" + pixels) + chunk(b"IEND")


def _asking(script: VerifyScript, prompt: Any) -> dict[str, Any]:
    """The known-answer request, with another prompt."""
    return {**script["probe"]["request"], **answers.task_of(script["probe"]).fields(prompt)}


def _message(chat: Chat, request: dict[str, Any]) -> Any:
    return chat.complete(answers.ChatTask.path, request)["choices"][0]["message"]


def _correct_reply(chat: Chat, task: answers.ServingTask, question: Question) -> Any:
    reply = chat.complete(task.path, question["request"])
    if complaint := task.complaint(question["request"], reply, question["expect"]):
        raise CheckFailure(complaint)
    return reply


def _require_answer(content: str | None, expected: str) -> str:
    if complaint := answers.text_complaint(content, expected):
        raise CheckFailure(complaint)
    return repr(answers.final_text(content)[:40])


CHECKS: dict[str, Callable[[Chat, VerifyScript], str]] = {
    **dict.fromkeys(answers.TASKS, _known_answer),
    "streaming": _streaming,
    "tool-call": _tool_call,
    "reasoning": _reasoning,
    "image": _image,
    "long-prompt": _long_prompt,
    "batch": _batch,
    "adapters": _adapters,
    "key": _key,
}
