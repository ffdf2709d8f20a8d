"""Two prefillers and two decoders change while clients stream: the stand-in engine, real Caddy and SMG."""

import pytest

from tests.lab.gateway import Load
from tests.roles.pair import COMPUTED, KEY, TRANSFERRED, Pair

pytestmark = [pytest.mark.lab, pytest.mark.slow, pytest.mark.usefixtures("caddy")]


def engines(pair):
    places = [(host, port) for host in (pair.prefiller, pair.decoder) for port in (8000, 8001)]
    return [pair.lab.http(f"http://127.0.0.1:{port}/standin", on=host).json() for host, port in places]


def words(done):
    return " ".join((done.stdout + done.stderr).split())


def version(number, **env):
    # While a prompt is in prefill, its decoder has been chosen and knows nothing of it.
    return {"engine": {"env": {"VERSION": str(number), "STANDIN_PREFILL_SECONDS": "1", **env}}}


def test_both_pools_roll_under_load_and_only_a_change_that_parts_them_is_downtime(lab):
    pair = Pair(lab, lab.profile, "process", replicas=2, hardware={"devices_per_node": 2})
    pair.apply(prefill=version(1), decode=version(1))

    with Load(lab, pair.decoder.address, 8080, KEY, model="demo", clients=6) as load:
        said = words(pair.apply(prefill=version(2), decode=version(2)))
        load.wait_for_more()
    assert load.failures == [] and len(load.outcomes) > 20
    assert "stays up" in said and "(4 of 4)" in said
    assert [engine["env"]["VERSION"] for engine in engines(pair)] == ["2"] * 4
    assert pair.counter(pair.decoder, TRANSFERRED) > pair.counter(pair.decoder, COMPUTED)
    print(f"{len(load.outcomes)} streams")

    other_cache = {"serving": {"kv_cache_dtype": "fp8"}}
    broken = version(3, STANDIN_NO_TRANSFER="1") | other_cache
    said = words(pair.apply(prefill=broken, decode=version(3) | other_cache, expect=1))
    assert "goes down while all prefillers and decoders load again" in said and "(1 of 1)" in said
    assert "error[cache-not-moved]" in said and "the previous version is back" in said
    assert [engine["env"]["VERSION"] for engine in engines(pair)] == ["2"] * 4
    assert "Paris" in pair.streamed()

    pair.write(prefill=version(2), decode=version(2))
    assert "takes the endpoint down" in words(pair.run("drain", str(pair.prefiller), expect=1))
