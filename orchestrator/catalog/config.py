"""Reading a model's config.json, whose values may be of any type."""

from typing import Any

Config = dict[str, Any]


def text_section(config: Config) -> Config:
    """The language model's keys, which a multimodal model keeps one level down."""
    inner = (config.get(key) for key in ("text_config", "llm_config", "language_config"))
    return config | next((section for section in inner if isinstance(section, dict)), {})


def architecture_of(config: Config) -> str | None:
    names = config.get("architectures")
    return str(names[0]) if isinstance(names, list) and names else None


def section(config: Config, key: str) -> Config:
    value = config.get(key)
    return value if isinstance(value, dict) else {}


def count(config: Config, *keys: str) -> int:
    """The first of these keys that holds a plausible positive number, or 0."""
    values = (config.get(key) for key in keys)
    return next((int(value) for value in values if type(value) in (int, float) and 1 <= value < 2**40), 0)  # type: ignore[arg-type, operator]


def listed(config: Config, *keys: str) -> list[Any]:
    """The first of these keys that holds a list, or a text with a letter for each layer. Else none."""
    values = (config.get(key) for key in keys)
    return next((list(value) for value in values if value and isinstance(value, list | str)), [])
