"""The bundle's rules, judged by promtool."""

import shutil
import subprocess

import pytest
import yaml

from orchestrator.profile.load import load_profile
from orchestrator.render import monitoring
from orchestrator.resolve.build import resolve
from tests.gateway.rig import loaded

pytestmark = pytest.mark.lab
DAY = 86400
# An hour of a healthy replica, a value a minute: by what each series stands for, its name in each engine.
HEALTHY = {
    "up": ("up{", "up{", "1x60"),
    "running": ("vllm:num_requests_running{", "sglang:num_running_reqs{", "5x60"),
    "queue": ("vllm:num_requests_waiting{", "sglang:num_queue_reqs{", "0 3 12 1 " * 15),
    "tokens": ("vllm:generation_tokens_total{", "sglang:generation_tokens_total{", "0+1000x60"),
    "cache": ("vllm:kv_cache_usage_perc{", "sglang:token_usage{", "0.5x60"),
    "gaps": (
        "vllm:inter_token_latency_seconds_count{",
        "sglang:inter_token_latency_seconds_count{",
        "0+1000x60",
    ),
    "gap": ("vllm:inter_token_latency_seconds_sum{", "sglang:inter_token_latency_seconds_sum{", "0+20x60"),
    **{
        f"first {bound}": (
            f'vllm:time_to_first_token_seconds_bucket{{le="{bound}",',
            f'sglang:time_to_first_token_seconds_bucket{{le="{bound}",',
            "0+50x60",
        )
        for bound in ("0.5", "10.0", "+Inf")
    },
    "good": (
        'http_requests_total{method="POST",status="2xx",',
        'sglang:http_responses_total{method="POST",status_code="200",',
        "0+50x60",
    ),
    "bad": (
        'http_requests_total{method="POST",status="5xx",',
        'sglang:http_responses_total{method="POST",status_code="500",',
        "0+1x60",
    ),
}
GATEWAY = {
    "gateway up": ("up{", "1x60"),
    "drained": ('m3deploy_drained{name="node:0",', "_x60"),
    "start": ("m3deploy_certificate_start_seconds{", f"{-80 * DAY}x60"),
    "end": ("m3deploy_certificate_end_seconds{", f"{20 * DAY}x60"),
}
# What the first replica, or the gateway, shows instead, and the one alert that must then fire.
FAULTS = [
    ({}, None),
    ({"gap": "0+30x60", "cache": "0.99 0.6 " * 30}, None),
    ({"gaps": "0+1x60", "gap": "0+9x60"}, None),
    ({"up": "1x10 0x50"}, "ReplicaDown"),
    ({"tokens": "7x60"}, "ReplicaHung"),
    ({"gap": "0+100x60"}, "ReplicaSlowBetweenTokens"),
    ({"first 0.5": "0x60"}, "ReplicaSlowFirstToken"),
    ({"queue": "0+3x60"}, "QueueGrowing"),
    ({"cache": "0.99x60"}, "CacheFull"),
    ({"bad": "0+9x60"}, "Errors"),
]
GATEWAY_FAULTS = [
    ({"gateway up": "0x60"}, "GatewayDown"),
    ({"end": f"{10 * DAY}x60"}, "CertificateEnding"),
    ({"up": "1x10 0x50", "gateway up": "1x10 0x50", "drained": "_x11 1x49"}, None),
]
# What a healthy prefiller or decoder has besides.
DECODER = {
    "single": ('vllm:request_params_n_bucket{le="1.0",', "unused{", "0+50x60"),
    "any n": ('vllm:request_params_n_bucket{le="+Inf",', 'unused{n="any",', "0+50x60"),
    "prefilled": ('vllm:request_prefill_kv_computed_tokens_bucket{le="500.0",', "unused_too{", "0+50x60"),
    "failed": ("vllm:nixl_num_failed_transfers_total{", "sglang:num_transfer_failed_reqs_total{", "1x60"),
    "not met": ("unused{", "sglang:num_bootstrap_failed_reqs_total{", "0x60"),
    "held": ("unused_too{", "sglang:num_decode_prealloc_queue_reqs{", "0x60"),
}
PAIR_FAULTS = {
    "vllm": [
        ("decode", {}, None),
        ("decode", {"any n": "0+500x60"}, None),
        ("decode", {"prefilled": "0+20x60"}, "DecoderComputesPrompts"),
        ("decode", {"failed": "0+2x60"}, "TransfersFailing"),
        ("decode", {"tokens": "7x60", "running": "0x60", "queue": "0x60"}, "ReplicaHung"),
    ],
    "sglang": [
        ("decode", {"tokens": "7x60", "running": "0x60", "queue": "0x60"}, None),
        ("decode", {"tokens": "7x60"}, "ReplicaHung"),
        ("decode", {"not met": "0+2x60"}, None),
        ("prefill", {"failed": "0+2x60"}, "TransfersFailing"),
        ("decode", {"held": "0+3x60"}, "QueueGrowing"),
    ],
}
IDLE = {"tokens": "7x60", "running": "0x60", "queue": "0x60"}


