"""A short name for a JSON document, which changes when the document does."""

from __future__ import annotations

import json


def digest(document: object) -> str:
    import hashlib  # it loads OpenSSL, which a reading of a node can do without

    text = json.dumps(document, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:16]
