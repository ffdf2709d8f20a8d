"""How a change is rolled out and proven."""

from orchestrator.profile.schema.base import Count, Seconds, Section, Text
from orchestrator.spec.requirements import MEMORY_WAIT_SECONDS


class Health(Section):
    start_timeout_seconds: Count = 3600
    """How long a server may take to load. One that dies is noticed at once."""
    answer_timeout_seconds: Count = 300
    """How long the known-answer request may take."""
    prompt: Text = "What is the capital of France? Answer in one short sentence."
    """The question that proves a server. The default is that of chat; each task has its own."""
    expect: Text = "Paris"
    """Text that the answer must contain as whole words, ignoring case. Thinking does not count."""
    documents: list[Text] = []
    """For embed and rerank: texts to score. Those that contain `expect` must score highest."""
    max_tokens: Count = 2048
    """Room for that answer, with any thinking before it."""


class Rollout(Section):
    max_unavailable: Count = 1
    """How many serving replicas change at once, after the first."""
    drain_seconds: Seconds = 600
    """How long running requests may take to finish before a server is stopped."""
    stop_seconds: Count = 30
    """How long a server has between SIGTERM and SIGKILL."""
    memory_wait_seconds: Seconds = MEMORY_WAIT_SECONDS
    """How long the devices' memory may take to come back before a server starts."""
    keep_releases: Count = 5
    """How many releases the nodes keep for `rollback`."""
