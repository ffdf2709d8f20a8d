"""What only a node knows, and how it stands in a spec until the node fills it in."""

from __future__ import annotations

import re
from typing import Mapping

# What only a node knows stands in a spec as @{name}. All other text is literal.
NODE_FACT = re.compile(r"@\{(state|fabric_address|fabric_interface|head_address|arch)\}")
STATE = "@{state}"
FABRIC_ADDRESS = "@{fabric_address}"
FABRIC_INTERFACE = "@{fabric_interface}"
HEAD_ADDRESS = "@{head_address}"
ARCH = "@{arch}"
LAUNCH_VARIABLES = {
    f"M3_{name}"
    for name in ("STATE", "FABRIC_ADDRESS", "FABRIC_INTERFACE", "HEAD_ADDRESS", "ARCH", "VIRTUALENV")
}


def fill(text: str, facts: Mapping[str, str]) -> str:
    """Put in the node facts that are given, and leave the others."""
    return NODE_FACT.sub(lambda match: facts.get(match.group(1), match.group(0)), text)


def fact_variable(fact: str) -> str:
    """The environment variable in which a launch script finds a node fact."""
    return f"M3_{fact.upper()}"
