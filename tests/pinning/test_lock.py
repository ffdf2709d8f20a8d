"""`lock` against a stand-in hub, through the hubs' real clients."""

import hashlib
import json
import socket

import pytest

from orchestrator.findings import Refusal
from orchestrator.profile.load import load_profile
from orchestrator.render.kubernetes.workload import workloads
from orchestrator.resolve.build import resolve
from orchestrator.resolve.checkpoints import pin_findings, require_pins
from orchestrator.resources import data_folder
from tests.lab import models
from tests.lab.models import TINY, tiny_model

SHARD = "model-00001-of-00002.safetensors"


def pinned(path, role="model"):
    return next(pin for pin in load_profile(str(path)).lock.weights if pin.origin.role == role)


def test_pins_the_commit_and_every_needed_file_over_pages(cli, hub, profile):
    path = profile()
    spare = ["README.md", "pytorch_model.bin", "onnx/model.onnx", "original/weights.pth", ".gitattributes"]
    files = tiny_model()
    commit = hub.add(TINY, files | dict.fromkeys(spare, b"spare"))
    hub.page_size = 2
    assert cli("lock", path).exit_code == 0
    pin = pinned(path)
    assert (pin.commit, set(pin.files)) == (commit, set(files))
    assert pin.files[SHARD] == (len(files[SHARD]), "sha256:" + hashlib.sha256(files[SHARD]).hexdigest())
    assert pin.config == models.CONFIG
    assert set(hub.sent) == {"config.json", "tokenizer_config.json"}


def test_with_the_lock_nothing_asks_the_hub(cli, hub, profile):
    path = profile()
    with pytest.raises(Refusal, match="not pinned"):
        require_pins(load_profile(str(path)))
    cli("lock", path)
    hub.requests.clear()
    require_pins(load_profile(str(path)))
    assert json.loads(cli("fit", path, "--format", "json").stdout)["kv_bytes_per_token"] == 2 * 2 * 1024 * 2
    assert cli("render", path, "--out", "bundle").exit_code == 0
    assert "up to date" in cli("lock", path).stdout
    assert hub.requests == []


def test_keeps_its_pins_until_told_to_update(cli, hub, profile):
    path = profile()
    cli("lock", path)
    first = pinned(path).commit
    second = hub.add(TINY, tiny_model() | {"chat_template.jinja": b"new"})
    cli("lock", path)
    assert pinned(path).commit == first
    assert "3 bytes of it new" in cli("lock", path, "--update").stdout
    assert pinned(path).commit == second


def test_locking_a_pinned_profile_changes_no_server(cli, hub, profile):
    path = profile(model={"revision": hub.head(TINY)})
    before = resolve(load_profile(str(path))).hosts
    cli("lock", path)
    assert resolve(load_profile(str(path))).hosts == before


def test_writing_the_locked_commit_into_the_profile_keeps_the_lock(cli, hub, profile):
    cli("lock", profile())
    assert pin_findings(load_profile(str(profile(model={"revision": hub.head(TINY)})))) == []


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"model": {"repo": "lab/other"}}, "model.repo was lab/tiny, and is now lab/other"),
        ({"model": {"revision": "v2"}}, "model.revision was not set, and is now v2"),
        ({"model": {"hub": "modelscope"}}, "model.hub was huggingface, and is now modelscope"),
        ({"model": {"include": "*.pt"}}, "model.include was not set, and is now ['*.pt']"),
        ({"engine": {"image": "engine:2"}}, "and is now engine:2"),
        (
            {"serving": {"speculative": {"draft": "lab/draft"}}},
            "speculative.draft was not set, and is now lab/",
        ),
    ],
)
def test_a_stale_lock_says_what_changed(cli, profile, changes, said):
    cli("lock", profile())
    (finding,) = pin_findings(load_profile(str(profile(**changes))))
    assert (finding.code, finding.severity) == ("stale-lock", "error")
    assert said in finding.message
    assert finding.line


def test_a_new_draft_leaves_the_model_pinned(cli, hub, profile):
    cli("lock", profile())
    first = hub.head(TINY)
    hub.add(TINY, tiny_model(seed=1))
    draft = hub.add("lab/draft", tiny_model(seed=2))
    path = profile(serving={"speculative": {"draft": "lab/draft"}})
    assert cli("lock", path).exit_code == 0
    assert (pinned(path).commit, pinned(path, "draft").commit) == (first, draft)


