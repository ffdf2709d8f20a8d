"""All the YAML that m3deploy writes. Text stays text, to readers of YAML 1.1, 1.2 and profiles alike."""

import re
from typing import Any

import yaml

from orchestrator.profile.scalars import Plain, is_beyond_json, scalar

# PyYAML would leave `y`, `1e3` and `089` bare, which Kubernetes reads as true and as numbers.
_LOOKS_TYPED = re.compile(r"[yYnN]|[-+.]*\d[\w+:-]*\.?[\d_]*([eE][-+]?\d+)?")
_LINES_OF_ASCII = re.compile(r"[!-~][ -~]*\n(?:[ -~]*\n)*")
_TEXT_TAG = "tag:yaml.org,2002:str"
# What `flow` has written, by the value's repr. Every host's files repeat the same few values.
_flows: dict[str, str] = {}


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def text(self, text: str) -> yaml.ScalarNode:
        if self.default_flow_style:
            return self.represent_scalar(_TEXT_TAG, str(text), '"')
        if isinstance(text, Plain):
            # What a profile wrote without quotes stays so, since that decides its type.
            tag = self.resolve(yaml.ScalarNode, str(text), (True, False))  # type: ignore[no-untyped-call]
            return self.represent_scalar(tag, str(text))
        if _LINES_OF_ASCII.fullmatch(text) and not text.endswith("\n\n"):
            return self.represent_scalar(_TEXT_TAG, str(text), "|")
        is_typed = not isinstance(scalar(text), str) or is_beyond_json(text) or _LOOKS_TYPED.fullmatch(text)
        # A profile's reader takes a bare long dash or curly quote at either end for a pasting mistake.
        looks_pasted = any(not (end.isascii() or end.isalnum()) for end in text[:1] + text[-1:])
        needs_quotes = is_typed or looks_pasted or not text.isprintable()
        return self.represent_scalar(_TEXT_TAG, str(text), '"' if needs_quotes else None)

    def one_line(self, items: tuple[object, ...]) -> yaml.SequenceNode:
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=True)


_Dumper.add_representer(str, _Dumper.text)
_Dumper.add_multi_representer(str, _Dumper.text)
_Dumper.add_representer(tuple, _Dumper.one_line)


def block(document: dict[str, Any]) -> str:
    """A whole document, in which a tuple takes one line."""
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=-1)


def flow(value: object) -> str:
    """One line for a template, in which every text is quoted."""
    key = repr(value)
    if key not in _flows:
        # Inside a list, a scalar gets no mark for the end of the document.
        listed = yaml.dump([value], Dumper=_Dumper, sort_keys=False, default_flow_style=True, width=-1)
        _flows[key] = listed[1:-2]
    return _flows[key]
