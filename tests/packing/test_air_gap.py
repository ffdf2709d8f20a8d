"""Into an air gap: real Docker engines, and a hub and a registry that nothing may call after `pack`."""

import json
import os
import re
import shutil

import pytest

from tests.e2e.serving import assert_answers
from tests.lab import gateway, images, models
from tests.lab.host import wait_until
from tests.packing.test_pack import flip_bit, held

pytestmark = pytest.mark.lab
DRAFT = "lab/draft"
SHARD = "model-00002-of-00002.safetensors"
# Nothing sets these variables.
UNSET_SECRETS = {
    "model": {"token": {"env": "HUB_TOKEN"}},
    "storage": {"registry_login": {"user": "robot", "password": {"env": "REGISTRY_PASSWORD"}}},
    "network": {"proxy": {"env": "SITE_PROXY"}},
}


def answer(lab, *arguments, expect=0):
    return json.loads(lab.m3deploy(*arguments, "--format", "json", expect=expect).stdout)


def received(report):
    return {node["host"]: node["received"] for node in report["nodes"]}


def pack_and_close(lab, path):
    """Lock and pack, and then cut the hub and the registry off, counting the connections that are tried."""
    lab.m3deploy("lock", path)
    lab.m3deploy("pack", path, "--out", "usb", "--no-wheels")
    rule = "chain input { type filter hook input priority 0; tcp flags syn counter drop\n}"
    for name in ("hub", "registry"):
        lab.hosts[name].run("nft -f -", input=f"table inet closed {{\n{rule}\n}}\n")
    return lab.home / "usb"


def calls_outside(lab):
    listings = (lab.hosts[name].out("nft list table inet closed") for name in ("hub", "registry"))
    return sum(int(re.search(r"packets (\d+)", listing)[1]) for listing in listings)


def bare_hosts(lab, *stores):
    lab.registry.push(images.standin_image())
    return [lab.add_host(docker=store, preload=False) for store in stores]


@pytest.mark.parametrize(
    "stores", [("containerd", True), pytest.param((True, "containerd"), marks=pytest.mark.slow)]
)
def test_it_serves_from_a_pack_alone_and_a_reinstalled_node_from_its_peer(lab, stores):
    first, second = hosts = bare_hosts(lab, *stores)
    lab.hub.add(DRAFT, models.tiny_model(seed=1))
    tagged = f"{lab.registry.open}/{images.standin_image().name}"
    settings = {"engine": {"image": tagged}, "serving": {"speculative": {"draft": DRAFT}}}
    path = lab.profile(hosts, **settings)
    pack = pack_and_close(lab, path)
    lock = path.with_suffix(".lock").read_text()
    lab.profile(hosts, **settings, **UNSET_SECRETS)

    arrived = received(answer(lab, "stage", path, "--from", pack))
    size = sum(len(content) for name, content in held(pack).items() if "/" in name)
    assert (list(arrived["gpu-01"]), list(arrived["gpu-02"])) == (["pack"], ["peers"])
    assert arrived["gpu-01"]["pack"] == size
    assert not list(first.path("/var/lib/m3deploy/deployments/demo").glob("inbox/*"))
    shutil.rmtree(pack)
    lab.m3deploy("apply", path)
    for host in hosts:
        assert_answers(lab, host)

    second.reset()
    assert second.out("docker images -q") == ""
    lab.m3deploy("apply", path, "--yes")
    assert_answers(lab, second)
    assert (
        held(second.path("/srv/models/lab--draft") / lab.hub.head(DRAFT)).items()
        > models.tiny_model(seed=1).items()
    )
    assert answer(lab, "plan", path)["changed"] is False
    assert (calls_outside(lab), path.with_suffix(".lock").read_text()) == (0, lock)