def test_an_upgraded_parent_changes_no_setting(cli, hub, profile, tmp_path, monkeypatch):
    bundled = tmp_path / "bundled"
    bundled.mkdir()
    parent = profile().rename(bundled / "base.yaml")
    monkeypatch.setattr("orchestrator.profile.layers.data_folder", lambda _: bundled)
    child = tmp_path / "child.yaml"
    child.write_text("extends: base\n")
    cli("lock", child)
    parent.write_text(parent.read_text().replace("1024", "2048"))
    assert load_profile(str(child)).profile.serving.max_context == 1024
    assert "changed parent" in cli("lock", child, "--update").stdout
    assert load_profile(str(child)).profile.serving.max_context == 2048


def test_a_bundled_profile_is_locked_in_the_working_folder(cli, hub, profile, refusal, tmp_path):
    sets = [f"model.repo={TINY}", "model.revision=main", f"model.endpoint={hub.url}"]
    options = [f"--set={text}" for text in sets]
    assert cli("lock", "quickstart", *options).exit_code == 0
    assert not list(data_folder("profiles").glob("*.lock"))
    assert load_profile("quickstart", sets).lock.weights[0].commit == hub.head(TINY)
    namesake = profile().rename(tmp_path / "quickstart.yaml")
    assert load_profile(str(namesake)).lock is None
    assert refusal("lock", namesake)["code"] == "lock-unwritable"


@pytest.mark.parametrize(
    ("access", "token", "code", "said"),
    [
        ({"gated": True}, None, "gated-repo", "no token was given"),
        ({"gated": True}, "hf_wrong", "gated-repo", "has not been granted access"),
        ({}, None, "model-not-found", "or it is private"),
        ({}, "hf_wrong", "model-not-found", "or it is private"),
    ],
)
def test_a_closed_repository(hub, profile, refusal, cli, monkeypatch, access, token, code, said):
    path = profile(model={"token": {"env": "TOKEN"}})
    hub.add(TINY, tiny_model(), token="hf_right", **access)
    monkeypatch.setenv("TOKEN", token or "")
    finding = refusal("lock", path)
    assert (finding["code"], said in finding["message"]) == (code, True)
    assert not path.with_suffix(".lock").exists()
    monkeypatch.setenv("TOKEN", "hf_right")
    result = cli("lock", path)
    assert result.exit_code == 0
    assert "hf_right" not in result.output + path.with_suffix(".lock").read_text()


def test_a_blocked_repository_is_not_called_missing(hub, profile, refusal):
    path = profile()
    hub.fail(status=403)
    assert refusal("lock", path)["message"].endswith(f"refuses {TINY} (HTTP 403)")


def test_the_operators_own_login_is_not_sent_to_a_mirror(hub, profile, refusal, monkeypatch):
    path = profile()
    hub.add(TINY, tiny_model(), token="hf_right")
    monkeypatch.setenv("HF_TOKEN", "hf_right")
    assert refusal("lock", path)["code"] == "model-not-found"


def test_a_revoked_token(hub, profile, refusal, monkeypatch):
    monkeypatch.setenv("TOKEN", "hf_old")
    hub.fail(status=401)
    assert "not accept the token" in refusal("lock", profile(model={"token": {"env": "TOKEN"}}))["message"]


def test_a_missing_revision_points_at_its_line(profile, refusal):
    finding = refusal("lock", profile(model={"revision": "v9"}))
    assert (finding["message"], finding["line"]) == ("lab/tiny has no revision v9", 4)


@pytest.mark.parametrize("kind", ["huggingface", "modelscope"])
@pytest.mark.parametrize("status", [429, 503])
def test_a_passing_outage_is_waited_out_and_a_lasting_one_named(cli, hub, profile, refusal, kind, status):
    path = profile(model={"hub": kind, "revision": "main"})
    for pattern in ("*/revision/*", "*/tree/*", "*/resolve/*", "*/commits", "*/repo/files", "*/repo"):
        hub.fail(pattern, times=1, status=status)
    assert cli("lock", path).exit_code == 0
    hub.fail(status=status)
    assert refusal("lock", path, "--update")["code"] == "hub-unreachable"
    assert pinned(path).files


