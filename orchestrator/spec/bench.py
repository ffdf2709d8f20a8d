"""What `bench` asks of a node, and what the node answers."""

from __future__ import annotations

from typing import TypedDict


class BenchLoad(TypedDict):
    input_tokens: int
    output_tokens: int
    requests: int
    concurrency: int
    seed: int


class BenchGateway(TypedDict):
    # Without /v1.
    url: str
    key: str | None
    # The certificates to trust, in PEM.
    trusted: str


class Measured(TypedDict):
    # The benchmark's own numbers, under its own names.
    figures: dict[str, float]
    command: list[str]
    release: str
    engine: str
    engine_version: str
    model: str
    revision: str | None
    image: str | None
    driver: str | None
    devices: list[str]
