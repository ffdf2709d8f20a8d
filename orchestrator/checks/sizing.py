"""The fewest nodes that hold so many requests at once, by a search over layouts."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from math import ceil
from typing import NamedTuple

from orchestrator import checks
from orchestrator.checks.hardware import hardware_findings
from orchestrator.checks.memory import suggestions
from orchestrator.checks.memory.engines import engine_memory
from orchestrator.checks.memory.estimate import Fit, estimate
from orchestrator.checks.memory.state_blocks import safe_sequences
from orchestrator.checks.memory.suggestions import MOST_DEVICES, Suggestion, Trials
from orchestrator.checks.memory.verdict import SHORTFALLS
from orchestrator.checks.subject import Subject, subject
from orchestrator.findings import Refusal
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.schema.hardware import Parallel

# The limits on requests that are tried beside the profile's own. A lower one leaves more room for the cache.
_SEQUENCES = (32, 64, 128, 256, 512, 1024)
_SIZES = (1, 2, 3, 4, 6, 8, 16, 32, 64)
# Findings that rule an option out, even if the profile already has them.
_ABOUT_LAYOUT = (
    *SHORTFALLS,
    "layout",
    "tp-divisibility",
    "tp-exceeds-devices",
    "quant-block-divisibility",
    "pair-layout",
)
_UNCHANGED = Suggestion("", [])


class SizeOption(NamedTuple):
    """A whole deployment."""

    nodes: int
    nodes_with_spare: int
    replicas: int
    parallel: Parallel
    # Requests of the full length at once.
    requests: int
    # What it gives up, in words. Empty if it keeps the profile's checkpoint and cache precision.
    gives_up: str
    # Arguments for --set.
    sets: list[str]
    spans_nodes: bool

    @property
    def devices(self) -> int:
        return self.replicas * self.parallel.devices


def size_options(
    loaded: LoadedProfile, users: int, context: int, paired: Sequence[LoadedProfile] = ()
) -> list[SizeOption]:
    """The best first, with the profile's precision. Then those that save nodes by giving some of it up.

    Beside each precision's best layout stands its best within one node, which needs no fast network.
    Each option goes on working with the `paired` pools of the other role, and changes them where it must.
    """
    trials = Trials(subject(loaded), checks.problems, _ABOUT_LAYOUT, paired)
    # The profile's nodes are not those that the answer will need.
    base = Suggestion("", [f"serving.max_context={context}", "replicas=1"], nodes=1)
    now = subject(trials.changed(base))
    _require_known(now)
    options: list[SizeOption] = []
    for precision in _precisions(now):
        about = subject(trials.changed(suggestions.both(base, precision)))
        if precision.sets and trials.are_new(hardware_findings(about)):
            # No layout mends a format that the accelerator does not run well.
            continue
        for option in _best(about, trials, suggestions.both(base, precision), users):
            if not any(_is_as_good(earlier, option) for earlier in options):
                options.append(option)
    # The profile's own layout, for comparison.
    own = _option(now, estimate(now), base, users)
    if own and trials.works(base) and all(option.sets != own.sets for option in options):
        options.append(own)
    options.sort(key=lambda option: (bool(option.gives_up), option.nodes))
    return [option._replace(sets=_set_arguments(trials, option)) for option in options]


def _require_known(now: Subject) -> None:
    loaded, limit = now.loaded, now.shape and now.shape.max_context
    context = now.profile.serving.max_context or 0
    if limit and context > limit:
        message = f"the model takes at most {limit:,} tokens, not {context:,}"
        raise Refusal(loaded.finding("max-len-beyond-config", "model", message, "Ask for a shorter context."))
    if unknown := estimate(_with_layout(now, Parallel(), None)).unknown:
        fix = "`m3deploy fit` says what would tell."
        raise Refusal(loaded.finding("fit-unknown", "model", f"it cannot be sized: {unknown}", fix))


def _precisions(now: Subject) -> Iterator[Suggestion]:
    """Each choice of checkpoint and cache format, the most precise first."""
    fp8 = suggestions.fp8_cache(now) if now.platform.has_fp8_cache else None
    own = now.model.checkpoint.weights_bytes if now.model and now.model.checkpoint else 0
    for weights in (_UNCHANGED, *suggestions.other_checkpoints(now, below_bytes=own)):
        yield weights
        if fp8:
            yield suggestions.both(weights, fp8)


def _best(about: Subject, trials: Trials, change: Suggestion, users: int) -> Iterator[SizeOption]:
    """Of the layouts that pass every rule, the best, and the best within one node."""
    own = about.profile.parallel

    def cost(option: SizeOption) -> tuple[int, ...]:
        is_changed = option.sets != change.sets
        return option.nodes, option.nodes_with_spare, is_changed, option.devices, -option.requests

    found = (option for layout in {own, *_layouts(about)} for option in _tuned(about, layout, change, users))
    ranked = sorted(found, key=lambda option: (cost(option), option.sets))

    def first_that_works(options: Iterable[SizeOption]) -> SizeOption | None:
        return next((each for each in options if trials.works(Suggestion("", each.sets, nodes=1))), None)

    if (best := first_that_works(ranked)) is None:
        return
    yield best
    if best.spans_nodes and (within := first_that_works(each for each in ranked if not each.spans_nodes)):
        yield within


def _is_as_good(earlier: SizeOption, later: SizeOption) -> bool:
    return earlier.nodes <= later.nodes and (later.spans_nodes or not earlier.spans_nodes)


def _layouts(about: Subject) -> Iterator[Parallel]:
    """Layouts that fill nodes evenly, with tensor parallelism inside a node and a pipeline only across."""
    per_node, has_experts = about.accelerator.devices_per_node, bool(about.shape and about.shape.experts)
    if not about.platform.has_devices:
        return
    # Without experts to share, data-parallel groups are no better than replicas.
    for tensor, pipeline, data in product(_SIZES, _SIZES, _SIZES if has_experts else (1,)):
        devices = tensor * pipeline * data
        is_even = per_node % tensor == 0 and (devices % per_node == 0 or per_node % devices == 0)
        has_whole_stages = pipeline == 1 or (tensor == per_node and data == 1)
        if is_even and has_whole_stages and devices <= MOST_DEVICES:
            yield Parallel(tensor=tensor, pipeline=pipeline, data=data, expert=data > 1)


def _tuned(about: Subject, layout: Parallel, change: Suggestion, users: int) -> Iterator[SizeOption]:
    """A layout with the profile's limit on requests, or with one that suits it where that saves nodes."""
    own = about.profile.parallel
    sets = [f"parallel.{key}={str(value).lower()}" for key, value in layout if value != getattr(own, key)]
    change = suggestions.both(change, Suggestion("", sets))
    plain = _with_layout(about, layout, about.profile.serving.max_sequences)
    fit = estimate(plain)
    best = None if safe_sequences(plain, fit) else _option(plain, fit, change, users)
    if fit.full_requests is not None and engine_memory(about).PROFILES_AT_START:
        fit = estimate(_with_layout(about, layout, _SEQUENCES[0]))
    wanted = min(fit.held_requests, ceil(users / layout.data))
    limit = next((limit for limit in _SEQUENCES if limit >= int(wanted)), _SEQUENCES[-1])
    if wanted >= 1:
        limited = _with_layout(about, layout, limit)
        change = suggestions.both(change, Suggestion("", [f"serving.max_sequences={limit}"]))
        other = _option(limited, estimate(limited), change, users)
        best = other if other and (best is None or other.nodes < best.nodes) else best
    if best is None:
        return
    yield best
    # Variants with one more setting, in case a rule refuses the plain one.
    if layout.pipeline > 1 and (for_pipeline := engine_memory(about).PIPELINE_SETS):
        yield best._replace(sets=best.sets + for_pipeline)
    if about.shape and about.shape.experts and layout.tensor > 1 and not layout.expert:
        sets = [text for text in best.sets if not text.startswith("parallel.expert=")]
        spread = layout.model_copy(update={"expert": True})
        yield best._replace(parallel=spread, sets=sets if own.expert else [*sets, "parallel.expert=true"])


