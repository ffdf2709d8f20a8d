"""Prefill and decode pools that cannot work together. The rules for one such pool are in known-bad.yaml."""

from collections.abc import Iterator
from typing import NamedTuple

from orchestrator import engines
from orchestrator.checks.subject import Subject
from orchestrator.engines.arguments import as_word
from orchestrator.engines.common import has_role
from orchestrator.engines.task import proven_task, task
from orchestrator.findings import Finding, Refusal, Severity
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.resolve.pool import Pool, on_nodes
from orchestrator.resolve.secrets import secret_files
from orchestrator.spec.transfer import OTHER_ROLE, mismatches

# Where a profile sets what a Transfer's `must_match` names, other than a flag or a variable.
_KEYS = {
    "engine.name": ("engine.name",),
    "engine.version": ("engine.version",),
    "the model's folder": ("model.path", "model.revision", "model.repo"),
    "the draft's folder": ("serving.speculative",),
    "the connector": ("engine.args.disaggregation-transfer-backend",),
    "the draft's method": ("serving.speculative", "engine.args.speculative-config"),
    "--kv-cache-dtype": ("engine.args.kv-cache-dtype", "serving.kv_cache_dtype"),
    "--attention-backend": ("engine.args.attention-backend", "engine.args.attention-config.backend"),
}
# Left out, these are the engine's to choose, and it may choose what the other pool states.
_ENGINE_CHOOSES = ("--dtype", "--quantization", "--attention-backend", "--block-size", "--page-size")


def partners(loaded: LoadedProfile, pool: LoadedProfile) -> list[LoadedProfile]:
    """The pools of the other role that serve the same name."""
    role, name = OTHER_ROLE.get(pool.profile.role), engines.model_name(pool)
    return [each for each in loaded.pools if each.profile.role == role and engines.model_name(each) == name]


def lone_roles(loaded: LoadedProfile) -> Iterator[Finding]:
    for pool in filter(has_role, loaded.pools):
        if not partners(loaded, pool):
            role, name = pool.profile.role, engines.model_name(pool)
            other = OTHER_ROLE[role]
            message = f"the pool {pool.pool} has the role {role}, and no {other} pool serves {name}"
            fix = (
                f"Give a pool with `role: {other}` the same model and serving.model_name, or remove the role."
            )
            yield pool.finding("pair-incomplete", "role", message, fix)


def unsupported_roles(subject: Subject) -> Iterator[Finding]:
    """What no prefill or decode pool can have."""
    pool, profile = subject.loaded, subject.profile
    if not has_role(pool):
        return
    if not subject.platform.has_connector:
        message = f"roles on {subject.accelerator.title} need a connector that m3deploy does not set up yet"
        yield pool.finding("role-unsupported", "role", message, "Remove the roles, or use NVIDIA's devices.")
    if not proven_task(pool).generates:
        message = f"the task is {task(pool)}, which generates nothing, so there is nothing to decode"
        yield pool.finding("role-unsupported", "role", message, "Remove the roles.")
    if profile.share is not None:
        message = "a prefill or decode pool cannot have a share, since one router divides a pair's requests"
        yield pool.finding("role-unsupported", "share", message, "Give the share to a pool with no role.")
    if profile.serving.adapters:
        message, fix = "a pair's router does not route adapters", "Serve them from a pool with no role."
        yield pool.finding("role-unsupported", "serving.adapters", message, fix)


def pair_findings(one: Subject, other: Subject) -> Iterator[Finding]:
    """What keeps the cache from moving between two pools. It is the same whichever of them comes first."""
    pair = _Pair(one, other) if one.profile.role == "prefill" else _Pair(other, one)
    yield from _differences(pair)
    if one.engine != other.engine:
        return
    yield from _doubts(pair)
    sizes = pair.prefill.profile.parallel.tensor, pair.decode.profile.parallel.tensor
    if max(sizes) % min(sizes):
        message, fix = pair.contrast("parallel.tensor", *sizes), "Make one a multiple of the other."
        yield pair.finding("pair-layout", ("parallel.tensor",), message, fix)
    else:
        yield from _vllm_layout(pair) if one.engine == "vllm" else _sglang_layout(pair)


class _Pair(NamedTuple):
    prefill: Subject
    decode: Subject

    def contrast(self, what: str, in_prefill: object, in_decode: object) -> str:
        first, second = ("not set" if value is None else as_word(value) for value in (in_prefill, in_decode))
        prefill, decode = self.prefill.loaded.pool, self.decode.loaded.pool
        return f"{what} is {first} in the pool {prefill}, but {second} in the pool {decode}"

    def finding(
        self, code: str, keys: tuple[str, ...], message: str, fix: str, severity: Severity = "error"
    ) -> Finding:
        """A finding at the first of these keys that the operator has set for just one of the pools."""
        pools = self.decode.loaded, self.prefill.loaded
        places = [
            (own.loaded, key)
            for key in keys
            for own in (self.decode, self.prefill)
            if own.is_own(key) and pools[0].position(key) != pools[1].position(key)
        ]
        pool, key = places[0] if places else (pools[0], keys[0])
        return pool.finding(code, key, message, fix, severity)


