"""Profiles made in memory, and what the engines make of them."""

import json

from orchestrator.checks.flags import flag_findings
from orchestrator.profile.layers import bundled_names
from orchestrator.profile.load import load_profile
from orchestrator.resolve.build import resolve

M3 = {"vllm": "m3-bf16-h200", "sglang": "m3-bf16-h200-sglang"}
OTHER_MODEL = {"repo": "example/model", "revision": None}
DRAFT = {"draft": "Inferact/MiniMax-M3-EAGLE3-GQA", "tokens": 3}
EVERY_SETTING = {
    "max_context": 8192,
    "max_sequences": 16,
    "memory_fraction": 0.85,
    "kv_cache_dtype": "fp8",
    "prefix_caching": False,
    "chunked_prefill": False,
    "tool_calls": True,
    "reasoning": True,
    "thinking": "enabled",
    "max_images": 2,
    "max_videos": 0,
    "media_hosts": ["b.example.com", "a.example.com"],
    "speculative": DRAFT,
    "bind": "::",
    "api_key": {"env": "KEY"},
}
LAYOUTS = [
    {"tensor": 4, "data": 2},
    {"tensor": 4, "data": 2, "expert": True},
    {"tensor": 16},
    {"tensor": 8, "pipeline": 2},
    {"tensor": 4, "data": 4, "expert": True},
    {"tensor": 16, "data": 2, "expert": True},
]


def load_text(text):
    return load_profile("test.yaml", read=lambda path: _only(path, text))


def _only(path, text):
    if path.name != "test.yaml":
        raise FileNotFoundError(path)
    return text.encode()


def load(name="vllm", version=None, args=None, env=None, **sections):
    """M3 on H200 under that engine, with changes. The bundled profile's own flags are removed."""
    engine = {"args": {"block-size": None, "trust-remote-code": None, **(args or {})}, "env": env or {}}
    engine |= {"version": version} if version else {}
    return load_text(json.dumps({"extends": M3[name], "engine": engine, **sections}, indent=1))


def servers(loaded):
    return [server for _, server in resolve(loaded).servers() if server["role"] == "engine"]


def server_arguments(server):
    """What the engine's parser is given."""
    argv = server["argv"]
    return argv[argv.index("sglang.launch_server" if "-m" in argv[:2] else "serve") + 1 :]


def flags(server):
    """Each flag with the words that follow it."""
    found = {}
    for word in server_arguments(server):
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            assert name not in found
            found[name] = [value] if equals else []
        elif found:
            found[name].append(word)
    return {name: " ".join(words) for name, words in found.items()}


def rendered(*arguments, **changes):
    return flags(servers(load(*arguments, **changes))[0])


def findings(*arguments, **changes):
    return flag_findings(load(*arguments, **changes))


def bundled():
    return {name: load_profile(name) for name in bundled_names()}
