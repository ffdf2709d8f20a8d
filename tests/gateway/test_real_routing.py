"""Real vLLM servers behind one gateway, with the official clients."""

import re
import ssl

import pytest

from tests.lab import real
from tests.rollout.support import KEY, behind_gateway, document

pytestmark = [
    *(pytest.mark.lab, pytest.mark.engine, pytest.mark.slow),
    *(pytest.mark.timeout(1800), pytest.mark.usefixtures("caddy")),
]
EMBEDDER = ("sentence-transformers/all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41")
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
CONVERSATIONS, TURNS = 8, 4


def test_a_chat_model_and_an_embedder_at_one_endpoint_and_the_caches_hit_rate(lab):
    # Here, since it would add seconds to every collection.
    import anthropic
    import openai

    repo, commit = EMBEDDER
    folder = real.model_folder(repo, commit)
    files = {str(it.relative_to(folder)): it.read_bytes() for it in folder.rglob("*") if it.is_file()}
    lab.hub.add(repo, files, commit=commit)
    hosts = lab.add_hosts(3, preload=False)
    pools = {
        "chat": {
            "nodes": list(map(str, hosts[:2])),
            "serving": {"model_name": "chat", "aliases": ["default"]},
        },
        "embed": {
            "nodes": [str(hosts[2])],
            "model": {"repo": repo, "revision": commit},
            "serving": {"model_name": "embed", "task": "embed", "max_context": 256},
        },
    }
    profile = real.profile(lab, [], replicas="auto", pools=pools, **behind_gateway(lab, hosts[2:]))
    document(lab, "apply", profile)
    trust = ssl.create_default_context(cadata=lab.m3deploy("certificate", profile).stdout)
    url, usual = f"https://{hosts[2].address}:8443", {"api_key": KEY, "max_retries": 0}
    client = openai.OpenAI(
        base_url=f"{url}/v1", http_client=openai.DefaultHttpxClient(verify=trust, trust_env=False), **usual
    )
    claude = anthropic.Anthropic(
        base_url=url, http_client=anthropic.DefaultHttpxClient(verify=trust, trust_env=False), **usual
    )

    with lab.network():
        assert [model.id for model in client.models.list()] == ["chat", "default", "embed"]
        answer = client.chat.completions.create(
            model="default", messages=QUESTION, max_tokens=12, temperature=0
        )
        assert "Paris" in answer.choices[0].message.content
        with claude.messages.stream(model="chat", messages=QUESTION, max_tokens=4) as stream:
            assert "".join(stream.text_stream)
        assert len(client.embeddings.create(model="embed", input="Paris").data[0].embedding) == 384
    assert (
        len({check["replica"] for check in document(lab, "verify", profile, "--long-tokens=200")["checks"]})
        == 3
    )

    rates = {}
    for routing in "least-requests", "conversation":
        document(lab, "apply", profile, "--yes", f"--set=gateway.routing={routing}")
        before = cache_counts(lab, hosts[:2])
        with lab.network():
            converse(client.with_options(default_headers={"Connection": "close"}), routing)
        queries, hits = (now - then for now, then in zip(cache_counts(lab, hosts[:2]), before, strict=True))
        rates[routing] = hits / queries
    print({routing: f"{rate:.1%}" for routing, rate in rates.items()})
    assert rates["conversation"] > rates["least-requests"]


def converse(client, run):
    """Each turn adds about one block of the CPU's cache, as does the system prompt that all share."""
    system = {"role": "system", "content": f"{run}. " + "You answer in few words. " * 22}
    for number in range(CONVERSATIONS):
        messages = [system]
        for turn in range(TURNS):
            messages.append(
                {"role": "user", "content": f"Story {number}, part {turn}. " + "The river runs. " * 28}
            )
            client.chat.completions.create(model="chat", messages=messages, max_tokens=1)
            messages.append({"role": "assistant", "content": "Go on."})


def cache_counts(lab, hosts):
    texts = [lab.http("http://127.0.0.1:8000/metrics", on=host).text for host in hosts]
    return [
        sum(float(re.search(rf"^vllm:prefix_cache_{name}_total\S* (\S+)", text, re.M)[1]) for text in texts)
        for name in ("queries", "hits")
    ]
