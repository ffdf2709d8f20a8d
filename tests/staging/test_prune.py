"""What `prune` and a repair may remove, on stores in a temporary folder."""

import errno
import json
import os
import random
import shutil

import pytest

from orchestrator.node.staging import claims, lease, ops, places
from orchestrator.node.staging.progress import JobProgress
from orchestrator.node.staging.store import MANIFEST, claims_folder, work_folder
from orchestrator.node.state import record
from orchestrator.spec.findings import Fault
from orchestrator.spec.record import HistoryEntry
from tests.staging.store import Site, as_released, contents, given, write

SHARD = "model-00001-of-00002.safetensors"


@pytest.fixture
def site(tmp_path, monkeypatch):
    return Site(tmp_path, monkeypatch)


UNFINISHED = dict.fromkeys(HistoryEntry.__annotations__, "") | {"generation": 9, "outcome": "unfinished"}


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)
    return path


def links_to(site, folder):
    """A folder of links to links to the revision's files."""
    for name in ("config.json", SHARD):
        link(
            site.top / f"tuned-{folder.name}" / name,
            link(site.top / f"hop-{folder.name}" / name, folder / name),
        )
    return site.top / f"tuned-{folder.name}"


def uses_of(site, folder):
    """Each way in which a release can read a revision, as arguments of `Site.node`."""
    return {
        "path": lambda: ([given(folder)], {}),
        "staged": lambda: ([given(folder, managed=True)], {}),
        "draft": lambda: ([given(site.top / "other"), given(folder, role="draft")], {}),
        "source": lambda: ([given(site.store / "folder/content-0", managed=True, source=str(folder))], {}),
        "link": lambda: ([given(link(site.top / f"current-{folder.name}", folder))], {}),
        "links": lambda: ([given(links_to(site, folder))], {}),
        "mount": lambda: ([given(site.top / "other")], {"mounts": [(folder / "extra", "/extra")]}),
        "argument": lambda: (
            [given(site.top / "other")],
            {"mounts": [(site.store, "/m")], "argv": [f"--lora-modules=a=/m/lab--tiny/{folder.name}"]},
        ),
    }


def use(site, folder, how, where):
    checkpoints, options = uses_of(site, folder)[how]()
    # Another machine has this one's host name, and a state that this one cannot see.
    state = {"here": site.state, "account": site.account("ann"), "machine": site.top / "elsewhere"}[where]
    node = site.node(*checkpoints, name=f"on-{folder.name}", state=state, **options)
    # On this machine the release alone must do, since m3deploy 0.1 made no claim for most of these.
    site.deploy(node, claim=where == "machine")
    return node


def copy(site, folder, how):
    """Somebody's copy of a revision, which leaves the revision itself unused."""
    hard = {"copy_function": os.link} if how == "hard links" else {}
    if how == "behind a link":
        link(site.store / f"archive-{folder.name}", site.top / f"archive-{folder.name}")
        return shutil.copytree(folder, site.top / f"archive-{folder.name}" / folder.name)
    places = {
        "same name": site.store / "team" / folder.name,
        "beside": folder.with_name(f"{folder.name}-backup"),
    }
    target = places.get(how, site.store / "team" / f"tuned-{folder.name}")
    shutil.copytree(claims_folder(folder), claims_folder(target))
    return shutil.copytree(folder, target, **hard)


def replace_with_copy(site, folder):
    folder.rename(site.top / folder.name)
    shutil.copytree(site.top / folder.name, folder)
    # A copy is made some time after the original.
    os.utime(folder / MANIFEST, (1, 1))


COPIES = ["renamed", "same name", "beside", "hard links", "behind a link"]
CHANGES = {
    "added file": lambda site, folder: write(folder / "adapter.bin"),
    "added deep": lambda site, folder: write(folder / "extra/.hidden"),
    "added folder": lambda site, folder: (folder / "runs").mkdir(),
    "added link": lambda site, folder: link(folder / "data", site.top),
    "edited": lambda site, folder: write(folder / "config.json"),
    "in the work folder": lambda site, folder: write(work_folder(folder) / "notes.txt"),
    "linked from the store": lambda site, folder: link(site.store / folder.name / "base", folder / SHARD),
    "foreign claim": lambda site, folder: write(claims_folder(folder) / "uid1234@gpu-07", b""),
    "process": lambda site, folder: write(
        site.top / f"proc/{int(folder.name[:6], 16)}/cmdline", f"vllm\0--model={folder}\0".encode()
    ),
    "replaced by a copy": replace_with_copy,
}


