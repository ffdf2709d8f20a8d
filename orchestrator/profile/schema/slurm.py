"""What only `render --target slurm` reads."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field

from orchestrator.profile.schema.base import AnyCase, Json, NodePath, Section, Text, problem
from orchestrator.profile.schema.nodes import Word

# sbatch's six forms of a time, each with the seconds of its numbers.
_TIMES = {
    r"\d+": (60,),
    r"\d+:\d+": (60, 1),
    r"\d+:\d+:\d+": (3600, 60, 1),
    r"\d+-\d+(:\d+){0,2}": (86400, 3600, 60, 1),
    "(?i:unlimited|infinite)": (),
}


def time_seconds(time: str) -> int:
    """A time limit in seconds, which is 0 for none."""
    for pattern, units in _TIMES.items():
        if len(time) < 20 and re.fullmatch(pattern, time, re.ASCII):
            return sum(
                int(count) * unit for count, unit in zip(re.findall(r"\d+", time), units, strict=False)
            )
    raise problem(f"Slurm does not take {time!r} as a time", "Write minutes, HH:MM:SS or DAYS-HH:MM:SS.")


def _time(value: str) -> str:
    time_seconds(value)
    return value


def _switch_or_text(value: Any) -> bool | str:
    if isinstance(value, dict | list) or value is None or not str(value).isprintable():
        raise problem(
            "a directive's value is one line of text", "Write it as for sbatch, or true for a switch."
        )
    return value if isinstance(value, bool) else str(value)


Line = Annotated[Text, BeforeValidator(_switch_or_text)]


class Slurm(Section):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Annotated[Json, AfterValidator(_switch_or_text)]] = Field(init=False)

    partition: Line | None = None
    """The jobs' partition. Default: the cluster's."""
    account: Line | None = None
    """The account that is charged. Default: the user's."""
    time: Annotated[str, AfterValidator(_time)] | None = None
    """A job's time limit, as sbatch takes it. Default: the partition's."""
    renew: bool = False
    """Whether a job goes back into the queue when its time is up."""
    container: Annotated[Literal["apptainer", "none"], AnyCase] | None = None
    """What the engine runs in. Default: `apptainer`, or `none` for the process runtime."""
    folder: NodePath | None = None
    """Your own shared folder for images, keys and logs. Default: `~/.local/state/m3deploy/slurm`."""
    fabric_interface: Word | None = None
    """The interface on which ranks and clients reach a node. Default: that of its default route."""

    @property
    def directives(self) -> dict[str, bool | str]:
        named = self.model_dump(include={"partition", "account", "time"}, exclude_none=True)
        return named | (self.model_extra or {})
