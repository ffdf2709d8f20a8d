"""How two versions of a server differ, in the words that an operator would use."""

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from orchestrator.plan.replicas import Replica
from orchestrator.spec.digest import digest
from orchestrator.spec.layout import server_folder
from orchestrator.spec.order import is_sidecar
from orchestrator.spec.placeholders import STATE
from orchestrator.spec.server import ServerSpec, runtime_of

_FLAG = re.compile(r"(--[A-Za-z][\w.-]*)(?:=(.*))?", re.DOTALL)


class Difference(NamedTuple):
    """A value before and after. None stands for not set."""

    key: str
    before: Any
    after: Any


def differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[Difference]:
    keys = sorted(before.keys() | after.keys())
    return [
        Difference(k, before.get(k), after.get(k)) for k in keys if not _same(before.get(k), after.get(k))
    ]


def _same(before: Any, after: Any) -> bool:
    # To Python, True is 1. To an engine, one is a switch and the other a value.
    return bool(before == after) and isinstance(before, bool) == isinstance(after, bool)


def replica_differences(deployment: str, before: Replica, after: Replica) -> list[Difference]:
    """Each difference once, however many of the replica's servers have it."""
    found = []
    if before.hosts != after.hosts:
        found.append(Difference("nodes", ", ".join(before.hosts), ", ".join(after.hosts)))
    old = {server.id: server.spec for server in before.servers}
    new = {server.id: server.spec for server in after.servers}
    if after.is_gateway:
        found += differences(*({name: True for _, name in side if name != "gateway"} for side in (old, new)))
    elif before.has_sidecars != after.has_sidecars:
        found.append(
            Difference("behind the gateway", before.has_sidecars or None, after.has_sidecars or None)
        )
    for server_id in sorted(old.keys() & new.keys()):
        found += _server_differences(deployment, old[server_id], new[server_id])
    # The watcher runs in the engine's image or environment, so what changes there is the engine's change.
    repeated = [change._replace(key=f"watch {change.key}") for change in found]
    found = [change for change in found if change not in repeated]
    return list({json.dumps(change, sort_keys=True): change for change in found}.values())


def _server_differences(deployment: str, before: ServerSpec, after: ServerSpec) -> list[Difference]:
    """How two specs of a server differ. Never empty for specs that do."""
    if before == after:
        return []
    found = differences(_described(deployment, before), _described(deployment, after))
    if not found:
        # Only an order changed, or something that has no plainer name.
        found = [change._replace(before=digest(change.before), after=digest(change.after))
                 for change in differences(before, after)]  # fmt: skip
    prefix = f"{after['name'].partition('-')[0]} " if is_sidecar(after) else ""
    return [change._replace(key=prefix + change.key) for change in found]


def _described(deployment: str, server: ServerSpec) -> dict[str, Any]:
    # Each server has a folder of its own, which must not make equal replicas look different.
    folder = server_folder(deployment, server["name"])
    described = dict(_flags(tuple(word.replace(folder, "@{files}") for word in server["argv"])))
    described |= {f"env {name}": value.replace(folder, "@{files}") for name, value in server["env"].items()}
    described |= {f"env {name}": f"the secret {secret}" for name, secret in server["secret_env"].items()}
    described |= {f"file {name}": _summary(text) for name, text in server["files"].items()}
    described |= {
        "runtime": runtime_of(server["container"]).name if server["container"] else "process",
        "devices": server["devices"] or None,
        "secrets": sorted(server["secrets"]) or None,
        "stop timeout (s)": server["stop_timeout_seconds"],
    }
    if server["role"] != "engine":
        described |= {"bind": server["bind"], "port": server["port"]}
    if container := server["container"]:
        described["image"] = container["image"]
        for mount in container["mounts"]:
            # The weights show in the command, and the secrets by name.
            if not mount["source"].startswith(STATE) and mount["source"] not in server["argv"]:
                access = "read-only" if mount["read_only"] else "writable"
                described[f"mount {mount['target']}"] = f"{mount['source']} ({access})"
        shown = ("image", "mounts", "gpus", "runtime")
        options = {key: value for key, value in container.items() if key not in shown}
        described |= {f"container {key}": value or None for key, value in options.items()}
    if virtualenv := server["virtualenv"]:
        described["python"] = virtualenv["python"]
        described["find links"] = virtualenv["find_links"] or None
        described |= {f"package {re.split(r'[=<>!~ @]', pin)[0]}": pin for pin in virtualenv["packages"]}
    return described


# A pool's replicas mostly have the same command and files.
@lru_cache
def _flags(argv: tuple[str, ...]) -> Mapping[str, Any]:
    """Each flag with its values; True for a switch. What comes before the first flag is the command."""
    words: dict[str, list[str]] = {"command": []}
    current = "command"
    for word in argv:
        if flag := _FLAG.fullmatch(word):
            current = flag[1]
            words.setdefault(current, []).extend([] if flag[2] is None else [flag[2]])
        else:
            words[current].append(word)
    flags: dict[str, Any] = {"command": " ".join(words.pop("command"))}
    return flags | {flag: found[0] if len(found) == 1 else found or True for flag, found in words.items()}


@lru_cache
def _summary(text: str) -> str:
    return f"{len(text.encode()):,} bytes, digest {digest(text)[:8]}"
