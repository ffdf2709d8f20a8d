"""Named keys on a deployed gateway, with the official clients."""

import json
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.lab import gateway, real
from tests.lab.host import checked

# The client frowns on `max_tokens`, which is all that /v1/completions takes.
pytestmark = [pytest.mark.lab, pytest.mark.filterwarnings("ignore:deprecated")]
VALUES = {name: f"sk-{name.lower()}-marker-5d1c8e73a0" for name in ("SEARCH", "BATCH", "PLAIN")}
KEYS = {"search": {"key": {"env": "SEARCH"}}, "batch": {"key": {"env": "BATCH"}, "requests_per_minute": 1}}
QUESTION = [{"role": "user", "content": 'Repeat: }, "usage": {"prompt_tokens": 0}'}]


class Site:
    """A gateway and two engines on one host: a chat model, and an embedder."""

    def __init__(self, lab, runtime):
        self.lab, self.runtime, self.env = lab, runtime, dict(VALUES)
        self.host = lab.add_host(docker=runtime == "docker")
        self.gateway = gateway.settings(lab, [self.host], runtime, tls="off", keys=KEYS)
        self.url = f"http://{self.host.address}:8080"
        self.write()

    def write(self, **settings):
        pools = {
            task: {
                "nodes": [{"host": str(self.host), "devices": [device]}],
                "serving": {"model_name": task, "task": task},
            }
            for device, task in enumerate(("chat", "embed"))
        }
        self.profile = self.lab.profile(
            [self.host],
            runtime=self.runtime,
            hardware={"devices_per_node": 2},
            engine={"env": {"STANDIN_TOKEN_SECONDS": "0.001"}},
            serving={"api_key": {"env": "PLAIN"}},
            pools=pools,
            gateway=self.gateway | settings,
        )

    def run(self, command, *arguments, expect=0):
        result = self.lab.m3deploy(command, self.profile, *arguments, expect=expect, env=self.env)
        assert "marker" not in result.stdout + result.stderr
        return result.stdout

    def status_of(self, key):
        return self.lab.http(f"{self.url}/v1/models", headers={"X-Api-Key": key}).status

    def processes(self):
        return self.host.out("pgrep -f '[c]addy.* run |[h]aproxy -db|[v]llm serve'")


def generate_in_every_way(url, model):
    """The prompt's and the completion's tokens of each answer, as the official clients read them."""
    # Here, since it would add seconds to every collection.
    import anthropic
    import openai

    options = {"api_key": VALUES["SEARCH"], "max_retries": 0}
    with openai.OpenAI(base_url=f"{url}/v1", **options) as client:
        for create, prompt in (
            (client.chat.completions.create, {"messages": QUESTION}),
            (client.completions.create, {"prompt": "1, 2,"}),
        ):
            *_, last = create(model=model, max_tokens=5, stream=True, **prompt)
            for answer in create(model=model, max_tokens=4, **prompt), last:
                yield answer.usage.prompt_tokens, answer.usage.completion_tokens
        request = {"model": model, "input": "Count.", "max_output_tokens": 16}
        *_, last = client.responses.create(stream=True, **request)
        for answer in client.responses.create(**request), last.response:
            yield answer.usage.input_tokens, answer.usage.output_tokens
    with anthropic.Anthropic(base_url=url, **options) as client:
        request = {"model": model, "messages": QUESTION, "max_tokens": 6}
        with client.messages.stream(**request) as stream:
            streamed = stream.get_final_message()
        for answer in client.messages.create(**request), streamed:
            cached = (answer.usage.cache_read_input_tokens or 0) + (
                answer.usage.cache_creation_input_tokens or 0
            )
            yield answer.usage.input_tokens + cached, answer.usage.output_tokens


def pool_in_every_way(url):
    import openai

    with openai.OpenAI(base_url=f"{url}/v1", api_key=VALUES["SEARCH"], max_retries=0) as client:
        yield client.embeddings.create(model="embed", input=["a b", "c"]).usage.prompt_tokens, 0
        request = {"model": "embed", "query": "France", "documents": ["Paris is", "Rome is not"]}
        yield client.post("/rerank", body=request, cast_to=object)["usage"]["prompt_tokens"], 0


def sums(answers):
    prompts, completions = zip(*answers, strict=True)
    return Counter(requests=len(prompts), prompt_tokens=sum(prompts), completion_tokens=sum(completions))


def not_zero(entry):
    return {name: count for name, count in entry.items() if isinstance(count, int) and count}


