"""The manual agrees with the code."""

import ast
import re
from pathlib import Path

import click
import pytest

from orchestrator.checks import check
from orchestrator.cli.main import cli as group
from orchestrator.profile.load import load_profile
from scripts import references

ROOT = Path(__file__).parents[1]
MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *MANUAL]
PROFILES = [
    pytest.param(text, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, text in enumerate(re.findall(r"(?ms)^```yaml\n(.*?)^```", page.read_text()))
    if re.search(r"(?m)^(extends|hardware):", text)
]


def test_the_references_are_current():
    for name, text in references.pages().items():
        assert (references.DOCS / name).read_text() == text, "run scripts/references.py"


def test_every_code_in_the_source_is_explained():
    used = {
        call.args[0].value
        for path in (ROOT / "orchestrator").rglob("*.py")
        for call in ast.walk(ast.parse(path.read_text()))
        if isinstance(call, ast.Call) and call.args and isinstance(call.args[0], ast.Constant)
        if getattr(call.func, "id", None) in ("Finding", "Fault")
        or getattr(call.func, "attr", None) == "finding"
    }
    assert len(used) > 100
    assert used - references.codes().keys() == set()


@pytest.mark.parametrize("text", PROFILES)
def test_every_profile_shown_is_valid(text, tmp_path):
    (tmp_path / "shown.yaml").write_text(text)
    findings = check(load_profile(str(tmp_path / "shown.yaml"))).findings
    assert [finding for finding in findings if finding.severity == "error"] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_commands_exist(page):
    text = page.read_text()
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings], anchor
    context = click.Context(group)
    for name, rest in re.findall(r"(?m)(?:^ *|`|\$ )m3deploy ([a-z]+)\b([^`|>#\n]*)", text):
        if command := group.get_command(context, name):
            options = {option for parameter in command.params for option in parameter.opts} | {"--help"}
            assert set(re.findall(r"(?<!\S)--[a-z-]+", rest)) <= options, (name, rest)


def test_the_readme_lists_every_page():
    linked = set(re.findall(r"\]\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert linked == {page.name for page in MANUAL}
