"""The `preflight` command on lab hosts: every preflight case of the field's failures, and the other faults.

The vendors' tools are stand-ins, with synthetic output unless a test names a capture.
"""

import json
import time

import pytest
import yaml

from tests.lab import images, models, vendors
from tests.lab.host import wait_until
from tests.lab.registry import GUARDED, OPEN, reference
from tests.rollout.support import behind_gateway

pytestmark = pytest.mark.lab

H200 = {"hardware": {"accelerator": "h200"}, "parallel": {"tensor": 8}}
PAIR = {**H200, "parallel": {"tensor": 8, "pipeline": 2}, "replicas": 1}
ASCEND = {"hardware": {"accelerator": "ascend-910b"}, "parallel": {"tensor": 8, "data": 2, "expert": True}}


def preflight(lab, profile, *options, **more):
    result = lab.m3deploy("preflight", profile, "--format", "json", *options, expect=None, **more)
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["ok"] else 1), result.stderr
    assert "nodes" in report, report
    return report


def distinct_node_codes(report, severity="error"):
    return sorted({(it["node"], it["code"]) for it in report["findings"] if it["severity"] == severity})


def message(report, code):
    return " ".join(it["message"] for it in report["findings"] if it["code"] == code)


def states(report):
    return {node["host"]: node["checks"] for node in report["nodes"]}


def nodes(lab, count, accelerator="h200", **options):
    hosts = lab.add_hosts(count, **options)
    for host in hosts:
        vendors.install(host, accelerator)
        # As roomy as such a node is, whatever this machine has free.
        host.small_disk("/var/lib/m3deploy", "100g")
        host.run("sed '/MemAvailable/s/[0-9]\\+/999999999/' /proc/meminfo >/run/meminfo")
        host.run("mount --bind /run/meminfo /proc/meminfo")
        if options.get("docker", True):
            # And with the mark of systemd, without the time that it takes to boot.
            host.run("mkdir -p /run/systemd/system")
    return hosts


def copy_model(host, folder, **changes):
    for path, content in (models.tiny_model() | changes).items():
        host.write(f"{folder}/{path}", content)


# Each case stages one report of the field on new hosts, and gives the profile.


def driver_older_than_image_cuda(lab):
    (host,) = nodes(lab, 1, preload=False)
    vendors.install(host, "h200", driver="530.30.02")
    image = lab.registry.push(images.standin_image(), "vllm-openai:v0.27.1-cu124")
    return lab.profile([host], **H200, engine={"image": image})


def fabric_manager_missing_802(lab):
    (host,) = nodes(lab, 1)
    vendors.install(host, "h200", fabric="In Progress, N/A")
    return lab.profile([host], **H200)


def gpu_memory_already_taken(lab):
    (host,) = nodes(lab, 1)
    vendors.install(host, "h200", each={0: {"used_mib": 135500}})
    return lab.profile([host], **H200)


def tp_across_mig_slices(lab):
    (host,) = nodes(lab, 1)
    vendors.install(host, "h200", mig=True)
    return lab.profile([host], **H200)


def uncorrectable_ecc(lab):
    (host,) = nodes(lab, 1)
    vendors.install(host, "h200", each={6: {"ecc": 2}})
    return lab.profile([host], **H200)


def gloo_binds_loopback(lab):
    first, second = nodes(lab, 2)
    second.write("/etc/hosts", f"127.0.0.1 localhost\n127.0.1.1 {second}\n")
    return lab.profile(
        [first, second], **PAIR, nodes=[str(first), {"host": str(second), "fabric_interface": "lo"}]
    )


def firewall_between_ranks(lab):
    """The rendezvous ports are open, as in the report. The random ones are not."""
    first, second = nodes(lab, 2)
    rule = f"ip saddr {first.address} tcp flags syn tcp dport > 30000 reject with icmp type admin-prohibited"
    second.run(
        "nft -f -", input=f"table ip wall {{ chain in {{ type filter hook input priority 0; {rule}\n}}\n}}"
    )
    return lab.profile([first, second], **PAIR)


def m25_ascend_back_to_back_cabling(lab):
    hosts = lab.add_hosts(2)
    for host in hosts:
        vendors.install(host, "ascend-910b", direct=True)
    return lab.profile(hosts, **ASCEND, replicas=1)


def ray_version_differs_in_cluster(lab):
    """A digest gives all nodes one image, so what can still differ is the software beneath it."""
    first, second = nodes(lab, 2)
    vendors.install(second, "h200", driver="580.65.06")
    return lab.profile([first, second], **PAIR)


