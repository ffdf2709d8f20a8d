"""One history from what each node remembers. Nodes differ where some were away."""

from collections.abc import Collection, Sequence

from orchestrator.spec.record import HistoryEntry, Record

# Each node writes the entries of the bundle's site.yml for itself, with its own numbers.
ALONE = "site.yml"


def merged(records: Collection[Record]) -> list[HistoryEntry]:
    """The newest node's history, with the changes and endings that only other nodes saw."""
    newest = max(records, key=lambda record: record["generation"], default=None)
    if newest is None or not newest["history"]:
        return []
    entries = {_change(entry): entry for entry in newest["history"]}
    oldest = newest["history"][0]["generation"]
    for entry in (entry for record in records for entry in record["history"]):
        known = entries.get(_change(entry))
        is_news = known is None or known["outcome"] == "unfinished"
        if is_news and entry["generation"] >= oldest and entry["action"] != ALONE:
            entries[_change(entry)] = entry
    return sorted(entries.values(), key=_change)


def up_to_date(records: Collection[Record]) -> list[Record]:
    """The records on which no other has built. A node that was away remembers members that have left."""
    histories = {_change(own["history"][-1]): own["history"] for own in records if own["history"]}
    earlier = {_change(entry) for history in histories.values() for entry in history[:-1]}
    oldest = max((history[0]["generation"] for history in histories.values()), default=0)
    return [
        record
        for record in records
        if record["generation"] >= oldest
        if not record["history"] or _change(record["history"][-1]) not in earlier
    ]


def last_applied(history: Sequence[HistoryEntry]) -> str | None:
    return next((entry["release"] for entry in reversed(history) if entry["outcome"] == "applied"), None)


def described(entry: HistoryEntry) -> str:
    when = f" at {entry['at']}" if entry["at"] else ""
    return f"generation {entry['generation']}, by {entry['by']}{when}"


def _change(entry: HistoryEntry) -> tuple[int, str, str, str, str]:
    """What tells one change from another, however it ended."""
    return entry["generation"], entry["at"], entry["by"], entry["action"], entry["release"]
