"""What the sections of a profile have in common."""

import re
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    model_validator,
)
from pydantic_core import PydanticCustomError

from orchestrator.profile.scalars import typed


class Section(BaseModel):
    # Fields' docstrings are read only by json_schema: pydantic would parse their source at every start.
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


def all_defaults() -> Any:
    """A section that may be left out. Calling its class instead would build a second validator for it."""
    return Field(default_factory=dict, validate_default=True)


def problem(message: str, fix: str, code: str = "invalid-value") -> PydanticCustomError:
    """An error for a validator to raise. The loader adds the key and its position."""
    return PydanticCustomError("m3deploy", "{message}", {"code": code, "fix": fix, "message": message})


def _spelling(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _tokens(value: Any) -> Any:
    """Read a count of tokens. k and M count in 1,024s, as model cards do."""
    if isinstance(value, str) and (match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([kKmM])", value.strip())):
        return int(float(match[1]) * (1024 if match[2] in "kK" else 1024**2))
    return _ungrouped(value)


def _ungrouped(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"\d{1,3}(,\d{3})+", value):
        return value.replace(",", "")
    return value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


# For a Literal, so that `vLLM` and `FP8` are read as `vllm` and `fp8`.
AnyCase = BeforeValidator(_spelling)
# For a list, so that a single item needs no brackets.
OneOrMore = BeforeValidator(_listed)

Text = Annotated[str, StringConstraints(min_length=1)]
Count = Annotated[int, Field(ge=1, le=10**15), BeforeValidator(_ungrouped)]
Tokens = Annotated[int, Field(ge=1, le=10**9), BeforeValidator(_tokens, json_schema_input_type=int | str)]
Port = Annotated[int, Field(ge=1, le=65535)]
Seconds = Annotated[int, Field(ge=0)]
# Any JSON value. Unquoted true, false and numbers get their types; `no` and `1.10` stay text.
Json = Annotated[Any, BeforeValidator(typed)]


def _variable(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", value):
        # The value is not repeated: it may be the secret itself, pasted here by mistake.
        raise problem("is not the name of an environment variable", "Use letters, digits and _, with no $.")
    return value


def _node_path(value: str) -> str:
    if not value.startswith("/") or re.search(r"[\x00-\x1f:]", value):
        raise problem(
            f"must be an absolute path on the node, with no colon or control character, not {value!r}",
            "Give the whole path, starting with /.",
        )
    return value.rstrip("/") or "/"


Variable = Annotated[str, AfterValidator(_variable)]
NodePath = Annotated[str, AfterValidator(_node_path)]


class Secret(Section):
    """A reference to a secret: `{env: NAME}` or `{file: PATH}`."""

    env: Variable | None = None
    """The variable that holds it, on the machine that runs m3deploy."""
    file: Text | None = None
    """The file that holds it, on the machine that runs m3deploy."""

    @model_validator(mode="before")
    @classmethod
    def _is_reference(cls, value: Any) -> Any:
        if isinstance(value, str) and (variable := re.fullmatch(r"\$\{?([A-Z_][A-Z0-9_]*)\}?", value)):
            raise problem("a profile does not expand variables", f"Write {{env: {variable[1]}}}.")
        if isinstance(value, str):
            raise problem(
                "holds a literal secret",
                "Write {env: NAME} or {file: PATH}, and change the secret if this file was ever shared.",
                "literal-secret",
            )
        return value

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.env is None) == (self.file is None):
            raise problem("needs exactly one of env and file", "Write {env: NAME} or {file: PATH}.")
        # A hub's token is a valid name, and names are rendered and printed.
        if re.fullmatch(r"hf_[A-Za-z0-9]{30,}|(?=.*\d)[0-9a-f]{32,}", self.env or self.file or ""):
            raise problem(
                "holds what looks like the secret itself, in place of where to read it",
                "Give a variable's name or a path, and change the secret if this file was ever shared.",
                "literal-secret",
            )
        return self
