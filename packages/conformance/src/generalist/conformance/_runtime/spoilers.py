"""Ways to make a valid trace invalid, each as a faulty runtime would have left it."""

from collections.abc import Callable
from dataclasses import replace

from generalist.conformance._checking.subject import Step, Trace, Value


def _first(trace: Trace, fits: Callable[[Step], bool]) -> int | None:
    return next((index for index, step in enumerate(trace) if fits(step)), None)


def _ending_in(trace: Trace, index: int, step: Step) -> Trace:
    """Only the last step is wrong, so nothing else can be why the trace is rejected."""
    return [*trace[:index], step]


def _seen(step: Step, **state: Value) -> Step:
    return replace(step, state={**step.state, **state})


def _sequence(step: Step, name: str) -> tuple[Value, ...]:
    value = step.state.get(name)
    return value if isinstance(value, tuple) else ()


def _lose_the_queue_in_a_crash(trace: Trace) -> Trace | None:
    """Only the state is wrong."""
    at = _first(trace, lambda step: step.action == "Recover" and bool(_sequence(step, "queue")))
    return None if at is None else _ending_in(trace, at, _seen(trace[at], queue=()))


def _reorder_the_queue(trace: Trace) -> Trace | None:
    """Only the state is wrong."""
    at = _first(trace, lambda step: len(_sequence(step, "queue")) > 1)
    if at is None:
        return None
    return _ending_in(trace, at, _seen(trace[at], queue=_sequence(trace[at], "queue")[::-1]))


def _leave_the_queue_unpaused(trace: Trace) -> Trace | None:
    """Only the state is wrong."""
    at = _first(trace, lambda step: bool(step.state.get("pausedLines")))
    return None if at is None else _ending_in(trace, at, _seen(trace[at], pausedLines=frozenset()))


def _leave_a_call_unpaired(trace: Trace) -> Trace | None:
    """Only the state is wrong."""
    at = _first(trace, lambda step: step.action == "Abandon")
    if at is None:
        return None
    return _ending_in(trace, at, _seen(trace[at], history=_sequence(trace[at], "history")[:-1]))


def _run_without_a_grant(trace: Trace) -> Trace | None:
    at = _first(trace, lambda step: step.action == "Run")
    if at is None:
        return None
    verdict = max(index for index in range(at) if trace[index].action.startswith("Decide"))
    return _ending_in(trace, verdict, trace[at])


def _run_twice(trace: Trace) -> Trace | None:
    at = _first(trace, lambda step: step.action == "Run")
    if at is None:
        return None
    return _ending_in(trace, at + 1, _seen(trace[at], ran=_sequence(trace[at], "ran") * 2))


def _take_a_late_answer(trace: Trace) -> Trace | None:
    at = _first(trace, lambda step: step.action == "AnswerLate")
    if at is None:
        return None
    late = trace[at]
    return _ending_in(trace, at, Step("Answer", (*late.arguments, "once"), late.state))


def _request_before_saving(trace: Trace) -> Trace | None:
    at = _first(trace, lambda step: step.action == "Request")
    if at is None:
        return None
    return [step for step in trace[: at + 1] if step.action not in ("Save", "Show")]


SPOILERS = {
    "the queue is lost in a crash": _lose_the_queue_in_a_crash,
    "the queue is reordered": _reorder_the_queue,
    "the queue is not paused": _leave_the_queue_unpaused,
    "a call gets no result": _leave_a_call_unpaired,
    "a call runs without a grant": _run_without_a_grant,
    "a call runs twice": _run_twice,
    "a late answer is taken": _take_a_late_answer,
    "a request is sent before its prompt is saved": _request_before_saving,
}
