"""Failures, history, and the ways back."""

import json
import signal

import pytest

from tests.lab import gateway, images
from tests.rollout.support import FOLDER, born, document, engine, error_codes, record, version, with_env

pytestmark = pytest.mark.lab
OUT_OF_MEMORY = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."


def test_a_first_start_that_dies_is_noticed_at_once_diagnosed_and_removed(lab):
    host = lab.add_host()
    profile = lab.profile([host], **with_env(STANDIN_CRASH=OUT_OF_MEMORY))
    failed = lab.m3deploy("apply", profile, expect=1, timeout=300)  # the profile would wait an hour
    assert "error[out-of-memory] gpu-01" in failed.stderr
    assert f"| {OUT_OF_MEMORY}" in failed.stderr
    assert host.containers() == []
    assert OUT_OF_MEMORY in lab.m3deploy("logs", profile).stdout
    assert document(lab, "status", profile, expect=1)["replicas"][0]["state"] == "not deployed"


def test_every_changed_replica_is_put_back_when_a_later_one_fails(lab):
    first, second = hosts = lab.add_hosts(2)
    profile = lab.profile(hosts, **with_env(VERSION="1"))
    lab.m3deploy("apply", profile)
    first.write("/srv/bin/vllm", '#!/bin/sh\nexec /usr/local/bin/vllm "$@"\n', mode=0o755)
    second.write("/srv/bin/vllm", "#!/bin/sh\nexit 3\n", mode=0o755)
    env = "{PATH: '/srv/bin:/usr/local/bin:/usr/bin', VERSION: '2'}"
    change = ["--set=engine.mounts=[{source: /srv/bin}]", f"--set=engine.env={env}"]
    failed = lab.m3deploy("apply", profile, "--yes", *change, expect=1)
    assert failed.stderr.index("Putting back gpu-02") < failed.stderr.index("Putting back gpu-01")
    assert [version(lab, host) for host in hosts] == ["1", "1"]
    assert not document(lab, "plan", profile)["changed"]
    assert "was rolled back" in lab.m3deploy("plan", profile, *change).stdout
    assert [it["outcome"] for it in document(lab, "history", profile)["history"]] == [
        "applied",
        "rolled back",
    ]


KEYED = {"serving": {"api_key": {"env": "KEY"}}, "rollout": {"keep_releases": 2}}
OLD = {"KEY": "the-old-key-3b7e90c1d5", "USER": "ada"}
NEW = {"KEY": "the-new-key-8f2a64d0b9", "USER": "grace"}


@pytest.fixture
def keyed(lab):
    """A host and its profile, with version 1 applied under the old key."""
    host = lab.add_host()
    profile = lab.profile([host], **KEYED, **with_env(VERSION="1"))
    lab.m3deploy("apply", profile, env=OLD)
    return host, profile


@pytest.mark.slow
def test_a_plan_tells_of_a_new_key_and_does_not_show_it(lab, keyed):
    _, profile = keyed
    assert "not compared" in lab.m3deploy("plan", profile, "--exit-code").stdout
    changed = lab.m3deploy("plan", profile, "--exit-code", env=NEW, expect=3).stdout
    assert "new value" in changed
    assert "-key" not in changed.replace("api-key", "")


@pytest.mark.slow
def test_a_new_key_works_and_is_kept_private(lab, keyed):
    host, profile = keyed
    applied = document(lab, "apply", profile, "--yes", env=NEW)
    assert "Paris" in lab.run(applied["curl"], env=NEW).stdout
    assert host.out(f"stat -c %a {FOLDER}/secrets/api-key") == "600"


@pytest.mark.slow
def test_rollback_needs_no_profile_or_hub_and_keeps_todays_secret(lab, keyed):
    host, _ = keyed
    profile = lab.profile([host], **KEYED, **with_env(VERSION="2"))
    lab.m3deploy("apply", profile, "--yes", env=NEW)
    lab.hub.host.cut()
    lab.m3deploy("rollback", profile, "--yes", env={"USER": "grace"})
    assert version(lab, host) == "1"
    assert engine(lab, host)["env"]["VLLM_API_KEY"] == NEW["KEY"]
    history = document(lab, "history", profile)["history"]
    who = [(entry["action"], entry["by"].split("@")[0]) for entry in history]
    assert who == [("apply", "ada"), ("apply", "grace"), ("rollback", "grace")]
    assert "was rolled back" in lab.m3deploy("plan", profile).stdout


@pytest.mark.slow
def test_rollback_to_a_release_that_never_was_is_refused(lab, keyed):
    _, profile = keyed
    assert error_codes(document(lab, "rollback", profile, "--to=9", expect=1)) == ["no-such-release"]


@pytest.mark.slow
def test_a_failed_change_puts_the_key_back_and_leaves_no_other_on_the_node(lab, keyed):
    host, profile = keyed
    lab.m3deploy("apply", profile, "--yes", env=NEW)
    third = "a-third-key-c5e1a7390d"
    lab.m3deploy(
        "apply", profile, "--yes", "--set=engine.env.STANDIN_NONSENSE=1", env={"KEY": third}, expect=1
    )
    assert engine(lab, host)["env"]["VLLM_API_KEY"] == NEW["KEY"]
    assert host.out(f"grep -rl -e {OLD['KEY']} -e {third} /var/lib/m3deploy /var/log", check=False) == ""


