"""What no structured key took: it goes to engine.args and engine.env, or is listed as left out."""

import json
import re
from functools import partial
from typing import Any

from orchestrator import engines, platforms
from orchestrator.checks.flags.hidden import hidden_name
from orchestrator.checks.flags.names import unknown_flag, variable_problem
from orchestrator.checks.flags.values import key_problems
from orchestrator.engines import common, sglang
from orchestrator.engines.arguments import argument, as_word, overlaid, parsed_json
from orchestrator.engines.moves import moved
from orchestrator.importer.draft import ProfileDraft, as_text
from orchestrator.importer.harmless import is_harmless
from orchestrator.importer.report import KEEP_DEVICES
from orchestrator.importer.shell.values import Word, has_gap, shown
from orchestrator.platforms.base import LOOPBACK
from orchestrator.profile.scalars import Plain, typed
from orchestrator.spec.placeholders import LAUNCH_VARIABLES, NODE_FACT

MAX_JSON_DEPTH = 16
# Variables that m3deploy sets to these values anyway.
_DEFAULTS = {
    **common.OFFLINE,
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_MEDIA_URL_ALLOW_REDIRECTS": "0",
    "VLLM_ENGINE_READY_TIMEOUT_S": str(common.MIN_START_LIMIT_SECONDS),
    "SGLANG_WARMUP_TIMEOUT": str(common.MIN_START_LIMIT_SECONDS),
}
_OWN_ADDRESS = ("VLLM_HOST_IP", "SGLANG_HOST_IP", "HCCL_IF_IP", "HOST_IP", "MASTER_ADDR", "MASTER_PORT")
_HOST_FOLDERS = re.compile(
    r"PATH|HOME|PYTHONPATH|LD_LIBRARY_PATH|(CUDA|ROCM)_(HOME|PATH)|VIRTUAL_ENV|TMPDIR|XDG_CACHE_HOME"
    r"|(TRITON|TORCHINDUCTOR)_CACHE_DIR|VLLM_CACHE_ROOT|CONDA_\w+|LIBRARY_PATH|CC|CXX"
)
_LIBRARY_VARIABLE = re.compile(
    r"(VLLM|SGL|SGLANG|NCCL|RCCL|HCCL|GLOO|CUDA|HIP|HSA|ROCM|ASCEND|PYTORCH|TORCH|TRITON|OMP|HF|LD|UCX|NVSHMEM)_"
)
# Docker options whose work m3deploy does: devices, network, limits and the container's life.
_DOCKER_HANDLED = {
    *("rm", "detach", "interactive", "tty", "name", "restart", "init", "pull", "workdir", "quiet"),
    *("gpus", "runtime", "device", "group-add", "cap-add", "security-opt", "ulimit", "shm-size"),
    *("network", "net", "ipc", "publish", "expose"),
}


def require_whole_command(draft: ProfileDraft) -> None:
    """Refuse a deployment file that gives only part of its server's settings. A script may be a fragment."""
    if draft.launch.script is not None:
        return
    refuse = partial(draft.report.refuse, "import-unreadable")
    if other := draft.launch.unread or shown(draft.text("config")):
        fix = "Merge the two, and import the result. `import` also reads a --config file by itself."
        refuse(draft.line("config"), f"a part of this server's settings is in {other}", fix)
    for name, option in draft.options.items():
        if re.fullmatch(r"\$[{(]?[A-Z_]+(:?-.*)?[})]?", as_text(option.value)):
            message = f"--{name} is a variable that nothing expands, so the engine gets it as written"
            refuse(option.line, message, "Write the value, or the format's own way to name a variable.")
    if not draft.options.keys() & {"model", "model-path"}:
        fix = "Add the model or, if a variable holds the arguments, give that with --var NAME=VALUE."
        refuse(draft.server.line, "the server's arguments name no model", fix)


