"""Node lists, accounts and devices as operators write them for Slurm, pdsh, ClusterShell and Ansible."""

import random

import pytest
from ansible.plugins.inventory import expand_hostname_range
from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet

from orchestrator.findings import Refusal
from orchestrator.profile.hosts import HostError, Target, expand
from tests.profile.texts import PARENT, load


def names(entry):
    return [target.hostname for target in expand(entry)]


@pytest.mark.parametrize(
    ("entry", "hosts"),
    [
        ("gpu[01-04,07]", "gpu01 gpu02 gpu03 gpu04 gpu07"),
        ("gpu[03, 01]", "gpu03 gpu01"),
        ("gpu[07]", "gpu07"),
        ("gpu[00-01]", "gpu00 gpu01"),
        ("gpu[98-100]", "gpu98 gpu99 gpu100"),
        ("gpu[09-100/45]", "gpu09 gpu54 gpu99"),
        ("gpu01,gpu02", "gpu01 gpu02"),
        ("a[1,3], b[1-2]-ib,", "a1 a3 b1-ib b2-ib"),
        ("gpu01\ngpu02\n", "gpu01 gpu02"),
        ("gpu[01:09:4]", "gpu01 gpu05 gpu09"),
        ("gpu[1-9/4]", "gpu1 gpu5 gpu9"),
        ("r[1-2]n[1-2]", "r1n1 r1n2 r2n1 r2n2"),
        ("gpu-[a:c].lab", "gpu-a.lab gpu-b.lab gpu-c.lab"),
        ("192.0.2.[9-10],[2001:db8::1],2001:db8::2", "192.0.2.9 192.0.2.10 2001:db8::1 2001:db8::2"),
    ],
)
def test_a_list_gives_its_hosts_in_order(entry, hosts):
    assert names(entry) == hosts.split()


def test_what_clustershell_folds_is_unfolded_alike():
    draw = random.Random(1)
    for _ in range(100):
        pattern = draw.choice(["gpu{1:02}", "n{1}", "r{0}-n{1:03}.lab", "10.0.{0}.{1}"])
        hosts = {pattern.format(draw.randrange(3), draw.randrange(1, 40)) for _ in range(draw.randint(1, 30))}
        folded = NodeSet.fromlist(hosts, autostep=draw.choice([None, 3]), resolver=RESOLVER_NOGROUP)
        assert sorted(names(str(folded))) == sorted(hosts), folded


@pytest.mark.parametrize("entry", ["db[01:10:3]-n[8:11]", "db-[x:B]", "db-[a:g:2]", "db[000:002]"])
def test_ansibles_ranges_are_read_as_ansible_reads_them(entry):
    assert names(entry) == expand_hostname_range(entry)


@pytest.mark.parametrize(
    ("entry", "account"),
    [
        ("ssh://ops@gpu01:2222", "ops"),
        ("ssh://ops@gpu01:2222/", "ops"),
        ("CORP\\ops@gpu01:2222", "CORP\\ops"),
        ("CORP+ops@gpu01:2222", "CORP+ops"),
        ("ops@corp.example@gpu01:2222", "ops@corp.example"),
    ],
)
def test_an_account_is_kept_as_it_is_written(entry, account):
    assert expand(entry) == [Target("gpu01", account, 2222)]
    assert load(PARENT + f"ssh:\n  user: {account}").profile.ssh.user == account


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("gpu01,02", "a bare number"),
        ("gpu01 192.0.2.1", "is not a host"),
        ("gpu[04-01]", "runs backwards"),
        ("gpu[d:a]", "runs backwards"),
        ("gpu[1-9/0]", "step of 0"),
        ("gpu[1-999999999]", "more than 4096"),
        ("r[1-100]n[1-100]", "more than 4096"),
        ("gpu[01-04", "is not a host"),
        ("gpu01:70000", "the port of"),
        ("ops@a,b", "only some hosts"),
        ("ops:hunter2@gpu[01-02]", "the account before 'gpu01'"),
        ("ops:hunter2,x@gpu01", "only some hosts"),
        ("ops\\@gpu01", "the account before"),
    ],
)
def test_a_list_that_could_be_misread_is_refused_with_its_cause(entry, cause):
    with pytest.raises(HostError, match=cause) as refused:
        expand(entry)
    assert "hunter2" not in refused.value.message


def devices(text):
    return load(PARENT + f"nodes:\n  - host: a\n    devices: {text}").profile.nodes[0].devices


@pytest.mark.parametrize("text", ["[0-3]", "0-3", "[0-1, 2, 3]", "0,1,2,3", "'0, 1, 2-3'", "[0, 1, 2, 3]"])
def test_devices_take_ranges(text):
    assert devices(text) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("7-0", "runs backwards"),
        ("0:4", "include its end"),
        ("0-99999999", "more than"),
        ("[-1]", "at least 0"),
    ],
)
def test_an_unclear_range_of_devices_is_refused(text, cause):
    with pytest.raises(Refusal, match=cause):
        devices(text)
