"""Stands in for vLLM and SGLang: their commands, routes and log lines, with faults to order.

Environment variables, which `POST /standin` also changes in a running server ({"hang": 1}):

    STANDIN_LOAD_SECONDS    wait this long before listening
    STANDIN_CRASH           print this text after loading, and exit with 1
    STANDIN_CRASH_ON_REQUEST  the same, at the first request
    STANDIN_CRASH_ON_FATAL  the same, at a request whose `user` is "fatal"
    STANDIN_HANG            1: pass /health, and answer no request
    STANDIN_NONSENSE        1: answer wrongly
    STANDIN_THINK_TOKENS    think for this many tokens first, unless the request turns thinking off
    STANDIN_TOKEN_SECONDS   the time that a streamed token takes (0.02)
    STANDIN_NO_TRANSFER     1: as vLLM whose connector was replaced, offer no cache and read none
    STANDIN_CACHE_KIND      any text: a prefiller and a decoder that differ in it refuse each other
    STANDIN_PREFILL_SECONDS the time that a prefiller takes for a prompt

`GET /standin` reports the arguments, the environment, the process id and the requests served.
With a role it also reports the blocks held, and each request's fields for the transfer.
A prompt about France gets "Paris". Any other gets the numbers from 1, or from where it has counted to.
An adapter answers with the text of its `says.txt`, if it has one. Started to pool, the server only embeds and
ranks, by whether a text is about France.
"""
