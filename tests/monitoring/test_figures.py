"""The figures and warnings of `status`, from readings that are made up."""

import random
from types import SimpleNamespace

import pytest

from orchestrator import engines
from orchestrator.catalog.figures import figures
from orchestrator.monitor import warning_signs
from orchestrator.monitor.recent import Recent, compared, measured, outliers, over_limits
from orchestrator.monitor.samples import Measure
from orchestrator.node.gateway import watch
from orchestrator.node.ops import readings
from orchestrator.node.system.context import Node
from orchestrator.spec.gateway import verdict_folder

TTFT, ITL = "time_to_first_token_seconds", "time_between_tokens_seconds"
MONTHS = """
vllm:inter_token_latency_seconds_sum{engine="0"} 5000.0
vllm:inter_token_latency_seconds_count{engine="0"} 1e+06
vllm:time_to_first_token_seconds_bucket{engine="0",le="1.0"} 900.0
vllm:time_to_first_token_seconds_bucket{engine="0",le="5.0"} 900.0
vllm:time_to_first_token_seconds_bucket{engine="0",le="+Inf"} 900.0
vllm:prefix_cache_queries_total{engine="0"} 100.0
vllm:prefix_cache_hits_total{engine="0"} 100.0
http_requests_total{method="POST",status="2xx"} 900.0
"""
NOW = """
vllm:num_requests_waiting{engine="0",model_name="a\\",status=\\"5xx} b"} 3.0
vllm:num_requests_waiting{engine="1"} 4.0
vllm:num_requests_waiting_by_reason{engine="1"} 4.0
vllm:kv_cache_usage_perc{engine="0"} 0.25
vllm:kv_cache_usage_perc{engine="1"} 0.75
vllm:inter_token_latency_seconds_sum{engine="0"} 5010.0
vllm:inter_token_latency_seconds_count{engine="0"} 1.0001e+06
vllm:time_to_first_token_seconds_bucket{engine="0",le="1.0"} 900.0
vllm:time_to_first_token_seconds_bucket{engine="0",le="5.0"} 908.0
vllm:time_to_first_token_seconds_bucket{engine="0",le="+Inf"} 908.0
vllm:prefix_cache_queries_total{engine="0"} 300.0
vllm:prefix_cache_hits_total{engine="0"} 150.0
http_requests_total{method="POST",status="2xx"} 908.0
http_requests_total{method="POST",status="5xx"} 2.0
http_requests_total{method="GET",status="5xx"} 70.0
"""


def values(earlier, later):
    pair = {"earlier": earlier.splitlines(), "later": later.splitlines(), "seconds": 60}
    return {
        name: found.value for name, found in measured(engines.engine("vllm").METRICS, pair).measures.items()
    }


@pytest.mark.parametrize("name", engines.NAMES)
def test_each_engine_has_every_figure(name):
    assert engines.engine(name).METRICS.keys() == {name for name, it in figures().items() if not it.limit}


def warnings_of_decoder(computed_tokens, n=1, failed=0):
    """What `status` says of a decoder that has computed so many tokens for each of these requests."""
    little = n * sum(tokens <= 500 for tokens in computed_tokens)
    later = [
        f'vllm:request_prefill_kv_computed_tokens_bucket{{le="500.0"}} {little}',
        f'vllm:request_prefill_kv_computed_tokens_bucket{{le="5000.0"}} {n * len(computed_tokens)}',
        f'vllm:request_params_n_bucket{{le="1.0"}} {len(computed_tokens) if n == 1 else 0}',
        f'vllm:request_params_n_bucket{{le="10.0"}} {len(computed_tokens)}',
        f"vllm:nixl_num_failed_transfers_total {failed}",
    ]
    metrics = engines.metrics({"engine": "vllm", "role": "decode", "transfer": {}})
    recent = measured(metrics, {"earlier": [], "later": later, "seconds": 60})
    return [finding.code for finding in over_limits({"d:0": recent})]


def test_a_decoder_that_computes_prompts_is_told_from_one_that_only_seems_to():
    prefilled_or_cached, watcher, probes = [0] * 40, [1] * 40, [190] * 40
    for harmless in (prefilled_or_cached, watcher, probes, [2000]):
        assert warnings_of_decoder(harmless) == []
    assert warnings_of_decoder([2000] * 40, n=2) == []
    assert warnings_of_decoder([2000] * 20 + watcher + probes) == ["decoder-prefills"]
    assert warnings_of_decoder(prefilled_or_cached, failed=3) == ["transfers-failing"]


def test_figures_cover_only_the_time_between_the_readings():
    expected = {"queue": 7, TTFT: 3, ITL: 0.1, "cache_use": 0.75, "hit_rate": 0.25, "error_rate": 0.2}
    assert values(MONTHS, NOW) == pytest.approx(expected)