def _differences(pair: _Pair) -> Iterator[Finding]:
    try:
        prefill, decode = (
            Pool(pool, on_nodes(pool), secret_files(pool)[pool.pool]).spec["transfer"]
            for pool in (pair.prefill.loaded, pair.decode.loaded)
        )
    except Refusal:
        # It is reported when the profile is resolved.
        return
    if not (prefill["connector"] and decode["connector"]):
        message = "without --kv-transfer-config no cache moves, and the decoders compute every prompt again"
        fix = "Remove this line, or the roles."
        yield pair.finding("connector-replaced", ("engine.args.kv-transfer-config",), message, fix)
        return
    names = mismatches(prefill, decode)
    for name in ["engine.name"] if "engine.name" in names else names:
        values = prefill["must_match"].get(name), decode["must_match"].get(name)
        section = "engine.args" if name.startswith("--") else "engine.env"
        keys = _KEYS.get(name, (f"{section}.{name.removeprefix('--')}",))
        what, fix = pair.contrast(name, *values), "Make them equal, best by setting it once at the top level."
        if _may_work(pair, name, *values):
            message = f"{what}, which may keep the cache from moving"
            yield pair.finding("pair-doubtful", keys, message, fix, "warning")
        else:
            yield pair.finding("pair-mismatch", keys, f"{what}, so a decoder cannot use the cache", fix)


def _may_work(pair: _Pair, name: str, in_prefill: object, in_decode: object) -> bool:
    """Whether the cache can move although the pools differ in this."""
    prefill, decode = pair.prefill, pair.decode
    if None in (in_prefill, in_decode):
        checkpoint_chooses = bool(prefill.model and prefill.model.quantization.fp8_cache)
        if name in _ENGINE_CHOOSES or (name == "--kv-cache-dtype" and checkpoint_chooses):
            return True
    if name == "--block-size":
        is_multiple = (decode.number("block-size") or 0) % (prefill.number("block-size") or 1) == 0
        return is_multiple and prefill.profile.parallel.tensor <= decode.profile.parallel.tensor
    # Unlike vLLM, SGLang does not compare folders, and two of the operator's may hold the same weights.
    if name == "the model's folder" and prefill.engine == "sglang":
        return bool(prefill.profile.model.path or decode.profile.model.path)
    return name == "the draft's folder" and prefill.engine == "sglang"


def _doubts(pair: _Pair) -> Iterator[Finding]:
    """Differences from which the engines may derive unlike caches."""
    prefill, decode = pair.prefill, pair.decode
    if prefill.accelerator.family != decode.accelerator.family:
        what = pair.contrast("the accelerator", prefill.accelerator.id, decode.accelerator.id)
        message = f"{what}, and the engine may choose another attention backend or block size for each"
        fix = "Use one family of accelerators, or state both settings and waive pair-doubtful."
        yield pair.finding("pair-doubtful", ("hardware.accelerator",), message, fix, "warning")
    images = prefill.profile.engine.image, decode.profile.engine.image
    if images[0] != images[1] and prefill.profile.engine.version == decode.profile.engine.version:
        message = f"{pair.contrast('engine.image', *images)}, and two builds may not understand each other"
        yield pair.finding("pair-doubtful", ("engine.image",), message, "Use one image.", "warning")
    longest_prompt, longest_request = prefill.profile.serving.max_context, decode.profile.serving.max_context
    if longest_prompt and longest_request and longest_prompt > longest_request:
        what = pair.contrast("serving.max_context", longest_prompt, longest_request)
        message = f"{what}, so a long prompt would be computed and then refused"
        yield pair.finding("pair-doubtful", ("serving.max_context",), message, "Make them equal.", "warning")


def _vllm_layout(pair: _Pair) -> Iterator[Finding]:
    """The rules of NixlConnector's handshake."""
    shape = pair.prefill.shape
    sending, receiving = pair.prefill.profile.parallel.tensor, pair.decode.profile.parallel.tensor
    what, keys = pair.contrast("parallel.tensor", sending, receiving), ("parallel.tensor",)
    if shape is None or shape.latent_dim or shape.has_states or sending == receiving:
        return
    if sending > max(receiving, shape.kv_heads):
        message = f"{what}; a prefiller may be the wider only up to the model's {shape.kv_heads} KV heads"
        fix = f"Give the decoders {sending} or more, or the prefillers {shape.kv_heads} or fewer."
        yield pair.finding("pair-layout", keys, message, fix)
    elif sending <= shape.kv_heads and pair.decode.profile.engine.env.get("VLLM_KV_CACHE_LAYOUT") == "NHD":
        message = f"{what}, and vLLM cannot split the heads of a cache in the layout NHD"
        yield pair.finding("pair-layout", keys, message, "Remove VLLM_KV_CACHE_LAYOUT.")


def _sglang_layout(pair: _Pair) -> Iterator[Finding]:
    shape, prefill, decode = pair.prefill.shape, pair.prefill.profile.parallel, pair.decode.profile.parallel
    what, keys = pair.contrast("parallel.tensor", prefill.tensor, decode.tensor), ("parallel.tensor",)
    if shape and shape.has_own_index and prefill.tensor != decode.tensor:
        message = f"{what}, and SGLang moves this model's sparse index only between equal sizes"
        yield pair.finding("pair-layout", keys, message, "Make them equal.")
    if decode.pipeline not in (1, prefill.pipeline):
        message = pair.contrast("parallel.pipeline", prefill.pipeline, decode.pipeline)
        fix = "Give the decoders one stage, or as many as the prefillers."
        yield pair.finding("pair-layout", ("parallel.pipeline",), message, fix)
