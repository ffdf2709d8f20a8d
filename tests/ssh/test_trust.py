import json
import os
import pty

import pytest

from tests.lab import rootfs

pytestmark = pytest.mark.lab

PASSWORD = {"SSH_PASSWORD": rootfs.SSH_PASSWORD}
WITH_PASSWORD = ["--install-key", "--set", "ssh.password.env=SSH_PASSWORD"]


def profile(lab, hosts, nodes=None, **ssh):
    """One whose known_hosts is beside it, and not there yet."""
    settings = {"known_hosts": "pinned hosts", **ssh}
    return lab.profile(hosts, runtime="process", ssh=settings, nodes=nodes or list(map(str, hosts)))


def trust(lab, path, *options, **more):
    return json.loads(lab.m3deploy("trust", path, "--yes", "--format", "json", *options, **more).stdout)


def states(report):
    return {host["host"]: host["state"] for host in report["hosts"]}


def node_codes(report):
    return [(finding.get("node"), finding["code"]) for finding in report["findings"]]


def new_host_key(host):
    host.run(
        "cd /etc/ssh && rm ssh_host_ed25519_key* && ssh-keygen -q -t ed25519 -N '' -f ssh_host_ed25519_key"
    )
    host.configure_sshd("")


def test_pins_the_bastion_and_each_kind_of_address_once(lab):
    first, second, hidden = hosts = lab.add_hosts(3, docker=False)
    lab.add_bastion([hidden])
    second.configure_sshd("Port 2222\n")
    path = profile(lab, hosts, [str(first), f"[{second.address6}]:2222", str(hidden)])
    assert "host-key-unknown" in lab.m3deploy("status", path, "--format", "json", expect=1).stdout
    unasked = lab.m3deploy("trust", path, expect=1)
    assert "SHA256:" in unasked.stdout and "--yes" in unasked.stderr
    assert not (lab.home / "pinned hosts").exists()
    shown = lab.m3deploy("trust", path, "--yes").stdout
    for host in [*hosts, lab.hosts["bastion"]]:
        assert host.out("ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub").split()[1] in shown
    assert "Pinned 4 new keys" in shown
    pinned = (lab.home / "pinned hosts").read_text()
    lab.m3deploy("preflight", path)
    assert "trusted already" in lab.m3deploy("trust", path).stdout
    assert set(states(trust(lab, path)).values()) == {"known"}
    assert (lab.home / "pinned hosts").read_text() == pinned


def test_a_changed_key_stops_it_and_a_dead_node_does_not(lab):
    first, second, dead = hosts = lab.add_hosts(3, docker=False)
    path, file = profile(lab, hosts), lab.home / "pinned hosts"
    dead.power_off()
    report = trust(lab, path, "--exclude", second, "--set", "ssh.connect_timeout_seconds=2", expect=1)
    assert (states(report), node_codes(report)) == ({"gpu-01": "new"}, [("gpu-03", "unreachable")])
    lab.run(["ssh-keygen", "-H", "-f", file])
    pinned = file.read_text()
    new_host_key(first)
    report = trust(lab, path, "--exclude", dead, expect=1)
    assert node_codes(report) == [("gpu-01", "host-key-changed")]
    assert file.read_text() == pinned
    assert lab.run(report["findings"][0]["fix"].split("`")[1]).returncode == 0
    assert states(trust(lab, path, "--exclude", dead)) == {"gpu-01": "new", "gpu-02": "new"}


def test_a_pinned_key_of_another_type_is_no_change(lab):
    host = lab.add_host(docker=False)
    host.run("ssh-keygen -q -t rsa -b 2048 -N '' -f /etc/ssh/rsa")
    host.configure_sshd("HostKey /etc/ssh/rsa\n")
    (lab.home / "pinned hosts").write_text(f"{host.address} {host.read('/etc/ssh/rsa.pub')}")
    (known,) = trust(lab, profile(lab, [host]))["hosts"]
    assert (known["type"], known["state"]) == ("ssh-rsa", "known")


@pytest.mark.slow
def test_follows_two_jumps_a_proxy_command_and_a_key_alias(lab):
    middle, far, proxied = lab.add_hosts(3, docker=False)
    lab.add_bastion([middle, far, proxied])
    config = lab.home / "config"
    config.write_text(
        f"Host {far}\n  ProxyJump ops@bastion,plain@{middle.address}:22\n"
        f"Host {proxied}\n  HostKeyAlias third\n  ProxyCommand ssh -F {lab.ssh_config} -W %h:%p ops@bastion\n"
        + lab.ssh_config.read_text()
    )
    file = lab.home / "pinned hosts"
    file.write_text("# no line break at the end")
    path = profile(lab, [far, proxied], config=str(config))
    assert set(states(trust(lab, path))) == {"bastion", middle.address, "gpu-02", "gpu-03"}
    assert "\nthird ssh-ed25519 " in file.read_text()
    lab.m3deploy("preflight", path)


@pytest.mark.slow
def test_at_a_terminal_it_asks_first(lab):
    path = profile(lab, [lab.add_host(docker=False)])
    for answer, status in (("n", 1), ("y", 0)):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, f"{answer}\n".encode())
        result = lab.m3deploy("trust", path, stdin=terminal, expect=None)
        os.close(keyboard), os.close(terminal)
        assert bool(result.returncode) == status and "SHA256:" in result.stdout
        assert (lab.home / "pinned hosts").exists() == (answer == "y")


def test_installs_a_key_by_password_once(lab):
    first, second = hosts = lab.add_hosts(2, docker=False)
    lab.add_bastion([second])
    first.run("rm -r /home/guarded/.ssh")
    second.write("/home/guarded/.ssh/authorized_keys", "# someone's line", user="guarded")
    path = profile(lab, hosts, user="guarded")
    assert node_codes(trust(lab, path, "--install-key", expect=1)) == [(None, "secret-unset")]
    refused = trust(lab, path, *WITH_PASSWORD, env={"SSH_PASSWORD": "wrong-one"}, expect=1)
    assert node_codes(refused) == [("gpu-01", "ssh-key-install")]
    assert "wrong-one" not in json.dumps(refused) and "Failed password" not in second.logs()
    for installs in (2, 0):
        report = trust(lab, path, *WITH_PASSWORD, env=PASSWORD)
        assert sum(host["key_installed"] for host in report["hosts"]) == installs
    key = lab.key.with_suffix(".pub").read_text()
    assert second.read("/home/guarded/.ssh/authorized_keys") == f"# someone's line\n{key}"
    assert first.out("stat -c %a /home/guarded/.ssh /home/guarded/.ssh/authorized_keys").split() == [
        "700",
        "600",
    ]
    assert lab.ssh(first, "true", user="guarded").returncode == 0


@pytest.mark.slow
def test_an_authority_is_left_in_charge_and_a_revoked_key_stops_it(lab):
    host = lab.add_host(docker=False)
    path, file = profile(lab, [host]), lab.home / "pinned hosts"
    authority = f"@cert-authority 10.77.* {lab.key.with_suffix('.pub').read_text()}"
    file.write_text(authority)
    assert (states(trust(lab, path)), file.read_text()) == ({"gpu-01": "certified"}, authority)
    file.write_text(f"@revoked * {host.read('/etc/ssh/ssh_host_ed25519_key.pub')}")
    assert node_codes(trust(lab, path, expect=1)) == [("gpu-01", "host-key-changed")]
