"""A server's command line and environment, in a container's terms."""

import shlex
from typing import Any

from orchestrator.render.kubernetes.workload import KubernetesWorkload
from orchestrator.render.templates import shell_word
from orchestrator.spec import layout, placeholders
from orchestrator.spec.server import ServerSpec, facts_in

RANK = "LWS_WORKER_INDEX"
LEADER = "LWS_LEADER_ADDRESS"


def from_secret(work: KubernetesWorkload, variable: str, key: str) -> dict[str, Any]:
    return {"name": variable, "valueFrom": {"secretKeyRef": {"name": work.secret, "key": key}}}


def environment(work: KubernetesWorkload, server: ServerSpec) -> list[dict[str, Any]]:
    """A container's variables. The facts come first: a value can refer only to those before it."""
    facts: dict[str, dict[str, Any]] = {
        "fabric_address": {"valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
        "fabric_interface": {"value": work.settings.fabric_interface},
        "head_address": {"value": f"$({LEADER})" if server["group"] else "127.0.0.1"},
    }
    used = facts_in(server)
    # The device plugin decides which devices a container sees.
    left_out = work.platform.device_variables
    return [
        *(
            {"name": placeholders.fact_variable(fact), **source}
            for fact, source in facts.items()
            if fact in used
        ),
        *(
            {"name": variable, "value": _expandable(value)}
            for variable, value in server["env"].items()
            if variable not in left_out and placeholders.ARCH not in value
        ),
        *(
            from_secret(work, variable, key)
            for variable, key in server["secret_env"].items()
            if variable not in left_out
        ),
    ]


def command_line(work: KubernetesWorkload, rank: int, before: list[str]) -> tuple[list[str], list[str]]:
    """The program and its arguments. A shell is used only to run `before`, or to compute a value."""
    server, steps = work.ranks[rank], _steps_by_rank(work) if rank else {}
    argv = server["argv"]
    lines = [shlex.join(before)] if before else []
    lines += [
        f"export {variable}={_shell_word(value)}"
        for variable, value in server["env"].items()
        if placeholders.ARCH in value
    ]
    if any(step != 1 for step in steps.values()) or any(placeholders.ARCH in word for word in argv):
        words = [f"$(({RANK} * {steps[n]}))" if n in steps else _shell_word(w) for n, w in enumerate(argv)]
        return _shell([*lines, f"exec {' '.join(words)}"]), []
    words = [f"$({RANK})" if n in steps else _expandable(word) for n, word in enumerate(argv)]
    return (_shell([*lines, 'exec "$@"']), words) if lines else (words[:1], words[1:])


def _steps_by_rank(work: KubernetesWorkload) -> dict[int, int]:
    """How each word of a worker's command grows with its rank, so that one template serves every worker."""
    columns = zip(*(server["argv"] for server in work.ranks[1:]), strict=True)
    varying = {position: column for position, column in enumerate(columns) if len(set(column)) > 1}
    for column in varying.values():
        assert list(column) == [str(int(column[0]) * rank) for rank in range(1, len(work.ranks))]
    return {position: int(column[0]) for position, column in varying.items()}


def _shell(lines: list[str]) -> list[str]:
    script = "\n".join([f"{placeholders.fact_variable('arch')}=$(uname -m)", *lines])
    return ["/bin/sh", "-ec", script.replace("$", "$$"), "launch"]


def _shell_word(text: str) -> str:
    return shell_word(layout.as_root(text))


def _expandable(text: str) -> str:
    """Escape text for the kubelet, which replaces $(NAME) and turns $$ into $."""
    facts = {fact: f"$({placeholders.fact_variable(fact)})" for fact in placeholders.NODE_FACT.findall(text)}
    return placeholders.fill(text.replace("$", "$$"), facts | {"state": layout.SYSTEM_STATE})