def memlock_limit_rdma(lab):
    hosts = nodes(lab, 2, docker=False)
    for host in hosts:
        host.write("/home/plain/.bashrc", "ulimit -l 64\n", user="plain")
    storage = {"weights": "/home/plain/models"}
    return lab.profile(hosts, runtime="process", **PAIR, ssh={"user": "plain"}, storage=storage)


def corrupt_safetensors_shard(lab):
    host = lab.add_host()
    shard = "model-00001-of-00002.safetensors"
    copy_model(host, "/srv/mine", **{shard: models.tiny_model()[shard][:-1]})
    return lab.profile([host], model={"path": "/srv/mine", "repo": None, "revision": None, "endpoint": None})


def disk_fills_during_download(lab):
    host = lab.add_host()
    host.small_disk("/srv/models", "64k")
    profile = lab.profile([host])
    lab.m3deploy("lock", profile)
    return profile


def gated_repo_without_token(lab):
    commit = lab.hub.add("lab/gated", models.tiny_model(), token="hf_secret", gated=True)
    return lab.profile([lab.add_host()], model={"repo": "lab/gated", "revision": commit})


def hub_snapshot_symlinks_dangle(lab):
    host = lab.add_host()
    copy_model(host, "/srv/mine")
    host.run("ln -sf ../../blobs/0123 /srv/mine/config.json")
    return lab.profile([host], model={"path": "/srv/mine", "repo": None, "revision": None, "endpoint": None})


def proxy_intercepts_sglang_warmup(lab):
    host = lab.add_host()
    proxies = {"httpProxy": f"http://{lab.address}:3128", "noProxy": "localhost,127.0.0.1"}
    host.write("/root/.docker/config.json", json.dumps({"proxies": {"default": proxies}}))
    serving = {"bind": "0.0.0.0", "api_key": {"env": "M3_API_KEY"}}
    return lab.profile([host], engine={"name": "sglang", "version": "1.0.1"}, serving=serving)


# Each with the code that it must be stopped by.
CASES = {
    driver_older_than_image_cuda: "driver-mismatch",
    fabric_manager_missing_802: "fabric-manager",
    gpu_memory_already_taken: "gpu-busy",
    tp_across_mig_slices: "mig",
    uncorrectable_ecc: "ecc",
    gloo_binds_loopback: "network-interface",
    firewall_between_ranks: "firewall",
    m25_ascend_back_to_back_cabling: "network-topology",
    ray_version_differs_in_cluster: "node-mismatch",
    memlock_limit_rdma: "memlock",
    corrupt_safetensors_shard: "corrupt-download",
    disk_fills_during_download: "disk-full",
    gated_repo_without_token: "gated-repo",
    hub_snapshot_symlinks_dangle: "model-path",
    proxy_intercepts_sglang_warmup: "proxy",
}


def test_no_case_of_the_field_is_left_out(field):
    records = yaml.safe_load((field / "failures.yaml").read_text())
    reported = {
        each["id"].replace("-", "_"): each["kind"] for each in records if each["stage"] == "preflight"
    }
    assert reported == {case.__name__: code for case, code in CASES.items()}


@pytest.mark.parametrize("case", CASES)
def test_apply_stops_at_a_field_failure_before_any_download(lab, case):
    profile = case(lab)
    hosts = [host for host in lab.hosts.values() if host.docker]
    pulled = [host.out("docker images -aq") for host in hosts]
    lab.hub.sent.clear()
    result = lab.m3deploy(
        "apply", profile, "--yes", "--format", "json", expect=1, env={"M3_API_KEY": "k" * 24}
    )
    assert {code for _, code in distinct_node_codes(json.loads(result.stdout))} == {CASES[case]}, (
        result.stdout
    )
    assert not +lab.hub.sent
    assert [host.out("docker images -aq") for host in hosts] == pulled


@pytest.mark.parametrize(
    "accelerator",
    ["h200", "ascend-910b", *(pytest.param(name, marks=pytest.mark.slow) for name in ("mi355x", "mlu590"))],
)
def test_sound_nodes_pass_every_check_and_are_left_as_they_were(lab, accelerator):
    hosts = nodes(lab, 2, accelerator)
    profile = lab.profile(hosts, **{**PAIR, "hardware": {"accelerator": accelerator}})
    listeners = hosts[0].out("touch /run/mark; ss -Hltn | wc -l")
    report = preflight(lab, profile)
    unknown = {"driver", "links"} if accelerator == "mlu590" else set()
    for node in report["nodes"]:
        assert len(node["checks"]) == 16
        assert {check for check, state in node["checks"].items() if state != "ok"} == unknown, report[
            "findings"
        ]
        part = vendors.PARTS[accelerator][2]
        shown = [(it["name"], it["memory_total_mib"], it["memory_used_mib"]) for it in node["devices"]]
        assert shown == [(part.name, part.memory_mib, part.used_mib)] * 8
    assert hosts[0].processes() == []
    assert hosts[0].out("ss -Hltn | wc -l") == listeners
    written = f"find {hosts[0].folder}/upper {hosts[0].folder}/srv -newer {hosts[0].path('/run/mark')}"
    assert [path for path in lab.run(written).stdout.split() if "/var/log" not in path] == []


