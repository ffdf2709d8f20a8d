"""An answer in the forms of /v1/responses and /v1/messages: the whole document, and its events."""


def response(model, words, usage):
    counts = {
        "input_tokens": usage["prompt_tokens"],
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens": usage["completion_tokens"],
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": usage["total_tokens"],
    }
    item = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": "".join(words)}],
    }
    whole = {"id": "standin", "object": "response", "model": model, "output": [item], "usage": counts}
    return whole, [
        {"type": "response.created", "response": whole | {"output": [], "usage": None}},
        *({"type": "response.output_text.delta", "delta": word} for word in words),
        {"type": "response.completed", "response": whole},
    ]


def message(model, words, usage):
    counts = {"input_tokens": usage["prompt_tokens"], "output_tokens": usage["completion_tokens"]}
    empty = {"id": "standin", "type": "message", "role": "assistant", "model": model, "content": []}
    deltas = [{"type": "text_delta", "text": word} for word in words]
    return empty | {"content": [{"type": "text", "text": "".join(words)}], "usage": counts}, [
        {"type": "message_start", "message": empty | {"usage": counts | {"output_tokens": 0}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": counts},
        {"type": "message_stop"},
    ]


DIALECTS = {"/v1/responses": response, "/v1/messages": message}
