"""Our command lines and verdicts against the engines' own parsers, release by release."""

import pytest

from orchestrator import engines
from orchestrator.checks.flags.values import value_problems
from orchestrator.engines.arguments import argument, option_words
from orchestrator.engines.flags import nearest, table_for, versions
from scripts.extract_flags import ask_parser, stored
from tests.engines.support import EVERY_SETTING, LAYOUTS, bundled, load, server_arguments, servers

pytestmark = [pytest.mark.engine, pytest.mark.slow]
SAMPLES = [7, -1, 1.5, "2k", "text", "auto", True, False, {}, ["a", "b"], [1, 2]]
# A syntax, a range or required keys, which the data does not describe.
WITH_RULES_OF_THEIR_OWN = {
    "lora-modules",
    "lora-paths",
    "paged-experts-num-resident",
    "mm-tensor-refs-config",
}


def pinned(loaded):
    return loaded.profile.engine.name, nearest(loaded.profile.engine.name, loaded.profile.engine.version)


RELEASES = sorted({*map(pinned, bundled().values()), *((name, versions(name)[-1]) for name in engines.NAMES)})


def profiles(name, version):
    """The bundled ones on this release, then every layout and setting."""
    yield from (loaded for loaded in bundled().values() if pinned(loaded) == (name, version))
    other = {"tool_calls": "hermes", "reasoning": "qwen3", "model_name": "-a.b=c"}
    yield from (load(name, version, parallel=layout, serving=other) for layout in LAYOUTS)
    if version != "0.11.2":
        yield load(name, version, serving=EVERY_SETTING | other, gateway={"hosts": ["edge"]})


def samples(name, version):
    """Each flag with each kind of value: our verdict, and the words that we would pass."""
    loaded = load(name, version)
    table = table_for(loaded)
    for flag_name, flag in table.flags.items():
        if table.has(flag_name) and flag_name not in engines.engine(name).OWNED:
            for sample in [*SAMPLES, *flag.get("choices", [])[:1], *flag.get("words", [])]:
                value = argument(table, flag_name, sample).value
                accepted = not list(value_problems(loaded, flag_name, value))
                yield flag_name, sample, accepted, list(option_words(flag_name, value, flag))


@pytest.fixture(scope="module", params=RELEASES, ids="-".join)
def release(request):
    """Loading a parser takes a quarter of a minute, so each is asked everything at once."""
    name, version = request.param
    commands = [server_arguments(server) for loaded in profiles(name, version) for server in servers(loaded)]
    tried = list(samples(name, version))
    model = ["/m"] if name == "vllm" else ["--model-path", "/m"]
    answer = ask_parser(name, version, [*commands, *([*model, *words] for *_, words in tried)])
    verdicts = answer.pop("verdicts")
    return {
        "stored": stored(name, version),
        "table": table_for(load(name, version)),
        "description": answer,
        "commands": list(zip(commands, verdicts[: len(commands)], strict=True)),
        "samples": list(zip(tried, verdicts[len(commands) :], strict=True)),
    }


def test_the_data_is_what_the_parser_says(release):
    assert release["stored"] == {key: value for key, value in release["description"].items() if value}


def test_the_parser_takes_every_rendered_command(release):
    assert [(words, verdict) for words, verdict in release["commands"] if "error" in verdict] == []
    names = [verdict["values"]["served_model_name"] for _, verdict in release["commands"]]
    assert "-a.b=c" in names or ["-a.b=c"] in names


def test_we_refuse_no_value_that_the_engine_can_use(release):
    flags = release["table"].flags
    refused = {
        name
        for (name, _, accepted, _), verdict in release["samples"]
        if not accepted and "error" not in verdict
    }
    # The parser lets anything through for these, and the engine objects later or reads it as true.
    lenient = {
        name for name, flag in flags.items() if flag.keys() & {"registry", "keys"} or flag["type"] == "bool"
    }
    assert refused <= lenient


def test_we_refuse_the_values_that_the_parser_refuses(release):
    missed = {
        name for (name, _, accepted, _), verdict in release["samples"] if accepted and "error" in verdict
    }
    assert missed <= WITH_RULES_OF_THEIR_OWN