def test_a_dead_node_and_a_hung_tool_leave_the_others_reported(lab):
    sound, hung, dead = nodes(lab, 3, docker=False)
    hung.tool("nvidia-smi", vendors.HANGING)
    dead.cut()
    limits = {"preflight": {"tool_timeout_seconds": 2}, "ssh": {"connect_timeout_seconds": 3}}
    profile = lab.profile([sound, hung, dead], runtime="process", **H200, **limits)
    started = time.monotonic()
    report = preflight(lab, profile)
    assert time.monotonic() - started < 60
    seen = states(report)
    assert set(seen["gpu-01"].values()) == {"ok"}
    assert [seen["gpu-02"][check] for check in ("devices", "idle", "ports")] == ["unknown", "unknown", "ok"]
    assert set(seen["gpu-03"].values()) == {"failed", "unknown"}
    assert [node for node, _ in distinct_node_codes(report)] == ["gpu-02", "gpu-03"]
    assert hung.processes() == []


def test_a_stranger_is_named_and_left_running_and_can_be_waived(lab):
    (host,) = nodes(lab, 1)
    serve = ["python3", "-m", "http.server", "8000", "--bind", "127.0.0.1"]
    run = ["docker", "run", "-d", "--name", "their-job", "--network=host", "--entrypoint", serve[0]]
    host.run([*run, reference(images.standin_image()), *serve[1:]])
    wait_until(lambda: ":8000" in host.out("ss -Hltn"))
    pid = int(host.out("docker inspect -f {{.State.Pid}} their-job"))
    vendors.install(host, "h200", each={2: {"used_mib": 90000, "processes": [(pid, "python3", 89000)]}})
    profile = lab.profile([host], **H200)
    report = preflight(lab, profile)
    assert distinct_node_codes(report) == [("gpu-01", "gpu-busy"), ("gpu-01", "port-in-use")]
    for code in ("gpu-busy", "port-in-use"):
        assert f"container their-job (python3, pid {pid})" in message(report, code)
    report = preflight(lab, profile, "--set", "waive={gpu-busy: it ends soon, port-in-use: likewise}")
    assert report["ok"] and states(report)["gpu-01"]["idle"] == "waived"
    assert host.out("docker ps --format {{.Names}}") == "their-job"


@pytest.mark.slow
def test_our_own_server_is_not_others_but_is_to_another_deployment(lab):
    (host,) = nodes(lab, 1)
    profile = lab.profile([host], **H200)
    lab.m3deploy("apply", profile, "--yes")
    pid = int(host.out("docker inspect -f {{.State.Pid}} m3deploy.demo.engine-0"))
    vendors.install(host, "h200", used_mib=132000, processes=[(pid, "VLLM::Worker", 131000)])
    assert preflight(lab, profile)["findings"] == []
    report = preflight(lab, profile, "--set", "name=second")
    assert distinct_node_codes(report) == [("gpu-01", "gpu-busy"), ("gpu-01", "port-in-use")]
    assert "the deployment demo" in message(report, "gpu-busy")


def test_docker_that_is_denied_down_or_without_gpus(lab):
    plain, down, bare = lab.add_host(), lab.add_host(docker=False), lab.add_host()
    for host in (plain, down, bare):
        host.tool("nvidia-smi", vendors.tools("h200")["nvidia-smi"])
    profile = lab.profile([plain, down, bare], **H200, nodes=["plain@gpu-01", "gpu-02", "gpu-03"])
    report = preflight(lab, profile)
    assert distinct_node_codes(report) == [
        ("gpu-01", "docker-denied"),
        ("gpu-01", "folder-unwritable"),
        ("gpu-02", "docker-down"),
        ("gpu-03", "device-access"),
    ]
    assert ("gpu-03", "no-wait-at-boot") in distinct_node_codes(report, "warning")
    assert states(report)["gpu-02"]["fetch"] == "unknown"


def test_what_the_registry_says_of_an_image_that_is_still_to_be_pulled(lab):
    host = lab.add_host(preload=False)
    image = reference(images.standin_image())
    profile = lab.profile([host])

    def outcome(name):
        report = preflight(lab, profile, "--set", f"engine.image={name}")
        return states(report)["gpu-01"]["fetch"], " ".join(it["message"] for it in report["findings"])

    assert outcome(image) == ("ok", "")
    assert outcome(image.replace(OPEN, GUARDED))[0] == "unknown"
    assert outcome(image[:-8] + "0" * 8)[1].startswith("the registry has no")
    assert outcome(image.replace(":5000", ":5009"))[1].startswith("Docker cannot fetch")