def follow_moves(draft: ProfileDraft) -> None:
    """Move an old flag's or variable's value to the place that this version has for it."""
    table = draft.table
    if not draft.knows_version:
        return
    for name, move in moved(table.engine).items():
        if not move.flag or not table.has(move.flag) or name in table.spellings or name in table.variables:
            continue
        if name in draft.options:
            line, old = draft.line(name), draft.take(name)
        elif name in draft.env:
            old, line = draft.take_variable(name)
        else:
            continue
        value = {move.key: parsed_json(as_word(old))} if move.key else move.value or old
        value = argument(table, move.flag, value).value
        draft.restate(move.flag, overlaid(value, draft.peek(move.flag, value)), line)
        draft.report.replaced(line, f"{name} has become part of --{move.flag}", "Nothing more is needed.")


def report_gaps(draft: ProfileDraft) -> None:
    for name, option in list(draft.options.items()):
        texts = option.value if isinstance(option.value, list) else [option.value]
        if text := "".join(_text_with_gaps(item) for item in texts):
            draft.unresolved(f"--{name}", text, draft.drop(name))


def _text_with_gaps(value: Any) -> str:
    if isinstance(value, dict):
        return "".join(_text_with_gaps(item) for pair in value.items() for item in pair)
    if isinstance(value, list):
        return "".join(map(_text_with_gaps, value))
    return value if isinstance(value, str) and has_gap(value) else ""


def take_flags(draft: ProfileDraft) -> None:
    table, report = draft.table, draft.report
    owned = engines.engine(table.engine).OWNED
    for name, option in list(draft.options.items()):
        if name in owned:
            fix = (
                f"See `{owned[name]}`." if owned[name] else "m3deploy needs the HTTP server and its metrics."
            )
            report.left_out(draft.drop(name), f"--{name} is left out", fix)
            continue
        if hidden := hidden_name(table, name):
            report.assumed(option.line, f"{hidden[0]}; it is kept in engine.args", hidden[1])
        elif draft.knows_version and not table.has(name):
            code, message, fix = unknown_flag(table, name)
            if code == "removed-flag":
                report.left_out(draft.drop(name), f"{message}, so it is left out", fix)
                continue
            report.assumed(option.line, f"{message}; it is kept in engine.args", fix)
        elif draft.knows_version and isinstance(option.value, dict):
            for problem in key_problems(table, name, option.value):
                report.assumed(option.line, f"{problem.message}; it is kept in engine.args", problem.fix)
        draft.put(f"engine.args.{name}", _as_written(option.value))


def _as_written(value: Any) -> Any:
    """The plainest YAML that gives the engine the same words."""
    if isinstance(value, str):
        number = typed(Plain(value))
        return number if isinstance(number, int | float) and not isinstance(number, bool) else value
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return value
    return value if _survives_yaml(value, MAX_JSON_DEPTH) else as_word(value)


def _survives_yaml(value: Any, depth: int) -> bool:
    """Whether YAML can spell it. JSON with a null stays quoted, where no merge takes that for a removal."""
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return depth > 0 and all(_survives_yaml(item, depth - 1) for item in items)
    return isinstance(value, str) or (value is not None and typed(Plain(json.dumps(value))) == value)


def take_variables(draft: ProfileDraft) -> None:
    device_variables = {name for platform in platforms.every_platform() for name in platform.device_variables}
    for name, word in list(draft.env.items()):
        if _is_implied(draft, name, word):
            pass
        elif name in device_variables:
            draft.report.replaced(
                word.line, f"m3deploy chooses the devices, in place of {name}", KEEP_DEVICES
            )
        elif name in _OWN_ADDRESS:
            fix = "If it finds the wrong one, set `fabric_address` in `nodes`."
            draft.report.replaced(word.line, f"m3deploy finds each node's address, in place of {name}", fix)
        elif _names_lost_folders(draft, name, word):
            message = f"{name} is left out: it names folders that the server's new container lacks"
            draft.report.left_out(word.line, message, "If it is needed, add it with engine.mounts.")
        elif has_gap(name):
            draft.unresolved("a variable", name, word.line)
        elif not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) or name in LAUNCH_VARIABLES:
            draft.report.left_out(word.line, "a variable with an unusable name is left out", "Rename it.")
        elif has_gap(word.text):
            draft.unresolved(name, word.text, word.line)
        elif removal := _removal(draft, name):
            draft.report.left_out(word.line, *removal)
        else:
            draft.put(f"engine.env.{name}", _value_or_reference(draft, name, word))
            continue
        draft.take_variable(name)


