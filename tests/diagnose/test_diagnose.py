import bz2
import gzip
import io
import json
import lzma
import os
import subprocess
import sys
import tracemalloc
from functools import partial
from pathlib import Path

import pytest
import yaml

from orchestrator.diagnose import causes_in, diagnose_stream
from orchestrator.diagnose.scan import BLOCK_BYTES, CONTEXT_BYTES
from orchestrator.diagnose.signatures import catalog
from orchestrator.findings import has_errors

M3DEPLOY = Path(sys.executable).with_name("m3deploy")
WORDINGS = yaml.load((Path(__file__).parent / "wordings.yaml").read_text(), yaml.CSafeLoader)

STARTING = """\
(APIServer pid=1) INFO 12-25 [utils.py:233] non-default args: {'api_key': ['s3cr3t-value'], 'x': 'NCCL error'}
WARNING 12-25 [interface.py:401] Failed to import from vllm._C: ImportError('libcuda.so.1: cannot open')
[2026-12-25 10:00:01] Ignore import error when loading sglang.x: ModuleNotFoundError: No module named 'y'
ERROR 12-25 [fa_utils.py:57] Cannot use FA version 2 is not supported due to FA2 is only supported on devices
ERROR 12-25 [config.py:1] Error retrieving safetensors: Repo id must be in the form 'repo_name'
[2026-12-25 10:00:01] v5 component fix will not be applied: Repo id must be in the form
INFO 12-25 10:00:02 [network_utils.py:186] Port 8001 is already in use, trying port 8002
[W1225 10:00:02.1 socket.cpp:755] [c10d] The client socket (errno: 99 - Cannot assign requested address).
n:1:1 [0] NCCL INFO NET/Plugin: Plugin load returned 2 : libnccl-net.so: cannot open shared object file
""".splitlines()
READY = ["INFO:     Application startup complete."]
SERVING = ['INFO:     192.0.2.1:4 - "POST /v1/chat/completions HTTP/1.1" 200 OK']
CASCADE = [
    "Traceback (most recent call last):",
    '  File "utils.py", line 1, in wait_for_engine_startup',
    "RuntimeError: Engine core initialization failed. See root cause above. Failed core proc(s): {}",
]
OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
PREFIXES = {
    "none": str,
    "docker": "2026-12-25T10:00:00.123456789Z {}".format,
    "compose": "server-1  | {}\r\n".format,
    "journald": "Dec 25 10:00:00 node-a python3[4242]: {}\n".format,
    "ray": "\x1b[36m(RayWorkerWrapper pid=7, ip=192.0.2.4)\x1b[0m {} [repeated 7x across cluster]".format,
    "json-file": lambda line: json.dumps({"log": line + "\n", "stream": "stderr"}),
}


def diagnose(lines):
    text = "".join(line.removesuffix("\n") + "\n" for line in lines)
    return diagnose_stream(io.BytesIO(text.encode()))


def diagnosed(lines):
    return [finding.code for finding in diagnose(lines) if finding.severity == "error"]


@pytest.mark.parametrize("prefix", PREFIXES)
def test_each_field_report_is_named_under_the_cascade(field, prefix):
    records = yaml.load((field / "failures.yaml").read_text(), yaml.CSafeLoader)
    for record in (record for record in records if record["log"]):
        assert diagnosed(map(PREFIXES[prefix], record["log"])) == [record["kind"]], record["id"]
        if record["kind"] != "disk-full":  # its only line is a warning that healthy servers print too
            log = map(PREFIXES[prefix], STARTING + record["log"] + CASCADE)
            assert diagnosed(log) == [record["kind"]], record["id"]


@pytest.mark.parametrize("code", WORDINGS)
def test_other_wordings(code):
    for text in WORDINGS[code]:
        assert diagnosed(STARTING + text.splitlines() + CASCADE) == [code], text


@pytest.mark.parametrize("prefix", PREFIXES)
@pytest.mark.parametrize("code", ["tp-divisibility", "kv-cache-too-small", "nccl", "port-in-use"])
def test_a_wording_is_found_under_any_prefix(code, prefix):
    log = STARTING + WORDINGS[code][-1].splitlines() + CASCADE
    assert diagnosed(map(PREFIXES[prefix], log)) == [code]


def test_every_phrase_finds_its_own_signature():
    for signature in catalog().signatures:
        for phrase in signature.phrases:
            findings = diagnose([*signature.near[:1], phrase.replace(" * ", " x ")])
            assert findings[0].code == signature.code, phrase


