"""Ask an engine's real argument parser. Runs in that engine's environment; see extract_flags.py.

    engine_parser.py ENGINE OUT

Writes its flags and environment variables to OUT as JSON, with its verdict on each of the argument lists
in the JSON on standard input.
"""

import argparse
import contextlib
import dataclasses
import enum
import io
import json
import re
import sys
import typing
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

REJECTIONS = (ValueError, TypeError, KeyError, AssertionError, argparse.ArgumentTypeError)
ECHOED = ("served_model_name",)
# SGLang imports these on the way to its parser. PyPI has no torchvision that loads beside a CPU torch.
NEVER_CALLED = (
    "IPython",
    "IPython.display",
    "torchvision",
    "torchvision.io",
    "torchvision.transforms",
    "torchvision.transforms.functional",
)


def vllm_parser() -> argparse.ArgumentParser:
    from vllm import platforms
    from vllm.platforms.cpu import CpuPlatform

    # The parser takes some defaults from a platform, and there is no device to detect one from.
    platforms.current_platform = CpuPlatform()
    # The kernels are not unpacked, and older releases choose them with calls that this torch lacks.
    CpuPlatform.import_kernels = MagicMock()
    from vllm.entrypoints.cli.serve import ServeSubcommand

    try:
        from vllm.utils.argparse_utils import FlexibleArgumentParser
    except ModuleNotFoundError:
        from vllm.entrypoints.openai.cli_args import FlexibleArgumentParser
    return ServeSubcommand().subparser_init(FlexibleArgumentParser().add_subparsers())


def sglang_parser() -> argparse.ArgumentParser:
    # It must see that torchvision is absent.
    import transformers

    # Older releases register models that this Transformers has by now.
    transformers.AutoConfig.register = MagicMock()
    for module in NEVER_CALLED:
        sys.modules[module] = MagicMock(__spec__=ModuleSpec(module, None))
    from sglang.srt.server_args import ServerArgs

    parser = argparse.ArgumentParser()
    ServerArgs.add_cli_args(parser)
    return parser


def converted(convert: Callable[[str], Any], text: str) -> Any:
    try:
        return convert(text)
    except REJECTIONS:
        return None


def accepts(convert: Callable[[str], Any], text: str) -> bool:
    try:
        convert(text)
    except REJECTIONS:
        return False
    return True


def value_type(action: argparse.Action) -> str:
    """Converters are closures with no useful name, so each is known by what it makes of some samples."""
    if action.nargs == 0:
        return "switch"
    convert = action.type or str
    if type(converted(convert, "{}")) is dict:
        return "json" if converted(convert, "text") is None else "json-or-text"
    for sample, result, name in (
        ("true", bool, "bool"),
        ("1.5", float, "float"),
        ("1k", int, "size"),
        ("text", str, "text"),
        ("7", int, "int"),
    ):
        if type(converted(convert, sample)) is result:
            return name
    if action.dest.endswith("_config") and not accepts(convert, "text"):
        return "json"
    takes_json = converted(convert, "{}") is not None or converted(convert, "[]") is not None
    return "json" if takes_json and converted(convert, "text") is None else "text"


def turns_off(action: argparse.Action, option: str) -> bool:
    if not isinstance(action, argparse.BooleanOptionalAction):
        return False
    values = argparse.Namespace()
    action(argparse.ArgumentParser(), values, None, option)
    return getattr(values, action.dest) is False


def describe_flag(action: argparse.Action) -> tuple[str, dict[str, Any]]:
    opposites = [option for option in action.option_strings if turns_off(action, option)]
    names = [option for option in action.option_strings if option not in opposites]
    name = next(name for name in names if name.startswith("--"))
    kind = value_type(action)
    # vLLM lists "None" among some choices, but its converter turns that word into something else.
    choices = sorted({str(choice) for choice in action.choices or ()} - {"None"})
    special = ("auto", "None") if kind not in ("text", "switch", "json-or-text") and not choices else ()
    words = [word for word in special if accepts(action.type, word)]
    if kind == "json" and not accepts(action.type, "[]"):
        kind = "json-map"
    flag = {
        "type": kind,
        "aliases": [alias for alias in names if alias != name],
        "opposites": [option for option in opposites if not option.startswith("--no-")],
        "negatable": isinstance(action, argparse.BooleanOptionalAction),
        "count": "repeat" if isinstance(action, argparse._AppendAction) else action.nargs,
        "choices": choices,
        "words": words,
        "removed": getattr(action, "error_message", None),
        "replacement": getattr(action, "new_flag", None),
    }
    return name[2:], {key: value for key, value in flag.items() if value}


def alternatives(hint: Any) -> Iterator[Any]:
    origin, inner = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Annotated:
        yield from alternatives(inner[0])
    elif getattr(origin, "__name__", "") in ("Union", "UnionType"):
        for one in inner:
            yield from alternatives(one)
    elif hint is not type(None):
        yield hint


