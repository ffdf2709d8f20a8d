"""How a script is read: the ways to write one command, and agreement with a real shell."""

import random
import re
import shutil
import subprocess

import pytest

from orchestrator.findings import Refusal
from orchestrator.importer import import_file
from orchestrator.importer.launch import MAX_BYTES, LaunchRecord
from orchestrator.importer.report import ImportReport
from orchestrator.importer.server import find_server
from tests.importer.support import imported, said

LINE = "vllm serve org/model --tensor-parallel-size 4 --max-model-len 8192"
SAME_COMMAND = {
    "continued": "vllm serve org/model \\\n  --tensor-parallel-size 4 \\\n  --max-model-len 8192\n",
    "crlf and bom": "\ufeffvllm serve org/model \\\r\n -tp 4 \\\r\n --max-model-len 8192\r\n",
    "space after backslash": "vllm serve org/model \\  \n -tp 4\\\n--max-model-len 8192 \\",
    "comment after backslash": "vllm serve org/model -tp 4 \\ # it's four\n --max-model-len 8192",
    "line commented out": "vllm serve org/model -tp 4 \\\n # --seed 1 \\\n --max-model-len 8192",
    "comment in backticks": "vllm serve org/model -tp 4 `# four` \\\n --max-model-len 8192 # don't",
    "joined lines": "vllm serve org/model \\ -tp 4 \\ --max-model-len\xa08192",
    "prompt": f"$ {LINE}",
    "root prompt": f"root@gpu-01:/work# {LINE}",
    "second prompt": "$ vllm serve org/model \\\n> --tensor-parallel-size 4 \\\n>   --max-model-len 8192",
    "logged first": f'A=({LINE})\nwrite_log x "${{A[@]}}"\n"${{A[@]}}" &',
    "markdown": f"Here's how:\n\n```bash\n{LINE}\n```\nThat's it.",
    "abbreviations": "vllm serve org/model --tensor-parallel 4 --max_model_len=8K",
    "unknown flags first": "vllm serve $EXTRA_ARGS org/model -tp 4 --max-model-len 8192",
    "model last": "vllm serve -tp=4 --max-model-len 8192 org/model",
    "last flag wins": "vllm serve --model org/model -tp 2 --max-model-len 8192 -tp 4",
    "module": f"python3.12 -u -m vllm.entrypoints.openai.api_server --model {LINE[11:]}",
    "unknown python": f"$PY -m vllm.entrypoints.cli.main {LINE[5:]}",
    "wrappers": f"sudo -E nohup stdbuf -oL /opt/venv/bin/{LINE} >log 2>&1 </dev/null &",
    "pipe": f"cd /tmp && time uv run {LINE} |& tee -a 'a log'",
    "defaults": 'M=${MODEL:-org/model}; : "${TP:=4}"\nvllm serve "$M" -tp $TP --max-model-len ${1:-8192}',
    "arithmetic": "N=2; vllm serve org/model -tp $((N * 2)) --max-model-len $(( 8 * 1024 ))",
    "array": 'A=(\n -tp 4 # four\n)\nA+=(--max-model-len 8192)\nexec vllm serve org/model "${A[@]}"',
    "string of flags": 'A="-tp 4"; A+=" --max-model-len 8192"; vllm serve org/model $A ${EXTRA:-}',
    "eval": f'CMD="{LINE}"\necho "$CMD"\neval "$CMD"',
    "function": 'up() {\n local m=$1\n vllm serve "$m" -tp "$2" --max-model-len 8192\n}\nup org/model 4',
    "shift": 'up() { m=$1; shift; vllm serve $m "$@"; }\nup org/model -tp 4 --max-model-len 8192',
    "if": "G=8\nif [ $G -lt 8 ]; then T=1; elif [[ $G == 8 && -z $X ]]; then T=4; else T=2; fi\n"
    "vllm serve org/model -tp $T --max-model-len 8192",
    "case": "case h200 in\n a100|h100) T=8;;\n h2*) T=4;;\n *) T=1\nesac\n"
    "vllm serve org/model -tp $T --max-model-len 8K",
    "or": '[ -n "$T" ] || T=4\nvllm serve org/model -tp $T --max-model-len 8192',
    "restart loop": f"while true; do\n  {LINE}\n  sleep 5\ndone",
    "inner shell": f"bash -lc 'source env.sh && {LINE}'",
    "tmux": f'tmux new -d -s llm "{LINE}"',
    "here-document": f"cat <<EOF\nDon't panic\nEOF\nbash <<'END'\n{LINE}\nEND",
    "mentioned": f"pkill -f 'vllm serve '\necho vllm serve other/model\nvllm serve --help\n{LINE}",
    "exported for the script": "export MODEL=org/model TP=4\nvllm serve $MODEL -tp $TP --max-model-len 8192",
}