@pytest.mark.parametrize("prefix", PREFIXES)
def test_a_healthy_log_gives_nothing(prefix):
    bad_request = [
        "ERROR 12-25 10:05:00 [serving_chat.py:1] Traceback (most recent call last):",
        "ERROR 12-25 10:05:00 [serving_chat.py:1] jinja2.exceptions.TemplateError: roles must alternate",
    ]
    prompt = [f"INFO 12-25 10:05:01 [logger.py:4] Received request 1: prompt: 'ERROR {OOM}'"]
    stop = [
        "INFO 12-25 [launcher.py:1] Shutting down FastAPI HTTP server.",
        "Engine core proc 0 died unexpectedly",
    ]
    assert diagnose(map(PREFIXES[prefix], STARTING + READY + bad_request + SERVING + prompt + stop)) == []


def test_an_unknown_failure_says_so_and_shows_its_first_error():
    peer = WORDINGS["gloo"][0]
    first, second = diagnose([*STARTING, "KeyError: 'rope'", *["..."] * 9, peer, *CASCADE])
    assert (first.code, first.severity, first.line) == ("unknown-failure", "error", len(STARTING) + 1)
    assert "KeyError: 'rope'" in first.detail
    assert (second.code, second.severity) == ("gloo", "warning")


@pytest.mark.parametrize(
    "line",
    ["ERROR 12-25 [core.py:1] the flux ran out", CASCADE[0], "Exception: flux", "FluxError_Gone: gone"],
)
def test_an_error_of_any_form_is_a_failure(line):
    assert diagnosed([*STARTING, line]) == ["unknown-failure"]


def test_a_crash_is_not_excused_by_a_health_check_that_follows_it():
    (finding,) = diagnose([*READY, "IndexError: list index", *SERVING, *["."] * 9, "EngineDeadError"])
    assert "IndexError" in finding.detail


def test_an_error_that_requests_outlive_is_a_warning():
    template = "ERROR 12-25 [serving.py:1] ValueError: default chat template is no longer allowed"
    findings = diagnose([*SERVING, template, *SERVING])
    assert [(f.code, f.severity) for f in findings] == [("chat-template", "warning")]
    assert diagnosed([*SERVING, template, *SERVING * 200, OOM, *CASCADE]) == ["out-of-memory"]


def test_health_checks_do_not_excuse_a_hung_engine():
    health = 'INFO:     192.0.2.1:4 - "GET /health HTTP/1.1" 200 OK'
    assert diagnosed([*SERVING, WORDINGS["nccl"][1], *[health] * 200]) == ["nccl"]


def test_an_error_that_the_load_got_past_does_not_hide_the_real_one():
    early = "n:1:1 [0] NCCL WARN Call to ibv_modify_qp failed with error Network is unreachable"
    loaded = "INFO 12-25 [gpu_model_runner.py:1] Model loading took 9 GiB"
    assert diagnosed([*STARTING, early, loaded]) == []
    assert diagnosed([*STARTING, early, loaded, OOM, *CASCADE]) == ["out-of-memory"]


def test_one_rank_s_progress_does_not_excuse_another_s_failure():
    assert diagnosed([*STARTING, OOM, "[TP1] Load weight end. avail mem=3 GB", *CASCADE]) == ["out-of-memory"]


def test_the_first_start_of_a_crash_loop_holds_the_cause():
    findings = diagnose([*STARTING, OOM, *CASCADE, *STARTING, *WORDINGS["port-in-use"]] * 3)
    assert [(f.code, f.severity) for f in findings] == [
        ("out-of-memory", "error"),
        ("port-in-use", "warning"),
    ]


def test_a_failure_that_a_later_start_overcame_is_a_warning():
    findings = diagnose([*STARTING, OOM, *CASCADE, *STARTING, *READY])
    assert [(f.code, f.severity) for f in findings] == [("out-of-memory", "warning")]


def test_a_nearly_full_disk_does_not_fail_a_running_server():
    line = "(raylet) /tmp/ray is over 95% full, Object creation will fail if spilling is required."
    assert not has_errors(diagnose([line, *READY, line, *SERVING]))


def test_a_log_that_just_stops_is_inconclusive():
    assert [(f.code, f.severity) for f in diagnose(STARTING)] == [("log-inconclusive", "note")]


def test_an_error_after_a_progress_bar_is_not_read_at_the_bar_s_level():
    assert diagnosed([f"INFO 12-25 loading: 10%\rINFO 12-25 loading: 20%\r{OOM}"]) == ["out-of-memory"]


def test_the_fix_uses_the_log_s_figures():
    (finding,) = diagnose(WORDINGS["kv-cache-too-small"])
    assert "room for 26064 tokens" in finding.fix


