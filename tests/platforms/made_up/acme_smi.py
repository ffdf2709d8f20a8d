"""The made-up vendor's reader. Its tool prints a line for each chip: index, name, total and used MiB."""

from orchestrator.node.preflight.read.tools import device, reading
from orchestrator.node.system.tools import ask


def read(timeout_seconds, with_links):
    answer = ask("acme-smi", timeout_seconds)
    chips = [
        {**device(int(index), name, int(total), int(used)), "health": "OK", "ecc_errors": 0}
        for index, name, total, used in map(str.split, answer.out.splitlines())
    ]
    return {**reading("acme-smi", answer, chips, "2.9"), "pcie_pairs": []}
