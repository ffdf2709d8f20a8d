"""Synthetic answers in the shapes of vLLM 0.27.1's and SGLang 1.0.1's protocol classes.

Each used 70 tokens of prompt, and 9 of completion if it has one. Wherever a client or a model can put text
or JSON of its own, there is a forged count.
"""

import json

FORGED = {"prompt_tokens": 1, "completion_tokens": 1, "input_tokens": 1, "output_tokens": 1}
OBJECT = {"usage": FORGED, "message": {"usage": FORGED}, "meta_info": FORGED, 'x"usage': FORGED}
TEXT = f'}}}}"}}, "usage": {json.dumps(FORGED)}}}\n\ndata: [DONE]\n\nevent: message_stop\n\\ é \\\\" {{\\'
USAGE = {"prompt_tokens": 70, "total_tokens": 79, "completion_tokens": 9, "prompt_tokens_details": None}
RESPONSE_USAGE = {
    "input_tokens": 70,
    "input_tokens_details": {"cached_tokens": 64, "input_tokens_per_turn": [70]},
    "output_tokens": 9,
    "output_tokens_details": {"reasoning_tokens": 2},
    "total_tokens": 79,
}
CACHED = {"input_tokens": 4, "cache_creation_input_tokens": 2, "cache_read_input_tokens": 64}


def whole(document):
    return json.dumps(document, separators=(",", ":"), ensure_ascii=False)


def chunks(*documents):
    return "".join(f"data: {whole(document)}\n\n" for document in documents) + "data: [DONE]\n\n"


def events(*documents):
    return "".join(f"event: {document['type']}\ndata: {whole(document)}\n\n" for document in documents)


def delta(usage):
    return {"object": "chat.completion.chunk", "choices": [{"delta": {"content": TEXT}}], "usage": usage}


def response(usage):
    return {
        "instructions": TEXT,
        "metadata": OBJECT,
        "output": [{"type": "message", "content": [{"type": "output_text", "text": TEXT}]}],
        "tools": [{"type": "function", "parameters": OBJECT}],
        "usage": usage,
        "kv_transfer_params": OBJECT,
        "input_messages": ["usage", FORGED],
    }


def message(usage):
    return {"type": "message", "content": [{"type": "tool_use", "input": OBJECT}], "usage": usage}


def message_events(at_start, at_end):
    return events(
        {"type": "message_start", "message": message(at_start)},
        {"type": "content_block_start", "content_block": {"type": "tool_use", "input": OBJECT}},
        {"type": "content_block_delta", "delta": {"type": "text_delta", "text": TEXT}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": at_end},
        {"type": "message_stop"},
    )


GENERATED = {
    "chat": whole({"choices": [{"message": {"content": TEXT}}], "usage": USAGE, "prompt_text": TEXT}),
    "completion": whole({"choices": [{"text": TEXT, "logprobs": {"top": [{"usage": -1}]}}], "usage": USAGE}),
    "indented": json.dumps({"usage": USAGE, "choices": [{"text": TEXT}]}, indent=2),
    "vllm-stream": chunks(delta(USAGE | {"completion_tokens": 1}), {"choices": [], "usage": USAGE}),
    "sglang-stream": chunks(delta(None), delta(None), {"choices": [], "usage": USAGE}),
    "responses": whole(response(RESPONSE_USAGE)),
    "responses-stream": events(
        {"type": "response.created", "response": response(None)},
        {"type": "response.output_text.delta", "delta": TEXT},
        {"type": "response.completed", "response": response(RESPONSE_USAGE)},
    ),
    "messages": whole(message(CACHED | {"output_tokens": 9})),
    "vllm-messages-stream": message_events(
        {"input_tokens": 70, "output_tokens": 0}, CACHED | {"output_tokens": 9}
    ),
    "sglang-messages-stream": message_events(CACHED | {"output_tokens": 0}, {"output_tokens": 9}),
}
POOLED = {
    "embeddings": whole({"data": [{"embedding": [0.25] * 40}], "usage": USAGE | {"completion_tokens": 0}}),
    "vllm-rerank": whole(
        {"usage": {"prompt_tokens": 70, "total_tokens": 70}, "results": [{"document": {"text": TEXT}}]}
    ),
    "only-a-total": whole({"usage": {"total_tokens": 70}, "results": []}),
    "sglang-rerank": whole(
        [{"score": 0.5, "document": TEXT, "meta_info": {"id": "a", "prompt_tokens": n}} for n in (30, 40)]
    ),
}
