"""The functions that the laptop and the playbooks may call on a node."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable, Generic, TypeVar

from orchestrator.node.system.context import Node

if TYPE_CHECKING:
    from typing import Concatenate, ParamSpec

    Arguments = ParamSpec("Arguments")
else:
    Arguments = TypeVar("Arguments")  # Python 3.8 has no ParamSpec
# An operation is named by its module and function, without this.
NAME_PREFIX = "orchestrator.node."

Result = TypeVar("Result", covariant=True)


class Call(Generic[Result]):
    """An operation with its arguments, ready to be sent."""

    def __init__(self, op: str, function: Callable[..., Result], args: dict[str, Any]) -> None:
        self.op, self.function, self.args = op, function, args

    def here(self, node: Node) -> Result:
        return self.function(node, **self.args)


class Operation(Generic[Arguments, Result]):
    """A function of a node whose arguments and result are JSON. It reports a problem by raising Fault."""

    def __init__(self, function: Callable[Concatenate[Node, Arguments], Result]) -> None:
        self.function = function
        self.name = f"{function.__module__[len(NAME_PREFIX) :]}.{function.__name__}"

    def __call__(self, node: Node, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        """Run it here, on the node."""
        return self.function(node, *args, **kwargs)

    def given(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Call[Result]:
        """The call that makes a node run it."""
        names = self.function.__code__.co_varnames[1:]
        return Call(self.name, self.function, {**dict(zip(names, args)), **kwargs})


def operation(function: Callable[Concatenate[Node, Arguments], Result]) -> Operation[Arguments, Result]:
    """Declare an operation."""
    return Operation(function)
