"""A plan in a file, so that `apply` does what was reviewed or nothing."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from orchestrator.findings import Finding, Refusal
from orchestrator.plan import views
from orchestrator.plan.live import Plan

FORMAT = 2
# The file may be shared, and a secret may be a weak password.
_HASH_ROUNDS = 600_000
MAX_BYTES = 64 << 20
_PLAN_AGAIN = "Run `m3deploy plan --out FILE` again, and review that."


class SavedPlan(NamedTuple):
    path: Path
    name: str
    release: str
    nodes: str
    review: dict[str, Any]
    # The names, salt and digest of the secrets that it compared. None in format 1.
    secrets: dict[str, Any] | None

    def require_release(self, name: str, release: str) -> None:
        if name != self.name:
            raise self._stale(f"this plan is for {self.name}, not {name}")
        if release != self.release:
            raise self._stale("the profile, its lock or m3deploy has changed since this plan was made")

    def require_nodes(self, plan: Plan) -> None:
        if plan.nodes_digest != self.nodes:
            raise self._stale("the nodes, or a secret, have changed since this plan was made")
        shown = views.as_json(plan.changes)
        no_new_risk = all(risk in self.review.get("risks", []) for risk in shown["risks"])
        if not no_new_risk or (
            shown["endpoint"]["downtime"] and shown["endpoint"] != self.review.get("endpoint")
        ):
            raise self._stale("this change now puts more at stake than when the plan was made")
        if self.secrets is None and plan.survey.secrets.changed:
            raise self._stale("this plan changes a secret, and is too old to say to which value")

    def require_secrets(self, values: Mapping[str, str]) -> None:
        if self.secrets and self.secrets["names"]:
            compared = {name: values.get(name, "") for name in self.secrets["names"]}
            if _digest(compared, self.secrets["salt"]) != self.secrets["digest"]:
                raise self._stale("a secret that this plan compared has another value now, or is not set")

    def _stale(self, message: str) -> Refusal:
        return Refusal(Finding("stale-plan", message, _PLAN_AGAIN, file=str(self.path)))


def save(plan: Plan, secrets: Mapping[str, str], path: Path) -> None:
    """Write a plan to a file. `secrets` has the values that the plan compared."""
    salt = os.urandom(16).hex()
    document = {
        "format": FORMAT,
        "name": plan.target.name,
        "release": plan.target.spec["release"],
        "nodes": plan.nodes_digest,
        "secrets": {"names": sorted(secrets), "salt": salt, "digest": _digest(secrets, salt)},
        "review": views.as_json(plan.changes),
    }
    try:
        _refuse_foreign_file(path)
        path.write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")
    except OSError as error:
        message = f"cannot write {path}: {error.strerror}"
        raise Refusal(Finding("file-unwritable", message, "Give --out a path that you can write.")) from None


def _refuse_foreign_file(path: Path) -> None:
    """Only an empty file, as from mktemp, or a plan that we can read may be replaced."""
    if not (path.is_file() and path.stat().st_size):
        return
    try:
        load(path)
    except Refusal as refusal:
        message = f"this file is in the way: {refusal}"
        raise Refusal(Finding("foreign-file", message, "Give --out another name.", file=str(path))) from None


def load(path: Path) -> SavedPlan:
    document = _document(path)
    if isinstance(document.get("format"), int) and document["format"] > FORMAT:
        message = "a newer m3deploy saved this plan"
        raise Refusal(Finding("format-version", message, "Upgrade m3deploy.", file=str(path)))
    if not _is_plan(document):
        raise Refusal(Finding("file-unreadable", "this is not a saved plan", _PLAN_AGAIN, file=str(path)))
    secrets = document["secrets"] if document["format"] == FORMAT else None
    return SavedPlan(
        path, document["name"], document["release"], document["nodes"], document["review"], secrets
    )


def _is_plan(document: Mapping[str, Any]) -> bool:
    has_texts = all(isinstance(document.get(key), str) for key in ("name", "release", "nodes"))
    review = document.get("review")
    has_review = isinstance(review, dict) and isinstance(review.get("risks", []), list)
    is_current = document.get("format") == FORMAT and _is_secrets(document.get("secrets"))
    return has_texts and has_review and (is_current or document.get("format") == 1)


def _is_secrets(secrets: Any) -> bool:
    if not isinstance(secrets, dict) or not isinstance(names := secrets.get("names"), list):
        return False
    return all(isinstance(text, str) for text in [*names, secrets.get("salt"), secrets.get("digest")])


def _digest(secrets: Mapping[str, str], salt: str) -> str:
    text = json.dumps(dict(secrets), sort_keys=True)
    return hashlib.pbkdf2_hmac("sha256", text.encode(), salt.encode(), _HASH_ROUNDS).hex() if secrets else ""


def _document(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            document = json.loads(file.read(MAX_BYTES))
    except (OSError, ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}