@pytest.mark.parametrize("seed", range(5))
def test_removes_its_own_unused_revisions_and_nothing_else(site, seed):
    chance, unused = random.Random(seed), []
    for number in range(10):
        folder = site.stage(number)
        if chance.random() < 0.3:
            as_released(folder)
        if chance.random() < 0.5:
            copy(site, folder, chance.choice(COPIES))
        fate = chance.choice(["used", "used", "changed", "changed", "unused"]) if number else "unused"
        if fate == "used":
            how = chance.choice(sorted(uses_of(site, folder)))
            use(site, folder, how, chance.choice(["here", "account", "machine"]))
        elif fate == "changed":
            CHANGES[chance.choice(sorted(CHANGES))](site, folder)
        else:
            unused.append(folder)
    before = contents(site.top)
    outcomes = site.prune(rollback=chance.random() < 0.5, shared=chance.random() < 0.5)
    assert sorted(folder for folder, outcome in outcomes.items() if outcome == "removed") == sorted(unused)
    assert not any(
        os.path.lexists(path) for it in unused for path in (it, claims_folder(it), work_folder(it))
    )

    def is_ours(path):
        is_own_claim = path.name in (claims.own_name(site.node()), claims.plain_name(site.node()))
        return (
            is_own_claim or path.parent == site.state / "claimed" or any(it in path.parents for it in unused)
        )

    after = contents(site.top)
    assert [path for path in before if after.get(path) != before[path] and not is_ours(path)] == []


def test_a_claim_ends_when_its_own_node_is_pruned(site):
    folder = site.stage(0)
    other = use(site, folder, "path", "machine")
    assert f"for {claims.own_name(other)}, by a claim in" in site.prune()[folder]
    shutil.rmtree(other.folder)
    assert site.prune(other) == {folder: "for this profile"}
    assert site.prune() == {folder: "removed"}


def test_another_accounts_store_is_found_in_its_own_state(site):
    site.store = site.account("ann") / "weights"
    folder = site.stage(0)
    checkpoint = given(f"@{{state}}/weights/lab--tiny/{folder.name}", managed=True)
    site.deploy(site.node(checkpoint, state=site.account("ann")), claim=False)
    assert site.prune() == {folder: "for demo"}


@pytest.mark.parametrize("sharing", ["nfs4", "lustre", "exported", "bound"])
def test_where_users_may_have_left_no_claim_it_waits_for_the_operators_word(site, sharing):
    folder, claimed = site.stage(0), site.stage(1)
    use(site, claimed, "path", "machine")
    if sharing == "exported":
        (site.top / "etab").write_text(f"{site.top}\t10.0.0.0/8(ro,sync)\n")
    elif sharing == "bound":
        site.mount("ext4", root="/tank/models")
        as_released(folder)
    else:
        site.mount(sharing)
    assert "add --shared" in site.prune()[folder]
    assert site.prune(shared=True)[folder] == "removed"
    assert claimed.exists()


def test_a_node_that_cannot_claim_is_refused_where_prune_would_trust_the_claims(site, monkeypatch):
    def read_only(path, *_):
        raise OSError(errno.EROFS, "Read-only file system", path)

    folder = site.stage(0)
    reader = site.node(given(folder), state=site.top / "elsewhere")
    with monkeypatch.context() as patch:
        patch.setattr(claims.os, "open", read_only)
        with pytest.raises(Fault, match="cannot record that it uses") as refused:
            claims.claim_all(reader)
        site.mount("nfs4")
        claims.claim_all(reader)
        site.mount("ext4")
        claim = claims_folder(folder) / claims.own_name(reader)
        assert str(claim) in refused.value.finding["fix"]
        claim.write_text("")
        claims.claim_all(reader)


