"""Scripts for a Slurm cluster's login node, and each pool's batch script."""

import re

from orchestrator.checks.slurm import job_image, warning_seconds
from orchestrator.engines.vllm_access import KEYED_METRICS_VARIABLE
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.schema.slurm import Slurm
from orchestrator.render import helper
from orchestrator.render.servers import launch_script
from orchestrator.render.templates import GENERATED_CODE, as_document, render_template
from orchestrator.resolve.checkpoints import weights_root
from orchestrator.resolve.deployment import Deployment
from orchestrator.resolve.pool import PORTS_PER_DEVICE, Pool, RankPlace, ReplicaPlace, Surroundings
from orchestrator.resolve.secrets import secret_files
from orchestrator.resources import slurm_code
from orchestrator.spec import layout
from orchestrator.spec.containers import registry_of
from orchestrator.spec.digest import digest
from orchestrator.spec.network import DIRECT, is_staging_secret
from orchestrator.spec.placeholders import FABRIC_ADDRESS
from orchestrator.spec.server import ServerSpec
from orchestrator.spec.slurm import HELPER, PORT_VARIABLE, RENDEZVOUS_VARIABLE, JobSpec, job_name

_COMMANDS = ("stage", "start", "status", "stop")
# Below the ports that Linux gives to outgoing connections, and away from other users' engines on 8000.
_FIRST_PORT = 21000


def job_files(loaded: LoadedProfile, deployment: Deployment) -> dict[str, str]:
    program = _program()
    folder = (loaded.profile.slurm or Slurm()).folder
    files = {f"program/{path}": text for path, text in program.items()}
    files["program/.gitattributes"] = GENERATED_CODE
    for command in _COMMANDS:
        files[f"{command}.sh"] = render_template("slurm/run.sh.j2", command=command, folder=folder, job=None)
    for one in loaded.pools:
        bind = one.profile.serving.bind if one.is_set("serving.bind") else FABRIC_ADDRESS
        around = Surroundings(job_image(one), bind, weights_root(one))
        pool = Pool(one, around, secret_files(loaded)[one.pool])
        job = _job(pool, deployment)
        own = {f"rank-{rank}.sh": script for rank, script in enumerate(_launch_scripts(pool, job))}
        job["version"] = digest([job, own, program])
        own["job.json"] = as_document(job)
        own["job.sbatch"] = render_template(
            "slurm/run.sh.j2", command="serve", folder=folder, job=job, directives=_directives(pool, job)
        )
        files |= {f"pools/{one.pool}/{path}": text for path, text in own.items()}
    return dict(sorted(files.items()))


def _program() -> dict[str, str]:
    """A folder that Python runs: the nodes' code, and the pods' helper."""
    files = {f"orchestrator/{path}": text for path, text in {"__init__.py": "", **slurm_code()}.items()}
    files["__main__.py"] = files.pop("orchestrator/node/slurm/__main__.py")
    return files | {f"{HELPER}/{path}": text for path, text in helper.source_files().items()}


def _job(pool: Pool, deployment: Deployment) -> JobSpec:
    loaded, profile, platform, whole = pool.loaded, pool.profile, pool.platform, deployment.spec
    slurm = profile.slurm or Slurm()
    sizes = [len(replica["hosts"]) for replica in whole["replicas"] if replica["pool"] == loaded.pool]
    ranks = _ranks(pool, min(sizes), port=10000)
    key = layout.secret_path(profile.name, "api-key") if profile.serving.api_key else None
    login, registry = whole["staging"]["registry_login"], registry_of(pool.around.image or "")
    return JobSpec(
        deployment=profile.name,
        name=loaded.pool,
        version="",
        replicas=len(sizes),
        renew=slurm.renew,
        pool=pool.spec,
        ranks=ranks,
        cache_folder=_cache_folder(pool),
        first_port=profile.serving.port if loaded.is_set("serving.port") else _FIRST_PORT,
        rendezvous_ports=PORTS_PER_DEVICE,
        fabric_interface=slurm.fabric_interface,
        device_variable=platform.slurm_variable,
        rival_variables=[name for name in platform.device_variables if name != platform.slurm_variable],
        apptainer_options=list(platform.apptainer_options),
        helper_settings=helper.settings(loaded, pool, key),
        secrets={
            file: {**secret, "hosts": []}
            for file, secret in whole["secrets"].items()
            if file in ranks[0]["secrets"] or is_staging_secret(file)
        },
        registry_user=login["user"] if login and login["registry"] == registry else None,
        network=whole.get("network", DIRECT),
    )


