"""Caddy's log, which is JSON, as lines for a person."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

# What says nothing that the line's first words do not.
_LEFT_OUT = ("level", "logger", "bytes_read", "user_id", "err_id", "err_trace")


def readable(line: str) -> str:
    """An entry of Caddy's log as time, event and fields. Any other line as it is."""
    with suppress(ValueError, KeyError, TypeError, AttributeError, OverflowError):
        return _described(json.loads(line))
    return line


def _described(entry: dict[str, Any]) -> str:
    moment = datetime.fromtimestamp(entry.pop("ts"), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    words, message = [moment, entry["level"]], entry.pop("msg")
    if request := entry.pop("request", None):
        words += [request["client_ip"], request["method"], request["uri"]]
    if "status" in entry:
        words += [str(entry.pop("status")), f"{entry.pop('duration'):.3f}s"]
    if message != "handled request":
        words.append(message)
    fields = {
        name: value for name, value in entry.items() if name not in _LEFT_OUT and value not in ("", None)
    }
    # One entry stays one line, whatever a client has sent.
    return " ".join([*words, *(f"{name}={value}" for name, value in fields.items())]).replace("\n", r"\n")
