"""Secrets become references, and their values go nowhere."""

import re

from orchestrator.checks.access import is_secret_flag, is_secret_variable
from orchestrator.engines.arguments import as_word
from orchestrator.importer.draft import ProfileDraft
from orchestrator.importer.shell.values import Word, has_gap, whole_gap
from orchestrator.spec.placeholders import STATE

API_KEY_VARIABLE = "M3_API_KEY"
_TOKEN_VARIABLES = ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HUGGINGFACE_HUB_TOKEN", "MODELSCOPE_API_TOKEN")
# A key and its value within text, such as JSON that does not parse.
_PAIR = re.compile(r"([\w-]{1,64})[\"']?\s?[:=]\s?[\"']?([^\"',]*)")
# A shorter one, such as EMPTY, turns up in other values by chance.
_MIN_TRACED_LENGTH = 8


def take_secrets(draft: ProfileDraft) -> None:
    literals = [
        *_take_reference(draft, "serving.api_key", "api-key", ("VLLM_API_KEY",), API_KEY_VARIABLE),
        *_take_reference(draft, "model.token", "hf-token", _TOKEN_VARIABLES, "HF_TOKEN"),
    ]
    if draft.is_ours and draft.take("config"):
        draft.put("serving.api_key", {"env": API_KEY_VARIABLE})
    names = [name for name in draft.env if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)]
    secret_variables = {name for name in names if _is_secret_variable(draft, name, draft.env[name].text)}
    literals += [draft.env[name].text for name in secret_variables]
    traced = [text for text in literals if len(text) >= _MIN_TRACED_LENGTH and not has_gap(text)]
    for name in names:
        if name in secret_variables or any(text in draft.env[name].text for text in traced):
            draft.put(f"engine.env.{name}", _reference(draft, name, draft.take_variable(name), name))
    for name, option in list(draft.options.items()):
        text = as_word(option.value)
        if is_secret_flag(name, option.value) or _holds_pair(text) or any(one in text for one in traced):
            draft.drop(name)
            fix = "If the engine also reads it from a variable, give that in engine.env as {env: NAME}."
            draft.report.left_out(option.line, f"--{name} is left out, because it holds a secret", fix)


def _is_secret_variable(draft: ProfileDraft, name: str, text: str) -> bool:
    source = whole_gap(text) or ""
    is_declared = source in draft.launch.secrets or source.startswith(f"$(cat {STATE}/")
    return is_declared or is_secret_variable(name, text) or _holds_pair(text)


def _holds_pair(text: str) -> bool:
    return any(is_secret_flag(key, value) for key, value in _PAIR.findall(text))


def _take_reference(
    draft: ProfileDraft, key: str, flag: str, variables: tuple[str, ...], default: str
) -> list[str]:
    """Replace a secret with a reference, and return the values taken. The flag wins over the variables."""
    line, value = draft.line(flag), draft.take(flag, [])
    texts = [text for text in (value if isinstance(value, list) else [value]) if isinstance(text, str)]
    if len(texts) > 1:
        draft.report.left_out(
            line, f"only the first value of --{flag} is kept", "A gateway takes several keys."
        )
    words = [Word(text, line) for text in texts] + draft.take_variables(variables)
    words = [word for word in words if word.text]
    if words:
        draft.put(key, _reference(draft, key, words[0], default))
    return [word.text for word in words]


def _reference(draft: ProfileDraft, what: str, word: Word, default_variable: str) -> dict[str, str]:
    source = whole_gap(word.text) or ""
    if source in draft.launch.secrets:
        return dict(draft.launch.secrets[source])
    if re.fullmatch(r"\$[A-Za-z_]\w*", source):
        return {"env": source[1:]}
    path = re.fullmatch(r"\$\(cat (\$HOME)?([^$]+)\)", source)
    if path and not path[2].startswith(STATE):
        return {"file": f"{'~' if path[1] else ''}{path[2]}"}
    message = f"the secret of {what} is now read from the variable {default_variable}"
    draft.report.replaced(word.line, message, "Export it where m3deploy runs.")
    return {"env": default_variable}