def _cache_folder(pool: Pool) -> str:
    """The compile cache. Each node has its own, since compilers that share one get in each other's way."""
    return f"{layout.cache_folder(pool.profile.name)}/{FABRIC_ADDRESS}"


def _ranks(pool: Pool, nodes: int, port: int) -> list[ServerSpec]:
    """A replica's servers, with the API on `port` and the rendezvous on the ports above it."""
    place = RankPlace(list(range(pool.profile.parallel.devices // nodes)), port)
    servers = pool.servers(ReplicaPlace([place] * nodes, _cache_folder(pool), rendezvous_port=port + 1))
    # Named by its files, so that no other pool or version replaces those of a job that runs.
    name = f"engine-{digest(servers[0]['files'])}"
    before, after = (layout.server_folder(pool.profile.name, each) for each in (servers[0]["name"], name))
    for server in servers:
        server["name"] = name
        server["argv"] = [word.replace(before, after) for word in server["argv"]]
        server["env"] = {
            # Apptainer runs as the account, which cannot write under /root.
            variable: re.sub("^/root/.cache(?=/|$)", _cache_folder(pool), value.replace(before, after))
            for variable, value in server["env"].items()
            if variable not in pool.platform.device_variables
        } | {KEYED_METRICS_VARIABLE: "1"}
    return servers


def _launch_scripts(pool: Pool, job: JobSpec) -> list[str]:
    """Each rank's script, with variables in place of its ports, which are chosen when the job starts.

    A number of the user's may look like a port. So the scripts are made again with other ports, and only
    the lines that differ are changed.
    """

    def lines(server: ServerSpec) -> list[str]:
        # srun ends all ranks when one ends, so they need no launcher.
        return launch_script(job["deployment"], {**server, "group": None}).split("\n")

    def variable(port: re.Match[str]) -> str:
        offset = int(port[0]) - job["ranks"][0]["ports"][0] - 1
        return f'"${PORT_VARIABLE}"' if offset < 0 else f'"$(({RENDEZVOUS_VARIABLE} + {offset}))"'

    return [
        "\n".join(
            line if line == other else re.sub(r"\d{5}", variable, line)
            for line, other in zip(lines(server), lines(elsewhere), strict=True)
        )
        for server, elsewhere in zip(job["ranks"], _ranks(pool, len(job["ranks"]), port=20000), strict=True)
    ]


def _directives(pool: Pool, job: JobSpec) -> list[str]:
    """The options of the #SBATCH lines: m3deploy's own, under the profile's."""
    given = (pool.profile.slurm or Slurm()).directives
    devices = len(job["ranks"][0]["devices"])
    usual: dict[str, bool | str] = {
        "job-name": job_name(job["deployment"], job["name"]),
        "nodes": str(len(job["ranks"])),
        "ntasks-per-node": "1",
        "signal": f"B:USR1@{warning_seconds(pool.loaded)}",
        "requeue": True,
        "output": "%x-%j.log",
        "open-mode": "append",
        # A login node's limit on locked memory would break RDMA.
        "propagate": "NONE",
    }
    # sbatch refuses two ways of asking for the same thing.
    asked = {name.partition("-per-")[0] for name in given}
    if pool.platform.has_devices and "gpus" not in asked:
        usual["gres"] = f"gpu:{devices}"
    if pool.platform.has_devices and devices == pool.spec["requirements"]["devices_per_node"]:
        usual["exclusive"] = "oversubscribe" not in asked
        # To sbatch, 0 is all of the node's memory.
        usual["mem"] = False if "mem" in asked else "0"
    if "cpus" not in asked and not (usual | given).get("exclusive"):
        usual["cpus-per-task"] = str(devices + 2)
    return [
        f"--{name}" if value is True else f"--{name}={_sbatch_word(value)}"
        for name, value in (usual | given).items()
        if value is not False
    ]


def _sbatch_word(text: str) -> str:
    """Quote for sbatch, which reads quotes, backslashes and # in its own way, and expands nothing."""
    if re.fullmatch(r"[\w@%:,./=-]+", text):
        return text
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
