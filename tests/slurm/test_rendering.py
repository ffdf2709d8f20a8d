"""What `render --target slurm` writes, and what it refuses."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator.checks.slurm import require_safe_in_jobs
from orchestrator.findings import Refusal
from orchestrator.node.slurm.batch import _accounts_on
from orchestrator.node.slurm.rank import claim_ports
from orchestrator.profile.load import load_profile
from orchestrator.profile.schema.slurm import time_seconds
from orchestrator.render.bundle import render_bundle
from orchestrator.render.slurm import job_files
from orchestrator.resolve.build import resolve
from tests.render.golden import GOLDEN, assert_golden

KEYED = "serving.api_key={env: KEY}"
PINNED = f"engine.image=ours/engine:v1.0.1@sha256:{'a' * 64}"


def rendered(*sets, name="m3-bf16-h200"):
    loaded = load_profile(name, [KEYED, *sets])
    require_safe_in_jobs(loaded)
    return job_files(loaded, resolve(loaded))


def directives(*sets):
    lines = rendered(*sets)["pools/main/job.sbatch"].splitlines()
    return {line.removeprefix("#SBATCH ") for line in lines if line.startswith("#SBATCH")}


def test_golden_scripts_of_a_replica_on_two_nodes():
    slurm = "slurm={partition: gpu, account: lab, time: '8:00:00', qos: high}"
    files = rendered(PINNED, slurm, "parallel.pipeline=2", name="m3-bf16-h200-sglang")
    # It changes with the program.
    version = json.loads(files["pools/main/job.json"])["version"]
    scripts = {path: text for path, text in files.items() if path.endswith((".sh", ".sbatch"))}
    assert_golden("_slurm", {path: text.replace(version, "VERSION") for path, text in scripts.items()})
    shellcheck = Path(sys.executable).with_name("shellcheck")
    subprocess.run([shellcheck, GOLDEN / "_slurm/pools/main/job.sbatch"], check=True)


def test_the_program_for_slurm_is_left_out_of_the_bundle():
    assert "program/orchestrator/node/slurm/batch.py" in rendered()
    loaded = load_profile("m3-bf16-h200")
    assert [path for path in render_bundle(resolve(loaded), loaded.profile.ssh) if "node/slurm" in path] == []


def test_a_directive_replaces_the_default_that_sbatch_would_refuse_beside_it():
    lines = directives("slurm={gpus-per-node: 'h200:8', mem-per-gpu: 100G, requeue: false, nice: 010}")
    assert {"--gpus-per-node=h200:8", "--mem-per-gpu=100G", "--exclusive", "--nice=010"} <= lines
    assert not {"--gres=gpu:8", "--mem=0", "--requeue"} & lines


def test_a_replica_on_part_of_a_node_leaves_the_rest_to_others():
    lines = directives("parallel.tensor=4")
    assert {"--gres=gpu:4", "--cpus-per-task=6"} <= lines
    assert not {"--exclusive", "--mem=0"} & lines


def test_a_number_of_the_users_is_not_taken_for_a_port():
    script = rendered("engine.env.NUMBER=10000", "engine.args.seed=10001")["pools/main/rank-0.sh"]
    for text in ("NUMBER=10000", "--seed 10001", '--port "$M3_PORT"'):
        assert text in script


@pytest.mark.parametrize(
    ("setting", "code"),
    [
        ("serving.api_key=null", "exposed-without-key"),
        (f"gateway={{hosts: edge, image: 'caddy@sha256:{'a' * 64}'}}", "slurm-unsupported"),
        ("share=10", "slurm-unsupported"),
        ("role=prefill", "slurm-unsupported"),
        ("serving.bind=10.0.0.1", "slurm-unsupported"),
        ("hardware.accelerator=ascend-910b", "slurm-unsupported"),
        ("slurm.time=11", "slurm-unsupported"),
        ("model.revision=main", "unpinned-revision"),
        ("slurm.time=8h", "invalid-value"),
        ('slurm.comment="a\\ntouch pwned"', "invalid-value"),
        ('slurm.account="a\\ntouch pwned"', "invalid-value"),
        ("slurm.cpus_per_task=8", "invalid-value"),
        ("slurm.sig=TERM", "flag-owned"),
    ],
)
def test_what_a_job_cannot_carry_is_refused(setting, code):
    with pytest.raises(Refusal) as refusal:
        rendered(setting)
    assert [finding.code for finding in refusal.value.findings] == [code]


def test_times_are_read_as_sbatch_reads_them():
    times = {"90": 5400, "1:30": 90, "2:00:00": 7200, "1-2": 93600, "1-0:30": 88200, "UNLIMITED": 0}
    assert {time: time_seconds(time) for time in times} == times


def test_a_port_that_is_in_use_or_claimed_by_a_job_that_still_loads_is_passed_over():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        taken = listener.getsockname()[1]
        assert _accounts_on(taken) == {os.getuid()}
        first = claim_ports(taken, 2)
        assert first > taken
        assert claim_ports(first, 2) >= first + 2
