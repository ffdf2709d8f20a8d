"""`python -m tests.checks.calibration` prints the tables of docs/memory.md."""

import json
from pathlib import Path

import yaml

from orchestrator import checks
from orchestrator.profile.load import load_profile

GIB = 2**30
DATA = yaml.load(Path(__file__).with_suffix(".yaml").read_bytes(), yaml.CSafeLoader)
POINTS = DATA["points"]
BASE = {
    "hardware": {"accelerator": "h100"},
    "engine": {"version": "0.11.2", "image": "example/engine"},
    "serving": {"memory_fraction": 0.9},
}


def estimate(point):
    model = {"repo": point["repo"]} if "repo" in point else {"repo": "some/model", "config": "config.json"}
    files = {"point.yaml": BASE | {"model": model}, "config.json": DATA["models"].get(point.get("model"))}

    def read(path):
        if path.name not in files:
            raise FileNotFoundError(path)
        return json.dumps(files[path.name]).encode()

    return checks.fit(
        load_profile("point.yaml", f"{point['sets']} {point.get('more', '')}".split(), read=read)
    )


def reported_gib(point, fit):
    return point["reported"].get("kv_gib") or point["reported"]["kv_tokens"] * fit.bytes_per_token / GIB


def reported_bytes_per_token(point):
    reported = point["reported"]
    return (
        reported["kv_gib"] * GIB / reported["kv_tokens"] if {"kv_gib", "kv_tokens"} <= set(reported) else None
    )


def pool_row(point):
    fit = estimate(point)
    reported, estimated = reported_gib(point, fit), fit.cache / GIB
    figures = f"{reported:.1f} | {estimated:.1f} | {estimated - reported:+.1f}"
    return f"| {point['title']} | {point['use']} | {figures} | {point['source']} |"


def token_row(point):
    reported, estimated = reported_bytes_per_token(point), estimate(point).bytes_per_token
    figures = f"{reported:,.0f} | {estimated:,} | {estimated / reported - 1:+.1%}"
    return f"| {point['title']} | {figures} | {point['source']} |"


def rows():
    return [
        *(pool_row(point) for point in POINTS if point["use"] != "per-token"),
        *(token_row(point) for point in POINTS if reported_bytes_per_token(point)),
    ]


if __name__ == "__main__":
    print("\n".join(rows()))
