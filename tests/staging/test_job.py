import json
import threading

from orchestrator.node.staging import job
from orchestrator.node.staging.progress import job_folder
from orchestrator.node.system.context import Node
from tests.node.documents import release_files


def test_a_disk_that_never_answers_is_an_error(tmp_path, monkeypatch):
    node = Node("demo", release_files([], staging={"stall_seconds": 0}))
    node.folder = tmp_path
    job_folder(node).mkdir()
    (job_folder(node) / "orders.json").write_text(json.dumps({"password": "p", "orders": {"serve": None}}))
    monkeypatch.setattr(job, "MIN_HANG_SECONDS", 0.05)
    monkeypatch.setattr(job, "REPORT_SECONDS", 0.02)
    monkeypatch.setattr(job, "WIND_DOWN_SECONDS", 0)
    disk = threading.Event()
    monkeypatch.setattr(job._Job, "stage_weights", lambda *_: disk.wait(30))
    job._Job(node, "job", verify=False).work()
    disk.set()
    status = json.loads((job_folder(node) / "status.json").read_text())
    assert (status["state"], status["finding"]["code"]) == ("failed", "transfer-stalled")
