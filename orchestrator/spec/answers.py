"""What it means to have answered correctly. This file is copied to pods, so it imports no other."""

from __future__ import annotations

import re
import unicodedata

THINKING_ENDS = re.compile(r"</(?:\w+:)?think>")
_THINKING_BEGINS = re.compile(r"<(?:\w+:)?think>")
# Digits, and the letters and accents of Latin, Greek and Cyrillic. In other scripts a word may have no space
# around it, as in Chinese and Thai, or bear a particle, as in Korean and Arabic.
_PART_OF_A_WORD = "[0-9a-z\u00df-\u00f6\u00f8-\u02af\u0300-\u052f\u1e00-\u1fbc]"
_EMPHASIS = re.compile(r"[*_`]")


def final_text(content: str | None) -> str:
    """A reply's text without the thinking, which comes first in it where the engine has no parser."""
    after_thinking = THINKING_ENDS.split(content or "")[-1]
    return _THINKING_BEGINS.split(after_thinking)[0].strip()


def chat_complaint(content: str | None, expected: str) -> str | None:
    """What is wrong with a chat reply's text. None if its answer holds `expected`."""
    answer = final_text(content)
    return (
        None if holds(answer, expected) else f"the answer should hold {expected!r}, but is {answer[:200]!r}"
    )


def holds(text: str, expected: str) -> bool:
    """Whether `expected` stands in a text as whole words, in any case and through Markdown's emphasis."""
    wanted = _plain(expected)
    start = f"(?<!{_PART_OF_A_WORD})" if re.match(_PART_OF_A_WORD, wanted[:1]) else ""
    end = f"(?!{_PART_OF_A_WORD})" if re.match(_PART_OF_A_WORD, wanted[-1:]) else ""
    pattern = re.compile(start + re.escape(wanted) + end)
    return any(pattern.search(_plain(each)) for each in (text, _EMPHASIS.sub("", text)))


def _plain(text: str) -> str:
    """In lower case, with single spaces, and with one spelling for accents and full-width forms."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
