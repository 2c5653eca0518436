"""A call that has ended, as the entries that say what it did."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from rich.segment import Segment

from generalist.core import Effects, Step, ToolCall, ToolResult
from generalist.core._internal import summarise_call
from generalist.render._calls import key_lines
from generalist.render._calls.changes import changes_entry
from generalist.render._calls.echo import echo_of
from generalist.render._calls.output import MOST_LINES, NOT_KEPT, Output
from generalist.render._calls.steps import FAILURE_LINES, output_of, step_entry, without_stop_notes
from generalist.render._calls.words import Entry, View, counted, done_mark, outcome_mark
from generalist.render._lines import BOLD, Line

# How much the folded form shows.
_ENTRIES = 8
_RESULT_LINES = 12
_ASIDE_LINES = 4
_FOR_THE_MODEL = re.compile(
    r"\[exit code \d+\]$|\[tools\.bash: |\[The command printed nothing|\(no (?:output|text)\b"
    r"|\[The value of the last line was not printed|\[The script printed "
)
_LOOKING = ("", "grep", "glob", "list_directory")
_TRACEBACK = "Traceback (most recent call last):"


def script_entries(code: str, about: Line, result: ToolResult, view: View) -> list[Entry]:
    """What the script did, and then what it had to say for itself. `about` tells it from others."""
    effects = result.effects or Effects()
    steps = tuple(_with_whole_output(step, result.text, view) for step in effects.steps)
    effects = replace(effects, steps=steps)
    entries = _effect_entries(effects, view)
    theme = view.theme
    output = _own_output(result, effects.steps)
    told = {step.outcome for step in effects.steps}
    if result.outcome == "error":
        if _raised_by_a_step(output.lines, effects.steps):
            return entries
        title = [Segment("Python", BOLD), Segment(": failed", theme.error), *about]
        chosen = key_lines.of_failure(output.lines, FAILURE_LINES)
    elif result.outcome != "ok":
        if result.outcome in told and not output.lines:
            return entries
        title = [Segment("Python", BOLD), *about]
        if result.outcome not in told:
            title.insert(1, Segment(f": {result.outcome}", theme.warning))
        chosen = key_lines.both_ends(output.lines, _ASIDE_LINES)
    elif not entries:
        title = [Segment("Ran Python", BOLD), *about]
        chosen = key_lines.both_ends(output.lines, _RESULT_LINES)
    else:
        title = [Segment("Printed", BOLD)]
        chosen = _worth_showing(code, output.lines, effects.steps)
        if not chosen or view.unfolded:
            return entries
    mark = done_mark(theme) if result.outcome == "ok" else outcome_mark(result.outcome, theme)
    # The unfolded form has the whole output under the source.
    rows = [] if view.unfolded else output.rows(chosen, view, muted=False)
    return [*entries, Entry(mark, title, rows)]


def tool_entries(call: ToolCall, result: ToolResult, view: View) -> list[Entry]:
    """The entries for a call that is no script, and so is its own step."""
    effects = result.effects or Effects()
    if len(effects.steps) > 1:
        steps = effects.steps
    else:
        step = effects.steps[0] if effects.steps else _guessed_step(call, result)
        has_text = step.kind == "command" or step.outcome != "ok"
        steps = (replace(step, output=result.text if has_text else ""),)
    entries = _effect_entries(replace(effects, steps=steps), view)
    if (
        entries
        and steps[-1].kind in ("other", "search")
        and result.outcome == "ok"
        and not view.unfolded
    ):
        output = _own_output(result, ())
        entries[0].rows += output.rows(key_lines.both_ends(output.lines, _ASIDE_LINES), view)
    return entries


def _guessed_step(call: ToolCall, result: ToolResult) -> Step:
    """The step of a call that never ran, or that was stored before effects were."""
    if call.name == "bash" and isinstance(command := call.arguments.get("command"), str):
        status = re.search(r"exit code (\d{1,3})\]\Z", result.text[-40:].rstrip())
        if status:
            return Step("command", call.name, command, "error", int(status[1]))
        return Step("command", call.name, command, result.outcome)
    return Step("other", call.name, summarise_call(call, 200), result.outcome)


def _with_whole_output(step: Step, printed: str, view: View) -> Step:
    """A step keeps only both ends of a long output. The script may have printed the middle."""
    note = NOT_KEPT.search(step.output)
    if not note:
        return step
    start = step.output[: note.start()]
    end = step.output[note.end() :]
    middle, found, _ = (printed.partition(start)[2] if start else printed).partition(end)
    lines = middle.count("\n") + 1
    # With another count, the text is that of other commands, or was itself cut.
    is_whole = found and f"{lines:,}" == note[1]
    whole = start + middle + end
    fits = view.unfolded or whole.count("\n") < MOST_LINES
    return replace(step, output=whole) if is_whole and fits else step


def _raised_by_a_step(lines: Sequence[str], steps: Sequence[Step]) -> bool:
    """Whether the script's error is only that of its last step, which has its own entry."""
    if not steps or steps[-1].outcome != "error":
        return False
    reason = "".join(output_of(steps[-1]).lines[:1])
    return any(line.endswith(f"ToolError: {reason}") for line in lines)


