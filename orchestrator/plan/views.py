"""Changes as text, as Markdown for a pull request, and as JSON."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from orchestrator.plan.changes import ACTIONS, Changes, ReplicaGroup
from orchestrator.plan.differences import Difference
from orchestrator.plan.downloads import PlannedDownload
from orchestrator.plan.effects import CachePool, caches, endpoint
from orchestrator.plan.names import listed, ranges
from orchestrator.spec.deployment import Route
from orchestrator.spec.text import counted, size_text

FORMAT = 1
_LONGEST_VALUE = 160
# GitHub refuses a comment of more than 65,536 characters.
_LONGEST_COMMENT = 60_000


class Code(str):
    """Text from a profile or a node, which Markdown shows verbatim."""


Line = list[str]


class PlanSection(NamedTuple):
    title: Line
    lines: list[Line]


def text(changes: Changes) -> str:
    blocks = [
        "\n".join([_plain(section.title), *(f"  {_plain(line)}" for line in section.lines)])
        for section in _sections(changes)
    ]
    return "\n\n".join([*blocks, _plain(_summary(changes))])


def markdown(changes: Changes, patch: str = "") -> str:
    """The plan as one Markdown comment. `patch` is a unified diff to fold in under it."""
    lines = [f"### {_marked(_summary(changes))}"]
    for section in _sections(changes):
        lines += ["", f"**{_marked(section.title)}**"]
        lines += ["", *(f"- {_marked(line)}" for line in section.lines)] if section.lines else []
    room = _LONGEST_COMMENT
    kept = [line for line in lines if (room := room - len(line) - 1) >= 0]
    if len(kept) < len(lines):
        kept += [
            "",
            f"{counted(len(lines) - len(kept), 'more line')} did not fit. `--format text` shows all.",
        ]
    return "\n".join([*kept, *(_folded(patch, room) if patch else [])])


def _folded(patch: str, room: int) -> list[str]:
    lines = [_printable(line) for line in patch.rstrip("\n").split("\n")]
    fence = "`" * max(3, _longest_backticks(patch) + 1)
    room -= 2 * len(fence)
    kept = [line for line in lines if (room := room - len(line) - 1) >= 0]
    title = "Rendered files" + (f": the first {len(kept):,} of {len(lines):,} lines" if kept != lines else "")
    body = [f"{fence}diff", *kept, fence] if kept else []
    return ["", f"<details><summary>{title}</summary>", "", *body, "", "</details>"]


def _longest_backticks(content: str) -> int:
    return max(map(len, re.findall("`+", content)), default=0)


def as_json(changes: Changes) -> dict[str, Any]:
    listing: list[dict[str, Any]] = [{"kind": "setting", **change._asdict()} for change in changes.settings]
    listing += [
        {
            "kind": entry.kind,
            "action": entry.action,
            "replicas": [replica.name for replica in entry.replicas],
            "hosts": entry.hosts,
            **({"pool": entry.pool} if entry.pool else {}),
            "reason": entry.reason,
            "differences": [change._asdict() for change in entry.differences],
        }
        for entry in changes.groups
        if entry.action != "keep"
    ]
    listing += [{"kind": "drift", **drift._asdict()} for drift in changes.drift]
    listing += [{"kind": "reload", "what": what} for what in changes.without_restart]
    listing += [{"kind": "fetch", "bytes": changes.fetch_bytes}] if changes.fetch_bytes else []
    effect = endpoint(changes)
    pools = [
        {"name": name, "cache": {"before": before and before._asdict(), "after": after and after._asdict()}}
        for name, (before, after) in caches(changes).items()
    ]
    return {
        "format": FORMAT,
        "name": changes.name,
        "changed": changes.changed,
        "changes": listing,
        "endpoint": {**effect._asdict(), "downtime": effect.downtime},
        "fetch_bytes": changes.fetch_bytes,
        "downloads": [download._asdict() for download in changes.downloads],
        "cache": pools[0]["cache"] if len(pools) == 1 else None,
        **({"pools": pools} if len(pools) > 1 else {}),
        "keys": changes.keys and changes.keys._asdict(),
        "risks": changes.risks,
        "notes": changes.notes,
    }


def _printable(part: str) -> str:
    """One line, with nothing that a terminal would act on or a reader could not see."""
    if part.isprintable():
        return part
    return "".join(letter if letter.isprintable() else json.dumps(letter)[1:-1] for letter in part)


def _plain(line: Line) -> str:
    return _printable("".join(line))


def _marked(line: Line) -> str:
    return "".join(
        _code_span(_printable(part))
        if isinstance(part, Code)
        else re.sub(r"^>|[\\`*_\[\]<&#|~$!]", r"\\\g<0>", _printable(part))
        for part in line
    )


def _code_span(content: str) -> str:
    fence = "`" * (_longest_backticks(content) + 1)
    padding = " " if "`" in content else ""
    return f"{fence}{padding}{content}{padding}{fence}"


def _summary(changes: Changes) -> Line:
    if not changes.changed:
        return [Code(changes.name), ": No changes."] if changes.name else ["No changes."]
    counts = {
        action: changes.count("engine", action) + changes.count("gateway", action) for action in ACTIONS
    }
    parts = [f"{counts[action]:,} to {action}" for action in ("create", "restart", "remove")]
    if sidecars := changes.count("sidecar", *ACTIONS):
        parts.append(f"{sidecars:,} with only sidecars to change")
    if changes.without_restart:
        parts.append(f"{counted(len(changes.without_restart), 'change')} without a restart")
    return [Code(changes.name), f": {', '.join(parts)}, {counts['keep']:,} unchanged."]


def _sections(changes: Changes) -> Iterator[PlanSection]:
    if changes.drift:
        yield PlanSection(["Drift: changed on the nodes, and mended by apply"], _drift(changes))
    if changes.settings:
        yield PlanSection(["Settings"], [_difference(change) for change in changes.settings])
    for entry in changes.groups:
        if entry.action != "keep":
            yield _entry(entry)
    if changes.without_restart:
        yield PlanSection(["Without a restart"], [[what] for what in changes.without_restart])
    if changes.changed:
        yield PlanSection(["Effects"], [*_clients(changes), *_fetch(changes), *_cache(changes)])
    if changes.risks:
        yield PlanSection(["Risks"], [[risk] for risk in changes.risks])
    if changes.notes:
        yield PlanSection(["Notes"], [[note] for note in changes.notes])


def _hosts(hosts: list[str]) -> Code:
    return Code(listed(ranges(hosts)))


def _drift(changes: Changes) -> list[Line]:
    hosts: dict[tuple[str, str], list[str]] = defaultdict(list)
    for drift in changes.drift:
        hosts[drift.server, drift.what].append(drift.host)
    return [
        [Code(server), " on ", _hosts(found), ": ", Code(what)] for (server, what), found in hosts.items()
    ]


def _entry(entry: ReplicaGroup) -> PlanSection:
    is_gateway = entry.replicas[0].is_gateway
    replicas = counted(len(entry.replicas), "gateway" if is_gateway else "replica")
    part = "sidecars of " if entry.kind == "sidecar" else ""
    title: Line = [f"{entry.action.capitalize()} {part}{replicas}"]
    if entry.action == "create" and entry.kind == "engine":
        title.append(f" of {counted(entry.replicas[0].device_count, 'device')}")
    if entry.pool and not is_gateway:
        title += [" in the pool ", Code(entry.pool)]
    if not is_gateway and len(entry.replicas) <= 3 and len(entry.hosts) <= len(entry.replicas):
        title += [": ", Code(", ".join(replica.name for replica in entry.replicas))]
    else:
        title += [" on ", _hosts(entry.hosts)]
    lines: list[Line] = [["because: ", Code(entry.reason)]] if entry.reason else []
    return PlanSection(title, lines + [_difference(change) for change in entry.differences])


def _difference(change: Difference) -> Line:
    before, after = _shortened(_spelled(change.before), _spelled(change.after))
    if change.before is None or change.after is None:
        value, shown = (change.after, after) if change.before is None else (change.before, before)
        verb = ": added" if change.before is None else ": removed"
        is_switch = value is True and change.key.startswith("--")
        return [
            Code(change.key),
            verb,
            *([] if is_switch else [", " if value is change.after else ", was ", shown]),
        ]
    return [Code(change.key), ": ", before, " -> ", after]


def _spelled(value: Any) -> str:
    if isinstance(value, str) and value and value == value.strip() and value.isprintable():
        return value
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


def _short_digest(text: str) -> str:
    return re.sub(r"(@sha256:\w{12})\w+", r"\1", text)


def _shortened(before: str, after: str) -> tuple[Code, Code]:
    """Cut long values around the first place where they differ."""
    if _short_digest(before) != _short_digest(after):
        before, after = _short_digest(before), _short_digest(after)
    same = next(
        (n for n, (a, b) in enumerate(zip(before, after, strict=False)) if a != b),
        min(len(before), len(after)),
    )
    start = max(0, same - _LONGEST_VALUE // 4)

    def cut(value: str) -> Code:
        if len(value) <= _LONGEST_VALUE:
            return Code(value)
        end = start + _LONGEST_VALUE
        return Code(("..." if start else "") + value[start:end] + ("..." if end < len(value) else ""))

    return cut(before), cut(after)


def _clients(changes: Changes) -> Iterator[Line]:
    yield [f"Endpoint: {endpoint(changes).why}."]
    if keys := changes.keys:
        yield [f"Keys: {keys.come} added, {keys.go} revoked, {keys.stay} unchanged."]
    if changes.before and changes.after:
        old, new = changes.before.spec, changes.after.spec
        if new["gateway"] and new["gateway"]["endpoint"] != (old["gateway"] and old["gateway"]["endpoint"]):
            yield ["Clients: the address becomes ", Code(new["gateway"]["endpoint"]), "."]
        was, now = (", ".join(route["model_name"] for route in side["routes"]) for side in (old, new))
        if was != now:
            what = "the model's name becomes" if len(new["routes"]) == 1 else "the models' names become"
            yield [f"Clients: {what} ", Code(now), "."]
        yield from _traffic(old["routes"], new["routes"])


def _traffic(old: list[Route], new: list[Route]) -> Iterator[Line]:
    """How each model's requests are divided, where a share changes that."""
    before = {route["model_name"]: route["shares"] for route in old}
    for route in new:
        was, now = before.get(route["model_name"], {}), route["shares"]
        has_a_share = any(share is not None for share in [*was.values(), *now.values()])
        if was and was != now and has_a_share and "adapter_of" not in route:
            yield ["Requests for ", Code(route["model_name"]), f": {_division(was)} -> {_division(now)}."]


