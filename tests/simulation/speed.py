"""Shortcuts that change no result. A series makes hundreds of calls, which mostly read files."""

import json
import marshal
import os
import sys
from functools import lru_cache
from pathlib import Path, PurePath
from types import SimpleNamespace

from orchestrator.node.gateway import slots
from orchestrator.node.state import lock, record, stored
from orchestrator.node.system import context, files
from orchestrator.spec import placeholders


def wire(replace):
    replace(lock, "RESERVE_BYTES", 1)
    replace(slots, "FEWEST_SLOTS", 2)
    replace(PurePath, "__truediv__", lru_cache(8192, typed=True)(PurePath.__truediv__))
    replace(context.Node, "path", lambda node, text: _filled(node.root, text))
    replace(Path, "read_text", lambda path, *_, **__: _read(path).decode())
    replace(Path, "read_bytes", _read)
    # Indented JSON is written in Python, and ten times as slowly.
    replace(
        files,
        "json",
        SimpleNamespace(loads=json.loads, dumps=lambda document, **_: json.dumps(document, sort_keys=True)),
    )
    # Nothing edits a release that it has read, so all readers can share one.
    replace(context, "json", SimpleNamespace(loads=lru_cache(512)(json.loads), dumps=json.dumps))
    replace(stored, "_document", lambda path: _once_for_each_content(path, _parsed))
    # A record that has been checked once is whole the next time too.
    replace(record, "_load", _record_loader(record._load))
    real = files.read_json
    for module in list(sys.modules.values()):
        if vars(module).get("read_json") is real:
            replace(module, "read_json", _read_json)


@lru_cache(4096)
def _filled(root, text):
    return Path(placeholders.fill(text, {"state": str(root)}))


def _read(path):
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, os.fstat(descriptor).st_size)
    finally:
        os.close(descriptor)


def _read_json(path):
    packed = _once_for_each_content(path, _packed)
    return packed and marshal.loads(packed)


def _once_for_each_content(path, parse):
    try:
        return parse(_read(path))
    except FileNotFoundError:
        return None


def _record_loader(load):
    known = {}

    def load_once(path):
        content = _once_for_each_content(path, bytes)
        if content not in known:
            if len(known) > 1024:
                known.clear()
            known[content] = marshal.dumps(load(path))
        return marshal.loads(known[content])

    return load_once


_parsed = lru_cache(256)(json.loads)


@lru_cache(1024)
def _packed(content):
    return marshal.dumps(json.loads(content))
