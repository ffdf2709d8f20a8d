"""Deployment files, each read by its own format's rules."""

import json
import re
import textwrap

import pytest
import yaml

from orchestrator import catalog
from orchestrator.findings import Refusal
from orchestrator.importer import import_file
from tests.importer.support import errors, said

SECRET = "marker-4f9a1c77"
IMAGE = "vllm/vllm-openai:v0.27.1"


def read(text, file="<stdin>", **options):
    return import_file(textwrap.dedent(text).encode(), file, catalog.accelerators()["h100"], **options)


def service(**keys):
    return yaml.safe_dump({"services": {"llm": {"image": IMAGE, **keys}}})


def workload(container, kind="Deployment", pod=None, **spec):
    template = {"spec": {"containers": [{"name": "c", "image": IMAGE, **container}], **(pod or {})}}
    if kind == "LeaderWorkerSet":
        spec["leaderWorkerTemplate"] = {"size": spec.pop("size"), "workerTemplate": template}
    else:
        spec["template"] = template
    return yaml.safe_dump({"apiVersion": "v1", "kind": kind, "metadata": {"name": "chat"}, "spec": spec})


def unit(*lines):
    return "\n".join(["[Unit]", "Description=vllm serve x/y -tp 8", "[Service]", *lines, "[Install]"])


SAME = {
    "compose text": service(command="a/b -tp 2 \\ --seed '7'"),
    "compose with CR": service(command="a/b -tp 2 --seed 7").replace("\n", "\r"),
    "compose list": service(command=["--model", "a/b", "-tp", 2, "--seed=7"]),
    "compose defaults": service(command="${M:-${N:-a/b}} -tp ${TP-2} ${X:+--enforce-eager} --seed 7"),
    "compose shell": service(
        entrypoint=["sh", "-c"], command=["vllm serve $$M -tp $${TP} --seed 7"], environment=["M=a/b", "TP=2"]
    ),
    "compose arguments": service(entrypoint="""sh -c 'vllm serve "$$@" --seed 7' --""", command="a/b -tp 2"),
    "compose anchor": f"x-a: &a\n  image: {IMAGE}\nservices:\n  b: {{<<: *a, command: a/b -tp 2 --seed 7}}",
    "compose json": json.dumps({"services": {"a": {"image": IMAGE, "command": "a/b -tp 2 --seed 7"}}}),
    "compose others": f"""
        services:
          ui: {{image: "${{REGISTRY}}/ui", command: --port 80}}
          router: {{image: vllm/vllm-router, command: --policy random}}
          spare: {{image: "{IMAGE}", command: x/y, profiles: [spare]}}
          llm: {{image: "{IMAGE}", command: a/b -tp 2 --seed 7, healthcheck: {{test: vllm serve x/y}}}}
        """,
    "pod variables": workload(
        {"args": ["$(M)", "-tp=2", "--seed", "7"], "env": [{"name": "M", "value": "a/b"}]}
    ),
    "pod shell": workload(
        {"command": ["bash", "-lc"], "args": ["cd $(pwd)\nvllm serve a/b \\\n -tp 2 --seed 7"]}
    ),
    "config map": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: m}\ndata: {TP: '2'}\n---\n"
    + workload({"args": ["a/b", "-tp", "$(TP)", "--seed=7"], "envFrom": [{"configMapRef": {"name": "m"}}]}),
    "unit": unit(
        "ExecStart=/bin/false",
        "ExecStart=",
        "ExecStart=-/v/vllm serve a/b \\",
        "# -tp 4 \\",
        " -tp 2 --seed 7",
    ),
    "unit variables": unit('Environment="A=-tp 2" M=a/b', "ExecStart=@/v/vllm name serve ${M} $A --seed '7'"),
    "unit shell": unit("Environment=M=a/b", "ExecStart=/bin/sh -c 'exec vllm serve $M -tp 2 --seed 7'"),
    "unit docker": unit(f"ExecStart=/usr/bin/docker run --name %n {IMAGE} a/b -tp 2 --seed 7"),
    "dockerfile": f'from {IMAGE}\ncmd ["a/b", \\\n# "-tp", "4", \\\n\n "-tp", "2", "--seed", "7"]',
    "dockerfile stages": f"""
        ARG BASE={IMAGE}
        FROM --platform=linux/amd64 $BASE AS base
        ARG M=a/b
        ENV MODEL ${{M:-x/y}}
        CMD ["--enforce-eager"]
        FROM python AS other
        CMD vllm serve x/y
        FROM base
        RUN python <<EOF
        from x import y
        EOF
        ENTRYPOINT ["sh", "-c", "vllm serve $MODEL -tp 2 --seed 7 \\"$@\\"", "--"]
        """,
    "sbatch": "#!/bin/sh\n#SBATCH --gres=gpu:a100:2\nvllm serve a/b -tp $SLURM_GPUS_ON_NODE --seed 7",
    "config": "model: a/b\ntensor_parallel_size: 2\nseed: 7\nquantization: null",
    "unit's own names": unit(
        "Environment=VLLM_MODEL=a/b", "ExecStart=/v/vllm serve $VLLM_MODEL -tp 2 --seed 7"
    ),
    "labelled commands": "Start:\nvllm serve a/b -tp 2 --seed 7\nCheck:\ncurl localhost",
    "markdown": f"Save this:\n\n```yaml\n{service(command='a/b -tp 2 --seed 7')}```\n",
}


