"""From a listing of files to a pin, with what the small files say of the checkpoint."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from orchestrator.catalog.config import Config, count, section
from orchestrator.pinning.listed import PinError, require_usable
from orchestrator.profile.lockfile import Traits, WeightsOrigin, WeightsPin
from orchestrator.spec.hashes import Hasher
from orchestrator.spec.listing import Files, needed
from orchestrator.spec.staging import config_name, has_weights

MAX_FILE_BYTES = 32 << 20
# A quantized model's config.json can list 20,000 layers, of which sizing needs none.
MAX_TABLE_ENTRIES = 512
MAX_MARKS = 128

_TEMPLATE_FILES = ("chat_template.jinja", "chat_template.json")
_CODE_FILES = ("config.json", "tokenizer_config.json", "preprocessor_config.json")
_DESCRIBING_FILES = (
    *_CODE_FILES,
    *_TEMPLATE_FILES,
    "1_Pooling/config.json",
    "adapter_config.json",
    "hf_quant_config.json",
    "modules.json",
    "sentence_bert_config.json",
)
# Tags such as <tool_call>, <function= and [THINK], and the variable that switches thinking.
_MARK = re.compile(r"</?[^\s<>'\"={}\\]{1,40}[>=]|\[/?[A-Z_]{3,20}\]|enable_thinking")
# With these, Mistral's tokenizer builds a chat without a template.
_OTHER_CHAT_FILES = re.compile(r"tekken\.json|tokenizer\.model\.v.*|(additional_)?chat_templates/.*")


def pin_listing(
    origin: WeightsOrigin, commit: str | None, listed: Files, download: Callable[[str], bytes]
) -> WeightsPin:
    files = {path: listed[path] for path in needed(listed, origin.include)}
    # A gated repository lists its files, with masked hashes, and refuses only a download.
    if any("*" in checksum for _, checksum in files.values()):
        download(min(files, key=lambda path: files[path][0]))
    if any(path.endswith(".gguf") for path in listed) and not has_weights(files):
        fix = "Use the repository that they were converted from, or an FP8 or AWQ one."
        raise PinError("bad-listing", f"{origin.repo} holds only GGUF files, which are for llama.cpp", fix)
    require_usable(files, f"the listing of {origin.repo}")
    return described(WeightsPin(origin, commit, files), download)


def describing_files(pin: WeightsPin) -> list[str]:
    return [name for name in _DESCRIBING_FILES if name in pin.files and pin.files[name][0] <= MAX_FILE_BYTES]


def described(pin: WeightsPin, read: Callable[[str], bytes]) -> WeightsPin:
    """The pin with its config and traits, from files that must have the pinned hashes."""
    texts = {name: _verified(pin, name, read(name)) for name in describing_files(pin)}
    documents = {name: _parsed(text) for name, text in texts.items() if name.endswith(".json")}
    maps = {name: document for name, document in documents.items() if isinstance(document, dict)}
    if "config.json" in texts and documents["config.json"] is None:
        raise PinError("bad-listing", "the model's config.json is not JSON", "Choose another revision.")
    stated = (maps.get(name, {}).get("chat_template") for name in ("tokenizer_config.json", *_TEMPLATE_FILES))
    template = texts.get("chat_template.jinja") or "".join(str(each) for each in stated if each)
    has_other_chat = any(name in _TEMPLATE_FILES or _OTHER_CHAT_FILES.fullmatch(name) for name in pin.files)
    sentences = maps.get("sentence_bert_config.json", {})
    # vLLM passes over a file that lacks either key.
    sentence_tokens = count(sentences, "max_seq_length") if "do_lower_case" in sentences else 0
    traits = Traits(
        lacks_chat_template=not (template or has_other_chat),
        template_marks=tuple(sorted(set(_MARK.findall(template)))[:MAX_MARKS]),
        pools_sentences=_has_pooling(documents.get("modules.json")),
        sentence_tokens=sentence_tokens or None,
        pools_by_mean=maps.get("1_Pooling/config.json", {}).get("pooling_mode_mean_tokens") is True,
        names_code=tuple(name for name in _CODE_FILES if maps.get(name, {}).get("auto_map")),
    )
    return replace(pin, config=_config(maps, config_name(pin.origin.role)), traits=traits)


def _verified(pin: WeightsPin, name: str, content: bytes) -> str:
    size, checksum = pin.files[name]
    hasher = Hasher(checksum, size)
    hasher.update(content)
    if hasher.result() != checksum:
        whose = pin.origin.repo or pin.origin.source or pin.origin.path
        message = f"the {name} of {whose} does not have the hash that is listed for it"
        raise PinError("corrupt-download", message, "Try again. If it lasts, suspect the mirror or proxy.")
    return content.decode("utf-8-sig", errors="replace")


def _parsed(text: str) -> Any:
    try:
        return _trimmed(json.loads(text))
    except (ValueError, RecursionError):
        return None


def _trimmed(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if len(layers := section(value, "quantized_layers")) > MAX_TABLE_ENTRIES:
        # One layer of each format still tells which formats a device has to run.
        examples = {json.dumps(layer, sort_keys=True): name for name, layer in layers.items()}
        value = value | {"quantized_layers": {name: layers[name] for name in examples.values()}}
    return {
        key: _trimmed(item)
        for key, item in value.items()
        if not (isinstance(item, dict | list) and len(item) > MAX_TABLE_ENTRIES)
    }


def _config(maps: dict[str, Config], name: str) -> Config | None:
    """The model's config, with ModelOpt's own file where it states no quantization, as in the engines."""
    config, apart = maps.get(name), section(maps.get("hf_quant_config.json", {}), "quantization")
    if config is None or config.get("quantization_config") or not apart.get("quant_algo"):
        return config
    return config | {"quantization_config": {"quant_method": "modelopt", **apart}}


def _has_pooling(modules: Any) -> bool:
    listed = modules if isinstance(modules, list) else []
    return any(isinstance(module, dict) and str(module.get("type")).endswith(".Pooling") for module in listed)
