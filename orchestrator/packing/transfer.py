"""Moving several files at once on the laptop, with a line of progress."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

from orchestrator.node.staging.hashing import in_parallel
from orchestrator.node.staging.progress import JobProgress
from orchestrator.node.staging.streams import BYTES_PER_STREAM
from orchestrator.spec.text import transfer_text

MAX_STREAMS = 4
SHOW_SECONDS = 0.5

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def with_progress(
    work: Callable[[Item], Outcome], items: Iterable[Item], progress: JobProgress, show: Callable[[str], None]
) -> list[Outcome]:
    """Do `work` for each item, and `show` how far it is. A failure or Ctrl-C stops every stream."""
    streams = min(MAX_STREAMS, 1 + progress.total_bytes // BYTES_PER_STREAM)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(in_parallel, work, items, streams)
        try:
            while wait([running], SHOW_SECONDS).not_done:
                show(
                    transfer_text(progress.doing, progress.done_bytes, progress.total_bytes, progress.rate())
                )
            return running.result()
        except BaseException:
            progress.stop.set()
            raise
