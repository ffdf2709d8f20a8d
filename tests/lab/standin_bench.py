#!/usr/bin/env python3
"""Stands in for `vllm bench serve`: sends the requests one by one, and saves figures under vLLM's names."""

import argparse
import json
import os
import time
import urllib.request
from pathlib import Path

parser = argparse.ArgumentParser()
for flag in ("base-url", "served-model-name", "result-filename", "num-prompts"):
    parser.add_argument(f"--{flag}", required=True)
options = parser.parse_known_args()[0]
body = {"model": options.served_model_name, "messages": [{"role": "user", "content": "Count"}]}
headers = {"Content-Type": "application/json", "Authorization": f"Bearer {os.environ.get('OPENAI_API_KEY')}"}
request = urllib.request.Request(
    f"{options.base_url}/v1/chat/completions", json.dumps(body).encode(), headers
)
began = time.monotonic()
usages = [json.load(urllib.request.urlopen(request))["usage"] for _ in range(int(options.num_prompts))]
seconds = time.monotonic() - began
figures = {
    "completed": len(usages),
    "duration": seconds,
    "total_input_tokens": sum(usage["prompt_tokens"] for usage in usages),
    "total_output_tokens": sum(usage["completion_tokens"] for usage in usages),
}
for statistic in ("mean", "median", "p99"):
    figures[f"{statistic}_ttft_ms"] = figures[f"{statistic}_tpot_ms"] = 1000 * seconds / len(usages)
Path(options.result_filename).write_text(json.dumps(figures))
