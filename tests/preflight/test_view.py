import click

from orchestrator.cli import output
from orchestrator.cli.preflight_view import table
from orchestrator.findings import Finding
from orchestrator.monitor.preflight import NodeReport
from orchestrator.spec.facts import CHECKS


def node(host, state="ok", **others):
    return NodeReport(host, {"reach": "ok", **dict.fromkeys(CHECKS, state), **others}, [])


def lines(nodes):
    return [click.unstyle(line) for line in table(nodes, 80)]


def test_every_check_of_every_node_fits_in_80_columns():
    shown = lines([node("gpu-01", "unknown"), node("a-very-long-name.rack-12.site.example.com", "warning")])
    assert max(map(len, shown)) <= 80
    words = " ".join(shown).split()
    assert words.count("unknown") == words.count("warning") == len(CHECKS)
    assert set(CHECKS) < set(words)


def test_many_nodes_with_the_same_results_share_a_row():
    nodes = [node(f"gpu-{n:03}", disk="failed" if n == 99 else "ok") for n in range(1, 501)]
    first_block = lines([*nodes, node("front")])[:5]
    assert [line.split("  ")[0] for line in first_block] == [
        "node",
        "front, gpu-[001:098],",
        "gpu-[100:500]",
        "gpu-099",
        "",
    ]


def test_a_fix_is_printed_once_however_the_messages_differ():
    findings = [Finding("pcie-only", "slow", "Accept it.", "warning", node="a")]
    findings += [
        Finding("gpu-busy", f"held by {pid}", "Stop it.", node=f"n{n}") for n, pid in enumerate("787")
    ]
    text = "\n".join(output.described(output.each_fix_once(findings)))
    assert text.count("Stop it.") == 1
    assert text.index("n0, n2") < text.index("held by 8") < text.index("Stop it.") < text.index("slow")
