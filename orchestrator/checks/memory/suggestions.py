"""The smallest changes that make a profile fit. Each is tried against every rule before it is offered."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from pydantic import ValidationError

from orchestrator.checks.memory.engines import engine_memory
from orchestrator.checks.memory.estimate import Fit, estimate, longest_context
from orchestrator.checks.memory.verdict import SHORTFALLS
from orchestrator.checks.pairs import pair_findings
from orchestrator.checks.subject import Subject, subject
from orchestrator.findings import Finding
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.merge import assignment, merge
from orchestrator.profile.schema import Profile

# Below this a context is no use to anyone who asked for more.
SHORTEST_CONTEXT = 1024
MOST_DEVICES = 64
USUAL_FRAMES = 64
# These ask for `lock` or for a look at the log, and do not make a change a bad one.
_HARMLESS = ("unpinned-revision", "kv-cache-tight")
# A prefill and a decode pool have to agree in these, so a change to one is made to both.
_OF_BOTH_ROLES = (
    "model.",
    "serving.max_context=",
    "serving.kv_cache_dtype=",
    "engine.args.attention-config.",
)

Inspect = Callable[[LoadedProfile], list[Finding]]


class Suggestion(NamedTuple):
    # In words, such as "an FP8 cache".
    change: str
    # Arguments for --set.
    sets: list[str]
    # How many nodes a replica then takes, if that is more than now.
    nodes: int | None = None


def suggestions(trials: "Trials") -> list[Suggestion]:
    """Changes that make it fit, cheapest first: settings, a shorter context, less precision, more devices."""
    now = trials.now
    found = [trials.first([change]) for change in _other_settings(now, estimate(now))]
    found.append(trials.first(_shorter(Suggestion("", []), now)))
    if fp8 := fp8_cache(now):
        found.append(trials.first([fp8]) or trials.first(_shorter(fp8, subject(trials.changed(fp8)))))
    found += [trials.first(other_checkpoints(now)), trials.first(_more_devices(now))]
    if not any(found):
        found = [trials.first(both(a, b) for b in _more_devices(now) for a in other_checkpoints(now))]
    return [suggestion for suggestion in found if suggestion]


class Trials:
    """Tries changes to a profile against the rules."""

    def __init__(
        self,
        now: Subject,
        inspect: Inspect,
        to_mend: Collection[str] = SHORTFALLS,
        paired: Sequence[LoadedProfile] = (),
    ) -> None:
        self.now, self.inspect = now, inspect
        self.partners = [Trials(subject(pool), inspect, to_mend) for pool in paired]
        between = [finding for partner in self.partners for finding in pair_findings(now, partner.now)]
        # What is wrong already, and has nothing to do with memory, is reported by itself.
        known = (finding for finding in [*inspect(now.loaded), *between] if finding.code not in to_mend)
        self.tolerated = {(finding.code, finding.severity) for finding in known}

    def changed(self, suggestion: Suggestion) -> LoadedProfile:
        loaded, tree = self.now.loaded, self.now.loaded.tree
        for text in suggestion.sets:
            tree = merge(tree, assignment(text))
        profile = Profile.model_validate(tree.plain())
        nodes = [] if suggestion.nodes else loaded.profile.nodes
        keeps_lock = profile.model == loaded.profile.model
        profile = profile.model_copy(update={"nodes": nodes})
        return replace(loaded, profile=profile, tree=tree, lock=loaded.lock if keeps_lock else None)

    def first(self, candidates: Iterable[Suggestion]) -> Suggestion | None:
        return next(filter(self.works, candidates), None)

    def works(self, suggestion: Suggestion) -> bool:
        try:
            loaded = self.changed(suggestion)
        except ValidationError:
            return False
        fit = estimate(subject(loaded))
        # Where the cache is not modelled, the weights are all that can be made to fit.
        if not (fit.fits or (fit.fits is None and (fit.cache or 0) > fit.band)):
            return False
        if self.are_new(self.inspect(loaded)):
            return False
        return all(self._matching(partner, suggestion) is not None for partner in self.partners)

    def for_set(self, suggestion: Suggestion) -> list[str]:
        """The arguments for --set that make a change which works, with the other role's part in it."""
        pools = [(self.now.loaded, suggestion.sets)]
        pools += [(each.now.loaded, self._matching(each, suggestion) or []) for each in self.partners]
        written, _ = self.now.loaded.top.nearest(("pools",))
        is_every_pool = len(pools) > 1 and len(written.data or ()) == len(pools)
        for_all = [
            text
            for text in (suggestion.sets if is_every_pool else [])
            if all(text in sets and pool.inherits(text.partition("=")[0]) for pool, sets in pools)
        ]
        return for_all + [pool.for_set(text) for pool, sets in pools for text in sets if text not in for_all]

    def _matching(self, partner: "Trials", suggestion: Suggestion) -> list[str] | None:
        """The least that a pool of the other role has to change with this one. None if nothing works."""
        changed = subject(self.changed(suggestion))
        shared = Suggestion("", [text for text in suggestion.sets if text.startswith(_OF_BOTH_ROLES)])
        whole = suggestion._replace(
            sets=[text for text in suggestion.sets if not text.startswith("replicas=")]
        )
        # Any decoder can read from a prefiller that has a device for each KV head.
        by_heads = Suggestion("", [f"parallel.tensor={changed.shape.kv_heads}"] if changed.shape else [])
        for change in (shared, both(shared, by_heads), whole):
            is_possible = not change.sets or partner.works(change)
            if is_possible and not self.are_new(pair_findings(changed, subject(partner.changed(change)))):
                return change.sets
        return None

    def are_new(self, findings: Iterable[Finding]) -> bool:
        """Whether any of these is a fault that the profile did not have."""
        return any(
            finding.severity != "note"
            and finding.code not in _HARMLESS
            and (finding.code, finding.severity) not in self.tolerated
            for finding in findings
        )


