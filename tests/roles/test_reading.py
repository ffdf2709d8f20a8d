"""`status`, `verify`, `bench`, `tunnel` and Prometheus on a pair of the stand-in engine."""

import json
from pathlib import Path

import pytest

from tests.lab import images
from tests.roles.pair import KEY, TRANSFERRED, Pair
from tests.roles.test_real_engines import real_pair

pytestmark = [pytest.mark.lab, pytest.mark.slow, pytest.mark.usefixtures("caddy")]
BENCHMARK = Path(images.__file__).with_name("standin_bench.py")


def test_a_pair_is_read_as_one_and_a_transfer_that_breaks_later_is_named(lab):
    def document(*arguments, expect=0):
        return json.loads(pair.run(*arguments, "--format=json", expect=expect).stdout)

    def switch(**settings):
        lab.http("http://127.0.0.1:8000/standin", settings, on=pair.decoder)

    def errors(report):
        return [finding["code"] for finding in report["findings"] if finding["severity"] == "error"]

    pair = Pair(lab, lab.profile)
    pair.apply()
    report = document("status")
    assert {pool["role"]: pool["healthy"] for pool in report["pools"]} == {"prefill": True, "decode": True}
    checks = document("verify", "--pool=prefill")["checks"]
    assert {check["replica"] for check in checks} == {"prefill+decode"}
    assert {"chat", "streaming", "long-prompt", "key", "transfer"} <= {check["check"] for check in checks}

    install = 'to="$(dirname "$(command -v python3)")/vllm"; rm -f "$to"; cat >"$to"; chmod +x "$to"'
    command = ["docker", "exec", "-i", "m3deploy.demo.engine-0", "sh", "-c", install]
    pair.decoder.run(command, input=BENCHMARK.read_text())
    before = pair.counter(pair.decoder, TRANSFERRED)
    measured = document("bench", "--requests=3", "--input-tokens=8", "--output-tokens=8")
    assert measured["completed"] == 3 and measured["endpoint"].endswith(":8080/v1")
    assert pair.counter(pair.decoder, TRANSFERRED) > before

    with lab.start_m3deploy("tunnel", pair.profile, "--pool=prefill") as tunnel:
        try:
            url = tunnel.stdout.readline().strip()
            assert url == "http://127.0.0.1:8080/v1"
            assert lab.http(f"{url}/models", headers={"Authorization": f"Bearer {KEY}"}).status == 200
        finally:
            tunnel.terminate()

    # Both engines still answer correctly by themselves.
    switch(no_transfer=1)
    report = document("status", expect=1)
    assert errors(report) == ["cache-not-moved"] and not any(pool["healthy"] for pool in report["pools"])
    checks = document("verify", "--check=chat", expect=1)["checks"]
    assert [(check["check"], check["ok"]) for check in checks] == [("chat", True), ("transfer", False)]
    switch(no_transfer=0, cache_kind="other")
    assert errors(document("status", expect=1)) == ["transfer-failed"]
    switch(cache_kind="")

    scraped = f"http://{pair.decoder.address}:8080/m3deploy/metrics"
    assert "drained" not in lab.http(scraped).text
    pair.run("drain", str(pair.prefiller), "--yes")
    assert lab.http(scraped).text.endswith(f'\nm3deploy_drained{{name="{pair.prefiller}:0"}} 1\n')
    assert "every prefiller of demo is drained" in pair.run("status", expect=1).stdout
    pair.run("resume", str(pair.prefiller), "--yes")
    assert "drained" not in lab.http(scraped).text


@pytest.mark.engine
def test_real_vllm_shows_which_prompts_its_decoder_computes(lab):
    def own_prompts():
        report = json.loads(pair.run("status", "--timeout=200", "--format=json").stdout)
        (decoder,) = [row for row in report["replicas"] if row["pool"] == "decode"]
        return decoder["recent"]["own_prompts"], [finding["code"] for finding in report["findings"]]

    def long_question(salt, **fields):
        content = "The river runs past the mill. " * 75 + "What is the capital of France?"
        messages = [{"role": "user", "content": content}]
        return {"model": "demo", "messages": messages, "max_tokens": 2, "cache_salt": salt, **fields}

    pair = real_pair(lab, "vllm")
    pair.apply()
    print(pair.run("verify", "--long-tokens=600").stdout)
    for fields in (long_question("a"), long_question("a"), long_question("b", n=2, temperature=1)):
        assert pair.ask(**fields).json()["usage"]["prompt_tokens"] > 500
    share, codes = own_prompts()
    assert share == 0 and "decoder-prefills" not in codes

    for salt in "cdefgh":
        url = "http://127.0.0.1:8000/v1/chat/completions"
        assert lab.http(url, long_question(salt), on=pair.decoder, timeout=300).status == 200
    share, codes = own_prompts()
    print(share)
    assert share > 0.1 and "decoder-prefills" in codes
