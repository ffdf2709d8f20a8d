"""Profiles for the rules and for `fit`."""

from orchestrator import checks
from orchestrator.checks.report import fit_reports
from tests.checks.calibration import DATA
from tests.profile.texts import load

MODELS = DATA["models"]
OTHER = """\
model: {repo: some/model, revision: 1111111111111111111111111111111111111111, config: config.json}
hardware: {accelerator: h200}
engine: {version: 0.27.1, image: example/engine}
serving: {max_context: 8192}
"""
SGLANG = "engine.name=sglang engine.version=0.5.23"


def bundled(name, sets=""):
    return load(f"extends: {name}", sets.split())


def other(config, sets=""):
    """A model outside the catalog: one of MODELS by name, or a config."""
    return load(OTHER, sets.split(), config_json=MODELS[config] if isinstance(config, str) else config)


def found(loaded, severity="error"):
    """Messages and fixes by code."""
    findings = checks.check(loaded, suggest=False).findings
    assert all(finding.file and finding.fix for finding in findings)
    return {each.code: f"{each.message} {each.fix}" for each in findings if each.severity == severity}


def fit_report(loaded, pool=None):
    pool = pool or loaded.pools[0]
    return fit_reports(loaded, [pool])[pool.pool]
