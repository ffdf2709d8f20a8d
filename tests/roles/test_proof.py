"""`apply` proves that the cache moves: the stand-in engine on two hosts, behind real Caddy and SMG."""

import json

import pytest

from tests.lab import images
from tests.lab.host import wait_until
from tests.lab.registry import reference
from tests.roles.pair import COMPUTED, TRANSFERRED, Pair

pytestmark = [pytest.mark.lab, pytest.mark.usefixtures("caddy")]
PUT_BACK = "the previous version is back, and has answered correctly"


def with_variable(name, value="1"):
    return {"engine": {"env": {f"STANDIN_{name}": value}}}


def require_moved(pair):
    before = [pair.counter(pair.decoder, series) for series in (TRANSFERRED, COMPUTED)]
    tokens = pair.ask().json()["usage"]["prompt_tokens"]
    after = [pair.counter(pair.decoder, series) for series in (TRANSFERRED, COMPUTED)]
    assert after == [before[0] + tokens, before[1]]
    assert "Paris" in pair.streamed()


def test_a_transfer_that_breaks_in_silence_fails_apply_and_is_put_back(lab):
    pair = Pair(lab, lab.profile)
    pair.apply()
    require_moved(pair)

    said = pair.apply(prefill=with_variable("NO_TRANSFER"), expect=1).stderr
    assert "error[cache-not-moved]" in said and "computes every prompt again" in said and PUT_BACK in said
    require_moved(pair)

    said = pair.apply(decode=with_variable("CACHE_KIND", "other"), expect=1).stderr
    assert "error[transfer-failed]" in said and "error[transfer-mismatch]" in said and PUT_BACK in said
    require_moved(pair)


@pytest.mark.slow
def test_a_first_deployment_is_proven_too_and_site_yml_refuses_it(lab):
    pair = Pair(lab, lab.profile, runtime="process")
    said = pair.apply(decode=with_variable("NO_TRANSFER"), expect=1).stderr
    assert "external_kv_transfer" in said and "did not rise" in said and "it was undone" in said

    pair.write()
    pair.run("render", "--out", "bundle")
    alone = lab.run(["ansible-playbook", "site.yml"], cwd=lab.home / "bundle")
    assert alone.returncode and "cannot deploy prefill and decode pools" in alone.stdout

    pair.apply()
    require_moved(pair)
    key = pair.decoder.read("/var/lib/m3deploy/deployments/demo/secrets/guard-key").strip()
    assert key not in pair.decoder.run(["ps", "-eww", "-o", "args"]).stdout
    assert json.loads(pair.run("status", "--format=json").stdout)["healthy"]
    pair.run("plan", "--exit-code")
    pair.run("destroy", "--yes")
    assert "smg" not in pair.decoder.run(["ps", "-e", "-o", "args"]).stdout


@pytest.mark.slow
def test_an_engine_that_answers_only_the_router_is_proven_and_watched(lab):
    image = images.standin_image("lab/sglang:1", entrypoint=())
    lab.registry.push(image)
    engine = {"name": "sglang", "version": "1.0.1", "image": reference(image)}
    pair = Pair(lab, lab.profile, engine=engine, gateway={"hang_seconds": 4})
    pair.apply()
    assert "Paris" in pair.streamed()
    assert pair.counter(pair.prefiller, "sglang:kv_transfer_total_mb_sum") > 0
    # Its watcher, whose questions it refuses, has had time to misjudge it.
    pair.run("status")

    lab.http("http://127.0.0.1:8000/standin", {"hang": 1}, on=pair.prefiller)
    wait_until(lambda: "ejected" in pair.run("status", expect=None).stdout, "the watcher", timeout=90)
    assert pair.ask().status == 503
