"""The questions with known answers that prove a pool's servers."""

from typing import Any

from orchestrator import engines
from orchestrator.engines.common import probe_options
from orchestrator.engines.task import proven_task, task
from orchestrator.findings import Refusal
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.schema.operations import Health
from orchestrator.profile.source import Key
from orchestrator.spec import answers
from orchestrator.spec.deployment import Probe, Question


def probe(loaded: LoadedProfile, api_key: str | None) -> Probe:
    """Build a pool's probe. Refuses a task that cannot be proven, and a question that cannot be failed."""
    if (name := task(loaded)) not in answers.TASKS:
        message = f"this checkpoint is for {name}, and m3deploy cannot prove such a server"
        fix = f"Choose another model. If it does serve one of {', '.join(answers.TASKS)}, set serving.task."
        raise Refusal(loaded.finding("unsupported-task", "model", message, fix))
    health, model_name = _health(loaded), engines.model_name(loaded)
    question = _question(loaded, model_name, health, ("health",))
    spec = Probe(
        model_name=model_name,
        request=question["request"],
        expect=question["expect"],
        api_key=api_key,
        start_timeout_seconds=health.start_timeout_seconds,
        answer_timeout_seconds=health.answer_timeout_seconds,
    )
    if name != "chat":
        spec["task"] = name
    if adapters := sorted(loaded.profile.serving.adapters):
        spec["adapters"] = {adapter: _adapter_question(loaded, adapter, health) for adapter in adapters}
    return spec


def _health(loaded: LoadedProfile) -> Health:
    """The profile's `health`, with the task's own question where it sets none."""
    usual = {
        key: value for key, value in proven_task(loaded).health.items() if not loaded.is_set(("health", key))
    }
    return loaded.profile.health.model_copy(update=usual)


def _adapter_question(loaded: LoadedProfile, name: str, health: Health) -> Question:
    own = loaded.profile.serving.adapters[name].model_dump(include={"prompt", "expect"}, exclude_none=True)
    pattern = engines.engine(loaded.profile.engine.name).ADAPTER_NAME
    asked_as = pattern.format(model=engines.model_name(loaded), adapter=name)
    return _question(loaded, asked_as, health.model_copy(update=own), ("serving", "adapters", name))


def _question(loaded: LoadedProfile, model_name: str, health: Health, key: Key) -> Question:
    kind = proven_task(loaded)
    request: dict[str, Any] = {"model": model_name, **kind.fields(health.prompt, health.documents)}
    if kind.generates:
        # An engine refuses a request whose answer could outgrow the context.
        room = max(1, (loaded.profile.serving.max_context or 4096) // 2)
        request |= {"temperature": 0, "max_tokens": min(health.max_tokens, room)}
    elif {answers.holds(document, health.expect) for document in health.documents} != {True, False}:
        message = f"some of health.documents must hold {health.expect!r}, and some must not"
        fix = "Set health.prompt, health.expect and health.documents together."
        raise Refusal(loaded.finding("invalid-value", (*key, "expect"), message, fix))
    if "messages" in request:
        request |= probe_options(loaded)
    return Question(request=request, expect=health.expect)
