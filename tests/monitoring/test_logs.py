"""Bounded log files, `--since` on them, and Caddy's log for a person."""

import json
import subprocess
from types import SimpleNamespace

import pytest

from orchestrator.monitor.caddy_log import readable
from orchestrator.node.runtimes import log_files, log_keeper


def test_a_log_stays_bounded_and_is_read_by_time_across_a_rotation(tmp_path, monkeypatch):
    def read(lines=2, since=None):
        command = log_files.read_command(node, "engine-0", lines, False, since)
        return [int(line) for line in subprocess.check_output(command, text=True).split()]

    node, size = SimpleNamespace(folder=tmp_path), 0
    log = log_files.fresh(node, "engine-0")
    monkeypatch.setattr(log_keeper, "MAX_BYTES", 40)
    with log.open("a", buffering=1) as server:
        for second in range(1000, 1095):
            monkeypatch.setattr(log_keeper, "time", SimpleNamespace(time=lambda now=second: now))
            print(second, file=server)
            size = log_keeper.tend(log, size)
    assert sum(path.stat().st_size for path in log.parent.iterdir()) < 300
    assert read()[-2:] == [1093, 1094]
    for since in (1085, 1090, 1092, 1094):
        assert read(since=since + 0.5) == list(range(since + 1, 1095))


def test_a_request_is_one_line_with_its_time_key_and_replica():
    request = {"client_ip": "10.0.0.7", "method": "POST", "uri": "/v1/completions", "proto": "HTTP/2.0"}
    entry = {"level": "info", "ts": 86400.5, "msg": "handled request", "request": request, "user_id": ""}
    entry |= {"duration": 1.23456, "status": 200, "key": "search", "model": "a\nb", "replica": "gpu-01:0"}
    assert readable(json.dumps(entry)) == (
        r"1970-01-02T00:00:00Z info 10.0.0.7 POST /v1/completions 200 1.235s "
        r"key=search model=a\nb replica=gpu-01:0"
    )


@pytest.mark.parametrize(
    "line", ["INFO ready", "7", "[]", '{"ts": "noon"}', '{"ts": 1e99}', '{"msg": 1}', ""]
)
def test_any_other_line_is_left_alone(line):
    assert readable(line) == line


@pytest.mark.parametrize("options", [["--since=soon"], ["--since=1h", "--failed"], ["--since=1h", "-n5"]])
def test_wrong_use_of_since(cli, options):
    assert cli("logs", "quickstart", *options).exit_code == 2
