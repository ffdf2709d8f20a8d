"""Staging 512 MB in 32 files, and verifying it."""

import os
import subprocess
import tempfile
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


@benchmark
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


@benchmark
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

        def openssl():
            commands = [
                ["openssl", "dgst", "-sha256", *paths[core::cores]] for core in range(min(cores, FILES))
            ]
            processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]
            assert not any([process.wait() for process in processes])  # noqa: C419

        taken, baseline = median_seconds(runs, ours, openssl)
    work = f"Verifying {FILES * FILE_BYTES / 1e6:.0f} MB on {cores} cores"
    # 85% of openssl's speed.
    yield Row(work, taken, "`openssl dgst -sha256` on each", baseline, goal=1.17)
