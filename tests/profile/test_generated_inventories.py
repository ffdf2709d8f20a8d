"""On drawn inventories, the nodes are those that ansible-inventory lists, with the same logins."""

import json
import random
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import yaml
from ansible.parsing.vault import VaultLib, VaultSecret

from orchestrator.findings import Refusal
from orchestrator.profile.load import load_profile
from orchestrator.resolve.addresses import listed_nodes

pytestmark = pytest.mark.slow

ACCOUNTS = ["ops", "CORP\\ops", "ops@corp.example", "svc.deploy", "1001"]


def encrypted(text):
    return VaultLib().encrypt(text, VaultSecret(b"open")).decode()


def vaulted(name, value):
    return f"{name}: !vault |\n{textwrap.indent(encrypted(value), '  ')}"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def drawn_login(draw):
    choices = {
        draw.choice(["ansible_user", "ansible_ssh_user"]): draw.choice(ACCOUNTS),
        "ansible_port": draw.choice([22, 2222, "2200"]),
    }
    return {key: value for key, value in choices.items() if draw.random() < 0.4}


def drawn_hosts(draw, rack, labels):
    """One group's hosts and their variables. With `labels`, a name need not be a host name."""
    hosts = {}
    for at in range(draw.randint(1, 5)):
        ranged = [f"r{rack}n{at}-{span}" for span in ("[01:03]", "[8:12:2]", "[a:c].lab")]
        named = [
            f"r{rack}n{at}",
            f"10.{rack}.0.{at}",
            *([f"GPU Node {rack}/{at}", f"节点{rack}{at}"] * labels),
        ]
        name = draw.choice(ranged + named)
        hosts[name] = drawn_login(draw)
        if name in named[2:] or (name in named and draw.random() < 0.5):
            hosts[name]["ansible_host"] = draw.choice([f"10.{rack}.1.{at}", f"2001:db8::{rack}:{at + 1}"])
    return hosts


def as_ini(racks):
    def line(name, variables):
        return " ".join([name, *(f"{key}='{value}'" for key, value in variables.items())])

    groups = [[f"[{rack}]", *map(line, hosts, hosts.values())] for rack, hosts in racks.items()]
    return "\n".join([*(it for group in groups for it in group), "[gpu:children]", *racks, "[web]", "www"])


def as_yaml(racks):
    children = {rack: {"hosts": hosts} for rack, hosts in racks.items()}
    return yaml.safe_dump({"gpu": {"children": children}, "web": {"hosts": {"www": None}}})


def drawn_inventory(draw, folder):
    """Write an inventory with variables at every level, some of them in the vault, and give its path."""
    name = draw.choice(["hosts", "hosts.ini", "hosts.yml"])
    is_yaml = name.endswith(".yml")
    racks = {f"rack{rack}": drawn_hosts(draw, rack, is_yaml) for rack in range(1, draw.randint(2, 5))}
    text = (as_yaml if is_yaml else as_ini)(racks)
    write(folder / name, encrypted(text) if is_yaml and draw.random() < 0.3 else text)
    write(folder / "group_vars/all/main.yml", vaulted("ansible_become_password", "hunter2"))
    for group in ["gpu", *racks]:
        variables = yaml.safe_dump(drawn_login(draw))
        write(folder / f"group_vars/{group}.yml", draw.choice([str, encrypted])(variables))
    write(folder / "host_vars/r1n0.yml", yaml.safe_dump(drawn_login(draw)))
    write(folder / "later.yml", draw.choice(["", "---\n", "# Nothing yet.\n"]))
    return draw.choice([folder, folder / name])


def listed_by_ansible(path):
    program = Path(sys.executable).with_name("ansible-inventory")
    listed = subprocess.check_output([program, "--list", "-i", path], stdin=subprocess.DEVNULL)
    listing = json.loads(listed)
    logins = []
    for name in {name for rack in listing["gpu"]["children"] for name in listing[rack]["hosts"]}:
        own = listing["_meta"]["hostvars"][name]
        # The ssh connection takes the last of its spellings that is set.
        user = own.get("ansible_ssh_user", own.get("ansible_user", ""))
        logins.append((own.get("ansible_host", name), str(user), int(own.get("ansible_port", 0))))
    return sorted(logins)


def listed_by_us(path, folder):
    write(folder / "prod.yaml", f"extends: m3-bf16-h200\ninventory: {{file: {path}, group: gpu}}")
    loaded = load_profile(str(folder / "prod.yaml"))
    addresses = [node.address for node in listed_nodes(loaded, loaded.profile.nodes)]
    return sorted((it["hostname"], it["user"] or "", it["port"] or 0) for it in addresses)


@pytest.mark.parametrize("seed", range(16))
def test_the_nodes_are_those_that_ansible_lists(tmp_path, monkeypatch, seed):
    write(tmp_path / "password", "open")
    monkeypatch.setenv("ANSIBLE_VAULT_PASSWORD_FILE", str(tmp_path / "password"))
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    path = drawn_inventory(random.Random(seed), tmp_path / "site")
    assert listed_by_us(path, tmp_path) == listed_by_ansible(path)


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        (lambda: encrypted("ansible_user: ops"), "has no password that opens it"),
        (lambda: vaulted("ansible_user", "ops"), "ansible_user is a template or is encrypted"),
    ],
    ids=["file", "value"],
)
def test_a_login_that_stays_in_the_vault_is_refused(tmp_path, variables, cause):
    write(tmp_path / "site/hosts", "[gpu]\na\n")
    write(tmp_path / "site/group_vars/gpu.yml", variables())
    with pytest.raises(Refusal, match=cause):
        listed_by_us(tmp_path / "site/hosts", tmp_path)
