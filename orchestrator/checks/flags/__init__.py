"""engine.args, engine.env and `serving` against what the pinned engine version really takes."""

from collections.abc import Iterator

from orchestrator import engines
from orchestrator.checks.flags.conflicts import conflict_findings
from orchestrator.checks.flags.hidden import hidden_flag_findings, hidden_name
from orchestrator.checks.flags.names import unknown_flag, variable_findings
from orchestrator.checks.flags.settings import setting_findings
from orchestrator.checks.flags.values import value_problems
from orchestrator.engines.arguments import arguments
from orchestrator.engines.flags import FlagTable, by_version, has_data, table_for
from orchestrator.findings import Finding
from orchestrator.profile.loaded import LoadedProfile


def flag_findings(loaded: LoadedProfile) -> list[Finding]:
    name, version = loaded.profile.engine.name, loaded.profile.engine.version
    engine, table = engines.engine(name), table_for(loaded)
    from_data = [
        *_argument_findings(loaded, table),
        *_rendered_findings(loaded, table),
        *variable_findings(loaded, table),
    ]
    from_data = [finding._replace(severity=by_version(loaded, finding.severity)) for finding in from_data]
    if not has_data(name, version):
        from_data = [finding._replace(severity="warning") for finding in from_data]
        message = f"there is no flag data for {engine.TITLE} {version}, so {table.version} stands in for it"
        fix = "Findings about flags are warnings; check them against the engine's --help."
        from_data.append(loaded.finding("no-flag-data", "engine.version", message, fix, "note"))
    return [
        *hidden_flag_findings(loaded, table),
        *from_data,
        *conflict_findings(loaded),
        *setting_findings(loaded),
        *engine.limits(loaded),
    ]


def _argument_findings(loaded: LoadedProfile, table: FlagTable) -> Iterator[Finding]:
    owned = engines.engine(table.engine).OWNED
    for written, name, value in arguments(loaded):
        key = ("engine", "args", written)
        if hidden_name(table, name):
            continue
        if not table.has(name):
            code, message, fix = unknown_flag(table, name)
            yield loaded.finding(code, key, message, fix)
        elif name not in owned:
            if replacement := table.flags[name].get("replacement"):
                message = f"--{name} is deprecated, and a later release will refuse it"
                yield loaded.finding("deprecated-flag", key, message, f"Use {replacement}.", "warning")
            for inner, message, fix, severity in value_problems(loaded, name, value):
                yield loaded.finding("flag-value", (*key, *inner), message, fix, severity)


def _rendered_findings(loaded: LoadedProfile, table: FlagTable) -> Iterator[Finding]:
    """Check the flags that `serving` and `parallel` become against the engine's flag table."""
    engine = engines.engine(table.engine)
    for key, name, value in engine.settings(loaded):
        if key is None:
            continue
        if not table.has(name):
            message = f"{key} needs --{name}, which {engine.TITLE} {table.version} lacks"
            yield loaded.finding(
                "unsupported-setting", key, message, f"Use a later version, or remove {key}."
            )
        else:
            for _, message, fix, severity in value_problems(loaded, name, value):
                yield loaded.finding("unsupported-setting", key, f"{key}: {message}", fix, severity)
