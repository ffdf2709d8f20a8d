"""serving.task against the checkpoint and the gateway."""

from collections.abc import Iterator

from orchestrator.checks.subject import Subject
from orchestrator.engines.task import checkpoint_task, proven_task, task
from orchestrator.findings import Finding, Severity
from orchestrator.spec.answers import TASKS


def task_findings(subject: Subject) -> Iterator[Finding]:
    loaded, gateway = subject.loaded, subject.profile.gateway
    stated, own = subject.profile.serving.task, checkpoint_task(loaded)
    # A model that generates can be made to embed or rank, and one that chats can complete.
    if stated and stated != own and own != "chat" and (TASKS[stated].generates or own not in TASKS):
        severity: Severity = "error" if own in TASKS else "warning"
        message = f"serving.task is {stated}, but this checkpoint is for {own}"
        fix = "Remove serving.task, or choose another model."
        if own == "completion":
            fix = "Set serving.task: completion, or give a template in engine.args.chat-template."
        yield loaded.finding("unsupported-task", "serving.task", message, fix, severity)
    if gateway and (route := f"POST {proven_task(loaded).path}") not in gateway.routes:
        message = f"the task is {task(loaded)}, but the gateway does not let {route} through"
        fix = "Add it, or `verify` and the printed curl will be turned away."
        yield loaded.finding("route-closed", "gateway.routes", message, fix, "warning")
