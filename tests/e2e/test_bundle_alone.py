"""A rendered bundle under plain ansible-playbook, with m3deploy absent."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.e2e.installs import without_m3deploy
from tests.e2e.lifecycle import assert_nothing_left
from tests.e2e.serving import assert_answers, listener
from tests.lab import gateway, real, rootfs
from tests.lab.host import checked, wait_until
from tests.rollout.support import FOLDER, KEY, behind_gateway, record, version

pytestmark = pytest.mark.lab


@pytest.fixture
def playbook(lab, tmp_path):
    path = f"{without_m3deploy(tmp_path / 'ansible')}:{rootfs.PATH}"
    return lambda *words: lab.run(["ansible-playbook", *words], cwd=lab.home / "bundle", env={"PATH": path})


def changed(result):
    """The hosts that a successful run's recap marks."""
    return re.findall(r"(?m)^(\S+) +: ok=\d+ +changed=[1-9]", checked(result).stdout)


def processes(host):
    return host.out("docker ps -aq | xargs -r docker inspect --format='{{.Id}} {{.State.StartedAt}}'")


def state(*hosts):
    """The hosts' containers, folders and files, but for the logs that the guards write all the time."""
    listing = r"find /var/lib/m3deploy /srv -name hung -prune -o -type d -print -o -printf '%p %m %s %T@\n'"
    texts = {host: processes(host) + host.out(listing, check=False) for host in hosts}
    return {f"{host}: {line}" for host, text in texts.items() for line in text.splitlines()}


@pytest.mark.parametrize(
    "engine", ["stand-in", pytest.param("vllm", marks=[pytest.mark.engine, pytest.mark.slow])]
)
def test_it_serves_converges_and_leaves_nothing(lab, playbook, engine):
    host = lab.add_host()
    profile = lab.profile([host]) if engine == "stand-in" else real.profile(lab, [host])
    lab.m3deploy("render", profile, "--out", "bundle")
    checked(playbook("site.yml"))
    assert_answers(lab, host)

    server = listener(host)
    assert " changed=0 " in checked(playbook("site.yml")).stdout
    assert listener(host) == server
    # m3deploy takes it for its own work.
    lab.m3deploy("plan", profile, "--exit-code")

    checked(playbook("destroy.yml"))
    assert_nothing_left(host)


@pytest.mark.slow
@pytest.mark.usefixtures("caddy")
def test_check_and_limit_behind_a_gateway(lab, playbook):
    head, rank, single = hosts = lab.add_hosts(3)
    pools = {
        "pair": {"nodes": [str(head), str(rank)], "parallel": {"data": 2}},
        "single": {"nodes": [str(single)]},
    }
    profile = lab.profile([], replicas=1, pools=pools, **behind_gateway(lab, [head], tls="off"))

    def render(*settings):
        lab.m3deploy("render", profile, "--out", "bundle", *(f"--set={setting}" for setting in settings))

    def without_effect(*words):
        before = state(*hosts)
        result = playbook(*words)
        assert state(*hosts) == before
        return result

    render()
    assert changed(without_effect("site.yml", "--check")) == ["gpu-01", "gpu-02", "gpu-03"]
    refused = without_effect("site.yml", "--limit", "gpu-02,gpu-03")
    assert refused.returncode and "--limit splits the replica gpu-01:0" in refused.stdout
    assert changed(playbook("site.yml", "--limit", "!gpu-03")) == ["gpu-01", "gpu-02"]
    # A new node gets the deployment's id and the guards' key from hosts outside the limit.
    assert changed(playbook("site.yml", "--limit", "gpu-03")) == ["gpu-03"]
    assert record(single)["id"] and len({record(host)["id"] for host in hosts}) == 1

    newer = "pools.single.engine.env.VERSION=2"
    render(newer)
    assert changed(without_effect("site.yml", "--check")) == ["gpu-03"]
    others = processes(head), record(head), state(rank)
    with gateway.Load(lab, head.address, 8080, KEY, clients=2) as load:
        assert changed(playbook("site.yml", "--limit", "gpu-03")) == ["gpu-03"]
        assert load.wait_for_more(20) == {"gpu-01:0", "gpu-03:0"}
    assert (load.failures, version(lab, single)) == ([], "2")
    assert (processes(head), record(head), state(rank)) == others
    before = list(map(processes, hosts))
    assert changed(playbook("site.yml")) == []
    assert list(map(processes, hosts)) == before
    lab.m3deploy("plan", profile, f"--set={newer}", "--exit-code")

    # A setting that restarts nothing is the gateway's change alone.
    render(newer, "pools.single.share=10")
    assert changed(without_effect("site.yml", "--check")) == ["gpu-01"]
    assert changed(without_effect("destroy.yml", "--check")) == ["gpu-01", "gpu-02", "gpu-03"]


@pytest.mark.slow
def test_it_refuses_before_it_writes_a_secret_or_anything_else(lab, playbook):
    first, second = hosts = lab.add_hosts(2)
    lab.env["KEYS"] = KEY

    def refusal(*words):
        before = state(*hosts)
        result = playbook(*words)
        assert result.returncode and state(*hosts) == before
        return result.stdout + result.stderr

    def render(nodes, **changes):
        profile = lab.profile(nodes, serving={"api_key": {"env": "KEYS"}}, **changes)
        lab.m3deploy("render", profile, "--out", "bundle")

    render(hosts, model={"revision": "main"})
    assert "nothing pins its weights" in refusal("site.yml")
    assert "nothing pins its weights" in refusal("secrets.yml")

    for host in hosts:
        render([host])
        checked(playbook("site.yml"))
    assert record(first)["id"] != record(second)["id"] and second.exists(f"{FOLDER}/secrets")
    render(hosts)
    for words in (["site.yml"], ["site.yml", "--limit", "gpu-02"], ["destroy.yml"]):
        assert "on gpu-02 is another deployment" in refusal(*words)

    with (lab.home / "bundle/node/launcher.py").open("a") as hidden:
        hidden.write("# An edit that no diff shows.\n")
    assert "is not as it was rendered" in refusal("site.yml")


@pytest.mark.slow
def test_it_stops_at_the_first_replica_that_fails(lab, playbook):
    hosts = lab.add_hosts(2)
    lab.m3deploy("render", lab.profile(hosts), "--out", "bundle")
    checked(playbook("site.yml"))
    untouched = listener(hosts[1])

    lab.m3deploy("render", lab.profile(hosts, engine={"env": {"STANDIN_NONSENSE": "1"}}), "--out", "bundle")
    failed = playbook("site.yml")
    assert failed.returncode
    assert "!!!!" in failed.stdout + failed.stderr
    assert listener(hosts[1]) == untouched
    assert_answers(lab, hosts[1])


@pytest.mark.slow
def test_it_stops_when_a_replica_that_it_has_proven_fails(lab, playbook):
    first, second = hosts = lab.add_hosts(2)
    lab.m3deploy("render", lab.profile(hosts), "--out", "bundle")
    checked(playbook("site.yml"))
    untouched, earlier = listener(second), record(first)["last_proven"]

    lab.m3deploy("render", lab.profile(hosts, engine={"env": {"VERSION": "2"}}), "--out", "bundle")
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(playbook, "site.yml")
        wait_until(lambda: record(first)["last_proven"] != earlier, "the first proof", timeout=300)
        lab.http("http://127.0.0.1:8000/standin", {"nonsense": 1}, on=first)
    assert "had answered correctly, but no longer does" in run.result().stdout + run.result().stderr
    assert listener(second) == untouched