def test_an_idle_engine_has_only_its_gauges():
    assert values(NOW, NOW) == {"queue": 7, "cache_use": 0.75}


def test_counters_that_fell_count_from_the_restart():
    assert values(NOW, MONTHS)[ITL] == 0.005


def marked(name, *measures):
    pool = {f"gpu:{number}": Recent(60, {name: Measure(*each)}) for number, each in enumerate(measures)}
    return [replica for replica, own in compared(pool).items() if own.stands_out]


@pytest.mark.parametrize(
    ("name", "measures", "expected"),
    [
        (ITL, [(0.02, 900), (0.1, 200), (0.021, 900)], ["gpu:1"]),
        (ITL, [(0.02, 900), (0.1, 200)], ["gpu:1"]),
        (ITL, [(0.02, 900), (0.02, 900), (0.1, 200), (0.1, 200)], ["gpu:2", "gpu:3"]),
        (ITL, [(0.1, 200)], []),
        (ITL, [(0.002, 900), (0.01, 900)], []),
        (ITL, [(0.02, 900), (3, 4)], []),
        (TTFT, [(0.05, 10), (0.05, 10), (4, 500)], []),
        (TTFT, [(0.3, 99), (0.4, 99), (6, 40)], ["gpu:2"]),
        ("queue", [(0, 0), (4, 0)], []),
        ("queue", [(0, 0), (40, 0)], ["gpu:1"]),
        ("error_rate", [(0, 20), (0.05, 20)], []),
        ("error_rate", [(0, 20), (0.5, 20)], ["gpu:1"]),
        ("hit_rate", [(0, 9999), (0.9, 9999)], []),
    ],
)
def test_what_stands_out(name, measures, expected):
    assert marked(name, *measures) == expected


def test_noise_of_a_third_marks_no_replica():
    chance = random.Random(1)
    for name in [TTFT, ITL, "queue"] * 30:
        usual = 10 ** chance.uniform(-3, 2)
        assert not marked(
            name, *((usual * chance.uniform(0.67, 1.33), 100) for _ in range(chance.randint(2, 9)))
        )


def test_the_warning_gives_both_figures():
    (found,) = outliers({"gpu:1": Recent(60, {ITL: Measure(0.1, 99)}, {ITL: 0.02})})
    assert found.message.endswith("its time between tokens is 100 ms, against 20 ms")


@pytest.mark.parametrize(
    ("real", "warns"), [(905, False), (1095, False), (890, True), (1110, True), (None, False)]
)
def test_an_estimate_is_held_to_its_stated_error(real, warns):
    in_tokens = {"estimated_kv_tokens": 1000, "estimated_kv_error": 0.1}
    for pool in (in_tokens, in_tokens | {"estimated_kv_tokens": 1, "estimated_kv_gib": 1000}):
        assert any(warning_signs.wrong_estimate(pool, {"gpu:0": real})) == warns


@pytest.mark.parametrize(
    ("lives", "warns"),
    [([(1, 60), (3, None)], True), ([(9, 60), (0, 60)], False), ([(1, 60), (1, 90000)], False)],
)
def test_only_several_recent_deaths_are_a_pattern(lives, warns):
    replicas = [SimpleNamespace(name=f"gpu:{number}", life=life) for number, life in enumerate(lives)]

    def seen(replica):
        restarts, uptime = replica.life
        return [{"spec": {"role": "engine"}, "instance": {"restarts": restarts, "uptime_seconds": uptime}}]

    assert any(warning_signs.deaths(SimpleNamespace(seen=seen), replicas)) == warns


def test_status_compares_with_the_watchers_reading_of_minutes_ago(tmp_path, monkeypatch):
    node, clock = Node("demo", {}, root=tmp_path), SimpleNamespace()
    folder = node.path(verdict_folder("demo"))
    folder.mkdir(parents=True)
    kept = watch.EarlierReadings(folder / "engine-0.metrics")
    monkeypatch.setattr(watch, "time", clock)
    monkeypatch.setattr(readings, "time", clock)
    monkeypatch.setattr(readings, "EngineClient", lambda *_: SimpleNamespace(metrics_text=lambda: "a 9\nb 9"))
    for second in range(0, 3600, 5):
        clock.time = lambda now=second: now
        kept.add(b"a %d\nb 0" % second)
    pair = readings.metrics(node, {"engine-0": ["a"]}, 3, True)["engine-0"]
    assert 220 <= pair["seconds"] <= 300
    assert (pair["earlier"], pair["later"]) == ([f"a {3595 - pair['seconds']:.0f}"], ["a 9"])
    # An engine that has died begins new counters, so status has to wait for its own second reading.
    kept.forget()
    waits = []
    clock.sleep = waits.append
    assert readings.metrics(node, {"engine-0": ["a"]}, 3, True)["engine-0"]["earlier"] == ["a 9"]
    assert waits == [3]
