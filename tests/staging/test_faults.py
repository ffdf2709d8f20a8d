"""Each fault ends in a repair or a clear error: no server on bad weights, no finished file fetched twice."""

import os

import pytest

from tests.lab import models
from tests.lab.host import wait_until

pytestmark = pytest.mark.lab
MIB = 1 << 20


def test_a_flipped_bit_and_a_truncated_shard_are_repaired_alone(cluster, lab):
    bench = cluster(2)
    first, second = bench.hosts
    path = bench.profile()
    bench.hub.fail(f"*/{bench.shards[0]}", times=1, flip_bit=True)
    bench.stage(path)
    assert bench.is_whole()
    assert dict(bench.hub.sent) == bench.sizes | {bench.shards[0]: 2 * bench.sizes[bench.shards[0]]}

    bench.hub.sent.clear()
    bench.flip_bit(first, bench.shards[1])
    bench.flip_bit(second, bench.shards[2])
    os.truncate(second.path(f"{bench.folder()}/{bench.shards[3]}"), 5000)
    nodes = bench.stage(path, "--verify")["nodes"]
    assert bench.is_whole()
    size = bench.sizes[bench.shards[0]]
    assert [node["received"] for node in nodes] == [{"peers": size}, {"peers": 2 * size}]
    assert not bench.hub.sent


def test_no_server_starts_on_a_shard_that_the_hub_always_damages(cluster, lab):
    bench = cluster(2)
    bench.hub.fail(f"*/{bench.shards[2]}", flip_bit=True)
    said = lab.m3deploy("apply", bench.profile(), "--yes", expect=1).stderr
    assert "error[corrupt-download] gpu-01, gpu-02" in said
    assert bench.shards[2] in said
    assert {
        address for address, method, path in bench.hub.requests if "safetensors" in path and method == "GET"
    } == {"10.77.0.101"}
    assert not any(host.containers() or host.exists(bench.folder()) for host in bench.hosts)


