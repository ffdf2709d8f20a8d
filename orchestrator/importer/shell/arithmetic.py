"""The shell's whole-number arithmetic, and its `test` command."""

import ast
import operator
from collections.abc import Callable
from fnmatch import fnmatchcase

from orchestrator.importer.shell.values import gaps, without_gaps

_MAX_EXPRESSION = 200
_OPERATORS: dict[type[ast.AST], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: lambda left, right: int(left / right),
    ast.Mod: operator.mod,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_COMPARISONS = {f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


def calculated(expression: str, variable: Callable[[str], str]) -> int | None:
    """Evaluate + - * / % and comparisons of known numbers; None for all else. The tree is never run."""

    def value(node: ast.expr) -> int:
        match node:
            case ast.Constant(int() as number):
                return number
            case ast.Name(name):
                return int(variable(name)[:_MAX_EXPRESSION])
            case ast.UnaryOp(ast.USub(), operand):
                return -value(operand)
            case ast.BinOp(left, sign, right):
                return _OPERATORS[type(sign)](value(left), value(right))
            case ast.Compare(left, [comparison], [right]):
                return int(_OPERATORS[type(comparison)](value(left), value(right)))
        raise ValueError

    if len(expression) > _MAX_EXPRESSION or not expression.isascii() or {"'", '"'} & set(expression):
        return None
    try:
        result = value(ast.parse(expression.strip(), mode="eval").body)
    except (SyntaxError, ValueError, KeyError, ArithmeticError):
        return None
    return result if abs(result) < 1 << 63 else None


def tested(words: list[str]) -> bool | None:
    """What `test` says with every unknown variable unset. None if that depends on the machine."""
    for joints, combine in ((("||", "-o"), any), (("&&", "-a"), all)):
        if cut := next((index for index, word in enumerate(words) if word in joints), None):
            halves = [tested(words[:cut]), tested(words[cut + 1 :])]
            return None if None in halves else combine(halves)
    if words[:1] == ["!"]:
        inner = tested(words[1:])
        return None if inner is None else not inner
    if any(source.startswith("$(") for word in words for source in gaps(word)):
        return None
    match [without_gaps(word) for word in words]:
        case [text] | ["-n", text]:
            return bool(text)
        case ["-z", text]:
            return not text
        case [left, "=" | "==" | "!=" as sign, right]:
            return (left == right or fnmatchcase(left, right)) != (sign == "!=")
        case [left, sign, right] if sign in _COMPARISONS:
            numbers = [calculated(side, lambda _: "") for side in (left, right)]
            return None not in numbers and bool(_COMPARISONS[sign](*numbers))
    return None