@pytest.mark.slow
def test_damage_is_named_and_an_interrupted_copy_resumes(lab):
    (host,) = bare_hosts(lab, True)
    files = models.tiny_model(shard_bytes=16 << 20)
    commit = lab.hub.add(models.TINY, files)
    path = lab.profile([host])
    pack = pack_and_close(lab, path)
    shard, staged = pack / f"weights/lab--tiny/{commit}/{SHARD}", host.path(f"/srv/models/lab--tiny/{commit}")
    layer = max((pack / "blobs/sha256").iterdir(), key=lambda blob: blob.stat().st_size)

    def problems():
        return {it["message"] for it in answer(lab, "stage", path, "--from", pack, expect=1)["findings"]}

    shard.rename(pack / "aside")
    assert problems() == {f"{shard} is missing"}
    assert not list(host.path("/srv/models").rglob("sha256-*"))
    (pack / "aside").rename(shard)

    host.limit("80mbit")
    staging = lab.start_m3deploy("stage", path, "--from", pack)
    wait_until(lambda: host.traffic()[0] > 23 << 20)
    staging.kill()
    staging.communicate()
    host.limit("10gbit")
    for damaged in (shard, layer):
        flip_bit(damaged)
    assert problems() == {f"{damaged} does not have the pinned hash" for damaged in (shard, layer)}
    assert not staged.exists()
    for damaged in (shard, layer):
        flip_bit(damaged)
    assert received(answer(lab, "stage", path, "--from", pack))["gpu-01"]["pack"] <= 8 << 20
    assert held(staged).items() > files.items()

    # Damage on the only node that shows only when every byte is read.
    times = (staged / SHARD).stat()
    flip_bit(staged / SHARD)
    os.utime(staged / SHARD, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert received(answer(lab, "stage", path, "--from", pack, "--verify")) == {
        "gpu-01": {"pack": len(files[SHARD])}
    }
    assert held(staged).items() > files.items()
    assert calls_outside(lab) == 0


@pytest.mark.slow
def test_a_reinstalled_gateway_is_filled_by_an_engines_node_and_prune_knows_packed_images(lab, caddy):
    engine, front = hosts = bare_hosts(lab, "containerd", True)
    lab.env["API_KEY"] = "k" * 32
    serving = {"api_key": {"env": "API_KEY"}}
    path = lab.profile([engine], gateway=gateway.settings(lab, [front]), serving=serving)
    pack = pack_and_close(lab, path)
    lab.m3deploy("stage", path, "--from", pack)
    shutil.rmtree(pack)
    front.reset()
    assert answer(lab, "preflight", path)["ok"]
    lab.m3deploy("apply", path)
    lab.m3deploy("prune", path, "--yes")
    assert all(host.out("docker images -q") for host in hosts)
    lab.m3deploy("destroy", path, "--yes")
    lab.m3deploy("prune", path, "--yes")
    assert not any(host.out("docker images -q") for host in hosts)
    assert calls_outside(lab) == 0


@pytest.mark.slow
def test_an_archives_image_comes_from_a_peer_once_the_drive_is_gone(lab):
    first, second = hosts = [lab.add_host(), lab.add_host(docker="containerd")]
    first.run("docker tag $(docker images -aq | head -1) engine:1 && docker save engine:1 -o /srv/engine.tar")
    path = lab.profile(hosts, engine={"image": "engine:1"}, storage={"image_archives": "/srv/engine.tar"})
    lab.m3deploy("lock", path, "--offline")
    first.run("rm /srv/engine.tar")
    lab.m3deploy("apply", path)
    assert_answers(lab, second)


@pytest.mark.slow
def test_what_is_not_inside_needs_its_secrets_and_a_pack_needs_room(lab):
    (host,) = bare_hosts(lab, True)
    pack = pack_and_close(lab, lab.profile([host]))
    path = lab.profile([host], **UNSET_SECRETS)

    def codes(*arguments):
        return [
            it["code"] for it in answer(lab, *arguments, expect=1)["findings"] if it["severity"] == "error"
        ]

    assert codes("apply", path) == ["secret-unset"]
    assert not host.exists("/var/lib/m3deploy/deployments/demo")
    host.small_disk("/var/lib/m3deploy", "8m")
    assert codes("stage", path, "--from", pack) == ["disk-full"]
    assert not list(host.path("/var/lib/m3deploy/deployments/demo").glob("inbox/*"))
    host.run("mount -o remount,size=1g /var/lib/m3deploy")
    lab.m3deploy("stage", path, "--from", pack)
    host.run("docker rmi -f $(docker images -q)")
    assert codes("apply", path) == ["secret-unset"]
    assert calls_outside(lab) == 0
