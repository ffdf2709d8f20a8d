"""The model, its draft, and the folders that the server reads."""

import posixpath
import re
from typing import Any

from orchestrator import catalog
from orchestrator.engines.arguments import as_word, parsed_json
from orchestrator.importer.docker import DockerVolume
from orchestrator.importer.draft import ProfileDraft, as_text
from orchestrator.importer.harmless import is_harmless
from orchestrator.importer.options import MODEL_FLAGS
from orchestrator.importer.shell.values import has_gap, shown
from orchestrator.profile.schema.model import COMMIT, REPO
from orchestrator.profile.schema.serving import ADAPTER_NAME
from orchestrator.spec.placeholders import STATE

_STAGED = re.compile(
    r"(.*)/([\w.-]+?)(?:--([\w.-]+))?/([0-9a-f]{40}|unpinned|content-\w+|[0-9a-f]{40}-\w{8})"
)
# The platform mounts these itself, or every container has them.
_PROVIDED = re.compile(r"/usr/local/(Ascend|dcmi|s?bin)|/etc/(ascend_install|localtime)|/dev/|/usr/bin/cnmon")
_CACHE = re.compile(r"/\.cache(/(huggingface|modelscope|vllm|sglang)(/hub)?)?$")
_CACHE_VARIABLES = ("HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "TRANSFORMERS_CACHE")
_FILE_FLAGS = re.compile(
    r"template$|^tokenizer(-path)?$|plugin$|draft-model-path$|^allowed-local-media-path$"
)


def take_model(draft: ProfileDraft) -> None:
    flag = MODEL_FLAGS[draft.table.engine]
    line, given = draft.line(flag), draft.take(flag)
    revision = None if has_gap(draft.text("revision")) else as_text(draft.take("revision")) or None
    if not isinstance(given, str) or not given:
        draft.report.left_out(line, "the command names no model", "Set model.repo or model.path.")
        return
    kind, place, commit = _located(draft, given, line)
    draft.put(f"model.{kind}", place)
    if kind == "repo":
        known = catalog.checkpoint(place)
        draft.put("model.revision", commit or revision)
        switches = draft.take_variables(["VLLM_USE_MODELSCOPE", "SGLANG_USE_MODELSCOPE"])
        asks = any(word.text.lower() in ("1", "true") for word in switches)
        if asks or (known and known.hub == "modelscope"):
            draft.put("model.hub", "modelscope")
        elif (mirror := draft.env.get("HF_ENDPOINT")) and is_harmless(
            draft.table, "HF_ENDPOINT", mirror.text
        ):
            draft.put("model.endpoint", draft.take_variable("HF_ENDPOINT").text)
    for flag in ("tokenizer", "tokenizer-path"):
        # The engine's default, but as a flag it would need the hub.
        draft.take_if(flag, given)
    _take_name(draft, given, default=place if kind == "repo" else posixpath.basename(place))


def _take_name(draft: ProfileDraft, model: str, default: str) -> None:
    """Keep the name that clients know the model by. With none given, the engines use the model's argument."""
    names = draft.peek("served-model-name") or model
    names = names if isinstance(names, list) else [names]
    name = as_word(names[0])
    if has_gap(name) or not name:
        return
    draft.put("serving.model_name", None if name == default else name)
    if len(names) == 1:
        draft.take("served-model-name")


def _located(draft: ProfileDraft, given: str, line: int) -> tuple[str, str, str | None]:
    """Whether it is a `repo` or a `path`, its name, and its commit."""
    if draft.is_ours and (staged := _STAGED.fullmatch(given)):
        root, owner, name, version = staged.groups()
        draft.put("storage.weights", None if root == f"{STATE}/weights" else root)
        return "repo", f"{owner}/{name}" if name else owner, version[:40] if COMMIT.match(version) else None
    if REPO.fullmatch(given):
        if "/" not in given:
            message = "the model's name has no owner, so it may have been a folder"
            draft.report.assumed(line, message, "If so, replace model.repo with model.path.")
        return "repo", given, None
    path = _on_node(draft, given)
    if has_gap(path):
        draft.unresolved("a model", path, line, "stays as it was written")
        return "path" if "/" in shown(path) else "repo", shown(path), None
    if path == given and not _is_on_node(draft, path):
        message = "no folder of the node is mounted where the container found these weights"
        draft.report.assumed(
            line, message, "Correct the path to their folder on the nodes, or name their repo."
        )
    elif not path.startswith("/"):
        message = "the model is neither a repository nor an absolute path"
        draft.report.assumed(line, message, "Correct model.path to the folder on the nodes.")
    return "path", path, None


def _on_node(draft: ProfileDraft, path: str) -> str:
    """Where a path that the server saw lies on the node, by its working folder and its volumes."""
    container = draft.server.container
    folders = container.values("workdir") if container else []
    if not path.startswith("/") and not has_gap(path[:1]) and "://" not in path:
        path = posixpath.join(folders[-1] if folders else draft.server.folder or "", path)
    path = posixpath.normpath(path) if path.startswith("/") or has_gap(path[:1]) else path
    volumes = [volume for volume in _node_volumes(draft) if _holds(volume, path)]
    if not volumes:
        return path
    volume = max(volumes, key=lambda volume: len(volume.target))
    return volume.source.rstrip("/") + path[len(volume.target.rstrip("/")) :]


def _is_on_node(draft: ProfileDraft, path: str) -> bool:
    """Whether a path that the server saw is one of the node's, and not only of its container."""
    return not draft.server.container or any(_holds(volume, path) for volume in _node_volumes(draft))


def _holds(volume: DockerVolume, path: str) -> bool:
    return f"{path}/".startswith(f"{volume.target.rstrip('/')}/")


def take_eagle(draft: ProfileDraft) -> None:
    """Turn EAGLE's flags into serving.speculative. Other kinds of speculation stay flags."""
    if draft.table.engine == "vllm":
        config, line = draft.peek("speculative-config"), draft.line("speculative-config")
        if not isinstance(config, dict) or config.get("method") != "eagle3":
            return
        model, tokens = as_text(config.get("model")), config.get("num_speculative_tokens")
        if not model or has_gap(model) or not isinstance(tokens, int) or tokens < 1:
            return
        revision = config.pop("revision", None)
        for key in ("method", "model", "num_speculative_tokens"):
            del config[key]
        draft.take_if("speculative-config", {})
    else:
        flag = "speculative-draft-model-path"
        model, line = draft.text(flag), draft.line(flag)
        if not model or has_gap(model) or draft.text("speculative-algorithm").upper() != "EAGLE3":
            return
        tokens = draft.take_count("speculative-num-steps") or 3
        revision = draft.take("speculative-draft-model-revision")
        for name in (flag, "speculative-algorithm"):
            draft.take(name)
        draft.take_if("speculative-eagle-topk", 1)
        draft.take_if("speculative-num-draft-tokens", tokens + 1)
    _, place, commit = _located(draft, model, line)
    draft.put("serving.speculative.draft", place)
    draft.put("serving.speculative.revision", commit or revision)
    draft.put("serving.speculative.tokens", tokens)


def take_adapters(draft: ProfileDraft) -> None:
    """Turn NAME=PLACE, or the same as JSON, into serving.adapters."""
    flag = "lora-modules" if draft.table.engine == "vllm" else "lora-paths"
    line, items, adapters = draft.line(flag), draft.take(flag), {}
    for item in map(as_text, items if isinstance(items, list) else []):
        name, _, place = item.partition("=") if "=" in item else (posixpath.basename(item), "", item)
        if isinstance(fields := parsed_json(item), dict):
            name, place = (as_text(fields.get(key) or fields.get(f"lora_{key}")) for key in ("name", "path"))
        if ADAPTER_NAME.fullmatch(name) and place:
            kind, place, commit = _located(draft, place, line)
            adapters[name] = {kind: place, **({"revision": commit} if commit else {})}
        else:
            message = f"an adapter of --{flag} is left out: its name or its place cannot be read"
            draft.report.left_out(line, message, "Add it to serving.adapters.")
    if adapters:
        draft.put("serving.adapters", adapters)
        draft.take_if("enable-lora", True)


def take_caches(draft: ProfileDraft) -> None:
    """Keep the old server's download caches, so that its weights need not be fetched again."""
    named = [word.text for word in draft.take_variables(_CACHE_VARIABLES)]
    named.append(as_text(draft.take("download-dir")))
    folders = [_on_node(draft, folder) for folder in named if folder and _is_on_node(draft, folder)]
    folders += [volume.source for volume in _node_volumes(draft) if "/.cache/huggingface" in volume.target]
    # One under $HOME has a gap, and is searched anyway.
    draft.put("storage.caches", sorted(set(filter(_is_absolute_path, folders))) or None)


def take_mounts(draft: ProfileDraft) -> None:
    volumes = draft.server.container.volumes if draft.server.container else []
    wanted = (volume for volume in volumes if _is_needed(draft, volume))
    mounts = [mount for volume in wanted for mount in _mount(draft, volume)]
    if not draft.server.container and not draft.is_ours:
        for name, option in draft.options.items():
            path = as_text(option.value)
            if _FILE_FLAGS.search(name) and _is_absolute_path(path):
                mounts.append({"source": path})
            elif _FILE_FLAGS.search(name) and re.fullmatch(r"\./\S+|\S+\.(jinja2?|py|json)", path):
                fix = "Send the file along with engine.files, and write @{files}/NAME."
                draft.report.assumed(
                    option.line, f"--{name} is a relative path, which a node will not have", fix
                )
    draft.put("engine.mounts", mounts or None)


def _node_volumes(draft: ProfileDraft) -> list[DockerVolume]:
    """The volumes that are folders of the node. A named volume or a claim is none."""
    volumes = draft.server.container.volumes if draft.server.container else []
    return [volume for volume in volumes if re.search(r"[/\0]|^\.", volume.source)]


def _is_needed(draft: ProfileDraft, volume: DockerVolume) -> bool:
    """Whether a volume has to stay. m3deploy itself mounts the weights, the vendor's driver and a cache."""
    if _PROVIDED.match(volume.target):
        return False
    texts = [as_word(option.value) for option in draft.options.values()]
    texts += [word.text for word in draft.env.values()]
    if any(volume.target.rstrip("/") in text for text in texts):
        return True
    weights = [draft.settings.get(key) for key in ("model.path", "serving.speculative.draft")]
    weights += [adapter.get("path") for adapter in draft.settings.get("serving.adapters", {}).values()]
    on_node = volume._replace(target=shown(volume.source)) if volume in _node_volumes(draft) else volume
    holds_weights = any(
        _holds(on_node, path) for path in (*weights, *draft.settings.get("storage.caches", ())) if path
    )
    return not holds_weights and not _CACHE.search(volume.target.rstrip("/"))


def _mount(draft: ProfileDraft, volume: DockerVolume) -> list[dict[str, Any]]:
    if has_gap(volume.source + volume.target):
        draft.unresolved("a mount", volume.source + volume.target, volume.line)
        return []
    if not (_is_absolute_path(volume.source) and _is_absolute_path(volume.target)):
        message = "a mount is left out, because its source is not an absolute path"
        draft.report.left_out(volume.line, message, "Add the folder to engine.mounts.")
        return []
    target = {} if volume.target == volume.source else {"target": volume.target}
    return [{"source": volume.source, **target, **({} if volume.read_only else {"read_only": False})}]


def _is_absolute_path(path: str) -> bool:
    return bool(re.fullmatch(r"/[^\x00-\x1f:]*", path))
