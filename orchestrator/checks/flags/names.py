"""What became of a flag or variable that a version does not know.

Other versions' data is read only here, after a name has already failed.
"""

from collections.abc import Callable, Iterator

from orchestrator import engines, platforms
from orchestrator.engines.flags import FlagTable, flag_table, is_before, versions
from orchestrator.engines.moves import moved
from orchestrator.findings import Finding, did_you_mean
from orchestrator.profile.loaded import LoadedProfile

# vLLM's plugins and images read it, and vLLM itself does not list it.
_PLUGIN_VARIABLE = "VLLM_VERSION"


def unknown_flag(table: FlagTable, name: str) -> tuple[str, str, str]:
    """The code, message and fix for a flag that this engine version lacks."""
    title = engines.engine(table.engine).TITLE
    if name == "omni":
        message = "--omni starts vLLM-Omni, whose image, video and speech servers m3deploy cannot check"
        return "unknown-flag", message, "Deploy this model by other means."
    if name in table.flags:
        what, _, advice = table.flags[name]["removed"].partition("; ")
        return "removed-flag", what, _sentence(advice or "remove it")
    last, first = _neighbours(
        table, lambda other: name in other.spellings and other.has(other.spellings[name].name)
    )
    if last or name in moved(table.engine):
        since = f"; {last} still had it" if last else ""
        advice = _advice(table, name) or f"Remove it, or see the release notes after {last}."
        return "removed-flag", f"--{name} is gone from {title} {table.version}{since}", advice
    message = f"{title} {table.version} has no flag --{name}"
    if first:
        return "unknown-flag", f"{message}; {first} has", "Use that version, or remove the flag."
    return "unknown-flag", message, _suggestion(table, name)


def _advice(table: FlagTable, name: str) -> str | None:
    move = moved(table.engine).get(name)
    return move.advice if move else None


def _suggestion(table: FlagTable, name: str) -> str:
    known = (word for word, spelling in table.spellings.items() if table.has(spelling.name))
    question = did_you_mean(name.lower(), known, "Remove it. If a plugin adds it, waive unknown-flag.")
    for other in set(engines.NAMES) - {table.engine}:
        if flag_table(other, versions(other)[-1]).has(name):
            return f"It is a flag of {engines.engine(other).TITLE}. {question}"
    return question


def _neighbours(table: FlagTable, knows: Callable[[FlagTable], bool]) -> tuple[str | None, str | None]:
    """The last older and the first newer version that know a name."""
    known = versions(table.engine)
    here = known.index(table.version)

    def first_of(candidates: list[str]) -> str | None:
        return next((version for version in candidates if knows(flag_table(table.engine, version))), None)

    return first_of(known[:here][::-1]), first_of(known[here + 1 :])


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:].rstrip('.')}."


def variable_findings(loaded: LoadedProfile, table: FlagTable) -> Iterator[Finding]:
    for name in loaded.profile.engine.env:
        if problem := variable_problem(table, name):
            position = loaded.position(("engine", "env", name))
            yield problem._replace(file=position.file, line=position.line)


def variable_problem(table: FlagTable, name: str) -> Finding | None:
    engine = engines.engine(table.engine)
    release = f"{engine.TITLE} {table.version}"
    if advice := _refused_variable(table, name):
        return Finding("removed-variable", f"{release} does not start with {name} set", advice)
    if name.startswith(engine.VARIABLE_PREFIX) and not _is_known(table, name):
        code, history, fix = _unknown_variable(table, name)
        return Finding(code, f"{release} does not read {name}{history}", fix, "warning")
    return None


def _refused_variable(table: FlagTable, name: str) -> str | None:
    if name in table.removed_variables:
        return _sentence(table.removed_variables[name])
    renamed = name.replace("SGL_", "SGLANG_", 1)
    if name.startswith("SGL_") and renamed in table.variables and not is_before(table.version, (1, 0, 0)):
        return f"Use {renamed}."
    return None


def _is_known(table: FlagTable, name: str) -> bool:
    of_ports = [platform.port_prefix for platform in platforms.every_platform() if platform.port_prefix]
    return name in table.variables or name.startswith((_PLUGIN_VARIABLE, *of_ports))


def _unknown_variable(table: FlagTable, name: str) -> tuple[str, str, str]:
    last, first = _neighbours(table, lambda other: name in other.variables)
    if last or name in moved(table.engine):
        history = f"; {last} still did" if last else " any more"
        return "removed-variable", history, _advice(table, name) or "Remove it."
    if first:
        return "unknown-variable", f"; {first} does", "Use that version, or remove the variable."
    fix = did_you_mean(name, table.variables, "Remove it, unless a plugin reads it.")
    return "unknown-variable", "", fix
