"""The gateway's way to its router: a private server, which is to the router what a guard is to an engine.

The router never sends a request twice, as it would also repeat one that has killed an engine. Where it could
not reach a replica, this server hangs up, and the balancer sends the request again as it does past a guard.
"""

from __future__ import annotations

from orchestrator.spec.caddy import bodies
from orchestrator.spec.caddy.handlers import (
    CANNOT_CONNECT,
    HANG_UP,
    IS_HEALTH,
    Json,
    always,
    error,
    pause,
    proxy_to,
    when,
)

# The codes with which SMG says that a replica did not answer at all, or that it has none of a role.
_NOT_REACHED = [
    "prefill_request_failed",
    "decode_request_failed",
    "PD disaggregation request failed",
    "no_available_workers",
]
# With these fields a client could have an engine connect anywhere, or read another request's cache.
# vLLM also takes them from within `vllm_xargs`, so the fields of each object at the top are looked at too.
_TEMPLATE = """
{{- $body := placeholder "http.vars.body" | fromJson }}
{{- if kindIs "map" $body }}
  {{- $names := keys $body }}
  {{- $sampling := pick $body "temperature" "top_k" "min_p" "repetition_penalty" }}
  {{- range $body }}{{ if kindIs "map" . }}{{ $names = concat $names (keys .) }}{{ end }}{{ end }}
  {{- if regexMatch "(?m)^((kv|ec)_transfer_params$|bootstrap_|disagg_)" (join "\\n" $names) }}
  {{- else if and (kindIs "slice" $body.prompt) (gt (len $body.prompt) 1) }}
    {{- $.RespHeader.Set "Verdict" "batch" }}
  {{- else if and (eq .Req.URL.Path "/v1/responses") (lt (len $sampling) 4) }}
    {{- $.RespHeader.Set "Verdict" "sampling" }}
  {{- else }}
    {{- $.RespHeader.Set "Verdict" "accepted" }}
  {{- end }}
{{- end }}
{{- httpError 500 }}"""
_NO_FIELDS = "The body must be a JSON object with no kv_transfer_params, bootstrap_* or disagg_* field."
# SMG would have vLLM's decoder answer each prompt of a batch from the cache of the first.
_NO_BATCH = "This model takes one prompt in each request, as text."
# On this route alone, SMG fills in 1, -1, 0 and 1 for these, and so overrides the model's own defaults.
_NO_DEFAULTS = (
    "On /v1/responses this model cannot use its own sampling defaults. "
    "Give temperature, top_k, min_p and repetition_penalty, or use /v1/chat/completions."
)


def server(listen: str, port: int) -> Json:
    """`port` is the router's, on loopback."""
    # Long enough, over the balancer's sendings, for the router's own health check to find the cause.
    not_reached = {
        "match": {"headers": {"X-Smg-Error-Code": _NOT_REACHED}},
        "routes": [always(pause("300ms", then=always(HANG_UP)))],
    }
    headers = {"request": {"delete": ["X-Smg-*"]}}
    router = proxy_to(f"127.0.0.1:{port}", headers=headers, handle_response=[not_reached])
    routes = [
        # Its /health passes with no replica at all.
        when(IS_HEALTH, {**router, "rewrite": {"uri": "/readiness"}}),
        when("{http.request.method} != 'GET'", bodies.KEEP, _check_body(), bodies.REWIND),
        # They would tell clients the replicas' addresses.
        always({"handler": "headers", "response": {"deferred": True, "delete": ["X-Smg-*"]}}, router),
    ]
    errors = [
        when(CANNOT_CONNECT, HANG_UP),
        always(error(502, "The router failed while it had the request.")),
    ]
    return {"listen": [listen], "routes": routes, "errors": {"routes": errors}}


def _check_body() -> Json:
    """Refuse a body that `_TEMPLATE` does not accept, or that cannot be parsed."""
    forget = {"handler": "headers", "response": {"delete": ["Verdict", "Content-Type"]}}
    return bodies.parse(
        _TEMPLATE,
        when("{http.response.header.Verdict} == 'batch'", forget, error(400, _NO_BATCH)),
        when("{http.response.header.Verdict} == 'sampling'", forget, error(400, _NO_DEFAULTS)),
        when("{http.response.header.Verdict} != 'accepted'", error(400, _NO_FIELDS)),
        always(forget),
    )
