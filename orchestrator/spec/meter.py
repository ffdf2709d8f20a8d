"""Named keys, and the meter that holds them to their limits and counts what they use."""

from __future__ import annotations

from typing import TypedDict

from orchestrator.spec.server import ServerSpec

# The name of the gateway's sidecar, which is HAProxy.
METER = "meter"
# The oldest with both Lua filters and `fd-hard-limit`.
OLDEST_HAPROXY = "2.6"
# Where haproxy.sh looks for it too, since an ordinary account's PATH may lack them.
SYSTEM_PATH = "/usr/local/sbin:/usr/sbin"

# In the gateway's folder: the file in which Caddy looks a key up, and the meter's counts.
KEY_TABLE = "keys"
USAGE_FOLDER = "usage"
# The numbers on a line of those counts, as templates/meter/counts.lua writes them.
COUNTS = (
    "requests",
    "refused",
    "prompt_tokens",
    "completion_tokens",
    "abandoned",
    "abandoned_tokens",
    "unreported",
)

# The latest value of a named key that has left the profile, so that no rollback finds an earlier one.
REVOKED = ""

_SECRET_PREFIX = "key-"


class KeySpec(TypedDict):
    """What one named key may do. None stands for no limit."""

    requests_per_minute: int | None
    concurrent: int | None
    tokens_per_minute: int | None
    # Each as the gateway's header names it.
    models: list[str] | None


class UsageRow(TypedDict):
    key: str
    model: str
    # By the names in COUNTS.
    counts: dict[str, int]


def is_meter(server: ServerSpec) -> bool:
    return server["name"] == METER


def key_secret(name: str) -> str:
    """The secret that holds a named key."""
    return _SECRET_PREFIX + name


def key_name(secret: str) -> str | None:
    """The name of the key that a secret holds. None for any other secret."""
    return secret[len(_SECRET_PREFIX) :] if secret.startswith(_SECRET_PREFIX) else None
