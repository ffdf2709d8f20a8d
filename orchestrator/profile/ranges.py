"""Ranges of hosts and devices, as Slurm, pdsh, ClusterShell and Ansible write them."""

import re
from string import ascii_letters

_SPAN = r"\d{1,9}(?: ?- ?\d{1,9}(?:/\d{1,9})?|:\d{1,9}(?::\d{1,9})?)?"
# Such as 01-04,07 or 1-9/2, and Ansible's 01:09:2.
NUMBERS = rf"{_SPAN}(?:, ?{_SPAN})*"
# Ansible's a:f, perhaps with a step.
LETTERS = r"[a-zA-Z]:[a-zA-Z](?::[1-9])?"


def numbers(text: str, limit: int) -> list[str]:
    """Spell out text that matches NUMBERS. The ValueError's message ends a sentence about the range."""
    from ClusterShell.RangeSet import RangeSet, RangeSetParseError

    spans = re.sub(r":(\d+):", r"-\1/", text).replace(":", "-").replace(" ", "")
    if sum(abs(int(last) - int(first)) for first, last in re.findall(r"(\d+)-(\d+)", spans)) >= limit:
        raise ValueError(f"has more than {limit} items")
    found = []
    for span in spans.split(","):
        # As in Slurm, the first number gives the width. ClusterShell would refuse 01-100.
        width = len(span.partition("-")[0])
        try:
            found += [number.zfill(width) for number in RangeSet(re.sub(r"\b0+\B", "", span))]
        except RangeSetParseError:
            raise ValueError("runs backwards, or has a step of 0") from None
    return found


def letters(text: str) -> list[str]:
    """Spell out text that matches LETTERS."""
    first, last, *step = text.split(":")
    span = ascii_letters[ascii_letters.index(first) : ascii_letters.index(last) + 1]
    if not span:
        raise ValueError("runs backwards")
    return list(span[:: int(step[0]) if step else 1])
