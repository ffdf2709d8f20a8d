"""Name the kind of an error that no signature matches, by the rules of signatures/kinds.yaml."""

import json
import re
from collections.abc import Iterator
from functools import cache

from orchestrator.diagnose.evidence import Excerpt
from orchestrator.diagnose.reading import LoggedError, read_error
from orchestrator.diagnose.signatures import data_file, mentions
from orchestrator.findings import Finding
from orchestrator.resources import catalog_folder

UNKNOWN = "unknown-failure"
UNKNOWN_FIX = (
    "Read the lines shown: they are the first sign of trouble. For more, set VLLM_LOGGING_LEVEL: DEBUG under "
    "engine.env (SGLang: log-level: debug under engine.args), and on several nodes read every node's log."
)
# A flag, or a name of several words as the engines' code and variables spell it.
SETTING = re.compile(r"(?<![\w./-])(?:--[a-z][\w-]+|[A-Za-z][A-Za-z0-9]*(?:[_-][A-Za-z0-9]+)+)")
VARIABLE_PREFIXES = ("VLLM_", "SGLANG_", "NCCL_", "HCCL_", "NVSHMEM_", "AITER_")


def finding_by_kind(excerpt: Excerpt) -> Finding:
    error = read_error(excerpt)
    finding = Finding(UNKNOWN, "The server failed, and no signature or kind matches its error.", UNKNOWN_FIX)
    for kind in data_file("kinds")["kinds"]:
        if any(_holds(rule, error) for rule in kind["rules"]):
            message = f"{kind['message']} That is a guess from the kind of error: no signature matches it."
            finding = Finding(kind["code"], message, kind["fix"])
            break
    if keys := ", ".join(dict.fromkeys(_profile_keys(error.message))):
        return finding._replace(fix=f"{finding.fix} In a profile, the error is about {keys}.")
    return finding


def _holds(rule: dict[str, list[str]], error: LoggedError) -> bool:
    return (
        ("type" not in rule or error.type in rule["type"])
        and ("phase" not in rule or error.phase in rule["phase"])
        and ("origin" not in rule or mentions(error.origin, rule["origin"]))
        and ("about" not in rule or mentions(error.message, rule["about"]))
        and ("says" not in rule or mentions(error.message, rule["says"]))
        and ("names_setting" not in rule or any(_profile_keys(error.message)))
    )


def _profile_keys(message: bytes) -> Iterator[str]:
    """The profile's key for each flag and variable that a message names."""
    own_keys = {flag: key for key, flags in data_file("kinds")["keys"].items() for flag in flags}
    for name in SETTING.findall(message.decode(errors="replace")):
        flag = name.removeprefix("--").replace("_", "-")
        if flag in own_keys:
            yield own_keys[flag]
        elif name.startswith(VARIABLE_PREFIXES):
            yield f"engine.env.{name}"
        elif flag in _engine_flags():
            yield f"engine.args.{flag}"


@cache
def _engine_flags() -> set[str]:
    """The flags of every engine and version, since a piece of a log need not tell whose it is."""
    tables = (catalog_folder() / "flags").glob("*/*.json")
    return {flag for table in tables for flag in json.loads(table.read_bytes())["flags"]}
