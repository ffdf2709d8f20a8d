"""Images under Docker's two stores: 20.10 with the classic one, and 28 with containerd's."""

import json

import pytest

from tests.lab import images
from tests.lab.host import wait_until
from tests.lab.registry import reference

pytestmark = pytest.mark.lab


def answer(lab, *arguments, expect=0):
    return json.loads(lab.m3deploy(*arguments, "--format", "json", expect=expect).stdout)


def save(host, path, compress="cat"):
    """Leave the stand-in image on the host as an archive alone."""
    image = reference(images.standin_image())
    host.run(f"docker image inspect {image} || docker pull {image}")
    host.run(f"docker tag {image} engine:1 && docker save engine:1 | {compress} >{path}")
    host.run("docker rmi -f $(docker images -aq | sort -u)")


@pytest.mark.parametrize(
    ("writer", "compress"), [("containerd", "cat"), pytest.param(True, "gzip -1", marks=pytest.mark.slow)]
)
def test_an_archive_from_either_store_serves_under_both(lab, writer, compress):
    hosts = {store: lab.add_host(docker=store) for store in ("containerd", True)}
    save(hosts[writer], "/srv/engine.tar", compress)
    for host in hosts.values():
        host.run("docker images -aq | xargs -r docker rmi -f")
    lab.hosts["registry"].cut()
    path = lab.profile(
        hosts.values(), engine={"image": "engine:1"}, storage={"image_archives": "/srv/engine.tar"}
    )
    lab.m3deploy("lock", path, "--offline")
    lab.m3deploy("apply", path, "--yes")
    for host in hosts.values():
        assert lab.http("http://127.0.0.1:8000/health", on=host).status == 200
    assert answer(lab, "plan", path)["changed"] is False

    # With its container gone, only the release says that the image is in use.
    new = hosts["containerd"]
    new.run("docker rm -f m3deploy.demo.engine-0")
    lab.m3deploy("prune", path, "--yes")
    assert new.out("docker images -q engine:1")


@pytest.mark.slow
def test_the_systems_containerd_is_where_the_disk_check_looks_and_a_pull_goes(lab):
    host = lab.add_host(docker="containerd")
    host.write("/etc/containerd/config.toml", 'version = 2\nroot = "/srv/images"\n[grpc]\n')
    path = lab.profile([host])

    def restart_with_containerd():
        host.run("containerd >/var/log/containerd.log 2>&1 &", capture_output=False)
        wait_until(host.path("/run/containerd/containerd.sock").exists)
        host.restart_docker()

    host.small_disk("/srv/images", "32m")
    restart_with_containerd()
    (finding,) = [
        it for it in answer(lab, "preflight", path, expect=1)["findings"] if it["severity"] == "error"
    ]
    assert (finding["code"], "/srv/images" in finding["message"]) == ("disk-full", True)

    host.run("mount -o remount,size=400m /srv/images")
    lab.m3deploy("apply", path)
    assert int(host.out("du -sm /srv/images").split()[0]) > 32


@pytest.mark.slow
def test_a_pull_that_is_stuck_under_the_containerd_store_is_given_up(lab):
    host = lab.add_host(docker="containerd")
    host.limit("8mbit")
    staging = lab.start_m3deploy("stage", lab.profile([host], storage={"stall_seconds": 2}))
    wait_until(lambda: host.traffic()[0] > 3 << 20)
    lab.hosts["registry"].cut()
    assert "transfer-stalled" in staging.communicate(timeout=90)[1]


@pytest.mark.slow
def test_an_archive_for_another_processor_is_refused_before_it_is_loaded(lab):
    host = lab.add_host()
    host.run("tar -c -C /etc hostname | docker import - engine:1")
    host.run("docker save engine:1 -o /srv/engine.tar && docker rmi engine:1")
    host.run(r"""sed -Ei 's/"architecture":"a[mr][dm]64"/"architecture":"s390x"/' /srv/engine.tar""")
    path = lab.profile([host], engine={"image": "engine:1"}, storage={"image_archives": "/srv/engine.tar"})
    lab.m3deploy("lock", path, "--offline")
    assert "/srv/engine.tar is built for s390x" in lab.m3deploy("apply", path, expect=1).stderr
    assert (host.out("docker images -q engine:1"), host.exists("/srv/models")) == ("", False)


@pytest.mark.slow
def test_a_docker_of_18_09_outside_sudos_path_gets_only_what_it_knows(lab):
    """The daemon is 20.10. The command before it claims to be older, and knows no --pull."""
    host = lab.add_host()
    host.run("mkdir /opt/real && mv /usr/bin/docker /opt/real")
    cases = '"version "*) echo 18.09.0 ;; *" --pull"*) exit 125 ;; *) exec /opt/real/docker "$@" ;;'
    host.tool("docker", f'#!/bin/sh\ncase "$*" in {cases} esac\n')
    host.write("/etc/sudoers.d/path", 'Defaults secure_path="/sbin:/bin:/usr/sbin:/usr/bin"\n', mode=0o440)
    lab.m3deploy("apply", lab.profile([host], ssh={"user": "ops", "become": True}))
    (container,) = json.loads(host.out("docker inspect m3deploy.demo.engine-0"))
    assert "seccomp=unconfined" in container["HostConfig"]["SecurityOpt"]
