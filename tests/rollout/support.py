"""What the rollout's tests ask of a lab."""

import json

from tests.lab import gateway
from tests.lab.host import wait_until

FOLDER = "/var/lib/m3deploy/deployments/demo"
CONTAINER = "m3deploy.demo.engine-0"
KEY = "sk-first-key-4f1c9a07d3b2"
DOCKER_GROUP = {"ssh": {"user": "dockerer"}, "storage": {"weights": None}}


def document(lab, command, profile, *options, expect=0, **more):
    return json.loads(lab.m3deploy(command, profile, "--format=json", *options, expect=expect, **more).stdout)


def error_codes(report):
    return [finding["code"] for finding in report["findings"] if finding["severity"] == "error"]


def engine(lab, host, port=8000):
    """What the stand-in engine says of itself."""
    return lab.http(f"http://127.0.0.1:{port}/standin", on=host).json()


def version(lab, host, port=8000):
    return engine(lab, host, port)["env"].get("VERSION")


def born(lab, host, port=8000):
    return engine(lab, host, port)["ready_at"]


def with_env(**variables):
    return {"engine": {"env": variables}}


def record(host):
    return json.loads(host.read(f"{FOLDER}/record.json"))


def read_until(process, words):
    """Read a running command's progress up to the line with these words."""
    lines = []
    for line in process.stderr:
        lines.append(line)
        if words in line:
            return lines
    raise AssertionError(f"it ended without saying {words!r}:\n{''.join(lines)}{process.stdout.read()}")


def answers(lab, host, port=8000):
    try:
        return lab.http(f"http://127.0.0.1:{port}/health", on=host, timeout=2).status == 200
    except OSError:
        return False


def wait_for_engine(lab, host, port=8000):
    wait_until(lambda: answers(lab, host, port), f"the engine on {host}")


def messages(report, code):
    return [finding["message"] for finding in report["findings"] if finding["code"] == code]


def outcomes(lab, profile):
    return [entry["outcome"] for entry in document(lab, "history", profile)["history"]]


def behind_gateway(lab, hosts, **settings):
    """A profile's settings for gateways on these hosts, whose clients' keys are in $KEYS."""
    lab.env["KEYS"] = KEY
    return {"gateway": gateway.settings(lab, hosts, **settings), "serving": {"api_key": {"env": "KEYS"}}}
