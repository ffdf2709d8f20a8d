"""One start of ansible-runner serves all the steps of a change. These steps only print, on this machine."""

import json
import os
import signal
from pathlib import Path

import pytest

from orchestrator.findings import Refusal
from orchestrator.profile.load import load_profile
from orchestrator.remote.cluster import Cluster
from orchestrator.remote.playbooks import Playbooks
from orchestrator.resolve.build import resolve

# Fails with its argument, and the process from which its run was forked.
TELLING = """
- hosts: all
  gather_facts: false
  tasks:
    - ansible.builtin.fail:
        msg: "{{ [m3_args.word, lookup('pipe', 'ps -o ppid= -p $(ps -o ppid= -p $PPID)') | int] | to_json }}"
      when: m3_args.word != 'pass'
"""


@pytest.mark.slow
def test_each_step_has_its_own_arguments_and_ending_and_the_runner_ends_with_the_change():
    loaded = load_profile("quickstart")
    cluster = Cluster(loaded, resolve(loaded))
    cluster.addresses = cluster.deployment.spec["members"]
    playbooks = Playbooks(cluster, "token", {"localhost": "unused"})
    assert playbooks.bundle
    (playbooks.folder / "bundle/tell.yml").write_text(TELLING)

    def failure(playbook, word):
        with pytest.raises(Refusal) as refusal:
            playbooks._run(playbook, {"localhost": {"word": word}})
        (finding,) = refusal.value.findings
        return finding

    word, server = json.loads(failure("tell.yml", "first").detail)
    assert word == "first"
    playbooks._run("tell.yml", {"localhost": {"word": "pass"}})
    absent = failure("absent.yml", "pass")
    assert absent.message.endswith("exited with 1") and "could not be found" in absent.detail
    assert json.loads(failure("tell.yml", "later").detail) == ["later", server]

    # The way back has to run even if Ansible was killed.
    assert b"playbook_server.py" in Path(f"/proc/{server}/cmdline").read_bytes()
    os.kill(server, signal.SIGKILL)
    playbooks._runner.join()
    _, restarted = json.loads(failure("tell.yml", "again").detail)
    assert restarted != server

    playbooks.close()
    playbooks._runner.join(60)
    assert not os.path.exists(f"/proc/{restarted}")
