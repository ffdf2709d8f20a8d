import json
import random

from orchestrator.node.staging.chain import arrange


def offer(lacks=True, **changes):
    return {
        "address": "192.0.2.1",
        "port": 29400,
        "has_engine": True,
        "has_work": lacks,
        "lacks_weights": lacks,
        "to_fetch_bytes": 100 * lacks,
        "has_files": not lacks,
        "reaches_hub": True,
        "place": None,
        "stock": {"machine": "x86_64", "images": []},
        "wanted_archives": [],
    } | changes


def upstream(orders):
    return {host: [peer["host"] for peer in own["upstream"]] for host, own in orders.items()}


def test_nothing_to_do_enlists_nobody():
    assert arrange({"a": offer(False), "b": offer(False)}) == {}


def test_a_new_node_wakes_only_two_of_the_whole_ones():
    orders = arrange({"a": offer(), **{name: offer(False) for name in "bcdef"}})
    assert upstream(orders) == {"a": ["c", "b"], "b": [], "c": []}


def test_the_head_reaches_the_hub_and_has_least_to_fetch():
    orders = arrange({"a": offer(reaches_hub=False), "b": offer(), "c": offer(to_fetch_bytes=5)})
    assert upstream(orders) == {"c": [], "b": ["c"], "a": ["b", "c"]}


def test_a_running_chain_keeps_its_order():
    orders = arrange({"a": offer(), "b": offer(place=1, to_fetch_bytes=1), "c": offer(place=0)})
    assert upstream(orders) == {"c": [], "b": ["c"], "a": ["b", "c"]}


def test_any_cluster_has_one_head_no_circle_and_short_orders():
    chance = random.Random(0)
    for size in [*range(1, 30), 1000]:
        offers = {
            f"n{number}": offer(chance.random() < 0.7, reaches_hub=chance.random() < 0.5)
            for number in range(size)
        }
        orders = arrange(offers)
        lacking = {host for host in offers if offers[host]["lacks_weights"]}
        assert lacking <= orders.keys()
        assert sum(not orders[host]["upstream"] for host in lacking) == (len(lacking) == size)
        for host, own in orders.items():
            assert len(json.dumps(own)) < 1000
            assert all(orders[peer["host"]]["serve"] == peer for peer in own["upstream"] + own["others"])
            assert all(orders[peer["host"]]["place"] < own["place"] for peer in own["upstream"]), host
