"""Python values, written in TLA+."""

import json
from collections.abc import Callable, Mapping, Sequence

from .subject import Trace, Value


def notation(value: Value, part: Callable[[Value], str] | None = None) -> str:
    """The same text for equal values. `part` writes those inside a collection."""
    part = part or notation
    match value:
        case bool():
            return "TRUE" if value else "FALSE"
        case int():
            return str(value)
        case str():
            return json.dumps(value, ensure_ascii=False)
        case tuple():
            return f"<<{', '.join(map(part, value))}>>"
        case frozenset():
            return f"{{{', '.join(sorted(map(part, value)))}}}"
        case Mapping():
            fields = ", ".join(f"{name} |-> {part(value[name])}" for name in sorted(value))
            return f"[{fields}]" if fields else "<<>>"
    raise TypeError(f"{value!r} has no form in TLA+.")


def as_value(trace: Trace) -> Value:
    return tuple(
        {"action": step.action, "args": step.arguments, "state": step.state} for step in trace
    )


def traces_module(traces: Sequence[Trace]) -> str:
    """The module `Traces`. Parsing is the slow part, so each collection is written only once."""
    names: dict[str, str] = {}

    def shared(value: Value) -> str:
        text = notation(value, shared)
        if isinstance(value, int | str):
            return text
        return names.setdefault(text, f"Recorded{len(names)}")

    batch = notation(tuple(map(as_value, traces)), shared)
    definitions = "".join(f"{name} == {text}\n" for text, name in names.items())
    return f"---- MODULE Traces ----\nEXTENDS Integers\n{definitions}Traces == {batch}\n====\n"