def _with_layout(about: Subject, layout: Parallel, sequences: int | None) -> Subject:
    """The same subject with another layout and limit on requests, without loading the profile again."""
    serving = about.profile.serving.model_copy(update={"max_sequences": sequences})
    profile = about.profile.model_copy(update={"parallel": layout, "serving": serving})
    return about._replace(loaded=replace(about.loaded, profile=profile))


def _option(about: Subject, fit: Fit, change: Suggestion, users: int) -> SizeOption | None:
    """Count the replicas and nodes for `users`. None unless a request fits beyond the estimate's error."""
    parallel, per_node = about.profile.parallel, about.accelerator.devices_per_node
    if not fit.full_requests or (fit.cache or 0) - fit.needed < fit.band:
        return None
    each = fit.full_requests * parallel.data
    replicas = ceil(users / each)

    def nodes(count: int) -> int:
        if parallel.devices > per_node:
            return count * ceil(parallel.devices / per_node)
        return ceil(count / (per_node // parallel.devices))

    return SizeOption(
        nodes=nodes(replicas),
        nodes_with_spare=nodes(replicas + 1),
        replicas=replicas,
        parallel=parallel,
        requests=replicas * each,
        gives_up=change.change,
        sets=change.sets,
        spans_nodes=parallel.devices > per_node,
    )


def _set_arguments(trials: Trials, option: SizeOption) -> list[str]:
    """An option's arguments for --set. A profile that lists nodes is to fill however many it then has."""
    loaded = trials.now.loaded
    replicas = "auto" if loaded.profile.nodes else option.replicas
    change = Suggestion("", [text for text in option.sets if text != "replicas=1"], nodes=1)
    return [*trials.for_set(change), loaded.for_set(f"replicas={replicas}")]
