import json
import random

from orchestrator.node.staging.chain import arrange, peers_in


def offer(lacks=True, needs=("m",), **changes):
    holding = {
        "is_whole": not lacks,
        "to_fetch_bytes": 100 * lacks,
        "has_files": not lacks,
        "reaches_hub": True,
        "place": None,
    }
    holding |= {key: changes.pop(key) for key in holding.keys() & changes.keys()}
    return {
        "address": "192.0.2.1",
        "port": 29400,
        "has_work": lacks,
        "checkpoints": dict.fromkeys(needs, holding),
        "stock": {"machine": "x86_64", "images": []},
        "wanted_archives": [],
    } | changes


def link(orders, key="m"):
    return orders["links"].get(key, {"place": 0, "upstream": [], "others": []})


def upstream(orders, key="m"):
    return {host: [peer["host"] for peer in link(own, key)["upstream"]] for host, own in orders.items()}


def test_each_checkpoint_has_a_chain_of_the_nodes_that_need_it():
    orders = arrange(
        {"a": offer(needs="m"), "b": offer(needs="n"), "c": offer(needs="mn"), "d": offer(needs="n")}
    )
    assert upstream(orders, "m") == {"a": [], "b": [], "c": ["a"], "d": []}
    assert upstream(orders, "n") == {"a": [], "b": [], "c": ["b"], "d": ["c", "b"]}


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
        lacking = {host for host in offers if offers[host]["has_work"]}
        assert lacking <= orders.keys()
        assert sum(not link(orders[host])["upstream"] for host in lacking) == (len(lacking) == size)
        for host, own in orders.items():
            assert len(json.dumps(own)) < 1000
            assert all(orders[peer["host"]]["serve"] == peer for peer in peers_in(own))
            assert all(
                link(orders[peer["host"]])["place"] < link(own)["place"] for peer in link(own)["upstream"]
            ), host