def named_values(hint: Any) -> list[str]:
    """The words that a field takes, if it takes nothing else."""
    values: list[Any] = []
    for one in alternatives(hint):
        if typing.get_origin(one) is typing.Literal:
            values += typing.get_args(one)
        elif isinstance(one, type) and issubclass(one, enum.Enum):
            values += one.__members__
            values += [member.value for member in one if str(member.value).isidentifier()]
        else:
            return []
    return sorted({value for value in values if isinstance(value, str)})


def closed_keys(hint: Any, depth: int = 2) -> dict[str, Any] | None:
    """The keys of a vLLM config class that refuses other keys, each with its own keys or words."""
    config = next((one for one in alternatives(hint) if dataclasses.is_dataclass(one)), None)
    if not depth or getattr(config, "__pydantic_config__", {}).get("extra") != "forbid":
        return None
    return {
        name: closed_keys(field.type, depth - 1) or named_values(field.type) or None
        for name, field in sorted(config.__dataclass_fields__.items())
    }


def vllm_backends() -> list[str]:
    try:
        from vllm.v1.attention.backends.registry import AttentionBackendEnum
    except ModuleNotFoundError:
        from vllm.attention.backends.registry import AttentionBackendEnum
    return [*AttentionBackendEnum.__members__, "auto"]


def vllm_details(flags: dict[str, dict[str, Any]]) -> dict[str, Any]:
    from vllm import config, envs
    from vllm.engine.arg_utils import EngineArgs
    from vllm.model_executor.layers.quantization import QUANTIZATION_METHODS
    from vllm.reasoning import ReasoningParserManager

    try:
        from vllm.tool_parsers import ToolParserManager
    except ModuleNotFoundError:
        from vllm.entrypoints.openai.tool_parsers import ToolParserManager

    # The parser takes any word here. The engine looks it up later, in a registry that plugins add to.
    backends = vllm_backends() if {"attention-backend", "mm-encoder-attn-backend"} & flags.keys() else []
    is_lazy = hasattr(ToolParserManager, "list_registered")
    for name, registered in {
        "quantization": QUANTIZATION_METHODS,
        "tool-call-parser": ToolParserManager.list_registered()
        if is_lazy
        else ToolParserManager.tool_parsers,
        "reasoning-parser": (
            ReasoningParserManager.list_registered() if is_lazy else ReasoningParserManager.reasoning_parsers
        ),
        "attention-backend": backends,
        "mm-encoder-attn-backend": backends,
    }.items():
        if name in flags and "choices" not in flags[name]:
            flags[name]["registry"] = sorted(set(registered))
    for field in (*dataclasses.fields(EngineArgs), *dataclasses.fields(config.VllmConfig)):
        name = field.name.replace("_", "-")
        if name in flags and (keys := closed_keys(field.type)):
            flags[name].update(type="json-map", keys=keys)
    return {"env": sorted(name for name in envs.environment_variables if name.startswith("VLLM_"))}


def sglang_details(flags: dict[str, dict[str, Any]]) -> dict[str, Any]:
    import sglang
    from sglang.srt import environ
    from sglang.srt.server_args import ServerArgs

    # Many of its variables are read where they are used, and registered nowhere.
    sources = (path.read_text() for path in Path(sglang.__file__).parent.rglob("*.py"))
    names = {name for text in sources for name in re.findall(r"\bSGLANG_[A-Z0-9_]*[A-Z0-9]\b", text)}
    removed = getattr(environ, "REMOVED_ENVS", {})
    if "language-model-only" in flags:
        flags["language-model-only"]["architectures"] = sorted(
            set(ServerArgs.LANGUAGE_MODEL_ONLY_ARCHITECTURES)
        )
    return {"env": sorted(names - set(removed)), "removed_env": dict(sorted(removed.items()))}


def describe(engine: str, parser: argparse.ArgumentParser) -> dict[str, Any]:
    options = [action for action in parser._actions if action.option_strings and action.dest != "help"]
    flags = dict(sorted(map(describe_flag, options)))
    details = vllm_details(flags) if engine == "vllm" else sglang_details(flags)
    return {"flags": flags, **details}


def parse(parser: argparse.ArgumentParser, arguments: list[str]) -> dict[str, Any]:
    # An abbreviation that works today stops working when a release adds a similar flag.
    parser.allow_abbrev = False
    with contextlib.redirect_stderr(io.StringIO()) as complaint:
        try:
            values = vars(parser.parse_args(arguments))
        except SystemExit:
            return {"error": complaint.getvalue().rpartition("error: ")[2].strip()}
        except REJECTIONS as error:
            return {"error": repr(error)}
    return {"values": {name: value for name, value in values.items() if name in ECHOED}}


def main() -> None:
    engine, out = sys.argv[1:]
    parser = vllm_parser() if engine == "vllm" else sglang_parser()
    answer = describe(engine, parser)
    # Each refusal prints the usage, and working that out is most of the time.
    parser.usage = engine
    answer["verdicts"] = [parse(parser, arguments) for arguments in json.load(sys.stdin)]
    # Not standard output: the engines log there.
    Path(out).write_text(json.dumps(answer, default=repr))


if __name__ == "__main__":
    main()
