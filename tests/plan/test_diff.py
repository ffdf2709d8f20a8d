import json
import re
import subprocess
from pathlib import Path

import pytest

from orchestrator.plan.names import ranges
from orchestrator.profile.hosts import expand
from tests.lab.models import TINY, tiny_model

PROD = """\
name: prod
extends: m3-bf16-h200
nodes: ["gpu-[01:40]"]
replicas: auto
engine:
  args: {max-num-batched-tokens: 8192, compilation-config: {cudagraph_mode: FULL, mode: 3}}
  env: {A: one, B: two}
"""
GATEWAY = "gateway: {hosts: front}\nserving: {api_key: {env: KEY}}\n"
ONE = PROD.replace("gpu-[01:40]", "gpu-01")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))


@pytest.fixture
def diff(cli):
    def diff(old, new, *options):
        Path("old.yaml").write_text(old)
        Path("new.yaml").write_text(new)
        result = cli("diff", "old.yaml", "new.yaml", *options)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout) if "--format=json" in options else result.stdout

    return diff


def commit(**files):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    git = "git init -q && git add -A && git -c user.name=t -c user.email=t@example.com commit -qm change"
    subprocess.run(git, shell=True, check=True)


def test_forty_equal_replicas_are_one_entry_that_names_the_setting_and_the_flag(diff):
    text = diff(PROD, PROD + "serving: {max_context: 64k, memory_fraction: 0.9}")
    assert text.startswith(
        "Settings\n"
        "  serving.max_context: 131072 -> 65536\n"
        "  serving.memory_fraction: 0.92 -> 0.9\n\n"
        "Restart 40 replicas on gpu-[01:40]\n"
        "  --gpu-memory-utilization: 0.92 -> 0.9\n"
        "  --max-model-len: 131072 -> 65536\n\n"
    )
    assert "Fetch: nothing." in text
    assert text.endswith("prod: 0 to create, 40 to restart, 0 to remove, 0 unchanged.\n")


def test_replicas_on_different_devices_are_equal_too(diff):
    small = PROD.replace("m3-bf16-h200", "m3-nvfp4-b200") + "parallel: {tensor: 4}\n"
    changes = diff(small, small.replace("A: one", "A: '@{files}'"), "--format=json")["changes"]
    (entry,) = (change for change in changes if change["kind"] == "engine")
    assert (len(entry["replicas"]), len(entry["differences"])) == (80, 1)


def test_comments_order_and_spelling_are_no_change(cli, diff):
    retyped = """\
# A comment.
engine:
  env: {B: two, A: "one"}
  args: {compilation-config: {mode: 3, cudagraph_mode: FULL}, --max_num_batched_tokens: 8192}
serving: {max_context: 128k, port: 8000}
replicas: 40
nodes: ["gpu-[21:40]", "gpu-[01:20]"]
extends: m3-bf16-h200
name: prod
"""
    old = PROD.replace("auto", "40")
    assert diff(old, retyped, "--files", "--exit-code") == "prod: No changes.\n"
    report = diff(old, retyped, "--format=json")
    assert (report["changed"], report["changes"]) == (False, [])
    assert cli("diff", "old.yaml", "--set", "serving.port=9000", "--exit-code").exit_code == 3


def test_a_copy_under_another_file_name_is_the_same_deployment_but_a_new_name_is_not(diff):
    unnamed = PROD.replace("name: prod\n", "")
    assert not diff(unnamed, unnamed, "--format=json")["changed"]
    assert "is a new deployment" in diff(unnamed, PROD.replace("name: prod", "name: next"))
    text = diff(PROD, PROD.replace("name: prod", "name: next"))
    assert ("name: prod -> next" in text, "prod keeps running" in text, "40 to create" in text) == (True,) * 3


