"""A prefill pool and a decode pool on lab hosts, behind a gateway."""

import json
import re

from tests.lab import gateway
from tests.lab.lab import merged

KEY = "sk-pair-key-5d20c7e1b9"
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
TRANSFERRED = 'vllm:prompt_tokens_by_source_total{source="external_kv_transfer"}'
COMPUTED = 'vllm:prompt_tokens_by_source_total{source="local_compute"}'


class Pair:
    """One prefiller on the first host, and one decoder on the second, which has the gateway too."""

    def __init__(self, lab, write_profile, runtime="docker", **settings):
        """`write_profile` is `lab.profile`, or another function like it."""
        self.lab, self.write_profile, self.runtime, self.settings = lab, write_profile, runtime, settings
        self.prefiller, self.decoder = lab.add_hosts(2, docker=runtime == "docker")
        self.gateway = gateway.settings(lab, [self.decoder], runtime, roles=True, tls="off")

    def write(self, prefill=None, decode=None):
        pools = {
            "prefill": {"role": "prefill", "nodes": [str(self.prefiller)], **(prefill or {})},
            "decode": {"role": "decode", "nodes": [str(self.decoder)], **(decode or {})},
        }
        document = {
            "replicas": 1,
            "serving": {"model_name": "demo", "api_key": {"env": "KEY"}},
            "gateway": self.gateway,
            "pools": pools,
        }
        hosts = [self.prefiller, self.decoder]
        changes = merged(document, self.settings) | {"nodes": None}
        self.profile = self.write_profile(hosts, runtime=self.runtime, **changes)

    def run(self, command, *arguments, expect=0):
        return self.lab.m3deploy(
            command, self.profile, *arguments, expect=expect, env={"KEY": KEY}, timeout=1500
        )

    def apply(self, expect=0, **pools):
        self.write(**pools)
        return self.run("apply", "--yes", expect=expect)

    def ask(self, path="/v1/chat/completions", **fields):
        body = {"model": "demo", "messages": QUESTION, "max_tokens": 16, "temperature": 0, **fields}
        url = f"http://{self.decoder.address}:8080{path}"
        return self.lab.http(url, body, headers={"Authorization": f"Bearer {KEY}"}, timeout=300)

    def streamed(self):
        reply = self.ask(stream=True)
        events = [json.loads(line[6:]) for line in reply.text.splitlines() if line.startswith("data: {")]
        return "".join(
            choice["delta"].get("content") or "" for event in events for choice in event["choices"]
        )

    def counter(self, host, series):
        """One of an engine's counters, by its name and at most one label."""
        name, _, label = series.rstrip("}").partition("{")
        lines = self.lab.http("http://127.0.0.1:8000/metrics", on=host).text.splitlines()
        return sum(
            float(line.split()[-1]) for line in lines if re.match(f"{name}[{{ ]", line) and label in line
        )
