"""The pipelines in docs/gitops.md, with their commands run as each system would run them."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.lab.cache import REPOSITORY
from tests.lab.lab import M3DEPLOY
from tests.lab.programs import program

EXAMPLES = {
    name: text
    for text, name in re.findall(
        r"```yaml\n(# (\S+)\n.*?)```", (REPOSITORY / "docs/gitops.md").read_text(), re.DOTALL
    )
}
WORKFLOW = EXAMPLES[".github/workflows/deploy.yml"]
GITHUB = yaml.safe_load(WORKFLOW)["jobs"]
GITLAB = yaml.safe_load(EXAMPLES[".gitlab-ci.yml"])
GIT = "git -c user.name=t -c user.email=t@example.com"


def test_review_needs_no_secret_and_apply_has_hours_and_runs_alone():
    assert not re.search("secrets|KEY|TOKEN", str([GITHUB["review"], GITLAB["review"]]))
    assert GITHUB["apply"]["timeout-minutes"] >= 360
    assert GITHUB["apply"]["concurrency"]["cancel-in-progress"] is False
    assert GITLAB["apply"].keys() > {"resource_group", "timeout"}


def test_the_hooks_run_as_pre_commit_would_run_them(cli, tmp_path, monkeypatch):
    def run(hook):
        hook = hooks[hook["id"]] | hook
        files = [name for name in os.listdir() if re.search(hook.get("files", ""), name)]
        program, *words = shlex.split(hook["entry"]) + hook.get("args", [])
        assert program == "m3deploy"
        return cli(*words, *(files if hook.get("pass_filenames", True) else [])).exit_code

    hooks = {hook["id"]: hook for hook in yaml.safe_load((REPOSITORY / ".pre-commit-hooks.yaml").read_text())}
    configured = yaml.safe_load(EXAMPLES[".pre-commit-config.yaml"])["repos"][0]["hooks"]
    monkeypatch.chdir(tmp_path)
    Path("prod.yaml").write_text("extends: m3-bf16-h200")
    assert list(map(run, configured)) == [0, 3]
    cli("render", "prod.yaml", "--out", "bundle")
    assert list(map(run, configured)) == [0, 0]
    Path("staging.yaml").write_text("extends: m3-bf16-h200\nparallel: {tensor: 7}")
    assert list(map(run, configured)) == [1, 0]


@pytest.mark.lab
def test_actionlint_accepts_the_workflow(unavailable):
    done = subprocess.run(
        [program("actionlint", unavailable), "-"], input=WORKFLOW, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "")


class Runner:
    """Runs a job's commands, but for the one that installs m3deploy."""

    def __init__(self, lab, system):
        self.lab, self.system = lab, system
        self.secrets = {
            "SSH_KEY": lab.key.read_text(),
            "M3_API_KEY": "s3cr3t-api-key-9b0f47d2",
            "HF_TOKEN": "s3cr3t-token",
        }
        self.temporary = lab.folder / "runner"

    def steps(self, job):
        if self.system == "github":
            env = {"GITHUB_BASE_REF": "main", "GITHUB_STEP_SUMMARY": f"{self.temporary}/summary"}
            env["RUNNER_TEMP"] = str(self.temporary)
            return [
                (step["run"], env | {name: self.secrets[name] for name in step.get("env", {})})
                for step in GITHUB[job]["steps"]
                if "m3deploy" in step.get("run", "")
            ]
        (self.temporary / "key").write_text(self.secrets["SSH_KEY"])
        env = {"CI_MERGE_REQUEST_DIFF_BASE_SHA": self.lab.run("git rev-parse origin/main").stdout.strip()}
        protected = {} if job == "review" else self.secrets | {"SSH_KEY": str(self.temporary / "key")}
        return [(line, env | protected) for line in GITLAB[job]["script"]]

    def run(self, job):
        shutil.rmtree(self.temporary, ignore_errors=True)
        self.temporary.mkdir()
        output = ""
        for script, env in self.steps(job):
            env["PATH"] = f"{Path(M3DEPLOY).parent}:{self.lab.env['PATH']}"
            done = self.lab.run(["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script], env=env)
            output += done.stdout + done.stderr
            if done.returncode:
                break
        output += "".join(path.read_text() for path in self.temporary.glob("summary"))
        assert "s3cr3t" not in output
        return done.returncode, output


@pytest.mark.lab
@pytest.mark.parametrize("system", ["github", pytest.param("gitlab", marks=pytest.mark.slow)])
def test_review_then_apply_then_drift(lab, system):
    def profile(max_context):
        serving = {"max_context": max_context, "api_key": {"env": "M3_API_KEY"}}
        lab.profile([host], name="prod", serving=serving, model={"token": {"env": "HF_TOKEN"}})

    def expect(job, status, words):
        found, output = runner.run(job)
        assert (found, words in output) == (status, True), output

    (host,) = lab.add_hosts(1, docker=True)
    # Only the pipeline's secret can open the node.
    lab.ssh_config.write_text(re.sub(r"(?m)^\s*IdentityFile .*$", "", lab.ssh_config.read_text()))
    runner = Runner(lab, system)
    profile(1024)
    base = f"git init -q && git add prod.yaml && {GIT} commit -qm first && git branch origin/main"
    assert lab.run(base).returncode == 0
    profile(2048)
    expect("review", 0, "`--max-model-len`: `1024` -> `2048`")
    expect("apply", 0, "1 to create")
    expect("drift", 0, "No changes")
    lab.http("http://127.0.0.1:8000/standin", {"nonsense": 1}, on=host)
    expect("drift", 3, "wrong-answer")
    host.run("docker stop -t 0 $(docker ps -q)")
    expect("drift", 3, "Drift")
