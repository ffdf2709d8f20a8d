"""Staging weights over slow links and fast ones, and verifying them."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from benchmarks.harness import Row, benchmark, median_seconds, medians, seconds
from orchestrator.node.staging.hashing import in_parallel, matches, size_and_hash
from orchestrator.node.staging.progress import JobProgress
from tests.lab import images, models
from tests.lab.lab import Lab
from tests.lab.registry import reference

FILES, FILE_BYTES, NODES, RATE = 32, 16_000_000, 8, "100mbit"
OWN_DOWNLOAD = """
import sys
from huggingface_hub import snapshot_download
snapshot_download(sys.argv[1], endpoint=sys.argv[2], local_dir="/srv/models/own")
"""
SOURCE, COPY = "/srv/source", "/srv/models/copy"
TCP_SEND = """
import pathlib, socket, sys
with socket.create_server(("", 9000)) as server:
    print(flush=True)
    with server.accept()[0] as connection:
        for path in pathlib.Path(sys.argv[1]).iterdir():
            connection.sendfile(path.open("rb"))
"""
TCP_RECEIVE = """
import os, socket, sys
buffer = memoryview(bytearray(1 << 20))
with socket.create_connection((sys.argv[1], 9000)) as connection, open(sys.argv[2], "wb", 0) as file:
    while length := connection.recv_into(buffer):
        file.write(buffer[:length])
    os.fsync(file.fileno())