@pytest.mark.parametrize(
    ("old", "new", "state"),
    [
        (ONE, ONE.replace("one", "1"), "down"),
        (PROD, PROD.replace("one", "1"), "partly-down"),
        (PROD + GATEWAY, PROD.replace("one", "1") + GATEWAY, "up"),
        (ONE + GATEWAY, ONE.replace("one", "1") + GATEWAY, "down"),
        (PROD + GATEWAY, PROD + GATEWAY.replace("front", "front, port: 443"), "down"),
        (PROD + GATEWAY, PROD + GATEWAY.replace("front", "other"), "down"),
        (ONE + GATEWAY, ONE.replace("gpu-01", "gpu-02") + GATEWAY, "up"),
        (ONE, ONE.replace("gpu-01", "gpu-02"), "down"),
        (PROD, PROD + GATEWAY, "down"),
        (PROD + GATEWAY, PROD.replace(":40", ":41") + GATEWAY, "untouched"),
        (PROD + GATEWAY, PROD.replace(":40", ":39") + GATEWAY, "up"),
        (PROD, PROD + "rollout: {drain_seconds: 60}", "untouched"),
        (PROD, PROD + "ssh: {user: ops}", "untouched"),
    ],
)
def test_whether_the_endpoint_goes_down(diff, old, new, state):
    report = diff(old, new, "--format=json")
    assert (report["changed"], report["endpoint"]["state"]) == (True, state)


def test_bytes_to_fetch_count_only_the_nodes_that_lack_them(diff):
    assert "854.2 GB of weights, once; with copies, 1.7 TB on 2 nodes." in diff(
        PROD, PROD.replace(":40", ":42")
    )
    text = diff(PROD, PROD + f"model: {{revision: {'a' * 40}}}")
    assert "Fetch: 854.2 GB of weights, once; with copies, 34.2 TB on 40 nodes." in text
    assert "on 40 nodes, unless already there." in text
    unknown = diff(ONE, ONE + "model: {repo: some/other}", "--format=json")
    assert unknown["fetch_bytes"] is None


def test_the_cache_pool_follows_the_cache_s_format(cli, diff):
    cache = diff(PROD, PROD + "serving: {kv_cache_dtype: fp8}", "--format=json")["cache"]
    fit = json.loads(cli("fit", "new.yaml", "--format=json").stdout)
    assert cache["after"] == {"tokens_per_group": fit["kv_tokens"], "groups": 40}
    assert cache["after"]["tokens_per_group"] / cache["before"]["tokens_per_group"] == pytest.approx(
        1.51, abs=0.01
    )


@pytest.mark.parametrize("target", ["ansible", "kubernetes"])
def test_files_is_a_patch_that_turns_one_bundle_into_the_other(cli, diff, target):
    old = ONE + "serving: {api_key: {env: KEY}}\n"
    patch = diff(old, old.replace("one", "1").replace("gpu-01", "gpu-02"), "--files", "--target", target)
    for name in ("old", "new"):
        cli("render", f"{name}.yaml", "--out", name, "--target", target)
    subprocess.run(["git", "apply", "--directory=old"], input=patch.encode(), check=True)
    subprocess.run(["diff", "-r", "--exclude=.m3deploy-files", "old", "new"], check=True)


def test_a_comment_stays_within_github_s_limit(diff):
    comment = diff(PROD, PROD.replace("one", "1" * 2000), "--format=markdown", "--files")
    assert comment.startswith("### `prod`: 0 to create, 40 to restart")
    assert 50_000 < len(comment) < 65_536
    assert comment.endswith("```\n\n</details>\n")


def test_an_old_version_s_errors_do_not_hide_the_change_that_mends_them(diff):
    assert "1048576 -> 131072" in diff(ONE + "serving: {max_context: 1M}", ONE)


def test_against_reads_the_parents_and_files_of_that_commit(cli):
    child = "extends: ../shared/base.yaml\nengine: {files: {chat: chat.jinja}}\n"
    commit(**{"shared/base.yaml": ONE, "site/prod.yaml": child, "site/chat.jinja": "a"})
    assert cli("diff", "site/prod.yaml", "--against", "HEAD", "--exit-code").exit_code == 0
    commit(**{"shared/base.yaml": ONE.replace("one", "1"), "site/chat.jinja": "bb"})
    text = cli("diff", Path("site/prod.yaml").absolute(), "--against", "HEAD~1").stdout
    assert "engine.env.A: one -> 1" in text
    assert "file chat: 1 bytes" in text


