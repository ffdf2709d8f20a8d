"""What a guard and a gateway log. Neither ever logs a key or a body."""

from __future__ import annotations

from orchestrator.spec.caddy.handlers import Json

ACCESS_LOG = "http.log.access"


def gateway_logs() -> Json:
    return {"default": _default_log()}


def guard_logs(status_file: str) -> Json:
    return {"default": _default_log(ACCESS_LOG), "statuses": _status_log(status_file)}


def _default_log(*left_out: str) -> Json:
    # A client may put its key in any header or in the query, so neither is logged.
    fields = {
        "request>headers": {"filter": "delete"},
        "resp_headers": {"filter": "delete"},
        "request>uri": {"filter": "regexp", "regexp": r"\?.*", "value": ""},
    }
    return {
        "encoder": {"format": "filter", "wrap": {"format": "json"}, "fields": fields},
        # Every vacant slot fails its check each second.
        "exclude": ["http.handlers.reverse_proxy.health_checker.active", "admin.api", *left_out],
    }


def _status_log(file: str) -> Json:
    """The log that the watcher reads: the status of each request, and nothing of the request itself."""
    fields = {name: {"filter": "delete"} for name in ("request", "resp_headers")}
    rotation = {"roll_size_mb": 1, "roll_keep": 1, "roll_compression": "none"}
    return {
        "include": [ACCESS_LOG],
        "writer": {"output": "file", "filename": file, "mode": "0644", **rotation},
        "encoder": {"format": "filter", "wrap": {"format": "json"}, "fields": fields},
    }