@pytest.mark.parametrize("script", SAME_COMMAND.values(), ids=SAME_COMMAND)
def test_ways_to_write_one_command(script):
    assert imported(script).document == imported(LINE).document


WORDS = [
    *("plain", "''", '""', "'a  b'", '"a  $A b"', "$A", "$B", '"$B"', "$E", '"$E"', "x$B", "${B}y", "a\\ b"),
    *("'$A'", '"\\$A \\" \\n"', "$'a\\tb\\''", '"it\'s"', "a#b", '{\\"k\\":1}', '"{\\"k\\": \\"$A\\"}"'),
    *(
        "${U:-d e}",
        '"${U:-d e}"',
        '${U:-"d e"}',
        "${E:-d}",
        "${E-d}",
        '${A:+-f "$B"}',
        '"${U:+x}"',
        '"${U:-}"',
    ),
    *("${P##*/}", "${P#*/}", "${P%/*}", "${P%%b*}", "${P/b/X}", "${P//b/X}", "${A^^}", "$(basename $P)"),
    *(
        '"${L[@]}"',
        "${L[@]}",
        '"${L[*]}"',
        '"${L[1]}"',
        '"${N[@]}"',
        "$((2 + 3 * 4))",
        "$((7 / 2))",
        '"a\\\nb"',
    ),
]


@pytest.mark.skipif(not shutil.which("bash"), reason="bash is not installed")
def test_words_expand_as_bash_expands_them():
    chance = random.Random(7)
    braced = [re.sub(r"\$(\w)$", r"${\1}", word) for word in WORDS]
    words = WORDS + ["".join(chance.choices(braced, k=3)) for _ in range(400)]
    setup = "A=one B=' two  words ' E= P=/ab/cb.d; L=(x 'y z'); N=()\n"
    script = setup + "vllm serve " + " next ".join(words)
    run = subprocess.run(
        ["bash", "-fc", "vllm() { printf '%s\\0' \"${@:2}\"; }\n" + script], env={}, capture_output=True
    )
    _, server = find_server([LaunchRecord(ImportReport(""), script=script)], {}, ImportReport(""))
    ours = "".join(f"{word.text}\0" for word in server.arguments)
    pairs = zip(words, ours.split("next\0"), run.stdout.decode().split("next\0"), strict=True)
    assert [(word, got, wanted) for word, got, wanted in pairs if got != wanted] == []


def test_nothing_is_run_and_the_environment_is_not_read(tmp_path, monkeypatch):
    monkeypatch.setenv("PORT", "1234")
    mark = f"touch {tmp_path}/ran"
    result = imported(
        f"{mark}\nX=$({mark})\neval '{mark}'\nvllm serve org/model --seed `{mark}` --port $PORT <({mark})"
    )
    assert list(tmp_path.iterdir()) == []
    assert "serving" not in result.document
    assert "unresolved-variable 4 --seed is left out" in said(result)
    assert "not-imported 1 these commands are not carried over: touch" in said(result)


def test_given_variables_win_over_the_scripts_own():
    result = imported("TP=2\nvllm serve $1 -tp $TP", variables={"1": "org/model", "TP": "8"})
    assert (result.document["model"], result.document["parallel"]) == ({"repo": "org/model"}, {"tensor": 8})


def test_a_guessed_branch_is_reported():
    result = imported('if [ "$EP" -gt 1 ]; then\n X=-ep\nelse\n X=\nfi\nvllm serve org/model $X')
    assert "expert" not in result.document["parallel"]
    assert "import-assumption 1 this condition" in said(result)


def test_of_several_servers_the_first_that_would_run_is_taken():
    result = imported("if false; then vllm serve a/a; fi\nvllm serve b/b &\nvllm serve c/c --port 8001")
    assert result.document["model"] == {"repo": "b/b"}
    assert "more start on line 3" in said(result)