def test_against_follows_links_as_they_were(cli):
    Path("base.yaml").symlink_to("one.yaml")
    commit(**{"one.yaml": ONE, "two.yaml": ONE.replace("one", "1"), "prod.yaml": "extends: ./base.yaml"})
    Path("base.yaml").unlink()
    Path("base.yaml").symlink_to("two.yaml")
    assert "engine.env.A: one -> 1" in cli("diff", "prod.yaml", "--against", "HEAD").stdout


def test_against_reads_the_lock_of_that_commit(cli, hub):
    engine = {"version": "0.27.1", "runtime": "process", "packages": ["vllm==0.27.1"]}
    profile = {
        "model": {"repo": TINY, "endpoint": hub.url},
        "hardware": {"accelerator": "cpu"},
        "engine": engine,
    }
    Path("prod.yaml").write_text(json.dumps(profile))
    revisions = []
    for seed in (1, 2):
        revisions.append(hub.add(TINY, tiny_model(seed=seed)))
        Path("prod.lock").unlink(missing_ok=True)
        assert cli("lock", "prod.yaml").exit_code == 0
        commit()
    report = json.loads(cli("diff", "prod.yaml", "--against", "HEAD~1", "--format=json").stdout)
    assert [report["changes"][0][side] for side in ("before", "after")] == revisions
    assert report["fetch_bytes"] == sum(
        len(text) for name, text in tiny_model().items() if name.endswith("safetensors")
    )


@pytest.mark.slow
def test_against_reads_the_inventory_of_that_commit(cli):
    profile = "extends: m3-bf16-h200\nreplicas: auto\ninventory: {file: hosts.ini}"
    commit(**{"prod.yaml": profile, "hosts.ini": "gpu-01\n"})
    Path("hosts.ini").write_text("gpu-01\ngpu-02\n")
    assert (
        "1 to create, 0 to restart, 0 to remove, 1 unchanged"
        in cli("diff", "prod.yaml", "--against", "HEAD").stdout
    )


def test_a_profile_that_the_commit_lacks_is_all_new(cli):
    commit(other="")
    Path("prod.yaml").write_text(PROD)
    assert (
        "Create 40 replicas of 8 devices on gpu-[01:40]"
        in cli("diff", "prod.yaml", "--against", "HEAD").stdout
    )


def test_the_files_of_a_new_deployment_leave_out_the_copy_of_the_nodes_code(cli):
    commit(other="")
    Path("prod.yaml").write_text(ONE)
    added = re.findall(r"(?m)^\+\+\+ b/(.*)", cli("diff", "prod.yaml", "--against", "HEAD", "--files").stdout)
    assert "hosts/gpu-01/engine-0.sh" in added and "node/launcher.py" not in added


def test_what_git_cannot_give_is_said(cli):
    Path("prod.yaml").write_text(ONE)
    assert "Run this in a checkout" in cli("diff", "prod.yaml", "--against", "HEAD").stderr
    commit(**{"prod.yaml": ONE + "servin: {}"})
    Path("prod.yaml").write_text(ONE)
    for ref, words in (
        ("origin/main", "shallow clone"),
        ("--help", "not a commit"),
        ("HEAD", "old version (HEAD)"),
    ):
        result = cli("diff", "prod.yaml", f"--against={ref}")
        assert (result.exit_code, words in result.stderr) == (1, True)
    assert cli("diff", "prod.yaml").exit_code == 2


def test_ranges_expand_to_the_hosts_that_they_stand_for():
    hosts = [
        "a",
        "a1",
        *(f"n{n}" for n in range(8, 13)),
        *(f"g-{n:02}.x" for n in (1, 2, 3, 5, 98, 99, 100)),
        "n09",
    ]
    written = ranges(hosts)
    assert "g-[01:03].x" in written
    assert sorted(target.name for entry in written for target in expand(entry)) == sorted(hosts)
