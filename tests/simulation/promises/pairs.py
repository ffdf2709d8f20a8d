"""A router has only prefillers and decoders that can talk, and `apply` has seen their cache move."""

from itertools import product

from tests.simulation.watching import require


def _pairs(scene):
    """Each prefiller with each decoder of the same router, where that has had every change."""
    for gateway in scene.gateways():
        if gateway.machine.name in scene.reached() - scene.left_out[scene.team]:
            engines = [it for it in map(gateway.upstream, gateway.routes()) if it and it.team == scene.team]
            sides = ([it for it in engines if it.pool["role"] == role] for role in ("prefill", "decode"))
            yield from product(*sides)


def routed_pairs_can_talk(scene):
    for prefiller, decoder in _pairs(scene):
        require(prefiller.weights == decoder.weights, "a router's pairs can talk", f"{prefiller}, {decoder}")


def caches_have_moved(scene):
    for engine in {engine for pair in _pairs(scene) for engine in pair}:
        require(engine.transfers, "proven means that the cache moved", f"that of {engine} never has")