def _worth_telling(effects: Effects) -> list[Step]:
    changed = {file.path for file in effects.files}
    steps = []
    for step in effects.steps:
        if step.kind == "read" and not step.tool and step.subject in changed:
            continue  # Reading it was part of editing it.
        # "Searched for" is wrong for a tool that looks at a path in some other way.
        is_named = step.kind != "search" or step.tool in _LOOKING or "search" in step.tool
        steps.append(step if is_named else replace(step, kind="other"))
    return steps


def _effect_entries(effects: Effects, view: View) -> list[Entry]:
    groups = _grouped(_worth_telling(effects))
    edits = [group for group in groups if group[0].kind == "edit" and group[0].outcome == "ok"]
    shown = groups if view.unfolded else _most_telling(groups)
    changes = [changes_entry(effects.files, effects.more_files, view)] if effects.files else []
    entries: list[Entry] = []
    left_out = effects.more_steps
    for group in groups:
        if effects.files and any(group is edit for edit in edits):
            # The diffs stand for every edit, in the place of the first.
            entries += (replace(entry, tool=group[0].tool) for entry in changes)
            changes = []
        elif any(group is kept for kept in shown):
            entries.append(replace(step_entry(group, view), tool=group[0].tool))
        else:
            left_out += len(group)
    entries += changes
    if left_out:
        muted = view.theme.muted
        entries.append(
            Entry(Segment("… ", muted), [Segment(counted(left_out, "other step"), muted)])
        )
    return entries


def _grouped(steps: Sequence[Step]) -> list[list[Step]]:
    """Each command and failure alone. Between two of those, the steps of one kind together."""
    groups: list[list[Step]] = []
    for alone, run in groupby(steps, lambda step: step.kind == "command" or step.outcome != "ok"):
        if alone:
            groups += ([step] for step in run)
            continue
        alike: dict[tuple[str, str], list[Step]] = {}
        for step in run:
            by_tool = step.kind == "other" or step.tool == "list_directory"
            alike.setdefault((step.kind, step.tool if by_tool else ""), []).append(step)
        groups += alike.values()
    return groups


def _most_telling(groups: list[list[Step]]) -> list[list[Step]]:
    """Failures before the rest, and later steps before earlier ones."""
    return sorted(groups, key=lambda group: group[0].outcome != "ok")[-_ENTRIES:]


def _own_output(result: ToolResult, steps: Sequence[Step]) -> Output:
    """What was printed, without what an entry above has shown and what only the model needs."""
    text = without_stop_notes(result.text) if result.outcome != "ok" else result.text
    output = Output.of(text)
    lines = list(output.lines)
    if result.outcome == "denied" and _TRACEBACK in lines:
        # The denial raised this. A hook's reason is on its step.
        del lines[lines.index(_TRACEBACK) :]
    shown = {line.strip() for step in steps if step.output for line in output_of(step).lines}
    shown.discard("")
    shown.update(map(str, result.images))
    lines = [line for line in lines if line.strip() not in shown and not _FOR_THE_MODEL.match(line)]
    filled = [index for index, line in enumerate(lines) if line]
    return Output(lines[filled[0] : filled[-1] + 1], output.earlier) if filled else Output([])


def _worth_showing(code: str, lines: Sequence[str], steps: Sequence[Step]) -> list[int]:
    """A script's conclusion is worth showing. A file that it printed for the model is not."""
    unseen = [step for step in steps if step.kind == "command" and not step.output]
    if any(step.outcome == "error" for step in unseen):
        return key_lines.of_failure(lines, FAILURE_LINES)
    if any(not step.tool for step in unseen):
        return key_lines.of_success(lines, _ASIDE_LINES)
    echo = echo_of(code) if lines else "all"
    if echo == "none":
        return key_lines.both_ends(lines, _RESULT_LINES)
    has_other = any(step.kind == "other" for step in steps)
    if has_other or (echo == "some" and len(lines) <= _ASIDE_LINES):
        return key_lines.both_ends(lines, _ASIDE_LINES)
    return []
