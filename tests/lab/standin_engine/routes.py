"""The engines' HTTP routes."""

import json
import os
import re
import socket
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import TCPServer

from .counters import Counters
from .dialects import DIALECTS
from .transfer import Transfer, TransferError

KV_TOKENS = 123_456
INFERENCE = ("/v1/chat/completions", "/v1/completions", "/invocations", *DIALECTS)
POOLING = ("/v1/embeddings", "/v1/rerank")
OTHER_ROUTES = {
    "vllm": ("/ping", "/version", "/load", "/tokenize", "/detokenize", "/scale_elastic_ep", "/openapi.json"),
    "sglang": ("/generate", "/server_info", "/model_info", "/flush_cache", "/update_weights_from_disk"),
}


def setting(name, default=0):
    return float(os.environ.get(f"STANDIN_{name.upper()}") or default)


def crash_if_told(name):
    if text := os.environ.get(f"STANDIN_{name.upper()}"):
        print(text, file=sys.stderr, flush=True)
        os._exit(1)


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, options, peers):
        self.address_family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
        super().__init__((options.host, options.port), Handler)
        self.options, self.peers = options, peers
        self.running, self.served, self.draining = set(), 0, False
        self.ready_at, self.counters = time.time(), Counters(options.engine)
        self.transfer = Transfer(options, self.counters) if options.role and options.is_head else None

    server_bind = TCPServer.server_bind

    def handle_error(self, request, client_address):
        if not isinstance(sys.exc_info()[1], OSError):
            super().handle_error(request, client_address)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, template, *values):
        print(f"INFO:     {self.client_address[0]} - {template % values}")

    def do_GET(self):
        server, options, path = self.server, self.server.options, self.path.partition("?")[0]
        request = json.loads(self.read_body() or "{}")
        inference = POOLING if options.runner == "pooling" else INFERENCE
        if path == "/standin":
            os.environ.update({f"STANDIN_{name.upper()}": str(value) for name, value in request.items()})
            state = {"argv": sys.argv, "env": dict(os.environ), "pid": os.getpid(), "uid": os.getuid()}
            state |= server.transfer.state() if server.transfer else {}
            self.reply(200, state | {"served": server.served, "ready_at": server.ready_at})
            crash_if_told("crash")
        elif self.needs_key(path) and self.headers.get("Authorization") != f"Bearer {options.api_key}":
            self.reply(401, {"error": "Unauthorized"})
        elif path == "/health" or (path == "/health_generate" and options.engine == "sglang"):
            self.reply(503 if server.draining else 200, "")
        elif path == "/metrics" and options.enable_metrics:
            self.reply(200, self.metrics())
        elif path == "/v1/models" and options.is_head:
            model = {
                "id": options.served_model_name,
                "object": "model",
                "owned_by": options.engine,
                "max_model_len": int(options.max_model_len),
            }
            self.reply(200, {"object": "list", "data": [model, *({"id": name} for name in options.adapters)]})
        elif path in inference and options.is_head and self.command == "POST":
            server.running.add(self)
            try:
                self.infer(request)
            finally:
                server.running.discard(self)
        elif path in OTHER_ROUTES[options.engine]:
            self.reply(200, {})
        else:
            self.reply(404, {"detail": "Not Found"})

    do_POST = do_GET

    def read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            body += chunk
        return body

    def needs_key(self, path):
        if self.server.options.engine == "vllm":
            guarded = path.startswith(("/v1", "/v2", "/inference", "/cohere"))
        else:
            guarded = not path.startswith(("/health", "/metrics"))
        return guarded and self.server.options.api_key

    def metrics(self):
        running = len(self.server.running)
        gauges = {
            "vllm": {"num_requests_running": running, "num_requests_waiting": 0, "kv_cache_usage_perc": 0},
            "sglang": {"num_running_reqs": running, "num_queue_reqs": 0, "max_total_num_tokens": KV_TOKENS},
        }
        gauges["sglang"]["token_usage"] = 0
        if transfer := self.server.transfer:
            gauges["vllm"]["kv_cache_usage_perc"] = transfer.held / 1000
            gauges["sglang"]["num_prefill_inflight_queue_reqs"] = transfer.held
        engine, model = self.server.options.engine, self.server.options.served_model_name
        # Escaped, as by Prometheus's client: a line break would end the sample.
        labels = f'{{engine="0",model_name={json.dumps(model, ensure_ascii=False)}}}'
        lines = [
            f"# TYPE {engine}:{name} gauge\n{engine}:{name}{labels} {float(value)}\n"
            for name, value in gauges[engine].items()
        ]
        if engine == "vllm":
            lines.append(
                f'vllm:cache_config_info{{block_size="16",num_gpu_blocks="{KV_TOKENS // 16}"}} 1.0\n'
            )
        return "".join(lines) + self.server.counters.text()

    def infer(self, request):
        options = self.server.options
        model = request.get("model", options.served_model_name)
        prefix = f"{options.served_model_name}:" if options.engine == "sglang" else ""
        folders = {prefix + name: folder for name, folder in options.adapters.items()}
        if model not in (options.served_model_name, *options.aliases, *folders):
            message = f"The model `{request['model']}` does not exist."
            return self.reply(404, {"error": {"message": message, "type": "NotFoundError", "code": 404}})
        crash_if_told("crash_on_request")
        if request.get("user") == "fatal":
            crash_if_told("crash_on_fatal")
        while setting("hang"):
            time.sleep(0.1)
        if options.runner == "pooling":
            self.server.served += 1
            return self.reply(200, embed(request) if "input" in request else rerank(request, options.engine))
        pieces, finish = generate(request)
        if model in folders and (says := Path(folders[model], "says.txt")).exists():
            pieces = [("content", says.read_text())]
        is_chat = "messages" in request
        prompt_tokens = len(json.dumps(request.get("messages", request.get("prompt"))).split())
        usage = {"prompt_tokens": prompt_tokens, "completion_tokens": len(pieces)}
        usage["total_tokens"] = sum(usage.values())
        try:
            offer = self.server.transfer.take_part(request, prompt_tokens) if self.server.transfer else {}
        except TransferError as error:
            print(f"ERROR {error}")
            if options.engine == "vllm" and request.get("stream"):
                return self.stream([])
            return self.reply(error.status, {"error": {"message": "Internal server error"}})

        if dialect := DIALECTS.get(self.path):
            whole, events = dialect(model, [value for _, value in pieces], usage)
            return self.stream(events) if request.get("stream") else self.reply(200, whole | offer)

        def document(kind, part, finish):
            choice = {kind: part} if is_chat else {"text": part.get("content") or ""}
            name = {"delta": "chat.completion.chunk", "message": "chat.completion"}[kind]
            about = {"id": "standin", "object": name if is_chat else "text_completion", "model": model}
            return about | {"created": 0, "choices": [{"index": 0, **choice, "finish_reason": finish}]}

        self.server.counters.answered(prompt_tokens)
        if request.get("stream"):
            events = [document("delta", {field: value}, None) for field, value in pieces]
            self.stream([*events, document("delta", {}, finish) | {"usage": usage}])
        else:
            message = {}
            for field, value in pieces:
                message[field] = message[field] + value if field in message else value
            message = {"role": "assistant", "content": None, **message}
            self.reply(200, document("message", message, finish) | {"usage": usage} | offer)
        self.server.served += 1
        return None

    def stream(self, events):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream; charset=utf-8")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        named = [f"event: {it['type']}\ndata: {json.dumps(it)}" for it in events if "type" in it]
        for text in named or [f"data: {data}" for data in [*map(json.dumps, events), "[DONE]"]]:
            line = f"{text}\n\n".encode()
            self.wfile.write(b"%x\r\n%b\r\n" % (len(line), line))
            began = time.monotonic()
            time.sleep(setting("token_seconds", 0.02))
            self.server.counters.streamed(time.monotonic() - began)
        self.wfile.write(b"0\r\n\r\n")

    def reply(self, status, content):
        is_text = isinstance(content, str)
        body = (content if is_text else json.dumps(content)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/plain" if is_text else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def closeness(text):
    """1 for a text about France, and 0 for any other."""
    return 0.5 if setting("nonsense") else float(bool(re.search("France|Paris", text)))


def usage_of(texts):
    return dict.fromkeys(("prompt_tokens", "total_tokens"), len(" ".join(texts).split()))


def embed(request):
    texts = [request["input"]] if isinstance(request["input"], str) else request["input"]
    vectors = [[closeness(text), 1 - closeness(text)] for text in texts]
    data = [{"index": index, "object": "embedding", "embedding": it} for index, it in enumerate(vectors)]
    return {"object": "list", "model": request.get("model"), "data": data, "usage": usage_of(texts)}


def rerank(request, engine):
    ranked = sorted(enumerate(map(closeness, request["documents"])), key=lambda pair: -pair[1])
    if engine == "sglang":
        return [{"index": index, "score": score} for index, score in ranked]
    results = [{"index": index, "relevance_score": score} for index, score in ranked]
    return {"model": request.get("model"), "results": results, "usage": usage_of(request["documents"])}


def generate(request):
    """The answer's tokens, each with the field that it belongs in, and why it ends."""
    limit = request.get("max_completion_tokens") or request.get("max_tokens")
    prompt = json.dumps(request.get("messages", request.get("prompt")))
    switches = request.get("chat_template_kwargs", {}).values()
    thinks = "messages" in request and not any(value in (False, "disabled") for value in switches)
    pieces = [("reasoning", "hmm ")] * (int(setting("think_tokens")) if thinks else 0)
    finish = "stop"
    if setting("nonsense"):
        pieces += [("content", "!!!! ")] * 8
    elif request.get("tools"):
        call = {"name": request["tools"][0]["function"]["name"], "arguments": '{"city": "Paris"}'}
        pieces.append(("tool_calls", [{"index": 0, "id": "call-1", "type": "function", "function": call}]))
        finish = "tool_calls"
    elif "data:image/png" in prompt or "17 times 23" in prompt:
        pieces.append(("content", "Red." if "data:image/png" in prompt else "391."))
    elif "france" in prompt.lower():
        pieces += [("content", word) for word in ("The ", "capital ", "is ", "Paris", ".")]
    else:
        counted = re.search(r'(\d+),"$', prompt)
        last, gap = (int(counted[1]), ", ") if counted else (0, " ")
        pieces += [("content", f"{last + number + 1}{gap}") for number in range(limit or 16)]
    return pieces[:limit], "length" if limit and len(pieces) > limit else finish