@pytest.fixture
def pair(lab):
    """Two hosts that serve on the network, their profile, and what `apply` reported."""
    hosts = lab.add_hosts(2)
    profile = lab.profile(hosts, serving={"bind": "0.0.0.0", "api_key": {"file": "key"}})
    (lab.home / "key").write_text("\ufeffa-marker-key-0d4b82f6e3\r\n")
    return hosts, profile, document(lab, "apply", profile)


@pytest.mark.slow
def test_apply_s_curl_line_works_with_a_key_file_from_windows(lab, pair):
    (first, _), _, applied = pair
    assert applied["endpoint"] == f"http://{first.address}:8000/v1"
    assert "Paris" in lab.run(applied["curl"]).stdout


@pytest.mark.slow
def test_restart_touches_only_the_named_replica_and_applies_no_edit(lab, pair):
    hosts, profile, _ = pair
    started = [born(lab, host) for host in hosts]
    lab.m3deploy("restart", profile, "--replica=gpu-02:0", "--yes", "--set=engine.env.VERSION=not-applied")
    assert [born(lab, host) == then for host, then in zip(hosts, started, strict=True)] == [True, False]
    assert version(lab, hosts[1]) is None
    assert record(hosts[0])["history"][-1]["outcome"] == "applied"
    assert error_codes(document(lab, "restart", profile, "--replica=gpu-2:0", expect=1)) == [
        "unknown-replica"
    ]


@pytest.mark.slow
def test_followed_logs_mask_the_key_and_end_at_ctrl_c(lab, pair):
    (_, second), profile, _ = pair
    with lab.start_m3deploy("logs", profile, "-f", "--format=json") as following:
        following.stdout.readline()
        lab.http(f"http://{second.address}:8000/a-marker-key-0d4b82f6e3")
        line = next(line for line in following.stdout if "404" in line)
        following.send_signal(signal.SIGINT)
        following.communicate()
    assert following.returncode == 0
    assert json.loads(line)["node"] == "gpu-02"
    assert "GET /********" in line


@pytest.mark.slow
def test_status_names_a_hung_replica_and_offers_the_other(lab, pair):
    (first, second), profile, _ = pair
    lab.http(f"http://{first.address}:8000/standin", {"hang": 1})
    report = document(lab, "status", profile, "--timeout=1", expect=1)
    assert [it["state"] for it in report["replicas"]] == ["failing", "healthy"]
    assert report["endpoint"] == f"http://{second.address}:8000/v1"
    assert report["replicas"][1]["kv_tokens"] == 123_456


@pytest.mark.slow
def test_logs_of_the_other_nodes_are_read_when_one_docker_is_down(lab):
    _, second = hosts = lab.add_hosts(2)
    profile = lab.profile(hosts)
    lab.m3deploy("apply", profile)
    second.run("rm /run/docker.sock")
    read = lab.m3deploy("logs", profile, expect=1)
    assert "/v1/chat/completions" in read.stdout
    assert "error[docker-down] gpu-02" in read.stderr
    assert "docker-down" in lab.m3deploy("logs", profile, "--replica=gpu-02:0", expect=1).stderr


@pytest.mark.slow
def test_a_gateway_that_does_not_start_is_put_back(lab):
    host = lab.add_host()
    lab.env["KEY"] = "a-client-key-61d9f0b3e7"
    profile = lab.profile([host], gateway=gateway.settings(lab, [host]), serving={"api_key": {"env": "KEY"}})
    lab.m3deploy("apply", profile)
    without_caddy = f"--set=gateway.image={lab.registry.push(images.standin_image())}"
    failed = lab.m3deploy("apply", profile, "--yes", without_caddy, expect=1)
    assert "caddy: not found" in failed.stderr
    assert "the previous version is back" in failed.stderr
    assert document(lab, "status", profile)["healthy"]


@pytest.mark.slow
def test_rollback_goes_on_without_a_forgotten_node_and_destroy_without_a_release_file(lab):
    kept, gone = hosts = lab.add_hosts(2)
    quick = {"ssh": {"connect_timeout_seconds": 2}}
    lab.m3deploy("apply", lab.profile(hosts, **quick, **with_env(VERSION="1")))
    gone.cut()
    profile = lab.profile([kept], **quick, **with_env(VERSION="2"))
    lab.m3deploy("apply", profile, "--yes", "--forget", gone.name)
    lab.m3deploy("rollback", profile, "--yes", "--exclude", gone.name)
    assert version(lab, kept) == "1"

    gone.restore()
    kept.run(f"rm {FOLDER}/releases/*")
    assert "the record of what runs on gpu-01 is lost" in document(lab, "plan", profile)["risks"][0]
    lab.m3deploy("destroy", profile, "--yes")
    assert [(host.containers(), host.exists(FOLDER)) for host in hosts] == [([], False)] * 2