def case(engine, pool, changes, alert):
    series = {}
    for number in range(3):
        labels = f'job="m3deploy-demo",deployment="demo",pool="{pool}",replica="node:{number}"}}'
        for what, (vllm, sglang, values) in (HEALTHY | (DECODER if pool != "main" else {})).items():
            name = vllm if engine == "vllm" else sglang
            series[name + labels] = values if number else changes.get(what, values)
    for what, (name, values) in GATEWAY.items():
        labels = 'job="m3deploy-demo.gateway",deployment="demo",pool="gateway",replica="node:0"}'
        series[name + labels] = changes.get(what, values)
    firing = [{"labels": f'{{alertname="M3deploy{alert}",replica="node:0"}}', "value": 1}] if alert else []
    query = 'count by (alertname, replica) (ALERTS{alertstate="firing"})'
    return {
        "interval": "1m",
        "input_series": [{"series": name, "values": values.strip()} for name, values in series.items()],
        "promql_expr_test": [{"expr": query, "eval_time": "30m", "exp_samples": firing}],
    }


@pytest.mark.parametrize(("engine", "has_gateway"), [("vllm", True), ("sglang", False)])
def test_each_fault_fires_its_alert_and_no_other(engine, has_gateway, tmp_path, unavailable):
    if not shutil.which("promtool"):
        unavailable("needs Prometheus: run scripts/install-lab")
    changes = {} if has_gateway else {"gateway": None, "engine": {"name": engine, "version": "1.0.1"}}
    files = monitoring.files(resolve(loaded(tmp_path, **changes)))
    faults = [*FAULTS, *(GATEWAY_FAULTS if has_gateway else [(IDLE, None)])]
    rules = yaml.safe_load(files["prometheus-rules.yml"])["groups"][1]["rules"]
    assert {rule["alert"] for rule in rules} == {f"M3deploy{alert}" for _, alert in faults if alert}
    require_passed(files, [case(engine, "main", *fault) for fault in faults], tmp_path)


@pytest.mark.parametrize(
    ("engine", "name"), [("vllm", "m3-mxfp8-b200-pd"), ("sglang", "m3-bf16-h200-sglang-pd")]
)
def test_a_pair_has_alerts_of_its_own(engine, name, tmp_path, unavailable):
    if not shutil.which("promtool"):
        unavailable("needs Prometheus: run scripts/install-lab")
    files = monitoring.files(resolve(load_profile(name, ["name=demo"])))
    require_passed(files, [case(engine, *fault) for fault in PAIR_FAULTS[engine]], tmp_path)


def require_passed(files, cases, tmp_path):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    tests = {"rule_files": ["prometheus-rules.yml"], "tests": cases}
    (tmp_path / "tests.yml").write_text(yaml.safe_dump(tests))
    for command in (
        "check config prometheus.yml",
        "check rules prometheus-rules.yml",
        "test rules tests.yml",
    ):
        done = subprocess.run(["promtool", *command.split()], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0 and "duplicate" not in done.stdout, done.stdout + done.stderr