@pytest.mark.parametrize("name", SAME)
def test_each_form_gives_the_same_server(name):
    document = read(SAME[name]).document
    assert (document["model"], document["parallel"]) == ({"repo": "a/b"}, {"tensor": 2})
    assert (document["engine"]["args"], document["engine"].get("env")) == ({"seed": 7}, None)


def test_field_files_import_as_their_headers_say(field):
    paths = sorted((field / "deployments").iterdir())
    assert paths
    for path in paths:
        text = path.read_text()
        try:
            result = read(text, path.name)
        except Refusal as refusal:
            assert "refusal" in text and re.search(r"[\w-]+\.sh", text)[0] in refusal.findings[0].message
            continue
        document = result.document
        found = (document["engine"]["name"], document["model"]["repo"], str(document["parallel"]["tensor"]))
        assert found == re.search(r"engine=(\S+) model=(\S+) tp=(\d+)", text).groups()
        assert document.get("replicas") == (3 if "replicas: 3" in text else None)
        assert errors(result) == []


def test_a_compose_service_with_all_its_parts():
    result = read(f"""
        services:
          base:
            image: {IMAGE}
            environment: [NCCL_DEBUG=WARN, OMP_NUM_THREADS=4, HF_TOKEN]
            volumes: ["weights:/models:ro", "~/.cache/huggingface:/root/.cache/huggingface"]
          llm:
            extends: base
            entrypoint: [sh, -c]
            command:
              - vllm serve /models/m -tp 2 --api-key $(cat /run/secrets/key) --host 0.0.0.0
                --enable-lora --lora-modules sql=/models/sql '{{"name":"law","path":"org/law"}}'
            environment: {{NCCL_DEBUG: INFO}}
            ports: [{{target: 8000, published: "9000", host_ip: 10.0.0.5}}]
            volumes: [{{type: bind, source: /etc/llm, target: /config, read_only: true}}]
            secrets: [key]
            deploy: {{replicas: 2, resources: {{reservations: {{devices: [{{device_ids: ["2", "3"]}}]}}}}}}
        volumes: {{weights: {{driver_opts: {{o: bind, device: /srv/weights}}}}}}
        secrets: {{key: {{file: ./key.txt}}}}
        """)
    document = result.document
    assert document["model"] == {"path": "/srv/weights/m", "token": {"env": "HF_TOKEN"}}
    assert document["engine"] == {
        "name": "vllm",
        "version": "0.27.1",
        "image": IMAGE,
        "env": {"NCCL_DEBUG": "INFO", "OMP_NUM_THREADS": "4"},
        "mounts": [{"source": "/etc/llm", "target": "/config"}],
    }
    assert document["serving"] == {
        "model_name": "/models/m",
        "adapters": {"sql": {"path": "/srv/weights/sql"}, "law": {"repo": "org/law"}},
        "port": 9000,
        "bind": "10.0.0.5",
        "api_key": {"file": "./key.txt"},
    }
    assert document["replicas"] == 2 and "device_ids" in said(result)


def test_replicas_published_on_a_range_start_at_its_first_port():
    document = read(service(command="a/b", ports=["9000-9003:8000"], scale=4)).document
    assert (document["serving"]["port"], document["replicas"]) == (9000, 4)


def test_a_service_is_chosen_by_name_and_a_variable_is_given():
    text = yaml.safe_dump({"services": {n: {"image": IMAGE, "command": f"${{ORG:-a}}/{n}"} for n in "bc"}})
    assert "more are in c" in said(read(text)) and "count as unset: ORG" in said(read(text))
    assert read(text, service="c", variables={"ORG": "x"}).document["model"] == {"repo": "x/c"}


@pytest.mark.parametrize("written", ["${A:-it's}", "${B:?it's needed}", "${A-${C:-it}'s}", "it's"])
def test_an_apostrophe_is_text_to_compose(written):
    result = read(service(command=["a/b", "--response-role", written]), variables={"B": "it's"})
    assert result.document["engine"]["args"]["response-role"] == "it's"