def test_waits_as_long_as_a_rate_limit_says(cli, hub, profile, alone):
    hub.fail(times=1, status=429, headers={"RateLimit": '"api";r=0;t=55'})
    assert cli("lock", profile()).exit_code == 0
    assert max(alone) >= 55


def test_an_endpoint_that_is_down_or_no_hub(hub, profile, refusal):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        path = profile(model={"endpoint": f"http://127.0.0.1:{closed.getsockname()[1]}"})
        assert refusal("lock", path)["code"] == "hub-unreachable"
    hub.fail(status=200)
    assert refusal("lock", profile())["code"] == "bad-listing"


@pytest.mark.parametrize("name", ["a/../../b.json", "/etc/a.json", "a\nb.json", "config.json/inner.json"])
def test_a_listing_that_leaves_the_folder_is_refused(hub, profile, refusal, name):
    path = profile(model={"include": "*"})
    hub.add(TINY, tiny_model() | {name: b"{}"})
    assert refusal("lock", path)["code"] == "bad-listing"


def test_modelscope_is_pinned_by_its_commit_and_its_hashes(cli, hub, profile):
    path = profile(model={"hub": "modelscope"})
    files = tiny_model()
    commit = hub.add(TINY, files, ref="master")
    # Such a lock is also what the last release wrote.
    hub.lists_commits = False
    cli("lock", path)
    unpinned = resolve(load_profile(str(path)))
    assert (pinned(path).commit, unpinned.spec["pools"]["main"]["checkpoints"][0]["revision"]) == (
        None,
        "master",
    )
    hub.lists_commits = True
    cli("lock", path, "--update")
    deployment = resolve(load_profile(str(path)))
    assert pinned(path).commit == deployment.spec["pools"]["main"]["checkpoints"][0]["revision"] == commit
    assert deployment.hosts == unpinned.hosts
    assert workloads(load_profile(str(path)), deployment)[0].downloads[0]["revision"] == commit
    assert pinned(path).files == {
        name: (len(content), f"sha256:{hashlib.sha256(content).hexdigest()}")
        for name, content in files.items()
    }
    folder = resolve(load_profile(str(path))).spec["pools"]["main"]["checkpoints"][0]["folder"]
    hub.add(TINY, tiny_model(seed=1), ref="master")
    cli("lock", path, "--update")
    assert resolve(load_profile(str(path))).spec["pools"]["main"]["checkpoints"][0]["folder"] != folder


def test_update_mends_a_merge_conflict_and_spares_a_strangers_file(cli, profile, refusal):
    path = profile()
    lock = path.with_suffix(".lock")
    cli("lock", path)
    good = lock.read_text()
    lock.write_text(good.replace("weights:", "<<<<<<< HEAD\nweights:"))
    assert "merge conflict" in refusal("validate", path)["message"]
    assert refusal("lock", path)["code"] == "lock-damaged"
    cli("lock", path, "--update")
    assert lock.read_text() == good
    lock.write_text("[[package]]\n")
    spared = refusal("lock", path, "--update")
    assert spared["code"] == "lock-damaged" and "Move it away" in spared["fix"]
    assert lock.read_text() == "[[package]]\n"


def test_pools_share_pins_and_neither_their_names_nor_their_order_is_locked(cli, hub, profile):
    hub.add("lab/other", tiny_model(seed=1))
    own = {"repo": "lab/other", "revision": "main", "endpoint": hub.url}
    other = {"extends": "quickstart", "model": own}
    path = profile(pools={"a": {}, "b": {"serving": {"max_context": 512}}, "c": other})
    assert cli("lock", path).exit_code == 0
    lock, text = load_profile(str(path)).lock, path.with_suffix(".lock").read_text()
    assert ([pin.origin.repo for pin in lock.weights], list(lock.parents)) == (
        ["lab/other", TINY],
        ["quickstart"],
    )
    assert pin_findings(load_profile(str(profile(pools={"z": other, "y": {}})))) == []
    assert cli("lock", path, "--update").exit_code == 0
    assert path.with_suffix(".lock").read_text() == text
    moved = other | {"model": own | {"revision": "v2"}}
    (stale,) = pin_findings(load_profile(str(profile(pools={"z": moved, "y": {}}))))
    assert stale.message.endswith("model.revision was main, and is now v2")
