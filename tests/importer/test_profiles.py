"""What becomes of flags, variables, Docker options and secrets."""

import json
import re
from pathlib import Path

import pytest
import yaml

from orchestrator.render.servers import launch_script
from tests.engines.support import EVERY_SETTING, LAYOUTS, bundled, flags, load, load_text, servers
from tests.importer.support import errors, imported, profile, said
from tests.lab.cache import REPOSITORY

SECRET = "marker-4f9a1c77"


def test_synthetic_commands_import_to_their_engine_model_and_tp(cli):
    import_each(Path(__file__).with_name("commands"), cli)


def test_field_commands_import_to_their_engine_model_and_tp(field, cli):
    import_each(field / "commands", cli)


def import_each(folder, cli):
    paths = sorted(folder.glob("*.sh"))
    assert paths
    for path in paths:
        expected = re.search(
            r"# expect: engine=(\S+) model=(?:unresolved\()?([^\s)]+)\)? tp=(\d+)", path.read_text()
        )
        accelerator = "ascend-910b" if "ascend" in path.read_text() else "b300"
        result = cli("import", path, "--accelerator", accelerator)
        document = yaml.safe_load(result.stdout)
        [model] = document["model"].values()
        assert (document["engine"]["name"], model, str(document["parallel"]["tensor"])) == expected.groups()
        assert "example-key" not in result.output
        if "unresolved" in expected[0]:
            assert "$MODEL is not known" in result.stderr
        else:
            assert errors(imported(path.read_text(), accelerator)) == [], path


def round_trip(loaded):
    for rank, server in enumerate(servers(loaded)):
        script = launch_script(loaded.profile.name, server)
        version = (
            None
            if server["container"] and ":v" in server["container"]["image"]
            else loaded.profile.engine.version
        )
        result = imported(script, loaded.profile.hardware.accelerator, version=version)
        again = servers(load_text(result.text))[rank]
        assert again["argv"] == server["argv"]
        assert again["secret_env"] == server["secret_env"]
        if server["container"]:
            assert again["env"] == server["env"]
            assert [finding for finding in result.findings if finding.severity == "warning"] == []


def test_every_bundled_launch_script_imports_to_the_same_command():
    # One server's script does not say that it is half of a prefill and decode pair.
    for loaded in bundled().values():
        if len(loaded.pools) == 1:
            round_trip(loaded)


@pytest.mark.parametrize("name", ["vllm", "sglang"])
def test_every_setting_and_layout_imports_to_the_same_command(name):
    text = '-it\'s "$HOME" $(id) `id` \\\n{{ x }} no\n'
    env = {"NCCL_DEBUG": "TRACE", "MINE": {"env": "SOURCE"}}
    args = {"chat-template": text, "model-loader-extra-config": '{"a":null,"b":1e-05}'}
    round_trip(load(name, serving=EVERY_SETTING, args=args, env=env, storage={"weights": "/srv/my models"}))
    round_trip(load(name, model={"path": "/srv/m3"}, serving={"media_hosts": [], "port": 9000}))
    round_trip(
        load(name, parallel={"tensor": 16}, nodes=[{"host": "a", "fabric_address": "2001:db8::1"}, "b"])
    )
    adapters = {"sql": {"path": "/srv/sql"}, "law": {"repo": "org/law", "revision": "a" * 40}}
    round_trip(load(name, serving={"adapters": adapters}))
    for layout in LAYOUTS:
        round_trip(load(name, parallel=layout))


def test_known_flags_become_settings_and_the_rest_stay_flags():
    result = imported(
        "vllm serve MiniMaxAI/MiniMax-M3-MXFP8 -tp 4 -dp 2 -ep --max-model-len 128k"
        " --gpu-memory-utilization .9"
        " --kv-cache-dtype fp8_e5m2 --no-enable-prefix-caching --enable-auto-tool-choice --tool-call-parser"
        " minimax_m3 --served-model-name m3 alias --limit-mm-per-prompt.image 2 -O3 --block-size 128"
        """ --default-chat-template-kwargs '{"thinking_mode": "disabled"}' -cc.custom_ops+ all,-rms_norm"""
        " --attention_config.backend=FLASHINFER --attention-config.use_trtllm_attention true --host ::1",
        "b300",
    )
    assert result.document["parallel"] == {"tensor": 4, "data": 2, "expert": True}
    assert result.document["serving"] == {
        "model_name": "m3",
        "max_context": 128000,
        "memory_fraction": 0.9,
        "kv_cache_dtype": "fp8",
        "prefix_caching": False,
        "tool_calls": "minimax_m3",
        "max_images": 2,
        "thinking": "disabled",
        "bind": "::1",
    }
    assert result.document["engine"]["args"] == {
        "kv-cache-dtype": "fp8_e5m2",
        "served-model-name": ["m3", "alias"],
        "optimization-level": 3,
        "block-size": 128,
        "compilation-config": {"custom_ops": ["all", "-rms_norm"]},
        "attention-config": {"backend": "FLASHINFER", "use_trtllm_attention": True},
    }
    assert errors(result) == []


