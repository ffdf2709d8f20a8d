import pytest

from orchestrator.findings import Refusal
from orchestrator.profile.inventory import read_inventory
from orchestrator.profile.load import load_profile

INI = """\
[rack_a]
gpu-[01:02] ansible_user=ops
[rack_b]
big ansible_host=2001:db8::7 ansible_port=2222 m3_devices=4,5 m3_group=1
[gpu:children]
rack_a
rack_b
[web]
www ansible_host="{{ lookup('env', 'HOST') }}" ansible_password=hunter2
"""


def load(folder, text, group, name="hosts.ini"):
    (folder / name).write_bytes(text.encode())
    profile = folder / "site.yaml"
    profile.write_text(f"extends: m3-bf16-h200\ninventory:\n  file: {name}\n  group: {group}\n")
    return load_profile(str(profile))


def refusal(*arguments):
    with pytest.raises(Refusal) as caught:
        load(*arguments)
    (finding,) = caught.value.findings
    return finding


def test_ranges_children_and_variables_as_saved_on_windows(tmp_path):
    (tmp_path / "group_vars").mkdir()
    (tmp_path / "group_vars/rack_a.yml").write_text("m3_fabric_interface: bond0\n")
    nodes = load(tmp_path, "\ufeff" + INI.replace("\n", "\r\n"), "gpu").profile.nodes
    assert [node.model_dump(exclude_none=True) for node in nodes] == [
        {"host": "big:2222", "hostname": "[2001:db8::7]", "devices": [4, 5], "group": "1"},
        {"host": "ops@gpu-01", "fabric_interface": "bond0"},
        {"host": "ops@gpu-02", "fabric_interface": "bond0"},
    ]


@pytest.mark.slow
def test_yaml_and_the_content_of_another_revision(tmp_path):
    loaded = load(tmp_path, "all:\n  hosts:\n    me: {ansible_connection: local}\n", "all", "hosts.YML")
    assert [node.host for node in loaded.profile.nodes] == ["localhost"]
    assert [node.host for node in read_inventory(loaded, lambda _: b"all: {hosts: {old: }}")] == ["old"]


@pytest.mark.slow
def test_a_mistyped_group_gets_a_suggestion(tmp_path):
    finding = refusal(tmp_path, INI, "gpus")
    assert (finding.line, finding.fix) == (4, "Did you mean gpu?")


@pytest.mark.slow
def test_a_template_is_refused_and_not_taken_for_a_host(tmp_path):
    assert "www cannot be used: ansible_host is a template" in refusal(tmp_path, INI, "web").message


@pytest.mark.slow
@pytest.mark.parametrize(
    "line", ["a ansible_password=hunter2 oops", "a ansible_password= hunter2", "a x='hunter2"]
)
def test_a_broken_file_is_refused_without_its_passwords(tmp_path, line):
    finding = refusal(tmp_path, f"[gpu]\n{line}\n", "gpu")
    assert (finding.code, finding.line) == ("inventory", 3)
    assert "hosts.ini" in finding.detail and "hunter2" not in str(finding)


def test_a_missing_file(tmp_path):
    (tmp_path / "site.yaml").write_text("extends: m3-bf16-h200\ninventory: {file: nowhere.ini}\n")
    with pytest.raises(Refusal, match=r"nowhere\.ini: No such file"):
        load_profile(str(tmp_path / "site.yaml"))


@pytest.mark.slow
def test_a_folder_may_hold_empty_files_but_no_broken_one(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/hosts").write_text("\ufeff[gpu]\ngpu01\n")
    (tmp_path / "site/extra.yml").write_text("---\n# Nothing yet.\n")
    (tmp_path / "prod.yaml").write_text("extends: m3-bf16-h200\ninventory: {file: site, group: gpu}\n")
    assert [node.host for node in load_profile(str(tmp_path / "prod.yaml")).profile.nodes] == ["gpu01"]
    (tmp_path / "site/extra.yml").write_text("gpu:\n  hosts: {gpu02: [\n")
    with pytest.raises(Refusal, match="Ansible cannot read"):
        load_profile(str(tmp_path / "prod.yaml"))
