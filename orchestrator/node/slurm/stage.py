"""stage.sh: everything that a job reads is put on shared storage, before any device is allocated."""

from __future__ import annotations

import fcntl
import json
import os
import shutil
import subprocess
from pathlib import Path

from orchestrator.node.gateway.credentials import engine_key_problems
from orchestrator.node.preflight.judge import privacy
from orchestrator.node.preflight.read.traffic import plain_addresses
from orchestrator.node.runtimes import virtualenv
from orchestrator.node.slurm.job import Job, mount
from orchestrator.node.system.files import write_file
from orchestrator.spec import layout, network
from orchestrator.spec.addresses import image_name_and_tag
from orchestrator.spec.authorities import trusted_certificates
from orchestrator.spec.findings import Fault
from orchestrator.spec.secrets import name_of
from orchestrator.spec.staging import REGISTRY_PASSWORD

_AGAIN = "Correct what is reported above, and run stage.sh again. It keeps what it has."


def stage(jobs: list[Job]) -> None:
    node = jobs[0].node
    node.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    if node.root.stat().st_uid != os.getuid() or node.root.stat().st_mode & 0o022:
        message = f"another account can change {node.root}, and so what your jobs run"
        raise Fault("invalid-value", message, "Set slurm.folder to a folder that only you can write.")
    node.folder.mkdir(parents=True, exist_ok=True)
    node.folder.chmod(0o700)
    secrets = [_secrets(job) for job in jobs]
    with open(node.root / "stage.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for job, values in zip(jobs, secrets):
            _copy_files(job)
            network_variables = _network_variables(job, values)
            os.environ.update(network_variables)
            if job.head["container"]:
                _pull_image(job, values)
            else:
                _install_engine(job)
            _download(job, values, network_variables)
            _keep_secrets(job, values)
            (job.staged / "staged").touch()
            print(f"{job.spec['name']}: staged, in version {job.spec['version']}")


def _secrets(job: Job) -> dict[str, str]:
    """Read each secret from the variable or file that the profile names."""
    values = {}
    for name, secret in job.spec["secrets"].items():
        if secret["file"]:
            values[name] = Path(secret["file"]).expanduser().read_text(encoding="utf-8").strip()
        else:
            values[name] = os.environ.get(secret["env"] or "", "").strip()
        if not values[name]:
            message = f"{secret['file'] or secret['env']}, which holds the secret {name}, is empty or not set"
            raise Fault("secret-unset", message, "Set it on this node, and run stage.sh again.")
        if name_of(name) == "api-key" and (problem := next(engine_key_problems(values[name]), None)):
            raise Fault(problem.code, problem.message, problem.fix)
    return values


def _keep_secrets(job: Job, values: dict[str, str]) -> None:
    """Store the secrets that the engine reads, and the plain key for the proof, but not a download's."""
    for name in job.head["secrets"]:
        json_key = job.spec["secrets"][name]["json_key"]
        write_file(job.secret_file(name_of(name)), values[name], 0o600)
        if json_key:
            write_file(job.secret_file(name), json.dumps({json_key: values[name]}), 0o600)


def _copy_files(job: Job) -> None:
    """Copy what the job runs, so that rendering again changes nothing for one that waits or is requeued."""
    if not (job.staged / "staged").exists():
        shutil.rmtree(job.staged, ignore_errors=True)
        for folder in ("program", f"pools/{job.spec['name']}"):
            shutil.copytree(job.rendered.parents[1] / folder, job.staged / folder)
    for name, text in job.head["files"].items():
        write_file(job.node.path(layout.server_folder(job.node.name, job.head["name"])) / name, text)


def _network_variables(job: Job, secrets: dict[str, str]) -> dict[str, str]:
    """The variables of the proxy and the private authority, for Apptainer, pip and the hub's client."""
    settings = job.spec["network"]
    proxies = network.chosen_proxies(
        network.proxies_in(os.environ), settings, secrets.get(network.PROXY_SECRET)
    )
    variables = network.proxy_variables(proxies)
    if settings["ca"]:
        write_file(job.node.folder / "ca.pem", trusted_certificates(settings["ca"]))
        variables.update(dict.fromkeys(network.CA_VARIABLES, str(job.node.folder / "ca.pem")))
    return variables


def _pull_image(job: Job, secrets: dict[str, str]) -> None:
    assert job.head["container"]
    reference, machine = job.head["container"]["image"], job.spec["pool"]["requirements"]["cpu_architecture"]
    if machine not in (None, os.uname().machine):
        message = f"the jobs run on {machine}, and this node is {os.uname().machine}"
        raise Fault("cpu-architecture", message, "Stage on such a node, with `srun ./stage.sh`.")
    if not shutil.which("apptainer"):
        raise Fault(
            "missing-tool", "apptainer is not on the PATH", "Load its module, or set slurm.container: none."
        )
    if job.image_file.exists():
        return
    environment = dict(os.environ)
    if user := job.spec["registry_user"]:
        environment["APPTAINER_DOCKER_USERNAME"] = user
        environment["APPTAINER_DOCKER_PASSWORD"] = secrets[REGISTRY_PASSWORD]
    draft = job.image_file.with_suffix(".draft")
    draft.parent.mkdir(exist_ok=True)
    # Apptainer refuses a tag beside a digest.
    source = f"docker://{image_name_and_tag(reference)[0]}@{reference.partition('@')[2]}"
    if subprocess.run(
        ["apptainer", "pull", "--force", "--disable-cache", draft, source], env=environment
    ).returncode:
        raise Fault("image-pull", f"Apptainer could not pull {reference}", _AGAIN)
    draft.replace(job.image_file)


def _install_engine(job: Job) -> None:
    env, engine = job.head["virtualenv"], job.spec["pool"]["engine"]
    if env and env["packages"]:
        virtualenv.ensure(job.node, env)
    elif not shutil.which(engine):
        fix = "Activate the engine's environment here and before start.sh, or list engine.packages."
        raise Fault("missing-tool", f"{engine} is not on the PATH", fix)


def _download(job: Job, secrets: dict[str, str], network_variables: dict[str, str]) -> None:
    for checkpoint in job.spec["pool"]["checkpoints"]:
        if not checkpoint["managed"] and not os.path.isdir(checkpoint["folder"]):
            raise Fault("model-path", f"there is no folder {checkpoint['folder']}", "Correct the path.")
    for checkpoint in job.spec["helper_settings"]["checkpoints"]:
        token, folder = secrets.get(checkpoint["token"], ""), job.node.path(checkpoint["folder"])
        if token and privacy.CODE not in job.spec["pool"]["requirements"]["waive"]:
            addresses = plain_addresses(checkpoint["endpoint"])
            privacy.require({"kind": "hub", "address": address} for address in addresses)
        folder.mkdir(parents=True, exist_ok=True)
        settings = {"checkpoints": [{**checkpoint, "folder": str(folder)}]}
        variables = {**network_variables, "M3_HUB_TOKEN": token}
        writable = mount(str(folder), str(folder), read_only=False)
        if not job.helper(job.node.folder / "download", settings, ["download"], variables, [writable]):
            raise Fault("staging-failed", f"{checkpoint['repo']} is not staged", _AGAIN)