def both(first: Suggestion, second: Suggestion) -> Suggestion:
    change = " and ".join(filter(None, [first.change, second.change]))
    return Suggestion(change, first.sets + second.sets, first.nodes or second.nodes)


def _shorter(base: Suggestion, changed: Subject) -> Iterator[Suggestion]:
    """The longest round context that fits with a margin, on top of a change that is already made."""
    tokens = longest_context(changed, with_margin=True) or 0
    step = max(SHORTEST_CONTEXT, 1 << max(0, tokens.bit_length() - 4))
    if tokens >= step:
        context = tokens // step * step
        yield both(base, Suggestion(f"a context of {context:,} tokens", [f"serving.max_context={context}"]))


def fp8_cache(now: Subject) -> Suggestion | None:
    if now.profile.serving.kv_cache_dtype == "fp8":
        return None
    sets = ["serving.kv_cache_dtype=fp8"]
    if now.shape and now.shape.has_own_index:
        sets += engine_memory(now).fp8_index_sets(now)
    return Suggestion("an FP8 cache", sets)


def _other_settings(now: Subject, fit: Fit) -> Iterator[Suggestion]:
    if fit.work is None or fit.is_exact:
        return
    serving, engine = now.profile.serving, engine_memory(now)
    if serving.chunked_prefill is False:
        yield Suggestion("chunked prefill", ["serving.chunked_prefill=true"])
    if engine.PROFILES_AT_START and fit.work.loads_encoder and serving.max_videos != 0:
        if (serving.max_video_frames or math.inf) > USUAL_FRAMES:
            change = f"at most {USUAL_FRAMES} frames of a video"
            yield Suggestion(change, [f"serving.max_video_frames={USUAL_FRAMES}"])
        yield Suggestion("no videos", ["serving.max_videos=0"])
    if engine.PROFILES_AT_START and fit.work.sequences > 128:
        yield Suggestion("at most 128 requests at once", ["serving.max_sequences=128"])
    highest = engine.HIGHEST_FRACTION
    if fit.work.fraction < highest:
        yield Suggestion(f"a memory fraction of {highest}", [f"serving.memory_fraction={highest}"])


def _more_devices(now: Subject) -> Iterator[Suggestion]:
    """Larger layouts, the smallest first: tensor parallelism inside a node, and a pipeline across nodes."""
    parallel, per_node = now.profile.parallel, now.accelerator.devices_per_node
    if not now.platform.has_devices:
        return
    # The same devices, with each group's copy of the attention weights and cache split among them.
    layouts = [{"tensor": parallel.tensor * parallel.data, "data": 1}] if parallel.data > 1 else []
    for factor in (2, 3, 4, 8, 16, 32, 64):
        devices = parallel.devices * factor
        wider = [{"tensor": parallel.tensor * factor}, {"pipeline": parallel.pipeline * factor}]
        if parallel.devices < per_node < devices and devices % per_node == 0:
            wider[1] = {"tensor": per_node, "pipeline": devices // per_node, "data": 1}
        if devices <= MOST_DEVICES and (factor != 3 or devices % per_node == 0):
            layouts += wider if devices <= per_node else wider[::-1]
    can_spread = bool(now.shape and now.shape.experts) and not parallel.expert
    for layout in layouts:
        devices = parallel.model_copy(update=layout).devices
        sets = [f"parallel.{key}={size}" for key, size in layout.items() if size != getattr(parallel, key)]
        nodes = math.ceil(devices / per_node)
        more_nodes = nodes if nodes > math.ceil(parallel.devices / per_node) else None
        change = f"{devices} devices" if devices > parallel.devices else "no data parallelism"
        change += f" on {nodes} nodes" if more_nodes else ""
        yield Suggestion(change, sets, more_nodes)
        if "pipeline" in layout and (for_pipeline := engine_memory(now).PIPELINE_SETS):
            yield Suggestion(change, sets + for_pipeline, more_nodes)
        if can_spread and "tensor" in layout:
            yield Suggestion(change, [*sets, "parallel.expert=true"], more_nodes)


def other_checkpoints(now: Subject, below_bytes: float = math.inf) -> Iterator[Suggestion]:
    """The same model's other checkpoints, the most precise first."""
    model, stated = now.model, now.profile.model
    if not (model and model.entry and model.checkpoint) or stated.path or stated.source or stated.config:
        return
    for other in sorted(model.entry.checkpoints, key=lambda known: -known.weights_bytes):
        is_usable = other.format not in now.accelerator.absent and other.weights_bytes < below_bytes
        if other != model.checkpoint and is_usable:
            sets = [f"model.repo={other.repo}", f"model.revision={other.revision or 'null'}"]
            sets += [f"model.hub={other.hub}"] if other.hub != stated.hub else []
            sets += ["model.weights_bytes=null"] if stated.weights_bytes else []
            sets += ["engine.args.quantization=ascend"] if other.format == "ascend-w8a8" else []
            yield Suggestion(f"the checkpoint {other.repo}", sets)
