"""SSH as operators have it. `apply` goes both ways: over its own sessions, and through Ansible."""

import json
import time

import pytest

from tests.lab import rootfs
from tests.lab.host import checked, wait_until

pytestmark = pytest.mark.lab

NOISE = 'echo "Welcome! {\\"not\\": \\"json\\"}"; echo "load is high" >&2; printf "\\377no line break"\n'


def deploy(lab, path, **options):
    lab.m3deploy("apply", path, "--yes", **options)
    status = json.loads(lab.m3deploy("status", path, "--format", "json", **options).stdout)
    assert status["healthy"]


def answers(lab, host):
    return lab.http("http://127.0.0.1:8000/v1/models", on=host).status == 200


def printed_node_codes(result):
    return [(finding["node"], finding["code"]) for finding in json.loads(result.stdout)["findings"]]


def test_through_a_bastion_as_a_user_who_is_not_root(lab):
    hosts = lab.add_hosts(2)
    lab.add_bastion(hosts)
    direct = ["ssh", "-F", lab.ssh_config, "-oProxyJump=none", "-oConnectTimeout=1", "ops@gpu-01", "true"]
    assert lab.run(direct).returncode == 255
    path = lab.profile(hosts, ssh={"user": "ops", "become": True, "known_hosts": "known_hosts.pinned"})
    lab.m3deploy("trust", path, "--yes")
    deploy(lab, path)
    assert all(answers(lab, host) for host in hosts)
    assert "Accepted publickey for root" not in hosts[0].logs()
    lab.m3deploy("destroy", path, "--yes")
    assert [host.containers() for host in hosts] == [[], []]


@pytest.mark.slow
def test_an_included_alias_an_agent_another_port_ipv6_a_banner_noise_and_long_paths(lab):
    aliased, literal = hosts = lab.add_hosts(2)
    for host in hosts:
        host.write("/etc/banner", "Authorised use only.\nPermission denied (to anyone else).\n")
        host.configure_sshd("Port 2222\nBanner /etc/banner\n")
        host.write("/home/dockerer/.bashrc", NOISE, user="dockerer")
    deep = lab.home / ("a folder with a long name " * 5).strip()
    deep.mkdir()
    (lab.home / "racks").write_text(
        f"Host big-one\n  HostName {aliased.address}\n  Port 2222\n  User dockerer\n"
    )
    (deep / "config").write_text(
        f"Include {lab.home}/racks\nHost *\n  RequestTTY force\n  RemoteCommand tmux\n"
    )
    path = lab.profile(
        hosts,
        nodes=["big-one", f"dockerer@[{literal.address6}]:2222"],
        ssh={"user": None, "config": str(deep / "config"), "known_hosts": str(deep / "known_hosts")},
        storage={"weights": "/home/dockerer/models"},
    )
    socket = lab.folder / "agent"
    env = {"SSH_AUTH_SOCK": str(socket), "TMPDIR": str(deep)}
    with lab.popen(["ssh-agent", "-D", "-a", socket]) as agent:
        try:
            wait_until(socket.exists)
            checked(lab.run(["ssh-add", lab.key], env=env))
            lab.m3deploy("trust", path, "--yes", env=env)
            deploy(lab, path, env=env)
        finally:
            agent.terminate()
    assert all(answers(lab, host) for host in hosts)


def test_passwords_for_ssh_and_sudo(lab):
    host = lab.add_host()
    password = 'it\'s {{ a }} $ecret \\ "ü"'
    host.run("chpasswd", input=f"guarded:{password}\n")
    host.run("rm /home/guarded/.ssh/authorized_keys")
    host.write("/home/guarded/.bashrc", NOISE, user="guarded")
    secrets = {"password": {"env": "LOGIN"}, "become_password": {"env": "SUDO"}}
    path = lab.profile([host], ssh={"user": "guarded", "become": True, **secrets})
    for wrong, code in (("LOGIN", "ssh-denied"), ("SUDO", "sudo-denied")):
        env = {"LOGIN": password, "SUDO": password, wrong: rootfs.SSH_PASSWORD}
        result = lab.m3deploy("apply", path, "--format", "json", env=env, expect=1)
        assert printed_node_codes(result) == [("gpu-01", code)]
        assert "$ecret" not in result.stdout + result.stderr
    deploy(lab, path, env={"LOGIN": password, "SUDO": password})
    assert answers(lab, host)
    assert lab.run(["grep", "-rlF", "$ecret", lab.home, host.folder / "upper"]).stdout == ""


@pytest.mark.parametrize("changing", ["gpu-02", "bastion"])
def test_a_changed_host_key_stops_everything(lab, changing):
    hosts = lab.add_hosts(2, docker=False)
    lab.add_bastion(hosts[1:])
    path = lab.profile(hosts, runtime="process")
    keygen = "ssh-keygen -q -t ed25519 -N '' -f ssh_host_ed25519_key"
    lab.hosts[changing].run(f"cd /etc/ssh && rm ssh_host_ed25519_key* && {keygen}")
    lab.hosts[changing].configure_sshd("")
    for command in ("apply", "status", "preflight"):
        assert printed_node_codes(lab.m3deploy(command, path, "--format", "json", expect=1)) == [
            ("gpu-02", "host-key-changed")
        ]
    assert not any(host.exists("/var/lib/m3deploy") for host in hosts)


@pytest.mark.slow
def test_nodes_from_an_ansible_inventory(lab):
    host = lab.add_host()
    (lab.home / "hosts.ini").write_text(
        f"[gpu]\nfirst ansible_host={host.address} ansible_user=ops\n[web]\nwww\n"
    )
    inventory = {"file": "hosts.ini", "group": "gpu"}
    deploy(lab, lab.profile([host], nodes=None, inventory=inventory, ssh={"user": None, "become": True}))
    assert answers(lab, host)


@pytest.mark.slow
def test_a_server_that_accepts_and_then_says_nothing_is_cut_off(lab):
    hosts = lab.add_hosts(2, docker=False)
    hosts[1].write("/root/.bashrc", "sleep 600\n")
    path = lab.profile(hosts, runtime="process", ssh={"connect_timeout_seconds": 2})
    started = time.monotonic()
    result = lab.m3deploy("preflight", path, "--format", "json", expect=1)
    assert time.monotonic() - started < 60
    assert printed_node_codes(result) == [("gpu-02", "unreachable")]
    assert json.loads(result.stdout)["nodes"][0]["checks"]["ports"] == "ok"


@pytest.mark.slow
def test_a_member_of_the_docker_group_replaces_its_own_server(lab):
    """It cannot see which process holds the port, as that one is root's."""
    host = lab.add_host()
    path = lab.profile([host], ssh={"user": "dockerer"}, storage={"weights": "/home/dockerer/models"})
    deploy(lab, path)
    lab.m3deploy("apply", path, "--yes", "--set", "serving.max_context=512")
    assert answers(lab, host)
