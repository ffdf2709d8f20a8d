"""A checkpoint's number format, from its config.json."""

from typing import NamedTuple

from orchestrator.catalog.config import Config, count, section, text_section

# Bytes of one quantized weight, with its share of the scales.
WEIGHT_BYTES = {
    "fp8": 1.0,
    "int8": 1.0,
    "ascend-w8a8": 1.0,
    "mxfp8": 1 + 1 / 32,
    "nvfp4": 1 / 2 + 1 / 16,
    "mxfp4": 1 / 2 + 1 / 32,
    "quark-mxfp4": 1 / 2 + 1 / 32,
    "int4": 1 / 2 + 2.5 / 128,
}


class Quantization(NamedTuple):
    # A key of WEIGHT_BYTES, bf16 for none, or else the config's own word.
    format: str
    # The width of a block of weights that shares one scale, where tensor parallelism must not cut one.
    block: int | None = None
    # Whether the checkpoint asks for an FP8 cache, which the engines then take for `auto`.
    fp8_cache: bool = False
    # The config's quant_method, which chooses the engine's loader.
    method: str | None = None


def quantization(config: Config) -> Quantization:
    stated = section(text_section(config), "quantization_config") or section(config, "quantization_config")
    if not stated:
        return Quantization("bf16")
    groups = [*section(stated, "config_groups").values(), section(stated, "global_quant_config")]
    weights = next((section(g, "weights") or section(g, "weight") for g in groups if isinstance(g, dict)), {})
    name = _format(stated, weights)
    blocks = stated.get("weight_block_size") or weights.get("block_structure")
    sides = [side for side in blocks if type(side) is int] if isinstance(blocks, list) else []
    scheme = section(stated, "kv_cache_scheme")
    fp8_cache = str(stated.get("kv_cache_quant_algo")).upper() == "FP8" or scheme.get("num_bits") == 8
    return Quantization(
        name,
        max(sides) if name == "fp8" and sides and max(sides) > 1 else None,
        fp8_cache and str(stated.get("quant_method")).startswith("modelopt"),
        stated.get("quant_method"),
    )


def _format(stated: Config, weights: Config) -> str:
    method = str(stated.get("quant_method") or "modelopt").lower()
    if method.startswith("modelopt"):
        layers = section(stated, "quantized_layers").values()
        algorithms = {str(layer.get("quant_algo")) for layer in layers if isinstance(layer, dict)}
        words = " ".join([method, str(stated.get("quant_algo")), *algorithms]).lower()
        # Of mixed formats, the one that fewest devices run decides.
        for word, name in (("fp4", "nvfp4"), ("mxfp8", "mxfp8"), ("fp8", "fp8"), ("int4", "int4")):
            if word in words:
                return name
    if method == "quark":
        dtype = str(weights.get("dtype"))
        if "fp4" in dtype:
            return "quark-mxfp4"
        return "fp8" if "fp8" in dtype else method
    if method == "compressed-tensors":
        kind, bits = weights.get("type"), count(weights, "num_bits")
        if (kind, bits) == ("float", 4):
            return "mxfp4" if count(weights, "group_size") == 32 else "nvfp4"
        if (kind, bits) == ("float", 8):
            return "fp8"
        return f"int{bits}" if kind == "int" else method
    if method in ("awq", "gptq"):
        return f"int{count(stated, 'bits', 'w_bit') or 4}"
    return {"ascend": "ascend-w8a8", "modelslim": "ascend-w8a8", "fbgemm_fp8": "fp8"}.get(method, method)
