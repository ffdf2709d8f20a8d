"""Sizes, durations, counts and lists, as messages write them."""

from __future__ import annotations

import re

_CONTROLS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Another program's text, without what would steer the terminal."""
    return _CONTROLS.sub("", text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size_text(size: float) -> str:
    """A size in powers of 1,000, as hubs and registries count."""
    for unit, factor in (("PB", 1e15), ("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= factor:
            return f"{size / factor:.1f} {unit}"
    return f"{size:.0f} bytes"


def binary_size_text(count_bytes: float) -> str:
    """A size in powers of 1,024, as memory and file systems are counted."""
    return f"{count_bytes / 2**30:,.1f} GiB" if count_bytes >= 2**30 else f"{count_bytes / 2**20:,.1f} MiB"


def duration_text(seconds: float) -> str:
    """A duration for a sentence: 2 h 5 min."""
    minutes = round(seconds / 60)
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{minutes} min" if minutes < 90 else f"{minutes // 60} h {minutes % 60} min"


def transfer_text(doing: str, done_bytes: int, total_bytes: int, bytes_per_second: float) -> str:
    """What is being done, how far it is, and how long the rest will take."""
    if not doing or not total_bytes:
        return doing
    words = f"{doing}, {size_text(min(done_bytes, total_bytes))} of {size_text(total_bytes)}"
    if bytes_per_second < 1 or done_bytes >= total_bytes:
        return words
    seconds_left = (total_bytes - done_bytes) / bytes_per_second
    return f"{words} at {size_text(bytes_per_second)}/s, {duration_text(seconds_left)} left"


def age_text(seconds: int | None) -> str:
    """A duration for a column, in its largest unit: 2h."""
    units = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))
    return next((f"{seconds // size}{unit}" for unit, size in units if seconds and seconds >= size), "")


def summary(flaws: list[str]) -> str:
    """The first three, and a count of the rest."""
    return "; ".join(flaws[:3]) + (f"; and {len(flaws) - 3} more" if len(flaws) > 3 else "")
