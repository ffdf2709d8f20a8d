"""Logging in: the node's Python, sudo's words, and the helper that gives ssh a password."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from orchestrator.profile.load import load_profile
from orchestrator.remote import cluster
from orchestrator.remote.ssh import SshRoute, login_failure
from orchestrator.spec.protocol import PYTHON_COMMAND, READY


def test_a_python_that_is_too_old_is_passed_over_or_named(tmp_path):
    def install(name, version):
        program = f"\"import sys; sys.version_info = {version}; print('{name}'); $5\""
        (tmp_path / name).write_text(f"#!/bin/sh\nexec {sys.executable} -IS -c {program}\n")
        (tmp_path / name).chmod(0o755)

    def start():
        argv = ["/bin/sh", *PYTHON_COMMAND[1:]]
        return subprocess.run(argv, env={"PATH": str(tmp_path)}, input="", capture_output=True, text=True)

    install("python3", (3, 8))
    assert start().stdout == f"python3\n\n{READY}\n"
    install("python3", (3, 6))
    finding = login_failure("a", start().stderr)
    assert (finding.code, finding.message) == ("python-version", "this node has no Python 3.8 or later")
    install("python3.11", (3, 11))
    assert start().stdout.endswith(f"python3.11\n\n{READY}\n")


@pytest.mark.parametrize(
    "said",
    [
        "sudo: a password is required",
        "sudo-rs: interactive authentication is required",
        "Welcome\nsudo: I'm sorry ops. I'm afraid I can't do that",
        "sudo: Ein Passwort ist notwendig",
        "bash: line 1: sudo: command not found",
    ],
)
def test_sudo_is_named_whatever_its_words(said):
    assert login_failure("a", said).code == "sudo-denied"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux reports noexec")
def test_the_password_helper_is_kept_off_a_noexec_mount(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("LOGIN", "the-password")
    monkeypatch.setattr(os, "statvfs", lambda _: SimpleNamespace(f_flag=os.ST_NOEXEC))
    route = SshRoute(load_profile("quickstart", ["ssh.password.env=LOGIN"]))
    helper = Path(route.env["SSH_ASKPASS"])
    assert helper.is_relative_to(tmp_path)
    assert subprocess.check_output([helper, "Password:"], env=route.env) == b"the-password\n"


def test_the_command_under_sudo_has_no_line_break_for_tcsh_to_refuse():
    assert "\n" not in "".join([*cluster._ASKING_SUDO, *PYTHON_COMMAND])
