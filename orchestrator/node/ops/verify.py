"""Real requests with known answers, one for each thing that a profile turns on."""

from __future__ import annotations

import base64
import json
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

FILLER = "The river runs past the mill, and the road follows it down the valley. "
DEFAULT_LONG_TOKENS = 32_768
WEATHER_TOOL = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "description": "The weather in a city now.",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
    },
}


class VerifyScript(TypedDict):
    checks: list[str]
    # The known-answer request, and what its answer holds.
    request: dict[str, Any]
    expect: str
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
    """Run the checks on one replica. A failed chat ends them, since all others would fail in the same way."""
    chat, mask = Chat(node, listener, replica, script["timeout_seconds"]), secrets.masker(node)
    results = []
    for name in script["checks"]:
        started = time.monotonic()
        try:
            ok, detail = True, CHECKS[name](chat, script)
        except CheckFailure as failure:
            ok, detail = False, str(failure)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            ok, detail = False, f"the reply is not in OpenAI's format: {error!r}"
        seconds = round(time.monotonic() - started, 2)
        results.append(CheckResult(replica=replica, check=name, ok=ok, seconds=seconds, detail=mask(detail)))
        if name == "chat" and not ok:
            break
    return results


def _chat(chat: Chat, script: VerifyScript) -> str:
    return _require_answer(_message(chat.complete(script["request"]))["content"], script["expect"])


def _streaming(chat: Chat, script: VerifyScript) -> str:
    started = time.monotonic()
    first_seconds = 0.0
    pieces = []
    ended = False
    with chat.answer("/v1/chat/completions", {**script["request"], "stream": True}) as response:
        for data in (line[5:].strip() for line in response if line.startswith(b"data:")):
            ended = data == b"[DONE]"
            event = {"choices": []} if ended else json.loads(data)
            if "error" in event:
                raise CheckFailure(f"the stream ends in an error: {event['error']}")
            first_seconds = first_seconds or time.monotonic() - started
            pieces += [piece for choice in event["choices"] if (piece := choice["delta"].get("content"))]
    if not ended:
        raise CheckFailure("the stream stops without [DONE]")
    _require_answer("".join(pieces), script["expect"])
    return f"{len(pieces)} pieces, the first after {first_seconds:.2f} s"


def _tool_call(chat: Chat, script: VerifyScript) -> str:
    request = _asking(script, "What is the weather in Paris now? Use the tool.")
    message = _message(chat.complete({**request, "tools": [WEATHER_TOOL]}))
    if not message.get("tool_calls"):
        raise CheckFailure(f"no call was parsed from {(message['content'] or '')[:200]!r}")
    call = message["tool_calls"][0]["function"]
    shown = f"{call['name']}({call['arguments']})"
    if call["name"] != "get_weather" or "paris" not in json.loads(call["arguments"]).get("city", "").lower():
        raise CheckFailure(f"the call should be get_weather for Paris, but is {shown[:200]}")
    return shown


def _reasoning(chat: Chat, script: VerifyScript) -> str:
    request = {**_asking(script, "What is 17 times 23?"), "chat_template_kwargs": script["thinking"] or {}}
    message = _message(chat.complete(request))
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
    return _require_answer(_message(chat.complete(_asking(script, content)))["content"], "red")


def _long_prompt(chat: Chat, script: VerifyScript) -> str:
    question = script["request"]["messages"][-1]["content"]

    def padded(sentences: int) -> dict[str, Any]:
        return _asking(script, f"{FILLER * sentences}\n\n{question}")

    def tokens(sentences: int) -> int:
        return int(chat.complete({**padded(sentences), "max_tokens": 1})["usage"]["prompt_tokens"])

    with chat.answer("/v1/models") as response:
        context = int(json.load(response)["data"][0]["max_model_len"])
    answer_tokens = min(script["request"]["max_tokens"], context // 8)
    if (script["long_tokens"] or 0) > context:
        raise CheckFailure(f"{script['long_tokens']:,} tokens were asked for, but the context is {context:,}")
    wanted = min(script["long_tokens"] or DEFAULT_LONG_TOKENS, context - answer_tokens - 8)
    one = tokens(1)
    sentences = 1 + max(0, wanted - one) // max(1, tokens(2) - one)
    reply = chat.complete({**padded(sentences), "max_tokens": answer_tokens})
    _require_answer(_message(reply)["content"], script["expect"])
    return f"{reply['usage']['prompt_tokens']:,} tokens, of a context of {context:,}"


def _key(chat: Chat, script: VerifyScript) -> str:
    with chat.open(
        "/v1/chat/completions", {**script["request"], "max_tokens": 1}, with_key=False
    ) as response:
        if response.status != 401:
            raise CheckFailure(f"a request with no key got HTTP {response.status}")
    return "a request with no key is refused"


def red_square(side: int = 224) -> bytes:
    def chunk(content: bytes) -> bytes:
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    pixels = zlib.compress((b"\0" + b"\xff\0\0" * side) * side)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + header) + chunk(b"IDAT" + pixels) + chunk(b"IEND")


def _asking(script: VerifyScript, content: object) -> dict[str, Any]:
    return {**script["request"], "messages": [{"role": "user", "content": content}]}


def _message(reply: dict[str, Any]) -> Any:
    return reply["choices"][0]["message"]


def _require_answer(content: str | None, expected: str) -> str:
    if complaint := answers.text_complaint(content, expected):
        raise CheckFailure(complaint)
    return repr(answers.final_text(content)[:40])


CHECKS: dict[str, Callable[[Chat, VerifyScript], str]] = {
    "chat": _chat,
    "streaming": _streaming,
    "tool-call": _tool_call,
    "reasoning": _reasoning,
    "image": _image,
    "long-prompt": _long_prompt,
    "key": _key,
}
