"""`verify`, `tunnel` and `bench`."""

import json
import os
import re
import signal
import struct
import subprocess
import sys
import zlib

import pytest

from orchestrator.monitor import bench, verify
from orchestrator.node.ops import bench as node_bench
from orchestrator.node.ops.verify import red_square
from orchestrator.resources import node_code
from tests.gateway.rig import loaded
from tests.lab import vendors
from tests.lab.host import wait_until

KEYS = {"KEY": "sk-checking-93d0b7f2a6c1"}
SERVING = {"api_key": {"env": "KEY"}, "tool_calls": "hermes", "reasoning": "qwen3", "max_images": 1}


def test_checks_follow_the_profile(tmp_path):
    assert verify.left_out(loaded(tmp_path, serving=SERVING)) == {}
    assert list(verify.left_out(loaded(tmp_path, serving={"api_key": None}))) == [
        "tool-call",
        "reasoning",
        "image",
        "key",
    ]
    m3 = {"path": None, "repo": "MiniMaxAI/MiniMax-M3"}
    assert "image" not in verify.left_out(loaded(tmp_path, model=m3))
    assert "text_only" in verify.left_out(loaded(tmp_path, model=m3, serving={"text_only": True}))["image"]


def test_the_image_is_a_red_png():
    image = red_square(2)
    assert image.startswith(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR") and image.endswith(b"IEND\xaeB`\x82")
    (length,) = struct.unpack(">I", image[33:37])
    assert zlib.decompress(image[41 : 41 + length]) == b"\0\xff\0\0\xff\0\0" * 2


def test_cost_is_the_price_of_the_time_over_the_tokens():
    times = {f"{kind}_{name}_ms": 1 for kind in bench.STATISTICS for name in ("ttft", "tpot")}
    figures = {
        "duration": 1800,
        "completed": 9,
        "total_input_tokens": 8e6,
        "total_output_tokens": 2e6,
        **times,
    }
    report = bench.report("gpu-01:0", {"figures": figures}, {"requests": 10}, hourly_price=20)
    assert report.cost_per_million_output_tokens == pytest.approx(5)
    assert report.cost_per_million_tokens == pytest.approx(1)
    assert not report.ok
    assert (
        bench.report("gpu-01:0", {"figures": figures}, {"requests": 9}, None).cost_per_million_tokens is None
    )


def test_the_report_names_the_replicas_own_devices_and_driver(tmp_path, monkeypatch):
    for name, script in vendors.tools("h200", driver="580.95.05").items():
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    driver, devices = node_bench._hardware(
        {"requirements": {"vendor": {"reader": "nvidia"}}}, {"devices": [4, 5]}
    )
    assert driver == "580.95.05" and len(devices) == 2 and "H200" in devices[0]


def test_a_benchmark_ends_with_the_session_that_started_it():
    order = {
        "argv": ["sh", "-c", "echo started; exec sleep 600"],
        "env": {},
        "result": node_bench.BENCH_RESULT,
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", node_code()[node_bench.RUNNER]], **pipes) as runner:
        print(json.dumps(order), file=runner.stdin, flush=True)
        assert runner.stdout.readline() == "started\n"
        # The output ends only when the benchmark, which shares it, is gone too.
        assert runner.communicate(timeout=20)[0] == ""


@pytest.fixture(scope="module")
def profile(module_lab):
    hosts = module_lab.add_hosts(2, docker=False)
    engine = {"env": {"STANDIN_THINK_TOKENS": "3"}}
    path = module_lab.profile(hosts, runtime="process", serving=SERVING, engine=engine)
    assert "not-serving" in module_lab.m3deploy("verify", path, expect=1).stderr
    progress = module_lab.m3deploy("apply", path, env=KEYS).stderr
    assert re.search(r"Starting .* \(1 of 1\)\n(  .*\n)+  took \d+ s\n", progress), progress
    return path


@pytest.mark.lab
class TestWithoutAGateway:
    def test_verify_asks_every_replica_with_the_nodes_own_key(self, module_lab, profile):
        report = json.loads(module_lab.m3deploy("verify", profile, "--format=json").stdout)
        assert report["ok"] and len(report["checks"]) == 14 and not report["skipped"]
        long_prompt = next(it["detail"] for it in report["checks"] if it["check"] == "long-prompt")
        assert 850 < int(long_prompt.split()[0]) <= 896

    def test_a_report_has_the_nodes_logs_and_no_key(self, module_lab, profile):
        path = module_lab.home / "report.txt"
        module_lab.m3deploy("report", profile, "--out", path)
        text = path.read_text()
        assert "===== gpu-02: log of engine-0 =====" in text and "gpu-01:0: healthy" in text
        assert KEYS["KEY"] not in text

    def test_verify_names_what_is_wrong_and_where(self, module_lab, profile):
        second = module_lab.hosts["gpu-02"]
        module_lab.http("http://127.0.0.1:8000/standin", {"nonsense": 1, "think_tokens": 0}, on=second)
        rows = [line.split() for line in module_lab.m3deploy("verify", profile, expect=1).stdout.splitlines()]
        assert [row[:2] for row in rows if "FAILED" in row] == [["gpu-02:0", "chat"]]
        chosen = ["--replica=gpu-02", "--check=tool-call", "--check=reasoning", "--check=image"]
        text = module_lab.m3deploy("verify", profile, *chosen, expect=1).stdout
        assert "no call was parsed" in text and "has no reasoning" in text and "should hold 'red'" in text
        module_lab.http("http://127.0.0.1:8000/standin", {"nonsense": 0, "think_tokens": 3}, on=second)

    @pytest.mark.parametrize(("ending", "status"), [(signal.SIGINT, 0), (signal.SIGKILL, -9)])
    def test_a_tunnel_serves_and_ends_with_its_command(self, module_lab, profile, ending, status):
        with module_lab.start_m3deploy("tunnel", profile, "--replica", "gpu-02:0") as tunnel:
            try:
                url = tunnel.stdout.readline().strip()
                assert url == "http://127.0.0.1:8000/v1"
                headers = {"Authorization": "Bearer sk-checking-93d0b7f2a6c1"}
                assert module_lab.http(f"{url}/models", headers=headers).status == 200
                taken = module_lab.m3deploy("tunnel", profile, "--port", "8000", expect=1)
                assert "cannot listen on port 8000" in taken.stderr
            finally:
                tunnel.send_signal(ending)
        assert tunnel.returncode == status
        wait_until(lambda: not module_lab.run("ss -Hltn").stdout, "the port to close")

    def test_a_tunnel_that_sshd_forbids_says_so(self, module_lab, profile):
        module_lab.hosts["gpu-01"].configure_sshd("AllowTcpForwarding no\n")
        assert "AllowTcpForwarding" in module_lab.m3deploy("tunnel", profile, expect=1).stderr

    def test_a_benchmark_that_cannot_run_shows_its_own_words(self, module_lab, profile):
        result = module_lab.m3deploy("bench", profile, expect=1)
        assert "bench-failed" in result.stderr and "  | " in result.stderr
        assert (
            "such as gpu-01:0" in module_lab.m3deploy("bench", profile, "--replica=gpu-1:0", expect=1).stderr
        )
