"""Writing recorded traces in TLA+, and having TLC follow them through a model's own actions."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from generalist.conformance._checking.subject import Step, Trace, Value
from generalist.conformance._checking.tlc import (
    BEHAVIOUR_FOLLOWS,
    BROKEN,
    COUNTS,
    STATE,
    CheckFailed,
    TlcOutput,
    run_tlc,
)

REACHED = re.compile(r'<<"reached", (\d+), (\d+)>>')
POSITION = re.compile(r"^/\\ (trace|at) = (\d+)$", re.MULTILINE)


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


@dataclass(frozen=True, slots=True)
class Rejection:
    step: int
    """Counted from 1. It is 0 if the model's first state is at fault."""
    broken: str | None = None
    """The invariant that the step broke, or `None` if the model cannot take the step."""

    def summary(self, trace: Trace) -> str:
        step = _call(trace[self.step - 1]) if self.step else "the start"
        verdict = f"breaks {self.broken}" if self.broken else "does not match the model"
        return f"step {self.step} of {len(trace)}, {step}, {verdict}"

    def report(self, trace: Trace) -> str:
        """The summary, the steps that led there, and the state that was seen."""
        lines = [self.summary(trace), f"steps: {' '.join(map(_call, trace[: self.step]))}"]
        if self.step:
            lines.append("the real state after it:")
            before = trace[max(self.step - 2, 0)].state
            for name, value in trace[self.step - 1].state.items():
                old = before.get(name, value)
                change = "" if old == value else f"    (was {notation(old)})"
                lines.append(f"  {name} = {notation(value)}{change}")
        return "\n".join(lines)


def _call(step: Step) -> str:
    arguments = ", ".join(map(notation, step.arguments))
    return f"{step.action}({arguments})" if arguments else step.action


def validate(specs: Path, name: str, traces: Sequence[Trace]) -> list[Rejection | None]:
    """A verdict on each trace, from one run of TLC. If TLC itself fails there is none."""
    if not traces:
        return []
    output = run_tlc(
        specs,
        f"{name}Trace",
        f"{name}Trace.cfg",
        "-deadlock",  # a trace that has ended, or is stuck, is no error to TLC
        "-continue",
        written={"Traces.tla": traces_module(traces)},
    )
    if not _finished(output):
        raise CheckFailed(output.failure_report())
    broken: dict[int, Rejection] = {}
    for number, rejection in _broken(output):
        broken.setdefault(number, rejection)
    reached = {int(number): int(at) for number, at in REACHED.findall(output.printed)}
    if len(reached | broken) != len(traces):
        raise CheckFailed(f"TLC did not start every trace. Is Report in {name}Trace.cfg?")
    verdicts: list[Rejection | None] = []
    for number, trace in enumerate(traces, 1):
        if number in broken:
            verdicts.append(broken[number])
        elif reached[number] < len(trace):
            verdicts.append(Rejection(reached[number] + 1))
        else:
            verdicts.append(None)
    return verdicts


def _finished(output: TlcOutput) -> bool:
    """Whether TLC visited every state, and complained of nothing but broken invariants."""
    errors = {message.code for message in output.messages if message.is_error}
    return (
        errors <= BROKEN | {BEHAVIOUR_FOLLOWS}
        and (output.status == 0 or bool(errors))
        and " 0 states left on queue" in (output.find(COUNTS) or "")
    )


def _broken(output: TlcOutput) -> Iterator[tuple[int, Rejection]]:
    """Each broken invariant, placed by the last state that TLC shows with it."""
    reports: list[list[str]] = []
    for message in output.messages:
        if message.code in BROKEN:
            reports.append([message.text])
        elif message.code in STATE and reports:
            reports[-1].append(message.text)
    for report in reports:
        invariant = re.search(r"(?:Invariant|property) (.+?) is violated", report[0])
        position = dict(POSITION.findall(report[-1]))
        if not invariant or len(position) != 2:
            raise CheckFailed(output.failure_report())
        yield int(position["trace"]), Rejection(int(position["at"]), invariant[1])