@pytest.mark.parametrize(
    ("sizes", "parallel", "rendered"),
    [
        (
            "--tp 8 --dp 4 --enable-dp-attention",
            (2, 4, True),
            {"tp-size": "8", "attn-dp-size": "4", "ep-size": "1"},
        ),
        (
            "--tp 8 --attn-dp-size 8 --ep 8",
            (1, 8, True),
            {"tp-size": "8", "attn-dp-size": "8", "ep-size": "8"},
        ),
        ("--tp 4 --dp 2 --ep 4", (4, 2, False), {"tp-size": "4", "dp-size": "2", "ep-size": "4"}),
        ("--tp 8 --ep 2", (8, 1, True), {"tp-size": "8", "ep-size": "2"}),
    ],
)
def test_sglangs_sizes_keep_their_meaning(sizes, parallel, rendered):
    result = imported(f"sglang serve org/model {sizes}")
    loaded = load_text(result.text)
    given = loaded.profile.parallel
    assert (given.tensor, given.data, given.expert) == parallel
    assert {name: value for name, value in flags(servers(loaded)[0]).items() if "p-size" in name} == rendered
    assert errors(result) == []


def test_a_docker_run_line():
    result = imported(
        "export LEVEL=INFO UNUSED=1\n"
        "docker run -itd --rm --name llm --gpus '\"device=0,1\"' --privileged --cpus 8"
        " $OPTIONS -p127.0.0.1:9000:8000"
        " -e LEVEL --env=NCCL_DEBUG=WARN --env-file .env"
        " -v /data/hf:/root/.cache/huggingface -v /data/m:/model:ro"
        " --mount type=bind,src=/etc/llm,dst=/config,readonly --entrypoint vllm vllm/vllm-openai:v0.24.0"
        " serve /model/v2 --host 0.0.0.0 --chat-template /config/chat.jinja"
    )
    assert result.document == {
        "model": {"path": "/data/m/v2"},
        "hardware": {"accelerator": "h200"},
        "engine": {
            "name": "vllm",
            "version": "0.24.0",
            "image": "vllm/vllm-openai:v0.24.0",
            "args": {"chat-template": "/config/chat.jinja"},
            "env": {"LEVEL": "INFO", "NCCL_DEBUG": "WARN"},
            "mounts": [{"source": "/etc/llm", "target": "/config"}],
        },
        "parallel": {"tensor": 1},
        "serving": {"model_name": "/model/v2", "port": 9000},
        "storage": {"caches": ["/data/hf"]},
    }
    for listed in ("--cpus is left out", "--env-file is not read", "$OPTIONS", "no longer privileged"):
        assert listed in said(result)
    assert errors(result) == []


@pytest.mark.parametrize(
    "script",
    [
        "docker run -e A=1 IMAGE python3 -m sglang.launch_server --model-path org/model",
        "podman run -e A=1 --entrypoint python3 IMAGE -m sglang.launch_server --model org/model",
        "sudo docker container run --entrypoint bash IMAGE -c 'export A=1; sglang serve org/model'",
        "docker run -d --name s IMAGE sleep infinity\ndocker exec -e A=1 s sglang serve org/model",
        "docker run -it IMAGE bash\nexport A=1\nsglang serve org/model",
    ],
)
def test_a_server_is_found_in_its_container(script):
    found = profile(script.replace("IMAGE", "lmsysorg/sglang:v1.0.1-cu130"))
    assert (found.engine.name, found.engine.version, found.engine.env) == ("sglang", "1.0.1", {"A": "1"})
    assert (found.model.repo, found.serving.port) == ("org/model", 30000)


