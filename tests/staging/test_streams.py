import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from orchestrator.node.staging.hub import CLIENT, HubAccess
from orchestrator.node.staging.peers import Peers
from orchestrator.node.staging.progress import JobProgress, Stopped
from orchestrator.node.staging.serving import PeerServer, ServedCheckpoint
from orchestrator.node.staging.store import checkpoint_key
from orchestrator.node.staging.streams import Streams
from orchestrator.node.staging.weights import Stager
from orchestrator.node.system.context import Node
from orchestrator.resources import node_code
from tests.lab import models
from tests.lab.host import wait_until
from tests.node.documents import release_files
from tests.staging.store import Site, given

MB = 10**6


def streams_after_ten_minutes(total_bytes, connection_rate, link_rate):
    streams, received = Streams(total_bytes, JobProgress()), 0
    began = streams._sample_began
    for second in range(1, 600):
        received += min(streams.count * connection_rate, link_rate)
        streams.adjust(began + second, received)
    return streams.count


@pytest.mark.parametrize(
    ("total_bytes", "connection_rate", "link_rate", "count"),
    [
        (854_000 * MB, 20 * MB, 1250 * MB, 32),
        # One doubling shows that the link is full.
        (854_000 * MB, 20 * MB, 125 * MB, 16),
        (512 * MB, 20 * MB, 12 * MB, 4),
        (512 * MB, 2 * MB, 12 * MB, 16),
        (854_000 * MB, 0, 0, 8),
    ],
)
def test_streams_double_until_the_link_is_full(total_bytes, connection_rate, link_rate, count):
    assert streams_after_ten_minutes(total_bytes, connection_rate, link_rate) == count


def test_a_file_waits_for_a_stream_and_does_not_begin_once_the_job_has_failed():
    progress, outcome = JobProgress(), []
    streams = Streams(MB, progress)

    def fetch():
        try:
            with streams.one():
                outcome.append("began")
        except Stopped:
            outcome.append("stopped")

    second = threading.Thread(target=fetch)
    with streams.one():
        second.start()
        second.join(0.05)
        progress.stop.set()
    second.join()
    assert outcome == ["stopped"]


def test_no_file_begins_on_the_stream_that_a_failure_has_freed():
    streams = Streams(MB, JobProgress())
    with pytest.raises(OSError, match="the first"), streams.one():
        raise OSError("the first file failed")
    with pytest.raises(OSError, match="the first"), streams.one():
        pytest.fail("the second file began")


@pytest.mark.slow
def test_added_streams_feed_the_next_node_as_they_go(hub, tmp_path, monkeypatch):
    files = models.tiny_model(shards=4, shard_bytes=8 * MB)
    commit = hub.add(models.TINY, files)
    hub.connection_bytes_per_second = MB / 10
    Site(tmp_path, monkeypatch)
    command = [sys.executable, "-I", "-c", node_code()[CLIENT]]
    access = HubAccess("", "", lambda: command, lambda: ({"no_proxy": "*"}, None), "", 60)
    monkeypatch.setattr("orchestrator.node.staging.weights.node_access", lambda *_: access)
    monkeypatch.setattr("orchestrator.node.staging.archives.stock", lambda _: {"images": []})
    monkeypatch.setattr("orchestrator.node.staging.streams.SAMPLE_BYTES", 1)
    checkpoint = given(f"@{{state}}/models/lab--tiny/{commit}") | {"managed": True, "include": []}
    checkpoint |= {"hub": "huggingface", "repo": models.TINY, "revision": commit, "endpoint": hub.url}
    key = checkpoint_key(checkpoint)

    def stager(name, upstream):
        settings = {"root": "@{state}/models", "caches": []}
        node = Node("demo", release_files([checkpoint], staging=settings), root=tmp_path / name)
        orders = {
            "links": {key: {"upstream": upstream, "others": []}},
            "patience_seconds": 60,
            "offline": False,
        }
        (tmp_path / f"{name}.json").write_text(json.dumps({"password": "p", "orders": orders}))
        progress = JobProgress()
        peers = Peers(tmp_path / f"{name}.json", "plan", progress, 60)
        return Stager(node, checkpoint, ServedCheckpoint(), peers, progress, print)

    head = stager("head", [])
    server = PeerServer(
        head.node, {"address": "127.0.0.1", "port": 0}, head.peers.password, {key: head.served}
    )
    follower = stager(
        "follower", [{"host": "head", "address": "127.0.0.1", "port": server.server_address[1]}]
    )
    with server, ThreadPoolExecutor() as pool, ExitStack() as cleanup:
        for step in (server.shutdown, head.progress.stop.set, follower.progress.stop.set):
            cleanup.callback(step)
        jobs = [pool.submit(node.stage, False) for node in (head, follower)]

        def growing():
            return [part for part in follower.served.parts.values() if 0 < part.have < part.size]

        wait_until(lambda: len(growing()) > 2, "three files on their way at once")
        hub.connection_bytes_per_second = float("inf")
        for job in jobs:
            job.result()
    assert {name: (follower.revision.folder / name).read_bytes() for name in files} == files
    assert hub.sent == {name: len(content) for name, content in files.items()}
