"""The cap on the request bodies that real Caddy holds."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.gateway.rig import KEY, Rig
from tests.lab.host import wait_until

pytestmark = pytest.mark.lab
MIB = 2**20


@pytest.fixture(scope="module")
def running(module_lab, caddy, tmp_path_factory, metered):
    """Each share has 8 MiB: two places for bodies over 1 MiB, and eight for those over 256 KiB."""
    with module_lab.network():
        rig = Rig(
            module_lab, tmp_path_factory.mktemp("rig"), metered=metered, max_request_mib=4, max_held_mib=48
        )
        yield rig
        rig.close()


@pytest.fixture
def rig(running):
    for engine in running.engines.values():
        engine.seen.clear()
    return running


@pytest.mark.parametrize("declared", [True, False], ids=["declared", "chunked"])
@pytest.mark.parametrize(("size", "places"), [(4 * MIB, 2), (MIB + 1, 2), (MIB, 8)])
def test_beyond_its_share_a_request_gets_429_and_others_go_on(rig, size, places, declared):
    def body():
        return b"x" * size if declared else iter([b"x" * size])

    with rig.holding(body() for _ in range(places)) as held:
        refused = rig.ask(body=body())
        assert (refused.status, refused.headers["Retry-After"]) == (429, "1")
        assert "as many requests of this size" in json.loads(refused.text)["error"]["message"]
        assert rig.ask("GET /health", key=None).status == 200
        with rig.holding([b"{}", iter([b"{}"])]) as small:
            pass
    assert {reply.result().status for reply in (*held, *small)} == {200}
    assert rig.ask(body=body()).status == 200
    assert [len(seen.body) for seen in rig.seen()].count(size) == places + 1


def test_a_client_that_is_still_sending_reads_the_429(rig):
    # Here, since it would add seconds to every collection.
    import openai

    direct = openai.DefaultHttpxClient(trust_env=False)
    client = openai.OpenAI(
        base_url="http://127.0.0.1:8443/v1", api_key=KEY, http_client=direct, max_retries=0
    )
    with client, rig.holding([b"x" * 4 * MIB] * 2), pytest.raises(openai.RateLimitError):
        client.embeddings.create(model="any", input="x" * 3 * MIB)


def test_small_bodies_of_no_declared_length_are_not_held_to_the_measuring_places(rig):
    with rig.holding(iter([b"{}"]) for _ in range(30)) as held:
        pass
    assert {reply.result().status for reply in held} == {200}


def test_an_endless_body_is_not_read_to_its_end(rig):
    sent = itertools.count()
    body = (b"x" * MIB for _ in itertools.takewhile(lambda count: count < 200, sent))
    assert rig.ask(body=body).status == 413
    assert next(sent) < 100 and not rig.seen()


def test_a_client_that_leaves_gives_its_place_up(rig):
    for _ in range(4):
        connection = rig.connect()
        connection.request("POST", "/v1/completions", b"half", {"X-Api-Key": KEY, "Content-Length": 4 * MIB})
        connection.close()
    wait_until(lambda: rig.ask(body=b"x" * 4 * MIB).status == 200, "a free place")
    assert all(len(seen.body) == 4 * MIB for seen in rig.seen())


@pytest.mark.slow
def test_resident_memory_stays_in_proportion_to_the_cap(lab, caddy, tmp_path):
    """Prints the figures of docs/gateway.md, with `pytest -s`."""
    large = b"x" * 60 * MIB
    with lab.network():
        rig = Rig(lab, tmp_path)
        try:
            print("\nidle:", peak_mib(rig))
            with rig.holding([large] * 8):
                with ThreadPoolExecutor(24) as pool:
                    refused = list(pool.map(lambda body: rig.ask(body=body).status, [large] * 24))
                print("8 large bodies held, and 24 refused:", peak_mib(rig))
            assert set(refused) == {429}
            # Each large body is followed by a small request that lasts, and must not inherit its memory.
            for engine in rig.engines.values():
                engine.finishing.clear()
            streams = []
            for _ in range(40):
                assert rig.ask(body=large).status == 200
                streams.append(rig.stream())
                for engine in rig.engines.values():
                    engine.seen.clear()
            print("then 40 large bodies between 40 open streams:", peak_mib(rig))
            assert peak_mib(rig) < 7 * 512
        finally:
            rig.close()


@pytest.mark.slow
def test_resident_memory_with_every_class_full(lab, caddy, tmp_path):
    classes = [b"x" * (64 * MIB // 4**number) for number in range(5)]
    with lab.network():
        rig = Rig(lab, tmp_path, max_held_mib=768)
        try:
            for _ in range(3):
                with rig.holding(body for body in classes for _ in range(128 * MIB // len(body))):
                    assert {rig.ask(body=body).status for body in classes} == {429}
                for engine in rig.engines.values():
                    engine.seen.clear()
            print("\nevery class of 768 MiB full, three times:", peak_mib(rig))
            assert peak_mib(rig) < 7 * 768
        finally:
            rig.close()


def peak_mib(rig):
    with open(f"/proc/{rig.processes['gateway'].pid}/status") as status:
        fields = dict(line.split(":", 1) for line in status)
    assert fields["Name"].strip().startswith("caddy")
    return int(fields["VmHWM"].split()[0]) // 1024
