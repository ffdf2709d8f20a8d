"""LoRA adapters in the lock, on the command line, in `validate`, `fit`, `pack` and a pod."""

import pytest

from orchestrator import checks
from orchestrator.packing.contents import contents
from orchestrator.profile.load import load_profile
from orchestrator.resolve.build import resolve
from orchestrator.spec import answers
from tests.tasks.support import adapter_files

SGLANG = {"name": "sglang", "version": "1.0.1"}


@pytest.fixture
def with_adapter(hub, locked):
    def write(engine=None, name="sql", **config):
        hub.add("lab/sql", adapter_files(**config))
        return locked(engine=engine or {}, serving={"adapters": {name: {"repo": "lab/sql"}}})

    return write


def test_vllm_gets_the_staged_folder_and_room_for_the_rank(hub, with_adapter, resolved, findings):
    path = with_adapter(rank_pattern={"q_proj": 48})
    probe, command = resolved(path)
    assert f"--lora-modules sql=@{{state}}/weights/lab--sql/{hub.head('lab/sql')}" in command
    assert "--enable-lora" in command and "--max-lora-rank 64" in command
    assert answers.served_names(probe) == ["lab/tiny", "sql"]
    assert not [code for code in findings(path) if code.startswith("adapter")]


@pytest.mark.parametrize(("adapter", "token"), [("repo=lab/sql", "hub-token"), ("path=/srv/sql", None)])
def test_beside_weights_on_the_nodes_only_an_adapter_from_the_hub_gets_the_token(adapter, token):
    sets = ["model.path=/srv/model", "model.token.env=TOKEN", f"serving.adapters.sql.{adapter}"]
    spec = resolve(load_profile("m3-bf16-h200", sets)).spec
    assert spec["pools"]["main"]["checkpoints"][-1]["token"] == token
    assert ("hub-token" in spec["secrets"]) == bool(token)


def test_sglang_is_asked_by_the_name_that_applies_the_adapter(with_adapter, resolved, findings):
    path = with_adapter(SGLANG)
    probe, command = resolved(path)
    assert "--lora-paths sql=" in command
    assert answers.served_names(probe) == ["lab/tiny", "lab/tiny:sql"]
    assert findings(path)["adapter-name"] == "warning"


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"base_model_name_or_path": "other/giant"}, {"adapter-base": "error"}),
        ({"base_model_name_or_path": "lab/tiny-instruct"}, {"adapter-base": "warning"}),
        ({"base_model_name_or_path": "someone/Tiny-bnb-4bit"}, {}),
        ({"r": 1024}, {"adapter-rank": "error"}),
        ({"r": 32, "engine": SGLANG | {"args": {"max-lora-rank": 16}}}, {"adapter-rank": "error"}),
        ({"use_dora": True}, {"adapter-unsupported": "error"}),
        ({"peft_type": "IA3"}, {"adapter-unsupported": "error"}),
        ({"name": "lab/tiny"}, {"adapter-name": "error"}),
    ],
)
def test_an_adapter_is_checked(with_adapter, findings, changes, expected):
    found = findings(with_adapter(**changes))
    if "engine" in changes:
        del found["adapter-name"]
    assert {code: found[code] for code in found if code.startswith("adapter")} == expected


def test_a_folder_is_checked_once_it_is_hashed(tmp_path, profile, locked, findings):
    (folder := tmp_path / "sql").mkdir()
    for name, content in adapter_files(r=1024).items():
        (folder / name).write_bytes(content)
    serving = {"adapters": {"sql": {"path": str(folder)}}}
    assert "adapter-unchecked" in findings(profile(serving=serving))
    assert "adapter-rank" in findings(locked(serving=serving))


def test_the_lock_follows_the_adapters(with_adapter, profile, findings):
    path = with_adapter()
    assert "stale-lock" in findings(path, "--set=serving.adapters.sql.revision=next")
    assert "stale-lock" in findings(profile())


def test_fit_and_a_pack_count_it(with_adapter, locked):
    plain = checks.fit(load_profile(str(locked())))
    loaded = load_profile(str(with_adapter()))
    # Rank 16 in two bytes, for each of two layers' four attention matrices and three others.
    assert checks.fit(loaded).weights - plain.weights == 16 * 2 * 2 * (4 * 2048 + 3 * 3072)
    assert [checkpoint["repo"] for checkpoint, _ in contents(loaded).checkpoints] == ["lab/tiny", "lab/sql"]


def test_a_pod_downloads_and_proves_it(cli, with_adapter, tmp_path):
    options = ["--target=kubernetes", "--set=serving.api_key.env=KEY", "--out", tmp_path / "out"]
    result = cli("render", with_adapter(), *options)
    assert result.exit_code == 0, result.output
    text = "".join(path.read_text() for path in (tmp_path / "out").rglob("*.yaml"))
    assert all(words in text for words in ('"repo": "lab/sql"', '"model": "sql"', "--lora-modules"))