def test_a_closed_home_may_hide_a_user_that_the_last_release_left_no_claim_for(site, monkeypatch):
    old, new = site.stage(0), site.stage(1)
    as_released(old)
    site.account("ann").mkdir(parents=True)
    listdir = os.listdir

    def unless_closed(path):
        if path == site.account("ann") / "deployments":
            raise PermissionError
        return listdir(path)

    monkeypatch.setattr(os, "listdir", unless_closed)
    # pytest's own folders are private.
    monkeypatch.setattr(places, "is_private", lambda _: False)
    outcomes = site.prune()
    assert (f"cannot read {site.account('ann')}" in outcomes[old], outcomes[new]) == (True, "removed")


def test_a_release_that_cannot_be_read_keeps_everything(site):
    folder = site.stage(0)
    write(site.account("ann") / "deployments/theirs/releases/0.json", b"{")
    assert "cannot tell what" in site.prune(shared=True)[folder]


def test_only_the_flag_removes_what_is_kept_for_rollback(site):
    theirs, old, by_path, running = map(site.stage, range(4))
    for name, checkpoint in [
        ("theirs", site.checkpoint(0)),
        ("theirs", site.checkpoint(3)),
        ("demo", site.checkpoint(1)),
        ("demo", given(by_path)),
        ("demo", site.checkpoint(3)),
    ]:
        site.deploy(site.node(checkpoint, name=name))
    assert "--rollback removes it" in site.prune()[old]
    with record.editing(site.node()) as changed:
        changed["history"].append(UNFINISHED)
    assert site.prune(rollback=True)[old] == "for demo"
    with record.editing(site.node()) as changed:
        changed["history"].pop()
    outcomes = {theirs: "for theirs", old: "removed", by_path: "for demo", running: "for demo, theirs"}
    assert site.prune(rollback=True) == outcomes
    assert list(ops.missing(site.node(site.checkpoint(1)), with_images=False)["bytes"]) == [str(old)]


def test_a_staged_file_that_was_edited_is_named(site):
    folder, node = site.stage(1), site.node(site.checkpoint(1))
    assert ops.missing(node, with_images=False)["altered"] == []
    edited = next(site.node().path(str(folder)).glob("[!.]*"))
    edited.unlink()
    edited.write_text("edited")
    assert ops.missing(node, with_images=False)["altered"] == [str(edited)]


def test_removes_a_download_cut_by_a_reboot_and_not_one_that_goes_on(site, monkeypatch):
    monkeypatch.setattr(lease, "BEAT_SECONDS", 0.01)
    monkeypatch.setattr(lease, "STALE_SECONDS", 0.5)
    site.mount("nfs4")
    cut, live = (site.store / "lab--tiny" / (digit * 40) for digit in "12")
    for folder in (cut, live):
        write(work_folder(folder) / f"sha256-{'0' * 64}")
    holder = {"host": "gpu-01", "machine": "before the reboot", "pid": 7, "started": "1"}
    lease.lease_path(work_folder(cut)).write_text(json.dumps(holder))
    writer = lease.Lease(work_folder(live), "gpu-02", JobProgress())
    assert writer.take()
    assert site.prune() == {cut: "removed", live: "gpu-02 is writing it"}
    writer.release()
    assert os.listdir(cut.parent) == [work_folder(live).name]


def test_finishes_a_removal_that_was_cut_short(site):
    folder = site.stage(0)
    (folder.rename(work_folder(folder)) / SHARD).unlink()
    assert site.prune() == {folder: "removed"}
    assert os.listdir(folder.parent) == []


@pytest.mark.parametrize("is_released", [False, True])
def test_staging_repairs_its_own_revision_and_no_copy_of_it(site, is_released):
    folder = site.stage(0)
    if is_released:
        as_released(folder)
    whole = (folder / SHARD).read_bytes()
    write(folder / SHARD)
    write(folder / "adapter.bin")
    site.stage(0)
    assert ((folder / SHARD).read_bytes(), (folder / "adapter.bin").exists()) == (whole, True)

    tuned = folder.rename(site.top / "tuned")
    write(tuned / SHARD, b"a month of training")
    link(folder, tuned)
    with pytest.raises(Fault, match="m3deploy did not put it there"):
        site.stage(0)
    assert (tuned / SHARD).read_bytes() == b"a month of training"