@pytest.mark.parametrize(
    "script",
    [
        "vllm serve a/b --api-key SECRET",
        "vllm serve a/b --api-key first SECRET --hf-token=SECRET",
        "vllm serve a/b --api_k=SECRET",
        "export VLLM_API_KEY=SECRET HF_TOKEN=SECRET\nvllm serve a/b",
        "export K=SECRET\nvllm serve a/b --api-key ${KEY:-$K} --root-path /$K",
        "export HF_ENDPOINT=https://me:SECRET@hub.example\nvllm serve a/b",
        "env AWS_SECRET_ACCESS_KEY=SECRET https_proxy=http://me:SECRET@proxy vllm serve a/b",
        "docker login -p SECRET\nSECRET\ndocker run -e HUGGING_FACE_HUB_TOKEN=SECRET vllm/vllm-openai a/b",
        "sglang serve a/b --admin-api-key SECRET --ssl-keyfile-password SECRET --plugin-password SECRET",
        """vllm serve a/b --kv-transfer-config '{"kv_connector_extra_config": {"password": "SECRET"}}'""",
        """sglang serve a/b --model-loader-extra-config "{'secret_key': 'SECRET'}" """,
        "vllm serve a/b \u2013api-key SECRET --seed $(echo SECRET)",
        "vllm serve --api-key SECRET",
        "vllm serve a/b --api-key -SECRET",
        "vllm serve a/b '--api-key SECRET'",
        "vllm serve --model https://me:SECRET@host/model",
    ],
)
def test_a_secret_is_never_echoed(script, cli):
    for output_format in ("text", "json"):
        result = cli(
            "import",
            "--accelerator",
            "h200",
            "--format",
            output_format,
            input=script.replace("SECRET", SECRET),
        )
        assert result.exit_code == 0
        assert SECRET not in result.output


def test_secrets_become_references():
    found = profile("export HF_TOKEN=$(cat ~/.token) WANDB_API_KEY=abc\nvllm serve a/b --api-key $MY_KEY")
    assert (found.serving.api_key.env, found.model.token.file) == ("MY_KEY", "~/.token")
    assert found.engine.env["WANDB_API_KEY"].env == "WANDB_API_KEY"
    assert profile("docker run -e HF_TOKEN vllm/vllm-openai a/b --api-key k").model.token.env == "HF_TOKEN"


def test_what_the_version_has_dropped_is_listed_with_where_it_went():
    old = "a/b --swap-space 16 --disable-log-requests --device cuda --seed 1"
    result = imported(f"VLLM_USE_V1=1 vllm serve {old}")
    assert result.document["engine"]["args"] == {"seed": 1}
    assert "env" not in result.document["engine"]
    assert said(result).count("so it is left out") == 4
    assert errors(result) == []
    assert "swap-space" in imported(f"docker run vllm/vllm-openai:v0.8.5 {old}").document["engine"]["args"]


def test_a_value_follows_its_flag_to_the_new_place():
    vllm = imported("VLLM_ATTENTION_BACKEND=FLASHINFER vllm serve a/b --num-redundant-experts 32")
    assert vllm.document["engine"]["args"] == {
        "attention-backend": "FLASHINFER",
        "eplb-config": {"num_redundant_experts": 32},
    }
    sglang = imported("sglang serve --cuda-graph-bs 1 2 --disable-piecewise-cuda-graph a/b")
    assert sglang.document["engine"]["args"] == {
        "cuda-graph-bs-decode": ["1", "2"],
        "cuda-graph-backend-prefill": "disabled",
    }
    assert errors(vllm) == errors(sglang) == []


def test_an_unknown_tensor_parallel_size_does_not_become_one():
    assert imported("vllm serve a/b -tp $GPUS").document["parallel"] == {"tensor": "$GPUS"}


def test_files_that_a_server_on_the_host_read_are_mounted():
    found = profile("cd /srv && vllm serve ./m --chat-template /etc/chat.jinja --lora-modules sql=/srv/sql")
    assert found.model.path == "/srv/m"
    assert [mount.source for mount in found.engine.mounts] == ["/etc/chat.jinja"]
    assert found.serving.adapters["sql"].path == "/srv/sql"


def test_a_newer_flag_picks_a_newer_release_and_an_unknown_one_is_kept():
    result = imported("vllm serve a/b --log-level DEBUG --my-plugin-flag 3")
    engine = result.document["engine"]
    assert (engine["version"], engine["image"]) == ("0.32.0", "vllm/vllm-openai:v0.32.0")
    assert engine["args"] == {"log-level": "DEBUG", "my-plugin-flag": 3}


