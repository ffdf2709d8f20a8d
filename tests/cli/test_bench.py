"""`bench` with several concurrencies, on figures that stand in for a node's."""

import json
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import pytest

from orchestrator.findings import Finding, Refusal
from orchestrator.monitor import bench
from orchestrator.monitor.site import Site
from orchestrator.spec.bench import Measured


@pytest.fixture
def run(cli, monkeypatch, tmp_path):
    """TTFT is 10 ms for each request at once. At 64 one request fails, and at 128 all do."""

    def measure(host, call, limit):
        load = call.args["workload"]
        at_once = load["concurrency"]
        if at_once >= 128:
            raise Refusal(Finding("bench-failed", "no request completed", "Send less."))
        figures = {"duration": 2, "total_input_tokens": 800, "total_output_tokens": 100 * at_once}
        figures["completed"] = load["requests"] - 1 if at_once == 64 else load["requests"]
        for statistic in bench.STATISTICS:
            figures |= {f"{statistic}_ttft_ms": 10 * at_once, f"{statistic}_tpot_ms": 5}
        return dict.fromkeys(Measured.__annotations__) | {"figures": figures, "model": "$m^$"}

    engine = ("a", {"replica": "a:0", "server": "engine-0"})
    monkeypatch.chdir(tmp_path)
    cluster = partial(SimpleNamespace, one=measure)
    monkeypatch.setattr(Site, "reading", lambda site, **_: nullcontext(cluster(deployment=site.deployment)))
    monkeypatch.setattr(bench, "serving", lambda _: SimpleNamespace(engine=lambda _: engine))
    return lambda *options: cli("bench", "quickstart", *options)


@pytest.mark.parametrize(
    ("goal", "most", "exit_code"),
    [
        (["--max-ttft=40"], 4, 0),
        (["--max-ttft=9000"], 16, 0),
        (["--max-ttft=9000", "--max-tpot=4"], None, 1),
        ([], None, 1),
    ],
)
def test_the_most_load_meets_every_goal_with_no_failure(run, goal, most, exit_code):
    result = run("--concurrency=16,128,1", "--concurrency=4,64", *goal, "--format=json")
    report = json.loads(result.stdout)
    assert (report["max_concurrency"], result.exit_code) == (most, exit_code)
    assert report["workload"]["concurrency"] == (most or 64)
    assert [it["workload"]["concurrency"] for it in report["runs"]] == [1, 4, 16, 64]
    assert len({it["workload"]["seed"] for it in report["runs"]}) == 4


def test_the_plot_has_each_run_and_replaces_no_file(run, tmp_path):
    options = ["--concurrency=1,4,16", "--max-ttft=50", "--plot=load.svg"]
    assert "meets the goal: 4 at once, 8.00 requests/s" in run(*options).stdout
    picture = (tmp_path / "load.svg").read_text()
    assert all(label in picture for label in ("1 at once", "16 at once", "goal for p99"))
    again = run(*options)
    assert "file-exists" in again.stderr and "Sending" not in again.stderr


@pytest.mark.parametrize("option", ["--concurrency=4,", "--concurrency=0", "--plot=load.txt", "--max-ttft=0"])
def test_wrong_usage(run, option):
    assert run(option).exit_code == 2
