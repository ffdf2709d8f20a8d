"""What vLLM's start-up run of the vision encoder takes. It encodes a batch of the largest image or video."""

from math import ceil
from typing import NamedTuple

from orchestrator.catalog.config import count, section
from orchestrator.catalog.families import Vision
from orchestrator.catalog.shape import Shape
from orchestrator.checks.memory.workload import Workload
from orchestrator.checks.subject import Subject

# vLLM's limit for a kind of media that has none.
_UNLIMITED = 999


class EncoderRun(NamedTuple):
    """Bytes of one device."""

    peak: float = 0
    # The pixels and their embeddings, which stay while the language model runs.
    kept: float = 0


class Largest(NamedTuple):
    """The largest image or video, in pixels as it is encoded."""

    width: int
    height: int
    # The tokens that vLLM plans with for an image, or for the frames that share their tokens.
    budget: int
    frames: int = 1


class _Batch(NamedTuple):
    items: int
    tokens_each: int


def encoder_run(subject: Subject, shape: Shape, work: Workload) -> EncoderRun | None:
    """Estimate the vision encoder's memory. None where the catalog does not describe the model's encoder."""
    if not work.loads_encoder or subject.arg("skip-mm-profiling") is True:
        return EncoderRun()
    vision = subject.model.family.vision if subject.model else None
    if vision is None:
        return None
    batch = _largest_batch(subject, work, vision, work.context or shape.max_context or 0)
    tensor, hidden = subject.profile.parallel.tensor, shape.hidden * work.compute_bytes
    pixels = 3 * vision.token_pixels**2 * vision.frames_per_token * work.compute_bytes
    tokens = batch.items * batch.tokens_each
    kept = tokens * (pixels + hidden)
    if subject.arg("mm-encoder-tp-mode") != "data":
        return EncoderRun(tokens * (pixels + _activations(shape, work, vision, tensor)), kept)
    # Each rank copies out whole items and encodes them alone. Then all ranks' embeddings are gathered.
    own = ceil(batch.items / tensor) * batch.tokens_each
    gathered = own * tensor * hidden
    busiest = max(own * _activations(shape, work, vision, 1), own * hidden + gathered)
    return EncoderRun(tokens * pixels + own * pixels + busiest, tokens * pixels + gathered)


def _activations(shape: Shape, work: Workload, vision: Vision, tensor: int) -> float:
    """One token's bytes at the widest step: attention, or the projector, which runs before patches merge."""
    # Attention has three copies of its input. Its queries, keys and values take 5 widths, and rotating
    # the queries and keys in FP32 takes 10 more.
    attention = vision.width * (3 + 15 / tensor)
    # Summing the ranks' results makes a second copy of the output. On one rank, the activation does.
    projector = vision.width + shape.hidden / tensor + shape.hidden * min(2, tensor)
    return max(attention, projector) * vision.patches_per_token * work.compute_bytes


def _largest_batch(subject: Subject, work: Workload, vision: Vision, context: int) -> _Batch:
    """Choose the batch as vLLM's MultiModalBudget does. A profile's limits can only shrink its items."""
    limits = work.media_limits
    releases = [sizes for since, sizes in vision.largest.items() if not subject.is_before(since)]
    sizes = releases[-1] if releases else next(iter(vision.largest.values()))
    choices = []
    for kind, fields in sizes.items():
        if _allowed(limits.get(kind)):
            largest = Largest(**fields)
            steps = max(1, min(context // largest.budget, ceil(largest.frames / vision.frames_per_token)))
            choices.append((steps * largest.budget, kind, steps, largest))
    if not choices:
        return _Batch(0, 0)
    budget, kind, steps, largest = max(choices)
    in_one_request = max(1, min(_allowed(limits.get(kind)), context // budget))
    items = max(1, min(work.batched_tokens // budget, work.sequences * in_one_request))
    options = section(limits, kind)
    if frames := count(options, "num_frames"):
        steps = min(steps, ceil(frames / vision.frames_per_token))
    columns, rows = (
        max(1, round(min(most, count(options, side) or most) / vision.token_pixels))
        for side, most in (("width", largest.width), ("height", largest.height))
    )
    return _Batch(items, steps * columns * rows)


def _allowed(limit: object) -> int:
    """The count in a media limit, which is a number or a map that may hold one."""
    stated = limit.get("count") if isinstance(limit, dict) else limit
    return stated if isinstance(stated, int) else _UNLIMITED
