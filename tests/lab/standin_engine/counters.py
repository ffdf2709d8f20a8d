"""The counters behind the figures of `status`, under each engine's names."""

import threading
from collections import Counter

NAMES = {
    "vllm": {
        "queries": "vllm:prefix_cache_queries_total",
        "hits": "vllm:prefix_cache_hits_total",
        "answers": 'http_requests_total{handler="/v1/chat/completions",method="POST",status="2xx"}',
    },
    "sglang": {
        "queries": "sglang:prompt_tokens_total",
        "hits": 'sglang:cached_tokens_total{cache_source="device"}',
        "answers": 'sglang:http_responses_total{method="POST",status_code="200"}',
    },
}


class Counters:
    def __init__(self, engine):
        self.engine, self.counts, self.lock = engine, Counter(), threading.Lock()

    def add(self, amounts):
        with self.lock:
            self.counts.update(amounts)

    def answered(self, prompt_tokens):
        """The first token comes at once, and no prompt is cached."""
        names, bucket = NAMES[self.engine], f"{self.engine}:time_to_first_token_seconds_bucket"
        self.add({names["queries"]: prompt_tokens, names["hits"]: 0, names["answers"]: 1})
        self.add({f'{bucket}{{le="{bound}"}}': 1 for bound in ("0.01", "1.0", "+Inf")})

    def streamed(self, seconds):
        name = f"{self.engine}:inter_token_latency_seconds"
        self.add({f"{name}_sum": seconds, f"{name}_count": 1})

    def text(self):
        with self.lock:
            return "".join(f"{series} {float(value)}\n" for series, value in self.counts.items())
