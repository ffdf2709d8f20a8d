"""The gateway's limits on request bodies, which it holds in memory so that it can send them again.

Caddy can count requests, but not bytes. So the allowance is split into equal shares: one for each class of
size, and one for measuring bodies that declare no length. A share has as many places as its largest body
fits into it, and a request keeps its place until its answer has ended.

A share is an upstream of its own, a private socket that answers at once, with `max_requests` places. The real
work is done while that answer is handled, which Caddy counts as part of the request.
"""

from __future__ import annotations

from typing import Iterable

from orchestrator.spec.caddy.handlers import WITHIN_THE_CLUSTER, Json, always, attempt, error, steps, when
from orchestrator.spec.gateway import BODY_SHARES, GatewaySpec

# The largest body of each class is a quarter of that of the class before.
CLASSES = [f"class-{number}" for number in range(BODY_SHARES - 1)]
MEASURING, PARSING = "measuring", "parsing"
# Parsed JSON can be many times its text, so only this many bodies over this size are parsed at once.
PARSING_PLACES, PARSED_FREELY_BYTES = 2, 2**20
# By default there is room for this many of the largest bodies, and never less room than this.
DEFAULT_PLACES = 8
DEFAULT_BYTES = 3 * 2**30

# Gives the next handler the whole body, however much of it an earlier one has read.
REWIND = {"handler": "request_body", "set": "{http.vars.body}"}
KEEP = {"handler": "vars", "body": "{http.request.body}"}
_DECLARED = "{http.request.header.Content-Length}"
# Any failure to reach a share reads as a full share, so there must be none.
_TO_A_SHARE = {
    **WITHIN_THE_CLUSTER,
    # A reload drops an HTTP/1 request that is not read yet. With HTTP/2, Go knows to send it again.
    "versions": ["h2c"],
    "keep_alive": {"enabled": True},
    # Caddy's own 3 s can pass while a busy gateway waits for the CPU.
    "dial_timeout": "10m",
}


def routes(settings: GatewaySpec, serve: Json) -> list[Json]:
    """Routes that refuse a request, or keep its body for `REWIND` and end in `serve`."""
    limit = settings["max_request_bytes"]
    allowance = settings.get("max_held_bytes") or max(DEFAULT_BYTES, DEFAULT_PLACES * BODY_SHARES * limit)
    share_bytes = allowance // BODY_SHARES
    largest = {name: limit // 4**number for number, name in enumerate(CLASSES)}
    read_once = [when("{http.vars.body} == null", KEEP), always(serve)]
    return [
        # Its body is never read, so it needs no place.
        when("{http.request.method} == 'GET'", serve),
        always({"handler": "request_body", "max_size": limit + 1}),
        when(f"{_DECLARED} != ''", steps(*_classify(f"int({_DECLARED})", largest))),
        when(f"{_DECLARED} == ''", _measure(share_bytes // limit, largest)),
        *(
            when(
                f"{{http.vars.class}} == '{name}'", _in_a_place(name, share_bytes // size, "250ms", read_once)
            )
            for name, size in largest.items()
        ),
        always(error(413, f"The request is larger than {limit // 2**20} MiB.")),
    ]


def no_room() -> Json:
    """The answer to a request that found no place."""
    return error(429, "The gateway holds as many requests of this size as it may. Try again shortly.")


def parse(template: str, *then: Json) -> Json:
    """Run a template on the kept body, and then these routes. A large body first waits for a place.

    Caddy's only JSON parser is in its templates. A template is our own fixed text, and the body is only ever
    a value in it. It leaves its results in response headers, and ends in an error so the request goes on.
    """
    source = {"handler": "static_response", "headers": {"Content-Type": ["text/plain"]}, "body": template}
    run = always({"handler": "templates"}, source)
    is_large = f"size({{http.vars.body}}) > {PARSED_FREELY_BYTES}"
    parsing = steps(when(is_large, _in_a_place(PARSING, PARSING_PLACES, "30s", [run])), run)
    return attempt(parsing, on_error=[when("{http.error.status_code} == 503", no_room()), *then])


def counted(queue: str, inside: list[Json]) -> Json:
    """Run these routes in a share with no limit, so that they can ask how many others it holds."""
    return _in_a_place(queue, 0, "250ms", inside)


def shares_server(queues: Iterable[str]) -> Json:
    return {
        "listen": [f"{_socket(name)}|0600" for name in (*CLASSES, MEASURING, PARSING, *queues)],
        "routes": [always({"handler": "static_response", "status_code": 204})],
        "protocols": ["h1", "h2c"],
    }


def _classify(size: str, largest: dict[str, int]) -> list[Json]:
    """Set the variable `class` to the smallest class that holds this size, or to "none"."""
    names = ["none", *largest]
    choices = [
        when(f"{size} > {bound}", {"handler": "vars", "class": name})
        for name, bound in zip(names, largest.values())
    ]
    # Of a group, only the first route that matches is run.
    return [
        {**route, "group": "class"} for route in [*choices, always({"handler": "vars", "class": names[-1]})]
    ]


def _measure(places: int, largest: dict[str, int]) -> Json:
    """Read a body to learn its class. Only an error gives a place up before the request ends."""
    measuring = [
        always(KEEP),
        *_classify("size(bytes({http.vars.body}))", largest),
        always({"handler": "error"}),
    ]
    no_place = when("{http.vars.class} == null", no_room())
    return attempt(_in_a_place(MEASURING, places, "2s", measuring), on_error=[no_place])


def _in_a_place(share: str, places: int, patience: str, inside: list[Json]) -> Json:
    return {
        "handler": "reverse_proxy",
        "upstreams": [{"dial": _socket(share), "max_requests": places}],
        "transport": _TO_A_SHARE,
        # With GET, Caddy leaves the body unread.
        "rewrite": {"method": "GET", "uri": "/"},
        "headers": {"request": {"delete": ["*"]}},
        "load_balancing": {"try_duration": patience, "try_interval": "25ms"},
        "handle_response": [{"routes": inside}],
    }


def _socket(share: str) -> str:
    return f"unix/{share}.sock"
