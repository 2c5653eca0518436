"""Keeping the steps that a call takes, masked and within a size."""

import json
from dataclasses import replace

from generalist.core._effects import Step, StepKind
from generalist.core._messages import ToolCall, ToolOutcome
from generalist.core._text.model_text import well_formed
from generalist.core._text.secrets import Redactor
from generalist.core._text.terminal import TerminalText
from generalist.core._tools.tool import ToolSpec

_MOST_STEPS = 200
_MOST_OUTPUTS = 10
_LONGEST_SUBJECT = 500
# A compiler's first error is at the start of its output, and a test runner's verdict at the end.
_KEPT_AT_EACH_END = 3_000
_LINES_AT_EACH_END = 400
# More is masked than is kept, since a secret that has been cut in two would not be recognised.
_MASKED_BEYOND = 8_000
_KINDS: dict[str, StepKind] = {
    "read_file": "read",
    "view_image": "read",
    "bash": "command",
    "process_start": "command",
}
_MAIN_ARGUMENTS = ("command", "pattern", "query", "url", "path", "task", "prompt", "name")


class StepLog:
    """The steps of one call of the model's.

    Of very many, it keeps the first ones and the latest failures. Only the latest few keep their
    output, and those that failed keep it longest.
    """

    def __init__(self, redactor: Redactor) -> None:
        self.steps: list[Step] = []
        self.left_out = 0
        self._redactor = redactor

    def add(self, step: Step) -> None:
        if len(self.steps) == _MOST_STEPS:
            self.left_out += 1
            if step.outcome == "ok":
                return
            succeeded = [at for at, each in enumerate(self.steps) if each.outcome == "ok"]
            del self.steps[succeeded[-1] if succeeded else -1]
        subject = self._clean(step.subject[: _LONGEST_SUBJECT + _MASKED_BEYOND])
        if len(subject) > _LONGEST_SUBJECT:
            subject = f"{subject[:_LONGEST_SUBJECT]}…"
        self.steps.append(replace(step, subject=subject, output=self._both_ends(step.output)))
        if step.output:
            self._drop_old_output()

    def masked_again(self) -> tuple[Step, ...]:
        """The steps, without the secrets that have become known since each was added."""
        return tuple(
            replace(step, subject=self._clean(step.subject), output=self._clean(step.output))
            for step in self.steps
        )

    def _both_ends(self, output: str) -> str:
        reach = _KEPT_AT_EACH_END + _MASKED_BEYOND
        if len(output) <= 2 * reach:
            output = self._as_shown(output)
            if len(output) <= 2 * _KEPT_AT_EACH_END:
                return output
            start = output
            end = output
        else:
            start = self._as_shown(output[:reach])
            end = self._as_shown(output[-reach:])
        # The line at each cut is dropped, since it is only a part of one.
        first = start[:_KEPT_AT_EACH_END].split("\n")[:-1][:_LINES_AT_EACH_END]
        last = end[-_KEPT_AT_EACH_END:].split("\n")
        last = last[1:][-_LINES_AT_EACH_END:] or last
        missing = max(output.rstrip().count("\n") + 1 - len(first) - len(last), 1)
        return "\n".join([*first, f"[… lines not kept: {missing:,} …]", *last])

    def _as_shown(self, output: str) -> str:
        return self._clean(TerminalText.of(output)).rstrip() if output else ""

    def _drop_old_output(self) -> None:
        holding = [at for at, step in enumerate(self.steps) if step.output]
        if len(holding) > _MOST_OUTPUTS:
            oldest = min(holding[:-1], key=lambda at: self.steps[at].outcome != "ok")
            self.steps[oldest] = replace(self.steps[oldest], output="")

    def _clean(self, text: str) -> str:
        return well_formed(self._redactor.mask(text))


def step_of(spec: ToolSpec, call: ToolCall, outcome: ToolOutcome, text: str, value: object) -> Step:
    """A call to a tool as a step. `text` is its result, and `value` is what it returned."""
    kind = _kind_of(spec)
    subject = _subject_of(call)
    exit_status = getattr(value, "exit_code", None)
    if kind != "command" or not isinstance(exit_status, int):
        return Step(kind, spec.name, subject, outcome, output="" if outcome == "ok" else text)
    output = text.removesuffix(f"[exit code {exit_status}]")
    return Step(kind, spec.name, subject, "error" if exit_status else outcome, exit_status, output)


def _kind_of(spec: ToolSpec) -> StepKind:
    if spec.name in _KINDS:
        return _KINDS[spec.name]
    if spec.writes:
        return "edit"
    return "search" if spec.reads or "search" in spec.name.split("_") else "other"


def _subject_of(call: ToolCall) -> str:
    arguments = call.arguments
    for value in (*map(arguments.get, _MAIN_ARGUMENTS), *arguments.values()):
        if isinstance(value, str):
            return value
        if isinstance(value, int | float):
            return json.dumps(value)
    return "." if call.name == "list_directory" else ""