def _division(shares: Mapping[str, float | None]) -> str:
    parts = {pool: share for pool, share in shares.items() if share is not None}
    if rest := " and ".join(pool for pool in shares if pool not in parts):
        parts = {rest: 100 - sum(parts.values()), **parts}
    return ", ".join(f"{pools} {share:g}%" for pools, share in parts.items())


def _fetch(changes: Changes) -> Iterator[Line]:
    if changes.after is None:
        return
    total = changes.fetch_bytes
    downloads = [download for download in changes.downloads if download.kind != "weights" or total != 0]
    if total == 0:
        yield ["Fetch: no weights." if downloads else "Fetch: nothing."]
    else:
        yield [f"Fetch: {_weights(downloads, total)}."]
    for download in downloads:
        size = f" ({size_text(download.bytes_each)})" if download.bytes_each else ""
        doubt = ", unless already there" if changes.is_offline else ""
        name = _short_digest(download.name)
        where = f"{size} on {counted(len(download.hosts), 'node')}{doubt}."
        yield [f"{download.kind.capitalize()}: ", Code(name), where]


def _weights(downloads: list[PlannedDownload], total: int | None) -> str:
    """One node of those that lack a file fetches it, and the others copy it."""
    if total is None:
        return "an unknown amount of weights"
    weights = [download for download in downloads if download.kind == "weights"]
    hosts = {host for download in weights for host in download.hosts}
    if len(hosts) < 2:
        return f"{size_text(total)} of weights"
    names = {download.name for download in weights}
    once = sum(max(each.bytes_each or 0 for each in weights if each.name == name) for name in names)
    # A live plan's total leaves out the files that a node already has.
    fetched = size_text(min(once, total))
    return f"{fetched} of weights, once; with copies, {size_text(total)} on {len(hosts)} nodes"


def _cache(changes: Changes) -> Iterator[Line]:
    by_pool = caches(changes) if changes.after else {}
    for name, (before, after) in by_pool.items():
        label = "Cache pool" if len(by_pool) == 1 else f"Cache of {name}"
        if before is None and after is None:
            continue
        if changes.before is None or (before is None and len(by_pool) > 1):
            yield [f"{label}: {_pool(after)} (estimated)."]
        elif before == after:
            yield [f"{label}: unchanged, {_pool(after)} (estimated)."]
        else:
            totals = [side.tokens_per_group * side.groups for side in (before, after) if side]
            growth = f", {totals[1] / totals[0] - 1:+.0%}" if len(totals) == 2 and totals[0] else ""
            yield [f"{label}: {_pool(before)} -> {_pool(after)} (estimated{growth})."]


def _pool(found: CachePool | None) -> str:
    if found is None:
        return "unknown"
    return f"{f'{found.groups:,} x ' if found.groups > 1 else ''}{found.tokens_per_group:,} tokens"
