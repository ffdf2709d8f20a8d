"""A node is its account, address and port: none is dropped, and one machine is never two."""

import pytest

from orchestrator.findings import Refusal
from orchestrator.profile.load import load_profile
from orchestrator.resolve.build import resolve
from tests.profile.texts import PARENT, load

AUTO = PARENT + "replicas: auto\nserving: {api_key: {env: KEY}}\n"


def logins(loaded):
    """Each member's account, address and port, or "local"."""
    return {
        name: "local" if address["local"] else (address["user"], address["hostname"], address["port"])
        for name, address in resolve(loaded).spec["members"].items()
    }


def refusal(text, nodes=()):
    with pytest.raises(Refusal) as refused:
        resolve(load(AUTO + text, nodes=nodes))
    [finding] = refused.value.findings
    return finding


@pytest.mark.parametrize(
    ("entry", "name", "login"),
    [
        ("{host: a, hostname: 'ops@192.0.2.1:2222'}", "a", ("ops", "192.0.2.1", 2222)),
        ("{host: ops@a, hostname: '[2001:DB8:0::1]:2222'}", "a", ("ops", "2001:db8::1", 2222)),
        ("{host: 'a:2222', hostname: ops@b}", "a_2222", ("ops", "b", 2222)),
        ("{host: 'ops@a:2222', hostname: 'ops@b:2222'}", "a_2222", ("ops", "b", 2222)),
        ("{host: a, hostname: 'localhost:2222'}", "a", (None, "localhost", 2222)),
        ("{host: a, hostname: localhost}", "a", "local"),
        ("GPU-01.", "GPU-01.", (None, "GPU-01.", None)),
    ],
)
def test_account_address_and_port_are_kept(entry, name, login):
    assert logins(load(AUTO + f"nodes: [{entry}]")) == {name: login}


def test_only_the_bare_name_localhost_ignores_the_ssh_port():
    loaded = load(AUTO + "ssh: {port: 2222}\nnodes: [localhost, {host: tunnel, hostname: localhost}]")
    assert logins(loaded) == {"localhost": "local", "tunnel": (None, "localhost", None)}


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("{host: ops@a, hostname: root@b}", "account ops in host, but root in hostname"),
        ("{host: 'a:22', hostname: 'b:2222'}", "port 22 in host, but 2222 in hostname"),
        ("{host: a, hostname: '192.0.2.[1:4]'}", "is a range"),
        ("'192.0.2.[010:012]'", "as octal"),
        ("{host: a, hostname: b}, {host: A, hostname: c}", "different addresses or ports"),
    ],
)
def test_an_entry_that_would_lose_a_part_is_refused(entry, cause):
    assert cause in refusal(f"nodes: [{entry}]").message


SAME_MACHINE = [
    ("gpu-01", "gpu-01:2222", 2222),
    ("gpu-01", "GPU-01:22", 22),
    ("gpu-01.example.com", "gpu-01.example.com.", 22),
    ("192.0.2.1", "192.0.2.01", 22),
    ("192.0.2.1", "::ffff:192.0.2.1", 22),
    ("2001:db8::1", "[2001:DB8:0:0:0:0:0:0001]:2222", 2222),
    ("localhost", "127.0.0.1", 22),
    ("localhost", "::1", 22),
    ("127.1:2222", "localhost.localdomain", 2222),
]


@pytest.mark.parametrize(("first", "second", "port"), SAME_MACHINE)
def test_two_spellings_of_one_machine_are_never_two_nodes(first, second, port):
    ssh = f"ssh: {{port: {port}}}\n"
    for finding in (
        refusal(f"{ssh}nodes: ['{first}', 'ops@{second}']"),
        refusal(f"{ssh}nodes: ['{first}', {{host: b, hostname: '{second}'}}]"),
        refusal(f"{ssh}nodes: [a]\ngateway: {{hosts: ['{first}', '{second}']}}"),
        refusal(ssh, nodes=[first, second]),
    ):
        assert "is listed twice" in finding.message


@pytest.mark.parametrize(("first", "second", "port"), SAME_MACHINE)
def test_a_gateway_on_a_node_is_that_node(first, second, port):
    text = AUTO + f"ssh: {{port: {port}}}\nnodes: ['{first}']\n"
    [(name, host)] = resolve(load(text + f"gateway: {{hosts: ['{second}']}}")).hosts.items()
    assert [name] == list(logins(load(text)))
    assert {"engine", "gateway"} <= {server["role"] for server in host["servers"]}


@pytest.mark.parametrize("gateway", ["a", "A.:2222", "ops@a", "192.0.2.1:2222"])
def test_a_gateway_finds_its_node_by_name_or_address(gateway):
    text = f"nodes: [{{host: a, hostname: 'ops@192.0.2.1:2222'}}]\ngateway: {{hosts: ['{gateway}']}}"
    assert logins(load(AUTO + text)) == {"a": ("ops", "192.0.2.1", 2222)}


@pytest.mark.parametrize(("gateway", "cause"), [("root@a", "the account root"), ("a:22", "the port 22")])
def test_a_gateways_own_account_or_port_is_not_dropped(gateway, cause):
    text = f"ssh: {{user: ops, port: 2222}}\nnodes: [a]\ngateway: {{hosts: ['{gateway}']}}"
    assert cause in refusal(text).message


def test_other_ports_of_one_address_are_other_machines():
    text = "nodes: [nat, 'nat:2201', localhost, 'localhost:2201', {host: b, hostname: 'nat:2202'}]"
    assert len(logins(load(AUTO + text))) == 5


def from_inventory(folder, lines):
    (folder / "hosts.ini").write_text("\n".join(lines))
    (folder / "prod.yaml").write_text(AUTO + "inventory: {file: hosts.ini}")
    return logins(load_profile(str(folder / "prod.yaml")))


def test_an_inventorys_account_is_the_one_that_ansible_logs_in_as(tmp_path, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C")
    lines = [
        "ubuntu@192.0.2.1 ansible_user=root",
        "ubuntu@192.0.2.2",
        "c ansible_host=ubuntu@192.0.2.3 ansible_port=2222",
        "d ansible_host=ubuntu@2001:db8::4 ansible_user=ops@corp.example",
        "label@e ansible_host=192.0.2.5",
        """f ansible_ssh_common_args='-o ProxyCommand="ssh -p 2222 -l jump -W %h:%p bastion"'""",
    ]
    assert from_inventory(tmp_path, lines) == {
        "192.0.2.1": ("root", "192.0.2.1", None),
        "192.0.2.2": ("ubuntu", "192.0.2.2", None),
        "c_2222": ("ubuntu", "192.0.2.3", 2222),
        "d": ("ops@corp.example", "2001:db8::4", None),
        "e": (None, "192.0.2.5", None),
        "f": (None, "f", None),
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["a ansible_host=192.0.2.1", "b ansible_host=192.0.2.1 ansible_port=22"], "b is listed twice"),
        (["a ansible_ssh_extra_args='-o Port=2222'"], "belongs in ansible_user, ansible_host or"),
        (["a ANSIBLE_USER=ops"], "it is spelled ansible_user"),
    ],
)
def test_an_inventory_that_repeats_a_machine_or_hides_a_login_is_refused(tmp_path, lines, cause):
    with pytest.raises(Refusal, match=cause):
        from_inventory(tmp_path, lines)
