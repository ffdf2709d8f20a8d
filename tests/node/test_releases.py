"""What a node keeps and forgets as changes end. The record is real, and no server runs."""

import errno
import json
import subprocess
from functools import cache

import pytest

from orchestrator.node.ops import releases
from orchestrator.node.runtimes import detached, ownership
from orchestrator.node.runtimes.container.containers import Containers
from orchestrator.node.servers import lifecycle, logs, probe
from orchestrator.node.state import record, secrets, stored
from orchestrator.node.system import context, network, processes
from orchestrator.profile.load import load_profile
from orchestrator.render.bundle import host_files
from orchestrator.resolve.build import resolve

KEY, GATEWAY = "serving.api_key={env: KEY}", "gateway.hosts=[gpu-1]"


@cache
def files(*sets, profile="m3-bf16-h200"):
    deployment = resolve(load_profile(profile, ["name=demo", *sets], ["gpu-1"]))
    return {"deployment.json": json.dumps(deployment.spec), **host_files("demo", deployment.hosts["gpu-1"])}


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    monkeypatch.setattr(context, "state_root", lambda: tmp_path)
    monkeypatch.setattr(network, "fabric", lambda _: {"address": "192.0.2.1"})
    monkeypatch.setattr(logs, "tail", lambda *_: [])
    monkeypatch.setattr(Containers, "existing", lambda *_: [])
    monkeypatch.setattr(Containers, "remove", lambda *_: None)


def install(own):
    node = context.Node("demo", own)
    releases.install(node)
    return node


def start(node, *names, proven=True):
    names = list(names or (server["name"] for server in node.host["servers"]))
    with record.editing(node) as changed:
        for name in names:
            entry = {
                "release": node.deployment["release"],
                "runtime": "docker",
                "proven": False,
                "proven_at": 0,
            }
            changed["servers"][name] = entry | {
                "facts": {},
                "secrets": {},
                "devices": [],
                "ports": [],
                "kv_tokens": None,
            }
    if proven:
        probe.accept(node, names)


def finish(node, outcome="applied"):
    history, release = record.read(node)["history"], node.deployment["release"]
    entry = {"generation": len(history) + 1, "release": release, "outcome": outcome, "action": "apply"}
    entry |= {"by": "ada", "at": "then", "summary": "", "replaces": None}
    releases.finish(node, [*history, entry], {}, release if outcome == "applied" else None)


def applied(own):
    node = install(own)
    lifecycle.stop(node, list(record.started(node)))
    start(node)
    finish(node)
    return node


def test_what_a_failed_change_added_is_nothing_to_return_to():
    old, new = applied(files()), install(files(GATEWAY))
    start(new, "gateway")
    start(new, "engine-0", "guard-0", "watch-0")
    lifecycle.stop(new, ["gateway", "engine-0", "guard-0", "watch-0"])
    start(old)
    assert sorted(record.read(old)["last_proven"]) == ["engine-0", "gateway"]
    finish(new, "rolled back")
    assert record.read(old)["last_proven"] == {"engine-0": old.deployment["release"]}


def test_a_gateway_that_an_older_m3deploy_started_gets_the_new_settings_for_good():
    applied({**files(GATEWAY), "gateway.sh": "as it was rendered then"})
    new = install(files(GATEWAY, "gateway.allow=[192.0.2.0/24]"))
    finish(new)
    version = stored.at(new, record.started(new)["gateway"]["release"])
    assert version.deployment["gateway"]["allow"] == ["192.0.2.0/24"]
    assert version.files["gateway.sh"] == "as it was rendered then"


@pytest.mark.parametrize(
    ("sets", "profile", "left"),
    [
        ((KEY, "serving.max_sequences=7"), "m3-bf16-h200", "old"),
        ((), "m3-bf16-h200", "old"),
        ((KEY, "gateway.hosts=[front]"), "m3-bf16-h200", None),
        ((KEY,), "m3-bf16-h200-sglang", None),
    ],
)
def test_a_key_is_kept_for_rollback_unless_it_is_now_rotated_elsewhere(sets, profile, left):
    secrets.deliver(applied(files(KEY)), {"api-key": "old"}, {})
    assert applied(files(*sets, profile=profile)).secret("api-key") == left


def test_destroy_removes_roots_files_after_the_servers_are_gone(monkeypatch):
    node = applied(files())
    lifecycle.stop(node, ["engine-0"])
    (node.folder / "releases/damaged.json").write_text("{")
    used = []
    monkeypatch.setattr(ownership, "_has_foreign_files", lambda _: True)
    monkeypatch.setattr(Containers, "change_owner", lambda _, folder, image: used.append(image))
    releases.destroy(node)
    assert used == [node.server("engine-0")["container"]["image"]]


@pytest.mark.parametrize(
    "text", [None, "", "[1]", "null", '{"format": 1}', '{"format": 2, "servers": 3}', '{"for']
)
def test_a_lost_or_damaged_record_is_read_from_its_spare(text):
    node = applied(files())
    whole, path = record.read(node), node.folder / "record.json"
    path.unlink() if text is None else path.write_text(text)
    assert (record.read(node), record.is_damaged(node)) == (whole, True)
    assert [claim["server"] for claim in record.claims(node)] == ["engine-0"]
    releases.install(node)
    assert (json.loads(path.read_text())["servers"], record.is_damaged(node)) == (whole["servers"], False)


@pytest.mark.parametrize("pending", [False, True])
def test_a_record_of_format_1_opens_whole(pending):
    node = applied(files())
    old = {**record.read(node), "format": 1, "pending": pending}
    del old["id"], old["servers"]["engine-0"]["proven_at"]
    (node.folder / "record.spare.json").unlink()
    (node.folder / "record.json").write_text(json.dumps(old))
    new = record.read(node)
    assert [entry["outcome"] for entry in new["history"]] == ["applied", *["unfinished"] * pending]
    assert (new["servers"]["engine-0"]["proven"], new["generation"]) == (True, 1 + pending)


def full_disk(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_failed_server_is_stopped_although_its_log_cannot_be_kept(monkeypatch):
    node = install(files())
    start(node, proven=False)
    monkeypatch.setattr(logs, "write_file", full_disk)
    lifecycle.stop(node, ["engine-0"])
    assert record.started(node) == {}


def test_a_process_that_cannot_be_noted_does_not_stay(monkeypatch):
    node, children, popen = install(files()), [], subprocess.Popen
    (node.folder / "servers/engine-0").mkdir(parents=True)
    (node.folder / "servers/engine-0/launch.sh").write_text("exec sleep 5")
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: children.append(popen(*a, **k)) or children[0])
    monkeypatch.setattr(detached, "write_json", full_disk)
    with pytest.raises(OSError, match="No space"):
        detached.start(node, node.server("engine-0"), {}, [])
    assert processes.find(children[0].pid) is None
