"""The five headline profiles through `apply`, with only the image and the model replaced."""

import json

import pytest

from tests.e2e.serving import assert_answers
from tests.lab import images, models, vendors
from tests.lab.registry import reference
from tests.rollout.support import error_codes, read_until

pytestmark = pytest.mark.lab
VIDEO_LIMIT = '--limit-mm-per-prompt {"video":{"num_frames":64}} '
WAITING = "waiting for device memory"


def apply(lab, profile, hosts, accelerator, *sets, image=None):
    for host in hosts:
        vendors.install(host, accelerator)
    sets = [
        f"engine.image={image or reference(images.standin_image())}",
        f"model.repo={models.TINY}",
        f"model.revision={lab.hub.head(models.TINY)}",
        f"model.endpoint={lab.hub.url}",
        "waive.inherited-trust=the stand-in model has no code",
        f"ssh.config={lab.ssh_config}",
        *sets,
    ]
    options = [*(f"--set={value}" for value in sets), *(f"--node=root@{host}" for host in hosts)]
    lab.m3deploy("apply", profile, *options)
    assert_answers(lab, hosts[0])
    lab.m3deploy("plan", profile, *options, "--exit-code")
    return [profile, *options]


def container(host):
    (name,) = host.containers()
    (inspected,) = json.loads(host.out(["docker", "inspect", name]))
    assert not inspected["HostConfig"]["Privileged"]
    return inspected


def engine_of(host):
    """The arguments and environment that the engine's own process was given."""
    pid = host.out(["pgrep", "-nf", "bin/vllm serve"])
    argv, env = (host.read(f"/proc/{pid}/{part}").split("\0") for part in ("cmdline", "environ"))
    return " ".join(argv), dict(pair.split("=", 1) for pair in env if pair)


@pytest.mark.parametrize(
    ("profile", "accelerator", "devices"),
    [
        ("m3-bf16-h200", "h200", 8),
        pytest.param("m3-mxfp8-b300", "b300", 4, marks=pytest.mark.slow),
        pytest.param("m3-nvfp4-b200", "b200", 8, marks=pytest.mark.slow),
    ],
)
def test_nvidia(lab, profile, accelerator, devices):
    host = lab.add_host()
    settings = ["engine.env.NVIDIA_DISABLE_REQUIRE=1", "engine.env.NVIDIA_VISIBLE_DEVICES=all"]
    apply(lab, profile, [host], accelerator, *settings)
    assert "NVIDIA_DISABLE_REQUIRE=1" in container(host)["Config"]["Env"]
    assert set(host.read("/run/gpus").split()) == {
        f"NVIDIA_VISIBLE_DEVICES={','.join(map(str, range(devices)))}"
    }
    argv, env = engine_of(host)
    assert f"--tensor-parallel-size {devices} " in argv and VIDEO_LIMIT in argv
    assert "VLLM_FLASHINFER_ALLREDUCE_BACKEND" not in env


@pytest.mark.slow
def test_nvfp4_across_an_nvlink_rack(lab):
    hosts = lab.add_hosts(2)
    channel = "/dev/nvidia-caps-imex-channels/channel0"
    for host in hosts:
        host.device(channel, channel.replace("l0", "l1"))
        # Preflight knows the daemon by its name alone.
        host.run("cp /bin/dash /usr/local/bin/nvidia-imex")
        host.run("setsid -f nvidia-imex -c 'sleep 900; :' >/dev/null 2>&1")
    sets = ["parallel.tensor=8", "waive.cpu-architecture=the lab's hosts are not Grace"]
    apply(lab, "m3-nvfp4-gb200", hosts, "gb200", *sets)
    for host in hosts:
        inside = f"/proc/{container(host)['State']['Pid']}/root"
        assert host.out(["ls", f"{inside}/dev/nvidia-caps-imex-channels"]) == "channel0"
        assert "VLLM_FLASHINFER_ALLREDUCE_BACKEND" not in engine_of(host)[1]


def test_amd_with_memory_that_comes_back_late(lab):
    host = lab.add_host()
    deployment = apply(lab, "m3-mxfp4-mi355x", [host], "mi355x")
    host.run(["docker", "exec", container(host)["Id"], "ls", "/dev/kfd", "/dev/dri/renderD135"])
    argv, env = engine_of(host)
    assert env["VLLM_ROCM_USE_AITER"] == "1" and "--moe-backend aiter " in argv and VIDEO_LIMIT in argv

    vendors.hold_memory(host, "mi355x")
    change = lab.start_m3deploy("apply", *deployment, "--set=engine.env.VERSION=2", "--yes")
    assert "in use on devices 0, 1, 2" in read_until(change, WAITING)[-1]
    assert not host.containers()
    vendors.install(host, "mi355x")
    output = change.communicate()
    assert change.returncode == 0, output
    assert engine_of(host)[1]["VERSION"] == "2"


@pytest.mark.slow
def test_memory_that_never_comes_back_fails_a_change_but_not_its_way_back(lab):
    host = lab.add_host()
    deployment = apply(lab, "m3-mxfp4-mi355x", [host], "mi355x", "rollout.memory_wait_seconds=1")
    second = [*deployment, "--set=engine.env.VERSION=2"]
    lab.m3deploy("apply", *second, "--yes")
    vendors.hold_memory(host, "mi355x")
    for command in (["apply", *deployment], ["rollback", *second], ["restart", *second]):
        failed = lab.m3deploy(*command, "--yes", "--format=json", expect=1)
        assert "gpu-busy" in error_codes(json.loads(failed.stdout))
        assert WAITING in failed.stderr.partition("Putting back")[2]
        assert engine_of(host)[1]["VERSION"] == "2"
        assert_answers(lab, host)

    lab.m3deploy("render", *deployment, "--out=bundle")
    alone = lab.run(["ansible-playbook", "site.yml"], cwd=lab.home / "bundle")
    assert alone.returncode and "memory is not back after 1 s" in alone.stdout + alone.stderr


def test_ascend_on_two_nodes(lab):
    hosts = lab.add_hosts(2)
    image = lab.registry.push(images.standin_image("lab/ascend:1", entrypoint=()))
    lab.hub.add("lab/draft", models.tiny_model(seed=1))
    draft = [
        "serving.speculative.draft=lab/draft",
        f"serving.speculative.revision={lab.hub.head('lab/draft')}",
    ]
    apply(lab, "m3-int8-ascend910b", hosts, "ascend-910b", "model.hub=huggingface", *draft, image=image)
    for host in hosts:
        argv, env = engine_of(host)
        assert (env["HCCL_IF_IP"], env["HCCL_SOCKET_IFNAME"]) == (host.address, "eth0")
        assert f"--data-parallel-address {hosts[0].address} " in argv
        assert "--enable-auto-tool-choice " in argv and "--tool-call-parser minimax_m3 " in argv
        assert ("--headless" in argv) == (host is hosts[1])
        host.run(["docker", "exec", container(host)["Id"], "ls", "/dev/davinci7", "/usr/local/dcmi"])