def test_one_node_with_a_way_to_the_hub_and_the_token_is_enough(lab):
    first, second = lab.add_hosts(2, docker=False)
    commit = lab.hub.add("lab/gated", models.tiny_model(), token="hf_secret", gated=True)
    model = {"repo": "lab/gated", "revision": commit, "token": {"env": "HF_TOKEN"}}
    profile = lab.profile([first, second], runtime="process", model=model)
    first.run(f"ip route add unreachable {lab.hub.host.address}")
    assert preflight(lab, profile, env={"HF_TOKEN": "hf_secret"})["findings"] == []
    report = preflight(lab, profile, env={"HF_TOKEN": "hf_wrong"})
    assert distinct_node_codes(report) == [("gpu-01", "hub-unreachable"), ("gpu-02", "gated-repo")]
    assert "hf_wrong" not in json.dumps(report)


@pytest.mark.slow
def test_a_short_disk_gets_a_larger_one_suggested(lab):
    report = preflight(lab, disk_fills_during_download(lab))
    (finding,) = report["findings"]
    assert "/srv/models has 0.1 MiB free" in finding["message"]
    assert "Or set storage.weights to a folder on /" in finding["fix"]


def test_a_host_with_only_a_gateway_needs_no_accelerator(lab):
    (engine,), front = nodes(lab, 1, docker=False), lab.add_host(docker=False)
    source = {"url": "file:///srv/caddy.tar", "checksum": "0" * 64}
    gateway = {"hosts": [str(front)], "download": source}
    profile = lab.profile(
        [engine], runtime="process", **H200, gateway=gateway, serving={"api_key": {"env": "KEY"}}
    )
    report = preflight(lab, profile, env={"KEY": "k" * 24})
    assert report["findings"] == []
    assert sorted(states(report)["gpu-02"]) == ["disk", "fetch", "ports", "reach", "runtime"]


@pytest.mark.slow
def test_the_bundle_alone_calls_between_nodes_and_closes_its_ports(lab):
    profile = firewall_between_ranks(lab)
    hosts = [lab.hosts["gpu-01"], lab.hosts["gpu-02"]]
    lab.m3deploy("render", profile, "--out", lab.home / "bundle")

    def play():
        result = lab.run(["ansible-playbook", "preflight.yml"], cwd=lab.home / "bundle")
        assert [host.processes() for host in hosts] == [[], []]
        return result

    blocked = play()
    assert blocked.returncode and "cannot connect to gpu-02" in blocked.stdout, (
        blocked.stdout + blocked.stderr
    )
    hosts[1].run("nft delete table ip wall")
    passed = play()
    assert passed.returncode == 0 and "changed=1" not in passed.stdout, passed.stdout
    hosts[1].write("/root/.bashrc", "exit 255\n")
    unreachable = play()
    assert unreachable.returncode and "Close the rendezvous ports" in unreachable.stdout, unreachable.stdout


@pytest.mark.slow
def test_a_wall_between_prefill_and_decode_is_found_from_either_pool(lab):
    prefiller, decoder = nodes(lab, 2)
    pools = {
        "prefill": {"role": "prefill", "nodes": [str(prefiller)]},
        "decode": {"role": "decode", "nodes": [str(decoder)]},
    }
    profile = lab.profile([], **H200, replicas=1, pools=pools, **behind_gateway(lab, [decoder]))
    sound = states(preflight(lab, profile))
    assert [sound[str(host)]["transfer"] for host in (prefiller, decoder)] == ["ok", "ok"]

    rule = f"ip saddr {decoder.address} tcp dport 8200 reject with icmp type admin-prohibited"
    prefiller.run(
        "nft -f -", input=f"table ip wall {{ chain in {{ type filter hook input priority 0; {rule}\n}}\n}}"
    )
    # Only the decoder's call shows it, even where only the prefiller is new.
    for options in ([], ["--pool=prefill"], ["--pool=decode"]):
        report = preflight(lab, profile, *options)
        assert (str(decoder), "firewall") in distinct_node_codes(report), options
        assert f"{prefiller} at {prefiller.address} on port 8200:" in message(report, "firewall")
    lab.m3deploy("render", profile, "--out", lab.home / "bundle")
    alone = lab.run(["ansible-playbook", "preflight.yml"], cwd=lab.home / "bundle")
    assert alone.returncode and f"cannot connect to {prefiller}" in alone.stdout, alone.stdout + alone.stderr
