"""Tasks and adapters from `apply` to `prune`, with the stand-in engine."""

import json

import pytest

from tests.lab import gateway
from tests.lab.host import checked, wait_until
from tests.tasks.support import adapter_files, add_model

pytestmark = pytest.mark.lab
KEYS = {"KEY": "sk-tasks-5be1c07d9a42e6f3"}
SGLANG = {"name": "sglang", "version": "1.0.1"}
STANDIN = "http://127.0.0.1:8000/standin"


def checks(lab, profile):
    report = json.loads(lab.m3deploy("verify", profile, "--format=json").stdout)
    return [result["check"] for result in report["checks"]]


@pytest.mark.parametrize(
    ("task", "engine", "expected"),
    [
        ("rerank", {}, ["batch", "key"]),
        pytest.param("rerank", SGLANG, ["batch", "key"], marks=pytest.mark.slow),
        pytest.param("embed", {}, ["batch", "key"], marks=pytest.mark.slow),
        pytest.param("completion", {}, ["streaming", "long-prompt", "key"], marks=pytest.mark.slow),
    ],
)
def test_behind_a_gateway_everything_asks_the_tasks_own_question(lab, caddy, task, engine, expected):
    host = lab.add_host(docker=False)
    profile = lab.profile(
        [host],
        runtime="process",
        model=add_model(lab.hub, task),
        engine=engine,
        serving={"api_key": {"env": "KEY"}},
        gateway=gateway.settings(lab, [host], "process", hang_seconds=2, tls="off"),
    )
    lab.m3deploy("lock", profile)
    applied = lab.m3deploy("apply", profile, env=KEYS).stdout
    curl = next(line for line in applied.splitlines() if "curl " in line)
    assert '"index"' in checked(host.run(curl.replace(str(host), "127.0.0.1"), env=KEYS)).stdout
    assert checks(lab, profile) == [task, *expected]
    if task != "completion":
        assert "unsupported-task" in lab.m3deploy("bench", profile, expect=1).stderr

    lab.http(STANDIN, {"nonsense": 1}, on=host)
    assert "wrong-answer" in lab.m3deploy("status", profile, "--format=json", expect=1).stdout
    # A watcher that asked another task's route would get a prompt 404, and see no hang.
    lab.http(STANDIN, {"hang": 1}, on=host)
    wait_until(lambda: host.out("find /var/lib/m3deploy -path '*hung/engine-0'"))


@pytest.mark.parametrize("engine", [{}, pytest.param(SGLANG, marks=pytest.mark.slow)])
def test_an_adapter_is_staged_proven_put_back_and_pruned(lab, engine):
    host = lab.add_host()

    def write(says, expect):
        adapter = {
            "repo": "lab/sql",
            "revision": lab.hub.add("lab/sql", adapter_files(says)),
            "expect": expect,
        }
        path = lab.profile([host], engine=engine, serving={"adapters": {"team/sql": adapter}})
        return path, adapter["revision"]

    profile, good = write("SELECT 1", expect="select")
    lab.m3deploy("apply", profile)
    assert "adapters" in checks(lab, profile)

    profile, bad = write("!!!!", expect="select")
    assert bad[:7] in lab.m3deploy("plan", profile).stdout
    assert "with the adapter team/sql" in lab.m3deploy("apply", profile, "--yes", expect=1).stderr
    write("SELECT 1", expect="select")
    lab.m3deploy("status", profile)
    # As for any weights, what was staged last stays, so that another try fetches nothing.
    lab.m3deploy("prune", profile, "--yes")
    assert set(host.out("ls /srv/models/lab--sql").split()) == {good, bad}
    lab.m3deploy("stage", profile)
    lab.m3deploy("prune", profile, "--rollback", "--yes")
    assert host.out("ls /srv/models/lab--sql").split() == [good]
