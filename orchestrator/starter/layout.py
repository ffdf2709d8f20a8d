"""A layout and a context that fit, from the search that `size` uses."""

import json

from orchestrator import checks
from orchestrator.checks.memory.estimate import estimate
from orchestrator.checks.memory.state_blocks import safe_sequences
from orchestrator.checks.sizing import SizeOption, size_options
from orchestrator.checks.subject import Subject, subject
from orchestrator.findings import Finding, Refusal
from orchestrator.profile.hosts import Target, expand
from orchestrator.spec.text import size_text
from orchestrator.starter.draft import Starter

# The layout is the smallest that holds a request of the first length, or failing that of a later one.
USEFUL_CONTEXTS = (32768, 8192, 2048)
# A longer one costs memory and time at each start, and is the operator's to ask for.
LONGEST_CONTEXT = 131072


def choose_layout(starter: Starter) -> None:
    about = subject(starter.load())
    limit = (about.shape and about.shape.max_context) or USEFUL_CONTEXTS[-1]
    asked = about.profile.serving.max_context
    contexts = [asked] if asked else list(dict.fromkeys(min(limit, length) for length in USEFUL_CONTEXTS))
    if unknown := estimate(about).unknown:
        _choose_by_weights(starter, contexts[0], unknown)
        return
    context = contexts[-1] if starter.is_given("parallel") else _search(starter, about, contexts)
    if about.shape and about.shape.is_encoder:
        starter.choose("The engine takes the context from the checkpoint: an encoder keeps no cache.")
        return
    longest = _longest_with_room(subject(starter.load()), limit, at_least=context)
    why = (
        f"A context that fits. The model allows {limit:,} tokens; `m3deploy fit` shows the longest that fits."
    )
    why = "The model's longest context fits." if longest == limit else why
    starter.choose(why, f"serving.max_context={longest}")
    about = subject(starter.load())
    if sequences := safe_sequences(about, estimate(about)):
        why = "Each sequence's state takes a block of the cache, which has too few for the default."
        starter.choose(why, f"serving.max_sequences={sequences}")


def _longest_with_room(about: Subject, limit: int, at_least: int) -> int:
    """The model's limit, or else the longest power of two, that fits beyond the estimate's error."""
    top = min(limit, LONGEST_CONTEXT)
    for length in (top, *(1 << bits for bits in reversed(range(top.bit_length())))):
        fit = estimate(about, length)
        if length > at_least and (fit.cache or 0) - fit.needed >= fit.band:
            return length
    return at_least


def node_count(about: Subject) -> int:
    return sum(len(expand(node.host)) for node in about.profile.nodes)


def _search(starter: Starter, about: Subject, contexts: list[int]) -> int:
    """Choose the layout, and return the context that it was sized for."""
    nodes = node_count(about)
    too_large: SizeOption | None = None
    for context in contexts:
        options = [option for option in size_options(about.loaded, 1, context) if not option.gives_up]
        if options and (not nodes or options[0].nodes <= nodes):
            best, sets = _preferring_tensor(starter, options[0], context)
            where = f"{best.parallel.devices} x {about.accelerator.title}"
            where += f" on {best.nodes} nodes" if best.spans_nodes else ""
            why = f"A replica takes {where}, to hold a request of {context:,} tokens."
            starter.choose(f"{why} `m3deploy size` sizes for many users.", *sets)
            if nodes > best.nodes > 1:
                _group_nodes(starter, about, best.nodes)
            return context
        too_large = options[0] if options else too_large
    weights = size_text((about.model and about.model.weights_bytes) or 0)
    message = f"{about.profile.model.repo} ({weights}) fits no layout of {about.accelerator.title}"
    fix = "Choose a larger accelerator, or a smaller or quantized checkpoint."
    if too_large:
        message += f" on {nodes} of these nodes"
        fix = f"Give {too_large.nodes} nodes, or choose a smaller or quantized checkpoint."
    raise Refusal(Finding("weights-do-not-fit", f"{message} with a request of {contexts[-1]:,} tokens", fix))


def _preferring_tensor(starter: Starter, best: SizeOption, context: int) -> tuple[SizeOption, list[str]]:
    """The option and its settings. On one node, it uses tensor parallelism in place of data parallelism."""
    plain = [f"parallel.tensor={best.parallel.devices}"] if best.parallel.data > 1 and best.nodes == 1 else []
    best = size_options(starter.load(*plain), 1, context)[0] if plain else best
    by_key = {text.partition("=")[0]: text for text in (*plain, *best.sets)}
    return best, [text for key, text in by_key.items() if key not in ("replicas", "serving.max_context")]


def _group_nodes(starter: Starter, about: Subject, each: int) -> None:
    """Put the nodes into groups of `each`, one for a replica, unless the operator has grouped them."""
    if any(node.group for node in about.profile.nodes):
        return
    entries = [
        node.model_dump(mode="json", exclude_defaults=True) | {"host": _written(target)}
        for node in about.profile.nodes
        for target in expand(node.host)
    ]
    if len(entries) % each:
        message = f"a replica takes {each} nodes, and {len(entries)} are given"
        raise Refusal(Finding("layout", message, f"Give a multiple of {each} nodes."))
    entries = [entry | {"group": f"g{index // each + 1}"} for index, entry in enumerate(entries)]
    starter.withdraw("nodes")
    why = "Nodes that are listed together form a replica. Check that a fast network joins each group."
    starter.choose(why, f"nodes={json.dumps(entries)}")


def _written(target: Target) -> str:
    host = f"[{target.hostname}]" if target.port and ":" in target.hostname else target.hostname
    return (f"{target.user}@" if target.user else "") + host + (f":{target.port}" if target.port else "")


def _choose_by_weights(starter: Starter, context: int, unknown: str) -> None:
    """Choose for a model whose cache cannot be estimated, for the reason `unknown`."""
    why = f"The context is a guess, since {unknown}. The engine's log gives the cache's size."
    starter.choose(why, f"serving.max_context={context}")
    loaded = starter.load()
    if checks.fit(loaded).fits is False and not starter.is_given("parallel"):
        wider = (
            change for change in checks.changes_that_fit(loaded) if change.sets[0].startswith("parallel.")
        )
        if change := next(wider, None):
            starter.choose(f"The weights alone need {change.change}.", *change.sets)
