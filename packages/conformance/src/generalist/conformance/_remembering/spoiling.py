"""Making a valid trace invalid, at the first step that lends itself."""

from collections.abc import Callable
from dataclasses import replace

from .._checking.subject import Step, Trace, Value

Spoiler = Callable[[Trace], Trace | None]


def changing(action: str, change: Callable[[Step], list[Step] | None]) -> Spoiler:
    """Put other steps in place of the first with this action for which `change` has any."""

    def spoil(trace: Trace) -> Trace | None:
        for at, step in enumerate(trace):
            if step.action == action and (steps := change(step)) is not None:
                return [*trace[:at], *steps, *trace[at + 1 :]]
        return None

    return spoil


def seeing(step: Step, **state: Value) -> list[Step]:
    """The same action, with part of its state changed."""
    return [replace(step, state={**step.state, **state})]