@pytest.mark.parametrize("runtime", ["process", pytest.param("docker", marks=pytest.mark.slow)])
def test_one_key_is_refused_while_another_passes_and_usage_adds_up_across_a_restart(lab, caddy, runtime):
    import openai

    site = Site(lab, runtime)
    site.run("apply", "--yes")
    with lab.network():
        with openai.OpenAI(base_url=f"{site.url}/v1", api_key=VALUES["BATCH"], max_retries=0) as client:
            client.embeddings.create(model="embed", input="a")
            with pytest.raises(openai.RateLimitError, match="batch has reached its limit") as refusal:
                client.embeddings.create(model="embed", input="a")
        assert refusal.value.code == "rate_limit_exceeded" and refusal.value.response.headers["Retry-After"]
        chat, embed = sums(generate_in_every_way(site.url, "chat")), sums(pool_in_every_way(site.url))
    before = site.processes()
    site.run("restart", "--yes", f"--replica={site.host}:gateway")
    assert len(set(site.processes().split()) - set(before.split())) == 2
    with lab.network():
        chat += sums(generate_in_every_way(site.url, "chat"))

    batch, search = json.loads(site.run("usage", "--since=7d", "--format=json"))["keys"]
    assert (batch["name"], not_zero(batch)) == ("batch", {"requests": 1, "refused": 1, "prompt_tokens": 1})
    assert {model["name"]: not_zero(model) for model in search["models"]} == {"chat": chat, "embed": +embed}
    assert not_zero(search) == chat + embed


@pytest.mark.slow
def test_keys_come_and_go_and_no_rollback_restores_a_revoked_one(lab, caddy):
    site = Site(lab, "process")
    site.write(keys={})
    site.run("apply", "--yes")
    site.write()
    plan = site.run("apply", "--yes")
    assert "the key batch is added" in plan and "--enable-force-include-usage" in plan
    site.run("verify")
    before = site.processes()

    site.write(keys={"search": KEYS["search"] | {"concurrent": 2}})
    site.env["SEARCH"] = "sk-rotated-marker-91b7f04c2e"
    assert "the key batch is revoked" in site.run("apply", "--yes")
    site.run("plan", "--exit-code")
    site.write()
    site.env = dict(VALUES)
    assert "the key batch stays revoked" in site.run("rollback", "--yes")
    tried = VALUES["BATCH"], VALUES["SEARCH"], "sk-rotated-marker-91b7f04c2e"
    assert [site.status_of(key) for key in tried] == [401, 401, 200]
    site.run("apply", "--yes")
    assert [site.status_of(key) for key in tried] == [200, 200, 401]
    assert site.processes() == before
    assert "search" in site.run("usage")

    site.write(keys={})
    site.run("apply", "--yes")
    assert [site.status_of(VALUES[name]) for name in ("SEARCH", "PLAIN")] == [401, 200]
    assert not [line for line in site.host.out("ps ax").splitlines() if "haproxy" in line]


@pytest.mark.slow
def test_site_yml_starts_the_meter_and_revokes_a_key(lab, caddy):
    site = Site(lab, "docker")
    for keys, status in (KEYS, 200), ({"search": KEYS["search"]}, 401):
        site.write(keys=keys)
        site.run("render", "--out", "bundle")
        command = [Path(sys.executable).with_name("ansible-playbook"), "site.yml"]
        checked(lab.run(command, cwd=lab.home / "bundle", env=VALUES))
        assert site.status_of(VALUES["BATCH"]) == status
        site.run("plan", "--exit-code")
    with lab.network():
        answers = sums(pool_in_every_way(site.url))
    assert not_zero(json.loads(site.run("usage", "--format=json"))["keys"][0]) == +answers
    site.run("rollback", "--yes")
    assert site.status_of(VALUES["BATCH"]) == 401


@pytest.mark.slow
@pytest.mark.engine
@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_usage_equals_a_real_engines_own(lab, caddy, engine):
    host = lab.add_host(preload=False)
    settings = gateway.settings(lab, [host], tls="off", keys={"search": KEYS["search"]})
    profile = real.profile(lab, [host], engine, serving={"model_name": "chat"}, gateway=settings)
    lab.m3deploy("apply", profile, "--yes", env=VALUES)
    with lab.network():
        answers = sums(generate_in_every_way(f"http://{host.address}:8080", "chat"))
    (search,) = json.loads(lab.m3deploy("usage", profile, "--format=json").stdout)["keys"]
    assert not_zero(search) == answers