@pytest.mark.parametrize(
    ("content", "code", "line"),
    [
        (b"", "no-server-command", None),
        (b"docker run nginx\n# vllm serve a/b", "no-server-command", None),
        (b"A=1\nvllm serve a/b --x '{\n", "shell-syntax", 2),
        ("vllm serve a/b".encode("utf-16"), "file-unreadable", 1),
        (b"#" * (MAX_BYTES + 1), "too-large", None),
        (b"A=aaaaaaaa\n" + b"A=$A$A\n" * 60, "too-large", None),
        (b"A=(a a)\n" + b'A+=("${A[@]}")\n' * 60, "too-large", None),
        (b"A='eval $A'; eval $A", "too-large", None),
        (b"for a in 1 2 3 4 5 6; do " * 12 + b":" + b"; done" * 12, "too-large", None),
        (b"echo " + b"$(" * 5000, "too-large", None),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_refusals(content, code, line):
    with pytest.raises(Refusal) as refusal:
        import_file(content, "start.sh")
    assert [(finding.code, finding.line) for finding in refusal.value.findings] == [(code, line)]


@pytest.mark.parametrize(
    ("script", "limit"),
    [
        ("for a in " + "1 " * 4000 + "; do x " + "y " * 2000 + "; done", "2,000 words"),
        ("[ a " + "-a a " * 2000 + "]", "2,000 words"),
        ("vllm serve a/b\n" + "--flag 1\n" * 1000, "2,000 words"),
        ("for a in " + "1 " * 1000 + "; do x " + "y" * 100_000 + "; done", "2 MiB"),
        ("for a in " + "1 " * 1000 + "; do\ncat <<E\n#" + "y" * 100_000 + "\nE\ndone", "2 MiB"),
    ],
    ids=["loop", "test", "joined", "word", "heredoc"],
)
def test_a_costly_script_is_refused_by_a_stated_limit(script, limit):
    with pytest.raises(Refusal, match=f"over {limit}"):
        import_file(f"{script}\nvllm serve a/b".encode(), "start.sh")


def test_damaged_scripts_give_a_profile_or_a_refusal():
    chance = random.Random(3)
    scripts = [
        *SAME_COMMAND.values(),
        "docker run -e A -v a:b -p 1:8000 vllm/vllm-openai a/b --sc.x+ 1 --api-key k",
    ]
    junk = [
        *"'\"`$(){}[]<>|&;=\\#\n -.:/",
        "${",
        "$((",
        "fi",
        "case ",
        "--port",
        "--host",
        "[[ ",
        "export ",
        " -e ",
    ]
    outcomes = set()
    for _ in range(400):
        text = list(chance.choice(scripts))
        for _ in range(3):
            text[chance.randrange(len(text))] = chance.choice(junk)
        try:
            outcomes.add("\0" in imported("".join(text)).text.replace("\\0", "\0"))
        except Refusal:
            outcomes.add("refused")
    assert outcomes == {False, "refused"}


@pytest.mark.parametrize("name", ["TARGET_MODEL", "LARGE_MODEL", "OPT_MODEL", "BASE_MODEL", "FLAGSHIP"])
@pytest.mark.parametrize("form", ["{}", "{} -tp 2 $EXTRA_ARGS"])
def test_an_unknown_model_is_kept_whatever_its_variable_is_called(name, form):
    result = imported("vllm serve " + form.format(f"${name}"))
    assert list(result.document["model"].values()) == [f"${name}"]


@pytest.mark.parametrize("arguments", ["$VLLM_ARGS org/model", "$opts org/model", "org/model $TARGET"])
def test_a_variable_of_flags_is_not_the_model(arguments):
    result = imported(f"vllm serve {arguments}")
    assert result.document["model"] == {"repo": "org/model"}
    assert "may hold more flags" in said(result)


@pytest.mark.parametrize("image", ["$TARGET", "$LARGE_IMAGE", "$IMAGE_OPTS $IMG", "$X --rm $TARGET"])
def test_an_unknown_image_is_not_taken_for_docker_s_options(image):
    result = imported(f"docker run {image} org/model -tp 2")
    assert (result.document["model"], result.document["parallel"]) == ({"repo": "org/model"}, {"tensor": 2})
