"""Reading a request's model and conversation from its body, which is left as it is."""

from __future__ import annotations

from orchestrator.spec.caddy import bodies
from orchestrator.spec.caddy.handlers import Json, always, remember
from orchestrator.spec.gateway import CONVERSATION_HEADER, SESSION_HEADER

# The name that the body asks for. It is the client's text, so it is only ever compared.
ASKED = "{http.vars.asked}"

# Of the first user message only the parts count: from turn to turn, clients move `cache_control`, and write
# one text as a string or as a list.
_TEMPLATE = """
{{- $conversation := .Req.Header.Get "SESSION_HEADER" }}
{{- $body := dict }}
{{- if or NEEDS_MODEL (not $conversation) }}{{ $body = placeholder "http.vars.body" | fromJson }}{{ end }}
{{- if kindIs "map" $body }}
  {{- if kindIs "string" $body.model }}{{ $.RespHeader.Set "Asked" $body.model }}{{ end }}
  {{- $turns := ternary $body.input $body.messages (eq .Req.URL.Path "/v1/responses") }}
  {{- if kindIs "string" $turns }}{{ $turns = list (dict "role" "user" "content" $turns) }}{{ end }}
  {{- if and (not $conversation) (kindIs "slice" $turns) }}{{ range $turns }}
    {{- if and (kindIs "map" .) (eq (toString .role) "user") }}
      {{- range ternary .content (list .content) (kindIs "slice" .content) }}
        {{- $part := . }}
        {{- if kindIs "map" . }}{{ $part = or .text (omit . "cache_control") }}{{ end }}
        {{- $conversation = print $conversation $part | sha256sum }}
      {{- end }}
      {{- break }}
    {{- end }}
  {{- end }}{{ end }}
{{- end }}
{{- if $conversation }}{{ $.RespHeader.Set "Conversation" (sha256sum $conversation) }}{{ end }}
{{- httpError 500 }}"""


def read_body(needs_model: bool) -> Json:
    """Set `ASKED` and the conversation's header. If a session's header says enough, nothing is parsed."""
    template = _TEMPLATE.replace("SESSION_HEADER", SESSION_HEADER)
    template = template.replace("NEEDS_MODEL", "true" if needs_model else "false")
    hand_on = {
        "handler": "headers",
        "request": {"set": {CONVERSATION_HEADER: ["{http.response.header.Conversation}"]}},
        "response": {"delete": ["Asked", "Conversation", "Content-Type"]},
    }
    return bodies.parse(template, always(remember(asked="{http.response.header.Asked}"), hand_on))
