import random
import time
from http.client import IncompleteRead
from itertools import pairwise
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest

from orchestrator.spec.meter import COUNTS
from tests.lab.host import wait_until
from tests.meter.alone import DIE, HOLD
from tests.meter.answers import GENERATED, POOLED, USAGE, chunks, delta, whole

CHAT = GENERATED["chat"]
ONE_CHAT = {"requests": 1, "prompt_tokens": 70, "completion_tokens": 9}


def used(name, times):
    counts = ONE_CHAT if name in GENERATED else {"requests": 1, "prompt_tokens": 70}
    return {count: times * number for count, number in counts.items()}


@pytest.mark.parametrize("name", GENERATED | POOLED)
def test_an_answer_passes_unchanged_and_only_the_engines_own_count_is_taken(meter, name):
    text, draw = (GENERATED | POOLED)[name], random.Random(name)
    cuts = [0, *sorted(draw.sample(range(1, len(text)), 20)), len(text)]
    for pieces in ([text], [text[start:end] for start, end in pairwise(cuts)]):
        assert meter.ask(name, pieces, pause=0.0005).text == text
    assert meter.counts(name) == used(name, 2)


@pytest.mark.slow
@pytest.mark.parametrize("name", GENERATED | POOLED)
def test_an_answer_may_come_a_letter_at_a_time(meter, name):
    meter.ask(f"slow-{name}", list((GENERATED | POOLED)[name]), pause=0.0005)
    assert meter.counts(f"slow-{name}") == used(name, 1)


def test_the_count_is_found_before_megabytes_of_other_fields(meter):
    text = whole({"usage": USAGE, "prompt_logprobs": [{"1": {"logprob": -0.5, "token": "x" * 999}}] * 2000})
    assert meter.ask("large", [text]).text == text
    assert meter.counts("large") == ONE_CHAT


def test_errors_and_token_counts_use_nothing_and_a_silent_answer_is_noted(meter):
    assert meter.ask("silent", [CHAT], status=400).status == 400
    meter.ask("silent", ['{"input_tokens":70}'], path="/v1/messages/count_tokens")
    assert meter.counts("silent") == {"requests": 2}
    meter.ask("silent", [chunks(delta(None))])
    assert meter.counts("silent") == {"requests": 3, "unreported": 1}


def test_a_stream_that_is_left_or_cut_is_counted_apart(meter):
    first = f"data: {whole(delta(USAGE))}\n\n"
    with meter.open("leaver", [first, HOLD]) as connection:
        response = connection.getresponse()
        response.readline()
        response.close()
    with pytest.raises(IncompleteRead):
        meter.ask("leaver", [first, DIE], pause=0.02)
    wait_until(lambda: meter.counts("leaver") == {"abandoned": 2, "abandoned_tokens": 158}, "the counts")


@pytest.mark.parametrize("name", [name for name in GENERATED if name.endswith("stream")])
def test_a_client_that_hangs_up_at_the_last_event_has_abandoned_nothing(meter, name):
    with meter.open(f"quick-{name}", [GENERATED[name], HOLD]) as connection:
        connection.getresponse().read(len(GENERATED[name].encode()))
        assert meter.counts(f"quick-{name}") == ONE_CHAT


def test_counts_outlast_a_kill_a_stop_lets_streams_finish_and_old_days_go(own_meter):
    meter, now = own_meter, int(time.time())

    def write_day(days_ago):
        then = now - days_ago * 86400
        numbers = "".join(f" {1:12d}" for _ in COUNTS)
        file = meter.folder / time.strftime("usage/%Y-%m-%d.v1", time.gmtime(then))
        # The last line is as a full disk leaves it.
        file.write_text(f"\n{then - then % 3600} old m{numbers}\n{then} old m{numbers[:-1]}")

    for days_ago in (3, 399, 400, 500):
        write_day(days_ago)
    meter.ask("kept", [CHAT])
    meter.kill()
    meter.start()
    with meter.open("kept", [CHAT[:9], HOLD, CHAT[9:]]) as connection:
        response = connection.getresponse()
        meter.process.terminate()
        wait_until(lambda: not meter._listens(), "HAProxy to stop listening")
        meter.go_on.set()
        assert response.read().decode() == CHAT
    assert meter.process.wait(10) == 0
    assert meter.counts("kept") == meter.counts("kept", 60) == used("chat", 2)
    assert [meter.counts("old", days and days * 86400).get("requests") for days in (None, 7, 2)] == [
        2,
        1,
        None,
    ]


def test_prometheus_reads_the_counts_from_an_allowed_address(own_meter):
    def scrape():
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{own_meter.port}/metrics") as response:
            return response.read().decode()

    own_meter.ask("search", [CHAT])
    assert 'm3deploy_prompt_tokens_total{key="search",model="org/m%203"} 70\n' in scrape()
    own_meter.kill()
    own_meter.start(scrapers="10.0.0.0/8 fc00::/7")
    with pytest.raises(HTTPError, match="403") as refusal:
        scrape()
    refusal.value.close()
