"""Names that only the machine can show to be one."""

import json

import pytest

from orchestrator.findings import Refusal
from orchestrator.monitor.aliases import refuse_aliases


def refusal(lab, *arguments):
    [finding] = json.loads(lab.m3deploy(*arguments, "--format=json", expect=1).stdout)["findings"]
    assert finding["code"] == "same-machine"
    return finding


def test_a_remembered_name_is_blamed_before_a_listed_one():
    refuse_aliases({"a": "one", "b": "two"}, listed=["a", "b"])
    with pytest.raises(Refusal, match="a, which is no longer listed, is the same machine as b"):
        refuse_aliases({"a": "one", "b": "one", "c": "two"}, listed=["b", "c"])


@pytest.mark.lab
def test_two_names_of_one_machine_are_refused_before_anything_changes(lab):
    host, _ = hosts = lab.add_hosts(2, docker=False)
    for each in hosts:
        each.write("/etc/machine-id", "0123456789abcdef0123456789abcdef\n")
        each.run("hostname clone")
    lab.m3deploy("plan", lab.profile(hosts, runtime="process"))
    twice = lab.profile(hosts, runtime="process", nodes=[str(host), f"plain@{host.address}"])
    assert refusal(lab, "apply", twice, "--yes")["message"] == f"{host} and {host.address} are one machine"
    assert not host.exists("/var/lib/m3deploy") and not host.exists("/home/plain/.local/state/m3deploy")


@pytest.mark.lab
def test_a_node_under_a_new_name_is_not_cleaned_as_if_it_had_left(lab):
    host = lab.add_host()
    lab.m3deploy("apply", lab.profile([host]), "--yes")
    before = host.containers()
    renamed = lab.profile([host], nodes=[host.address])
    assert f"apply --forget {host}" in refusal(lab, "apply", renamed, "--yes")["fix"]
    assert host.containers() == before

    kept = lab.profile([host], nodes=[{"host": str(host), "hostname": f"root@{host.address}:22"}])
    lab.m3deploy("plan", kept, "--exit-code")

    renamed = lab.profile([host], nodes=[host.address])
    lab.m3deploy("apply", renamed, "--yes", "--forget", host)
    assert json.loads(lab.m3deploy("status", renamed, "--format=json").stdout)["healthy"]