"""
SHARDS, CONNECTION_BYTES_PER_SECOND = 64, 4_000_000


def openssl_on_each_core(paths):
    cores = len(os.sched_getaffinity(0))
    commands = [["openssl", "dgst", "-sha256", *paths[core::cores]] for core in range(min(cores, len(paths)))]
    processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]
    assert not any([process.wait() for process in processes])  # noqa: C419


def seconds_to_fill(host, work):
    """How long `work` takes once the host has no weights, and the disk nothing left to write."""
    host.run("rm -rf /srv/models /var/lib/m3deploy && mkdir /srv/models")
    os.sync()
    return seconds(work)


@contextmanager
def two_nodes(size):
    """Two hosts, of which the first has staged `size` bytes from SOURCE, and a `stage` of both."""
    with Lab() as lab:
        first, second = lab.add_hosts(2)
        first.path(SOURCE).mkdir()
        for name, content in models.tiny_model(FILES, size // FILES).items():
            (first.path(SOURCE) / name).write_bytes(content)
        model = {"source": SOURCE, "repo": None, "revision": None, "endpoint": None}
        profile = lab.profile([first], model=model)
        lab.m3deploy("lock", profile, "--offline")
        lab.m3deploy("stage", profile)
        lab.profile([first, second], model=model)

        def stage():
            (report,) = json.loads(lab.m3deploy("stage", profile, "--format", "json").stdout)["nodes"]
            assert report["received"]["peers"] > size

        yield first, second, lambda: seconds_to_fill(second, stage)


@benchmark(runs=1)
def staging(runs):
    """`m3deploy stage` on 8 nodes and on 1, every link at 100 Mbit/s."""
    with Lab() as lab:
        hosts, hub = lab.add_hosts(NODES), lab.hub
        files = models.tiny_model(FILES, FILE_BYTES)
        hub.add(models.TINY, files)
        size = sum(map(len, files.values()))
        for host in [*hosts, hub.host]:
            host.limit(RATE)
        sent = []

        def timed(work):
            hub.sent.clear()
            taken = seconds(work)
            for host in hosts:
                host.run("rm -rf /srv/models /var/lib/m3deploy")
            return taken

        def stage(count):
            path = lab.profile(hosts[:count])
            taken = timed(lambda: lab.m3deploy("stage", path))
            sent.append(sum(hub.sent.values()))
            return taken

        def download_everywhere():
            run = "docker run --rm --network host -v /srv:/srv --entrypoint python3".split()  # noqa: SIM905
            argv = [*run, reference(images.standin_image()), "-c", OWN_DOWNLOAD, models.TINY, hub.url]
            clients = [host.popen(argv, stderr=subprocess.DEVNULL) for host in hosts]
            assert [client.wait() for client in clients] == [0] * NODES

        many, one = medians(runs, lambda: stage(NODES), lambda: stage(1))
        work = f"`stage` of {size / 1e6:.0f} MB on {NODES} nodes"
        yield Row(work, many, "the same on 1 node", one, goal=1.5)
        yield Row("What the hub sends for that", max(sent) / 1e6, "the model", size / 1e6, goal=1, unit="MB")
        # Once only: it takes minutes, and the hub's link alone decides how many.
        yield Row(work, many, "every node downloading for itself", timed(download_everywhere))


@benchmark(runs=3)
def second_node(runs):
    """`m3deploy stage` of 1 GB to a second node, beside rsync over SSH and then a hash."""
    with two_nodes(10**9) as (first, second, stage):
        second.write("/root/key", first.lab.key.read_bytes(), mode=0o600)
        second.write("/root/known_hosts", first.lab.known_hosts.read_bytes())
        ssh = "ssh -i /root/key -o UserKnownHostsFile=/root/known_hosts"
        by_hand = f"rsync -a -e '{ssh}' {first.address}:{SOURCE}/ {COPY} && sha256sum {COPY}/*"
        taken, baseline = medians(runs, stage, lambda: seconds_to_fill(second, lambda: second.run(by_hand)))
    yield Row(
        "`stage` of 1 GB to a second node", taken, "rsync over SSH, then `sha256sum`", baseline, goal=0.5
    )


@benchmark(runs=1)
def fast_link(runs):
    """`m3deploy stage` of 4 GB to a second node, beside a bare TCP copy to disk and hashing on all cores."""
    with two_nodes(4 * 10**9) as (first, second, stage):

        def tcp_copy():
            with first.popen(["python3", "-c", TCP_SEND, SOURCE], stdout=subprocess.PIPE) as sender:
                sender.stdout.readline()
                receive = ["python3", "-c", TCP_RECEIVE, first.address, COPY]
                return seconds_to_fill(second, lambda: second.run(receive))

        def hashing():
            return seconds(lambda: openssl_on_each_core(sorted(first.path(SOURCE).iterdir())))

        taken, copied, hashed = medians(runs, stage, tcp_copy, hashing)
    beside = (
        f"the slower of a bare TCP copy to disk ({copied:.1f} s) and hashing on all cores ({hashed:.1f} s)"
    )
    yield Row("`stage` of 4 GB to a second node", taken, beside, max(copied, hashed), goal=1.5)


@benchmark(runs=1)
def many_shards(runs):
    """`m3deploy stage` from a hub that limits each connection, beside `hf download`."""
    with Lab() as lab:
        host, hub = lab.add_host(), lab.hub
        hub.add(models.TINY, models.tiny_model(SHARDS, FILE_BYTES))
        hub.connection_bytes_per_second = CONNECTION_BYTES_PER_SECOND
        profile = lab.profile([host])
        download = [str(Path(sys.executable).with_name("hf")), "download", models.TINY, "--local-dir", COPY]
        env = {"HF_ENDPOINT": hub.url, "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
        taken, baseline = medians(
            runs,
            lambda: seconds_to_fill(host, lambda: lab.m3deploy("stage", profile)),
            lambda: seconds_to_fill(host, lambda: host.run(download, env=env)),
        )
    rate = f"{CONNECTION_BYTES_PER_SECOND / 1e6:.0f} MB/s for each connection"
    work = f"`stage` of {SHARDS} shards of {FILE_BYTES / 1e6:.0f} MB at {rate}, verified"
    yield Row(work, taken, "`hf download`", baseline, goal=1)


@benchmark(runs=5)
def verifying(runs):
    """Hashing files against the lock, beside one `openssl dgst -sha256` for each core."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"shard-{number}") for number in range(FILES)]
        for path in paths:
            path.write_bytes(os.urandom(FILE_BYTES))
        os.sync()
        pins = {path: size_and_hash(path) for path in paths}
        cores = len(os.sched_getaffinity(0))

        def ours():
            assert all(in_parallel(lambda path: matches(path, *pins[path], JobProgress().count), paths))

        taken, baseline = median_seconds(runs, ours, lambda: openssl_on_each_core(paths))
    work = f"Verifying {FILES * FILE_BYTES / 1e6:.0f} MB on {cores} cores"
    # 85% of openssl's speed.
    yield Row(work, taken, "`openssl dgst -sha256` on each", baseline, goal=1.17)
