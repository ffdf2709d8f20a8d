"""Jinja, with the filters that keep text as text."""

import json
import shlex
from functools import cache
from typing import Any

import jinja2

from orchestrator.profile.yaml_text import flow
from orchestrator.resources import data_folder
from orchestrator.spec import placeholders

# A .gitattributes with which Git, GitHub and GitLab leave a folder's code out of a diff.
GENERATED_CODE = "*.py -diff linguist-generated gitlab-generated\n"


def shell_word(text: str) -> str:
    """One word of a shell script, in which only node facts are expanded."""
    parts = placeholders.NODE_FACT.split(text)
    words = [
        f'"${placeholders.fact_variable(part)}"' if index % 2 else shlex.quote(part)
        for index, part in enumerate(parts)
        if part
    ]
    return "".join(words) or "''"


def as_document(document: object) -> str:
    return json.dumps(document, indent=2, sort_keys=True) + "\n"


@cache
def environment() -> jinja2.Environment:
    jinja = jinja2.Environment(
        loader=jinja2.FileSystemLoader(data_folder("templates")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
        # Folding constants takes longer than it saves.
        optimized=False,
    )
    jinja.filters.update(sh=shell_word, json=json.dumps, yaml=flow)
    return jinja


def render_template(template: str, /, **values: Any) -> str:
    return environment().get_template(template).render(values)
