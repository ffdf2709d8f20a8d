import json
from contextlib import suppress

from tests.lab.host import wait_until
from tests.meter.alone import HANG_UP, HOLD
from tests.meter.answers import GENERATED, chunks, delta

CHAT = [GENERATED["chat"]]


def statuses(meter, key, limits, count, pieces=CHAT, **options):
    return [meter.ask(key, pieces, limits, **options).status for _ in range(count)]


def test_requests_a_minute(meter):
    assert statuses(meter, "often", "2 0 0", 3) == [200, 200, 429]
    received = meter.upstream.received
    refusal = meter.ask("often", CHAT, "2 0 0", padding=3_000_000)
    assert json.loads(refusal.text)["error"] == {
        "message": "The key often has reached its limit of 2 requests a minute.",
        "type": "requests",
        "param": None,
        "code": "rate_limit_exceeded",
    }
    assert 1 < int(refusal.getheader("Retry-After")) <= 30
    assert meter.upstream.received == received
    assert meter.counts("often")["refused"] == 2
    assert statuses(meter, "another", "2 0 0", 1) == statuses(meter, "often", "3 0 0", 1) == [200]


def test_tokens_a_minute(meter):
    assert statuses(meter, "wordy", "0 0 100", 3) == [200, 200, 429]
    refusal = meter.ask("wordy", CHAT, "0 0 100")
    assert json.loads(refusal.text)["error"]["type"] == "tokens"
    # 59 tokens too many, at 100 a minute.
    assert 1 < int(refusal.getheader("Retry-After")) <= 36


def test_a_limit_refills(meter):
    limits, answer = "0 0 600000", ['{"usage": {"prompt_tokens": 601000}}']
    assert statuses(meter, "patient", limits, 1, answer) == [200]
    wait_until(lambda: statuses(meter, "patient", limits, 1) == [200], "the limit to refill")


def test_an_answer_without_usage_is_no_way_around_the_limit(meter):
    silent = [chunks(delta(None))]
    assert statuses(meter, "sly", "0 0 1000", 3, silent, padding=2400) == [200, 200, 429]


def test_requests_at_once_and_a_place_is_given_back_however_a_request_ends(meter):
    for status, pieces in ((HOLD, CHAT), (200, ["data: ", HOLD])):
        received = meter.upstream.received
        with meter.open("many", pieces, "0 1 0", status=status):
            wait_until(lambda before=received: meter.upstream.received > before, "the request")
            refusal = meter.ask("many", CHAT, "0 1 0")
            assert (refusal.status, refusal.getheader("Retry-After")) == (429, "1")
        wait_until(lambda: statuses(meter, "many", "0 1 0", 1) == [200], "the place")
    assert statuses(meter, "many", "0 1 0", 3, status=500) == [500] * 3
    assert statuses(meter, "many", "0 1 0", 20) == [200] * 20
    assert meter.counts("many")["abandoned"] == 2


def test_a_request_that_the_balancer_hangs_up_on_uses_no_limit_and_is_not_counted(meter):
    hung_up = meter.ask("resent", CHAT, "1 1 1", path=HANG_UP)
    assert (hung_up.status, hung_up.getheader("M3deploy-Hung-Up")) == (502, "balancer")
    for _ in range(30):
        # While it still sends the body, the meter may hang up in its turn.
        with suppress(ConnectionError):
            assert meter.ask("resent", CHAT, "1 1 1", path=HANG_UP, padding=2**19).status == 502
    assert meter.counts("resent") == {}
    assert statuses(meter, "resent", "1 1 0", 2) == [200, 429]