def test_a_leader_worker_set_gives_its_nodes_replicas_and_secrets():
    container = {
        "command": ["sh", "-c", "vllm serve /m/x -tp 4 -pp $(LWS_GROUP_SIZE) --api-key $(DOOR)"],
        "env": [{"name": "DOOR", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}],
        "resources": {"limits": {"amd.com/gpu": "4"}},
        "volumeMounts": [{"name": "w", "mountPath": "/m", "subPath": "llm"}],
    }
    pod = {"volumes": [{"name": "w", "hostPath": {"path": "/data"}}]}
    result = read(workload(container, "LeaderWorkerSet", pod, size=2, replicas=3))
    document = result.document
    assert (document["model"], document["replicas"]) == ({"path": "/data/llm/x"}, 3)
    assert (document["parallel"], document["hardware"]["devices_per_node"]) == (
        {"tensor": 4, "pipeline": 2},
        4,
    )
    assert document["serving"]["api_key"] == {"env": "DOOR"}
    assert errors(result) == []


def test_the_pods_of_a_stateful_set_can_be_the_ranks_of_one_replica():
    text = workload({"args": ["a/b", "-tp", "16", "--nnodes", "2"]}, "StatefulSet", replicas=2)
    assert "replicas" not in read(text).document


def test_devices_that_the_command_does_not_use_and_weights_in_a_claim_are_listed():
    mounts = [{"name": "w", "mountPath": "/m"}]
    container = {"args": ["/m/x"], "resources": {"limits": {"nvidia.com/gpu": 4}}, "volumeMounts": mounts}
    result = read(workload(container, pod={"volumes": [{"name": "w", "persistentVolumeClaim": {}}]}))
    assert result.document["model"] == {"path": "/m/x"}
    assert "1 x 4 devices" in said(result) and "no folder of the node" in said(result)


@pytest.mark.parametrize(
    "command",
    [
        f"srun apptainer exec --nv -B /w:/m,/etc/x:/x:ro --env NCCL_DEBUG=WARN docker://{IMAGE} vllm serve",
        f"export APPTAINER_BIND=/w:/m,/etc/x:/x:ro APPTAINERENV_NCCL_DEBUG=WARN\napptainer run docker://{IMAGE}",
        f"NCCL_DEBUG=WARN srun --container-image {IMAGE} --container-mounts=/w:/m,/etc/x:/x:ro vllm serve",
    ],
)
def test_a_batch_job_in_a_container(command):
    document = read(f"#SBATCH -N2 -G 8\n{command} /m/x -tp 8\n#SBATCH -N 4").document
    assert (document["model"], document["hardware"]["devices_per_node"]) == ({"path": "/w/x"}, 4)
    assert (document["engine"]["image"], document["engine"]["env"]) == (IMAGE, {"NCCL_DEBUG": "WARN"})
    assert document["engine"]["mounts"] == [{"source": "/etc/x", "target": "/x"}]


def test_a_jobs_directives_fill_slurm():
    header = "#SBATCH -p gpu -A lab # ours\n##SBATCH -q old\n#SBATCH -J x --qos= --time 4:00:00 --exclusive\n"
    header += "#SBATCH --gres=gpu:h100:2 --ntasks-per-node=2 -c8 --array=0-3\n"
    result = read(header + "vllm serve a/b -tp 2")
    assert result.document["slurm"] == {
        "partition": "gpu",
        "account": "lab",
        "time": "4:00:00",
        "exclusive": True,
        "gres": "gpu:h100:2",
        "cpus-per-task": 16,
    }
    assert "array is left out" in said(result) and errors(result) == []


def test_an_engine_that_the_build_installs_gives_the_version_and_not_the_image():
    text = "FROM python:3.12\nARG V=0.24.0\nENV PATH=/v/bin\nRUN pip install vllm==$V\nCMD vllm serve a/b"
    assert read(text).document["engine"] == {
        "name": "vllm",
        "version": "0.24.0",
        "image": "vllm/vllm-openai:v0.24.0",
    }