@pytest.mark.parametrize(
    "line",
    [
        STARTING[0],
        "server_args=ServerArgs(api_key='s3cr3t-value', max_total_tokens=5)",
        "+ vllm serve --api-key s3cr3t-value",
        "['--admin-api-key', 's3cr3t-value']",
        "HF_TOKEN=s3cr3t-value",
        "Authorization: Bearer s3cr3t-value",
        "https_proxy=http://me:s3cr3t-value@proxy:3128",
        json.dumps({"log": '{"api_key": "s3cr3t-value"}'}),
    ],
)
def test_secrets_near_the_cause_are_masked(line):
    (finding,) = diagnose([line, OOM])
    assert "s3cr3t" not in finding.detail
    assert "***" in finding.detail


@pytest.mark.parametrize("filler", [b"x", b"\n"])
@pytest.mark.parametrize("offset", [-CONTEXT_BYTES - 30, -30])
def test_a_phrase_across_a_block_s_edge_is_found(filler, offset):
    head = filler * (BLOCK_BYTES + offset)
    (finding,) = diagnose_stream(io.BytesIO(head + b" " + OOM.encode() + b"\xff" + filler * 99_000))
    assert (finding.code, finding.line) == ("out-of-memory", head.count(b"\n") + 1)
    assert "CUDA out of memory" in finding.detail


@pytest.mark.parametrize("ending", [b"\n", b" "])
def test_memory_does_not_grow_with_the_log(tmp_path, ending):
    def peak(megabytes):
        path = tmp_path / "log"
        path.write_bytes((b"x" * 999 + ending) * 1000 * megabytes + OOM.encode())
        tracemalloc.start()
        with path.open("rb") as stream:
            assert diagnose_stream(stream)[0].code == "out-of-memory"
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(12) < 1.2 * peak(5)


@pytest.mark.slow
def test_the_command_reads_200_mb_in_the_memory_of_10(tmp_path):
    def peak_kib(megabytes):
        with (tmp_path / "log").open("w") as log:
            while log.tell() < megabytes * 1e6:
                log.write("".join(f"{log.tell() + n} {SERVING[0]}\n" for n in range(10_000)))
            log.write(OOM)
        process = subprocess.Popen([M3DEPLOY, "diagnose", log.name], stdout=subprocess.PIPE, text=True)
        assert "out-of-memory" in process.stdout.read()
        return os.wait4(process.pid, 0)[2].ru_maxrss

    assert peak_kib(200) < 1.1 * peak_kib(10)


def test_the_command_reads_a_file_or_standard_input(cli, tmp_path):
    (tmp_path / "log").write_text("\n".join([*STARTING, OOM, *CASCADE]))
    from_file = cli("diagnose", tmp_path / "log", "--format", "json")
    report = json.loads(from_file.stdout)
    assert (from_file.exit_code, report["ok"], report["findings"][0]["code"]) == (1, False, "out-of-memory")
    assert cli("diagnose", input=READY[0]).exit_code == 0


@pytest.mark.parametrize("compress", [gzip.compress, lzma.compress, partial(bz2.compress, compresslevel=1)])
@pytest.mark.parametrize("lines", [[OOM, *CASCADE], [*STARTING, OOM, *CASCADE] * 50])
def test_a_compressed_log_is_refused(cli, compress, lines):
    result = cli("diagnose", "-", input=compress("\n".join(lines).encode()))
    assert (result.exit_code, "zcat" in result.output) == (1, True)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "gbk"])
def test_a_log_in_another_encoding_is_read(encoding):
    text = "\r\n".join(["加载模型", *STARTING, OOM, *CASCADE])
    assert [found.code for found in diagnose_stream(io.BytesIO(text.encode(encoding)))] == ["out-of-memory"]


def test_an_answer_after_a_failed_transfer_does_not_clear_its_cause():
    log = [*READY, "RuntimeError: NIXL compatibility hash mismatch", *SERVING]
    assert causes_in(log) == []
    assert [cause.code for cause in causes_in(log, "transfer-failed")] == ["transfer-mismatch"]


def test_a_known_cause_does_not_hide_an_earlier_unknown_error():
    log = [*STARTING, "KeyError: 'rope'", *["..."] * 30, OOM, *CASCADE]
    cause, earlier = diagnose(log)
    assert causes_in(log) == [cause, earlier]
    assert (cause.code, cause.severity) == ("out-of-memory", "error")
    assert (earlier.code, earlier.severity, earlier.line) == ("unknown-failure", "warning", len(STARTING) + 1)
    assert "KeyError: 'rope'" in earlier.detail


@pytest.mark.parametrize("line", ["bash: vllm: command not found", "/usr/bin/python3: No module named vllm"])
def test_an_engine_that_is_not_installed_is_a_failure(line):
    assert [finding.code for finding in diagnose_stream(io.BytesIO(line.encode()))] == ["broken-environment"]
