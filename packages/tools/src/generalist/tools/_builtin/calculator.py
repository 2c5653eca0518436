"""The `calculator` tool, which works out untrusted arithmetic in bounded time."""

import ast
import math
import operator
from collections.abc import Callable
from typing import Any

from generalist.core import ToolError

_LONGEST = 2_000
_MOST_BITS = 10_000
_LARGEST_COUNT = 1_000
_TOO_LARGE = "The result is too large: over about 3,000 digits, or 1e308 with a decimal point."


def calculator(expression: str) -> int | float:
    """Work out an arithmetic expression, such as `2 * (3 + sqrt(16)) ^ 2`.

    It knows + - * / // % and ^ or **, the constants pi, e and tau, and abs, round, min, max,
    floor, ceil, sqrt, cbrt, exp, ln, log, log2, log10, sin, cos, tan, asin, acos, atan, atan2,
    sinh, cosh, tanh, degrees, radians, hypot, gcd and factorial. Angles are in radians.
    """
    if len(expression) > _LONGEST:
        raise ToolError(f"The expression is over {_LONGEST:,} characters. Work it out in parts.")
    source = " ".join(expression.lower().replace("^", "**").split())
    try:
        return _value(ast.parse(source, mode="eval").body)
    except SyntaxError as error:
        raise ToolError(f"That is not an arithmetic expression: {error.msg}.") from None
    except (RecursionError, MemoryError):
        raise ToolError("The expression is nested too deeply. Work it out in parts.") from None
    except OverflowError:
        raise ToolError(_TOO_LARGE) from None
    except (ZeroDivisionError, ValueError, TypeError) as error:
        raise ToolError(f"That has no value: {error}.") from None


def _value(node: ast.expr) -> int | float:
    """The value of a node. Each step takes bounded time, so a short expression is quick."""
    value: int | float | complex = _step(node)
    if isinstance(value, complex):
        raise ValueError("the result is not a real number")
    if isinstance(value, int) and value.bit_length() > _MOST_BITS:
        raise OverflowError
    if isinstance(value, float) and not math.isfinite(value):
        raise OverflowError
    return value


def _step(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value) if type(value) in (int, float):
            return value
        case ast.Name(name) if name in _CONSTANTS:
            return _CONSTANTS[name]
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_value(operand))
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_value(left), _value(right))
        case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
            return _FUNCTIONS[name](*map(_value, arguments))
    raise ToolError(
        f"{ast.unparse(node)[:80]!r} is not arithmetic. Use numbers, + - * / // % ^ "
        f"and {', '.join([*_CONSTANTS, *_FUNCTIONS])}."
    )


def _power(base: float, exponent: float) -> object:
    if abs(base) > 1 and exponent * math.log2(abs(base)) > _MOST_BITS:
        raise OverflowError
    return base**exponent


def _factorial(number: int) -> int:
    if number > _LARGEST_COUNT:
        raise OverflowError
    return math.factorial(number)


def _round(number: float, digits: int | None = None) -> float:
    if digits is not None and abs(digits) > _LARGEST_COUNT:
        raise ValueError(f"round takes at most {_LARGEST_COUNT:,} digits")
    return round(number, digits)


_CONSTANTS = {"pi": math.pi, "e": math.e, "tau": math.tau}
_OPERATORS: dict[type[ast.AST], Callable[..., object]] = {
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
}
_FROM_MATH = (
    "floor ceil sqrt cbrt exp log log2 log10 sin cos tan asin acos atan atan2 sinh cosh tanh "
    "degrees radians hypot gcd"
)
_FUNCTIONS: dict[str, Callable[..., object]] = {
    "abs": abs,
    "min": min,
    "max": max,
    "round": _round,
    "ln": math.log,
    "factorial": _factorial,
    **{name: getattr(math, name) for name in _FROM_MATH.split()},
}