def test_a_ray_cluster_becomes_vllms_own_ranks():
    result = imported(
        "export VLLM_HOST_IP=192.0.2.1\nray start --head\n"
        "vllm serve a/b -tp 8 -pp 2 --distributed-executor-backend ray"
    )
    assert [flags(server)["node-rank"] for server in servers(load_text(result.text))] == ["0", "1"]
    assert "env" not in result.document["engine"]
    assert "carried over: ray" in said(result)


def test_the_command_without_an_accelerator_and_as_json(cli):
    result = cli("import", "--format", "json", "--var", "M=a/b", input="vllm serve $M")
    document = json.loads(result.stdout)
    assert document["profile"]["model"] == {"repo": "a/b"}
    assert any("--accelerator" in finding["fix"] for finding in document["findings"])
    mistyped = cli("import", "--accelerator", "H2000", input="")
    assert mistyped.exit_code == 2 and "h200" in mistyped.stderr
    assert cli("import", input="ls").exit_code == 1


def test_the_example_in_the_docs_is_what_import_prints():
    _, script, printed = re.findall(
        r"```\w+\n(.*?)```", (REPOSITORY / "docs/import.md").read_text(), re.DOTALL
    )
    assert imported(script).text == printed


def test_options_take_the_spellings_that_a_profile_does(cli):
    options = ("import", "--format", "json", "--accelerator", "NVIDIA H200", "--engine-version")
    written = json.loads(cli(*options, "v0.24.0", input="vllm serve a/b").stdout)["profile"]
    assert written["hardware"] == {"accelerator": "h200"}
    assert written["engine"] == {"name": "vllm", "version": "0.24.0", "image": "vllm/vllm-openai:v0.24.0"}
    assert cli(*options, "latest", input="vllm serve a/b").exit_code == 2


def test_a_wrappers_requirement_is_no_variable():
    script = "env NCCL_IB_HCA==mlx5_0 uv run --with vllm==0.27.1 vllm serve a/b"
    assert profile(script).engine.env == {"NCCL_IB_HCA": "=mlx5_0"}


def test_a_choice_of_devices_is_listed():
    script = "docker run --gpus {} vllm/vllm-openai:v0.27.1 a/b"
    assert "in place of --gpus" in said(imported(script.format("'\"device=2,3\"'")))
    assert "--gpus" not in said(imported(script.format("all")))


def test_a_server_that_pools_keeps_its_task():
    assert profile("vllm serve a/b --task embed").serving.task == "embed"
    assert profile("vllm serve a/b-reranker --runner pooling").serving.task == "rerank"


def test_an_older_sglang_is_read_by_its_own_flags():
    command = "sglang serve a/b --tensor-parallel-size 4 --cuda-graph-max-bs 8 --tokenizer-path a/b"
    result = imported(command, version="0.5.12")
    assert result.document["engine"]["args"] == {"cuda-graph-max-bs": 8}
    assert result.document["parallel"] == {"tensor": 4}
    assert {finding.code for finding in errors(result)} <= {"open-media"}


def test_a_key_that_is_gone_is_listed_with_its_successor():
    result = imported("vllm serve a/b --attention-config.use_fp4_indexer_cache true", version="0.35.0")
    assert "indexer_kv_dtype" in result.text


@pytest.mark.parametrize(
    ("image", "codes"),
    [
        ("vllm/vllm-openai:nightly", set()),
        ("vllm/vllm-openai:muse-glimmer", set()),
        ("vllm/vllm-openai:v0.23.0.dev4", set()),
        ("mirror.example:5000/vllm:site-0.23.0", {"unsupported-setting", "unknown-flag", "engine-too-old"}),
        ("mirror.example:5000/vllm", {"unsupported-setting", "unknown-flag", "engine-too-old"}),
    ],
)
def test_a_tag_that_names_no_release_makes_warnings_of_the_versions_rules(image, codes):
    command = (
        f"docker run {image} MiniMaxAI/MiniMax-M3 -tp 8 --block-size 128 --reasoning-parser new --brand-new"
    )
    assert {finding.code for finding in errors(imported(command, "b300", version="0.23.0"))} == codes


def test_a_plugin_that_nothing_mounts_and_omni_are_refused_with_the_cause():
    command = "docker run vllm/vllm-openai:v0.27.1 a/b "
    [plugin] = errors(imported(command + "--reasoning-parser-plugin mine.py --reasoning-parser mine"))
    assert plugin.code == "plugin-missing"
    assert errors(imported(command + "--reasoning-parser-plugin /mine.py --reasoning-parser mine")) == []
    assert "vLLM-Omni" in errors(imported(command + "--omni"))[0].message
