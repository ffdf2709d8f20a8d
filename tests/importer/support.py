"""Importing text, and loading what comes out."""

from orchestrator import catalog
from orchestrator.checks import check
from orchestrator.importer import import_file
from tests.engines.support import load_text


def imported(script, accelerator="h200", **options):
    return import_file(script.encode(), "start.sh", catalog.accelerators()[accelerator], **options)


def profile(script, **options):
    """As a user gets it: through the YAML text."""
    return load_text(imported(script, **options).text).profile


def errors(result):
    return [
        finding
        for finding in check(load_text(result.text), suggest=False).findings
        if finding.severity == "error"
    ]


def said(result):
    return "\n".join(f"{finding.code} {finding.line} {finding.message}" for finding in result.findings)