def test_a_config_file_keeps_lists_maps_and_what_is_off():
    document = read(
        "model: a/b\nserved-model-name: [x, '1.10']\nenable_prefix_caching: false\nrevision: 0123456\n"
        "compilation-config: {mode: 3, use_inductor_graph_partition: true}"
    ).document
    assert document["engine"]["args"] == {
        "served-model-name": ["x", "1.10"],
        "compilation-config": {"mode": 3, "use_inductor_graph_partition": True},
    }
    assert (document["serving"]["prefix_caching"], document["model"]["revision"]) == (False, "0123456")
    assert read("model-path: a/b\ntp-size: 4").document["engine"]["name"] == "sglang"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("meta: {}\nvariants: {}\nguide: |\n  ```bash\n  vllm serve a/b\n  ```", "a recipe"),
        ("resources: {accelerators: H100}\nrun: |\n  vllm serve a/b", "no Compose file"),
        ("model: {repo: a/b}\nengine: {name: vllm}", "no Compose file"),
        ("- name: start\n  shell: vllm serve a/b", "no Compose file"),
        ("{{- if .Values.on }}\nkind: Pod\nargs: vllm serve a/b", "a template"),
        ("apiVersion: v1\nkind: InferenceService\nspec: {run: vllm serve a/b}", "InferenceService"),
        ("kubectl apply -f - <<EOF\napiVersion: v1\nargs: |\n  vllm serve a/b\nEOF", "within other text"),
        ("services:\n  a:\n    command: a/b\n    command: x/y", "given twice"),
        (service(entrypoint="/app/start.sh", command="a/b -tp 2"), "start.sh"),
        (service(command="./start.sh a/b --tensor-parallel-size 2"), "start.sh"),
        (service(command="a/b --config /etc/llm.yaml"), "/etc/llm.yaml"),
        (service(command="a/b", extends={"file": "base.yaml", "service": "b"}), "base.yaml"),
        (service(command="a/b", extends="llm"), "in a circle"),
        (service(command="a/b # -tp 2"), "belongs to no flag"),
        (service(command="a/b --x '{"), "never closed"),
        (service(command=["a/b", "a\0b\0"]), "a NUL"),
        (service(command="--port 80"), "no model"),
        (service(command="a/b", ports={"a": 1}), "ports is not a list"),
        (service(command="a/b", scale="$N"), "$N"),
        (workload({"args": ["a/b", "-tp 2"]}), "belongs to no flag"),
        (workload({"args": ["a/b", "-tp", "${TP}"]}), "nothing expands"),
        (unit("ExecStart=/v/vllm serve a/b", "  --tensor-parallel-size=2"), "no backslash"),
        (unit("EnvironmentFile=/e", "ExecStart=/v/vllm serve $VLLM_ARGS"), "no model"),
        (unit("ExecStartPre=/v/vllm serve a/b"), "one ExecStart"),
        (f"FROM {IMAGE}\nCMD ['a/b']", "not JSON"),
        (f"FROM {IMAGE}\nRUN vllm serve a/b", "no command here"),
        (f"docker run docker pull {IMAGE} a/b --tensor-parallel-size 8", "no command here"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_cause(text, cause):
    with pytest.raises(Refusal) as refusal:
        read(text)
    assert cause in refusal.value.findings[0].message


def test_variables_that_name_each_other_do_not_grow_without_end():
    env = [{"name": f"V{n}", "value": f"$(V{n - 1})" * 9 if n else "x"} for n in range(30)]
    with pytest.raises(Refusal, match="expand to over"):
        read(workload({"args": ["a/b"], "env": env}))


@pytest.mark.parametrize(
    "text",
    [
        service(command="a/b --api-key ${K:-SECRET}", environment={"HF_TOKEN": "SECRET", "DSN": "SECRET"}),
        service(command="a/b", environment=["SECRET", "A=SECRET"], labels=["SECRET"]),
        service(command=["a/b", "--api-key SECRET"]),
        service(command="a/b", scale="SECRET${N}"),
        workload({"args": ["a/b", "--root-path=/$(A_KEY)"], "env": [{"name": "A_KEY", "value": "SECRET"}]}),
        "apiVersion: v1\nkind: Secret\nstringData: {k: SECRET}\n---\n" + workload({"args": ["a/b"]}),
        unit("Environment=VLLM_API_KEY=SECRET", "ExecStart=/v/vllm serve a/b --hf-token SECRET"),
        unit("ExecStart=/v/vllm serve a/b --api-key", "SECRET"),
        f'FROM {IMAGE}\nARG T=SECRET\nENV HF_TOKEN=$T\nCMD ["a/b"]',
        "#SBATCH --export=ALL,HF_TOKEN=SECRET\nAPPTAINERENV_PW=SECRET apptainer exec x.sif vllm serve a/b",
        "model: a/b\napi_key: [SECRET]\nhf-token: SECRET",
    ],
)
def test_a_secret_is_in_no_profile_and_no_refusal(text):
    try:
        result = read(text.replace("SECRET", SECRET))
        output = result.text + str(result.findings)
    except Refusal as refusal:
        output = str(refusal.findings)
    assert SECRET not in output