@pytest.mark.slow
def test_a_hub_that_dies_midway(cluster):
    bench = cluster(2)
    path = bench.profile(storage={"stall_seconds": 3})
    bench.hub.fail(f"*/{bench.shards[2]}", times=1, die_after=MIB // 2)
    bench.hub.fail(f"*/{bench.shards[2]}", status=503)
    finding = bench.error(path)
    assert (finding["code"], "503" in finding["message"]) == ("hub-unreachable", True)
    assert not any(host.exists(bench.folder()) for host in bench.hosts)
    bench.hub.heal()
    bench.stage(path)
    assert bench.is_whole()
    assert dict(bench.hub.sent) == bench.sizes


@pytest.mark.slow
def test_a_full_disk(cluster, lab):
    bench = cluster(1)
    (host,) = bench.hosts
    # The state is on it too, so even the verdict has no room.
    host.small_disk("/var/lib/m3deploy", "16m")
    path = bench.profile(storage={"weights": None}, waive={"disk-full": "a small disk"})
    bench.hub.fail(f"*/{bench.shards[1]}", times=1, stall_after=0)
    run = lab.start_m3deploy("stage", path)
    wait_until(lambda: bench.hub.faults[0].times == 0 or run.poll() is not None)
    host.run("cat /dev/zero >/var/lib/m3deploy/stranger", check=False)
    bench.hub.heal()
    assert "error[disk-full] gpu-01" in run.communicate()[1]
    host.run("rm /var/lib/m3deploy/stranger")
    bench.stage(path)
    assert bench.is_whole(folder=bench.folder("/var/lib/m3deploy/weights"))
    assert bench.hub.sent[bench.shards[0]] == bench.sizes[bench.shards[0]]


@pytest.mark.slow
def test_staging_outlives_a_killed_stage_and_the_next_attaches(cluster, lab):
    bench = cluster(2)
    first, second = bench.hosts
    path = bench.profile()
    bench.hub.fail(f"*/{bench.shards[1]}", times=1, stall_after=MIB // 2)
    run = lab.start_m3deploy("stage", path)
    # Half a shard has been passed on, while the first node is still waiting for the rest.
    bench.wait_for_bytes(second, MIB + MIB // 2)
    run.kill()
    run.communicate()
    jobs = [bench.status(host)["job"] for host in bench.hosts]
    url = f"http://{first.address}:29400/listings/model"
    assert lab.http(url).status == lab.http(url, headers={"Authorization": "Bearer guess"}).status == 401

    run = lab.start_m3deploy("stage", path)
    assert any("gpu-02: copying from gpu-01, 1.6 MB of 4.2 MB" in line for line in run.stderr)
    bench.hub.heal()
    run.communicate()
    assert (run.returncode, [bench.status(host)["job"] for host in bench.hosts]) == (0, jobs)
    assert bench.is_whole()
    assert dict(bench.hub.sent) == bench.sizes


@pytest.mark.slow
@pytest.mark.parametrize("victim", [1, 0])
def test_the_chain_closes_behind_a_lost_peer(cluster, lab, victim):
    bench = cluster(3)
    lost = bench.hosts[victim]
    others = [host for host in bench.hosts if host is not lost]
    path = bench.profile(storage={"stall_seconds": 6})
    bench.hub.fail(f"*/{bench.shards[1]}", times=1, stall_after=MIB // 2)
    run = lab.start_m3deploy("stage", path)
    bench.wait_for_bytes(bench.hosts[2], MIB + MIB // 2)
    bench.kill_job(lost)
    bench.hub.heal()
    assert f"error[staging-failed] {lost}" in run.communicate()[1]
    assert not lost.exists(bench.folder())
    wait_until(lambda: bench.is_closed(lost) and not lost.containers(), "the lost node to be closed", 20)
    wait_until(lambda: all(host.exists(bench.folder()) for host in others), "the others to finish")
    bench.stage(path)
    assert bench.is_whole()
    assert dict(bench.hub.sent) == bench.sizes


@pytest.mark.slow
def test_a_pulled_cable_and_nobody_watching(cluster, lab):
    bench = cluster(3)
    first, lost, last = bench.hosts
    bench.hub.fail(f"*/{bench.shards[1]}", times=1, stall_after=MIB // 2)
    run = lab.start_m3deploy("stage", bench.profile())
    bench.wait_for_bytes(last, MIB + MIB // 2)
    run.kill()
    run.communicate()
    lost.cut()
    bench.hub.heal()
    wait_until(lambda: bench.is_closed(first) and bench.is_closed(last), "the jobs to end by themselves")
    assert bench.is_whole(first, last)
    assert dict(bench.hub.sent) == bench.sizes


@pytest.mark.slow
def test_a_stalled_hub_is_an_error_and_one_that_cannot_resume_is_not(cluster):
    bench = cluster(1)
    path = bench.profile(storage={"stall_seconds": 3})
    bench.hub.fail(f"*/{bench.shards[1]}", times=1, stall_after=MIB // 2)
    bench.hub.fail(f"*/{bench.shards[1]}", stall_after=0)
    assert bench.error(path)["code"] == "transfer-stalled"
    bench.hub.heal()
    bench.hub.resumes = False
    bench.hub.fail(f"*/{bench.shards[2]}", times=2, status=429, headers={"Retry-After": "1"})
    bench.stage(path)
    assert bench.is_whole()


@pytest.mark.slow
def test_a_peer_whose_disk_went_bad_is_found_out_and_repaired(cluster):
    bench = cluster(2)
    bench.stage(bench.profile(bench.hosts[:1]))
    bench.flip_bit(bench.hosts[0], bench.shards[0])
    bench.hub.sent.clear()
    bench.stage(bench.profile())
    assert bench.is_whole()
    assert set(bench.hub.sent) == {bench.shards[0]}


@pytest.mark.slow
def test_a_shard_that_was_damaged_before_its_upload(cluster):
    bench = cluster(1)
    bench.publish(bench.files | {bench.shards[0]: bench.files[bench.shards[0]][:-10]})
    finding = bench.error(bench.profile())
    assert (finding["code"], bench.shards[0] in finding["message"]) == ("corrupt-download", True)
    assert not bench.hosts[0].exists(bench.folder())


@pytest.mark.slow
def test_a_firewall_between_nodes_and_a_node_with_no_internet(cluster):
    bench = cluster(3)
    rules = "table inet wall {\nchain out { type filter hook output priority 0; %s drop; }\n}\n"
    bench.hosts[0].run("nft -f -", input=rules % f"ip daddr {bench.hub.host.address}")
    bench.hosts[2].run("nft -f -", input=rules % "tcp dport 29400")
    nodes = bench.stage(bench.profile())["nodes"]
    assert bench.is_whole()
    assert [list(node["received"]) for node in nodes] == [["peers"], ["hub"], ["hub"]]
    assert "did without gpu-02" in nodes[2]["notes"][0]


@pytest.mark.slow
def test_model_path_is_checked_against_its_lock_and_never_changed(cluster, lab):
    bench = cluster(1)
    (host,) = bench.hosts
    for name, content in models.tiny_model().items():
        host.write(f"/srv/own/{name}", content)
    path = bench.profile(model={"path": "/srv/own"})
    lab.m3deploy("lock", path, "--offline")
    host.run("printf x | dd of=/srv/own/model-00001-of-00002.safetensors bs=1 seek=999 conv=notrunc")
    listing = "find /srv -printf '%p %m %s %T@\\n'"
    before = host.out(listing)
    assert "has another hash" in lab.m3deploy("apply", path, "--yes", expect=1).stderr
    assert not host.containers()
    lab.m3deploy("lock", path, "--offline", "--update")
    lab.m3deploy("apply", path, "--yes")
    assert host.out(listing) == before


@pytest.mark.slow
def test_another_node_takes_over_a_shared_store_whose_writer_died(cluster, lab):
    bench = cluster(2)
    folder = bench.folder("/mnt/shared/models")
    bench.hub.fail(f"*/{bench.shards[1]}", times=1, stall_after=MIB // 2)
    run = lab.start_m3deploy("stage", bench.profile(storage={"weights": "/mnt/shared/models"}))
    bench.wait_for_bytes(bench.hosts[0], MIB + MIB // 2)
    wait_until(lambda: "store that gpu-01 is filling" in bench.status(bench.hosts[1]).get("doing", ""))
    bench.hosts[0].power_off()
    bench.hub.heal()
    run.kill()
    run.communicate()
    wait_until(lambda: bench.hosts[1].exists(folder), "the takeover")
    assert bench.is_whole(bench.hosts[1], folder=folder)
    assert dict(bench.hub.sent) == bench.sizes


@pytest.mark.slow
def test_apply_repairs_a_truncated_shard_under_a_running_server(cluster, lab):
    bench = cluster(1)
    (host,) = bench.hosts
    path = bench.profile()
    lab.m3deploy("apply", path, "--yes")
    bench.hub.sent.clear()
    os.truncate(host.path(f"{bench.folder()}/{bench.shards[0]}"), 10)
    assert "not-staged" in lab.m3deploy("restart", path, "--yes", expect=1).stderr
    lab.m3deploy("apply", path, "--yes")
    assert bench.is_whole()
    assert set(bench.hub.sent) == {bench.shards[0]}
    assert lab.http("http://127.0.0.1:8000/health", on=host).status == 200