def _names_lost_folders(draft: ProfileDraft, name: str, word: Word) -> bool:
    """Whether a variable names folders of the host, or of an image that the profile does not keep."""
    container = draft.server.container
    is_kept = draft.is_ours or (container and container.pullable and "$" not in word.text)
    return bool(_HOST_FOLDERS.fullmatch(name)) and not is_kept


def _value_or_reference(draft: ProfileDraft, name: str, word: Word) -> str | dict[str, str]:
    if is_harmless(draft.table, name, word.text):
        return word.text
    message = f"the value of {name} could be a secret, so it is not copied"
    fix = f"Export {name} where m3deploy runs or, if it is no secret, write it in engine.env."
    draft.report.assumed(word.line, message, fix)
    return {"env": name}


def _is_implied(draft: ProfileDraft, name: str, word: Word) -> bool:
    """Whether m3deploy sets it anyway, or it was only the script's own."""
    if _DEFAULTS.get(name) == word.text:
        return True
    if draft.is_ours:
        is_our_network = word.text == LOOPBACK or bool(NODE_FACT.fullmatch(word.text))
        is_derived = name == sglang.NO_HEALTH_TOKEN or (name.endswith(("_IFNAME", "_IP")) and is_our_network)
        return (
            is_derived
            or name in _OWN_ADDRESS
            or (bool(_HOST_FOLDERS.fullmatch(name)) and _is_our_folder(word))
        )
    # A name such as VLLM_MODEL only looks like the engine's.
    is_engines = name.startswith(engines.engine(draft.table.engine).VARIABLE_PREFIX)
    is_read = name in draft.table.variables if is_engines else _LIBRARY_VARIABLE.match(name)
    return name in draft.server.script_variables and not (is_read or _HOST_FOLDERS.fullmatch(name))


def _is_our_folder(word: Word) -> bool:
    return word.text.startswith("/root/.cache/") or bool(NODE_FACT.search(word.text))


def _removal(draft: ProfileDraft, name: str) -> tuple[str, str] | None:
    """The message and fix for a variable that this version of the engine no longer reads."""
    problem = draft.knows_version and variable_problem(draft.table, name)
    if problem and problem.code == "removed-variable":
        return f"{problem.message}, so it is left out", problem.fix
    return None


def report_container(draft: ProfileDraft) -> None:
    if not (container := draft.server.container):
        return
    for word in container.unresolved:
        draft.unresolved("a Docker option", word.text, word.line)
    for name, value, line in container.options:
        if name == "gpus" and "device=" in value:
            draft.report.replaced(line, "m3deploy chooses the devices, in place of --gpus", KEEP_DEVICES)
        elif name == "publish" and has_gap(value):
            draft.unresolved("a published port", value, line)
        elif name == "privileged":
            message = "the container is no longer privileged: it gets its vendor's devices one by one"
            draft.report.replaced(line, message, "Nothing more is needed.")
        elif name == "env-file":
            draft.report.left_out(
                line, "the file of --env-file is not read", "Add its variables to engine.env."
            )
        elif name not in _DOCKER_HANDLED and re.fullmatch(r"[a-z-]{1,40}", name):
            draft.report.left_out(
                line, f"the container's --{name} is left out", "A profile has no key for it."
            )
