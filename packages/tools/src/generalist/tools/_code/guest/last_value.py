"""Showing the value that a script ends with, as a notebook does."""

import ast

from . import display
from .command_output import CommandOutput

VARIABLE = "<last value>"
"""Where the script leaves the value. No script can spell this name."""

# What these return is a count that nobody asked for, which a model may take for the answer.
_WRITES = ("write", "write_text", "write_bytes")


def keep_last_value(body: list[ast.stmt]) -> None:
    """Rewrite the expression that `body` may end with, so that it is assigned to `VARIABLE`.

    That includes one at the end of a final `if`, `with`, `try` or `match`, but not of a loop.
    """
    match body[-1] if body else None:
        case ast.Expr(value=ast.Call(func=ast.Attribute(attr=method))) if method in _WRITES:
            pass
        case ast.Expr() as last:
            target = ast.copy_location(ast.Name(VARIABLE, ast.Store()), last)
            body[-1] = ast.copy_location(ast.Assign([target], last.value), last)
        case ast.If() as last:
            keep_last_value(last.body)
            keep_last_value(last.orelse)
        case ast.With() | ast.AsyncWith() as last:
            keep_last_value(last.body)
        case ast.Try() | ast.TryStar() as last:
            keep_last_value(last.orelse or last.body)
            for handler in last.handlers:
                keep_last_value(handler.body)
        case ast.Match() as last:
            for case in last.cases:
                keep_last_value(case.body)


def prints(script: ast.AST) -> bool:
    return any(isinstance(node, ast.Name) and node.id == "print" for node in ast.walk(script))


def show_value(value: object, *, withhold: bool) -> None:
    """Show a picture as one, a command's output or lines of text as they are, and else `repr`.

    With `withhold`, anything but a picture is only said to be there.
    """
    if value is None or display.show(value):
        return
    if withhold:
        text = "[The value of the last line was not printed.]"
    elif isinstance(value, CommandOutput):
        text = str(value) if str(value).strip() else "[The command printed nothing: exit code 0]"
    elif isinstance(value, str) and "\n" in value and value.strip():
        text = value
    else:
        text = repr(value)
    print(text.removesuffix("\n"))
