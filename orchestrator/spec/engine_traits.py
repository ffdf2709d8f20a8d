"""What a node has to know of the engine that it runs. Each module of `engines` states its own."""

from __future__ import annotations

from typing import TypedDict

# In a benchmark's command, the file for its figures.
BENCH_RESULT = "@result@"


class EngineTraits(TypedDict):
    # Metrics that move with each step of the scheduler, a long prefill's too, and not as a request arrives.
    progress_metrics: list[str]
    # Finds the cache's size in a line of the log. Its group is the number of tokens.
    cache_size_pattern: str
    # The start of each message that gives a part of a rank's cache in GiB.
    cache_gib_pattern: str
    # Whether it calls its own HTTP server before it reports ready, so that a proxy keeps it from starting.
    calls_itself: bool
    # Its benchmark, set to send random tokens of exact lengths. The node adds the address and the load.
    bench_command: list[str]
