"""The entries for what a call read, searched for, ran and called."""

import re
from collections.abc import Sequence

from rich.segment import Segment

from generalist.core import Step
from generalist.core._internal import lazy_regex, one_line, reveal
from generalist.render._calls import key_lines
from generalist.render._calls.output import Output
from generalist.render._calls.words import Entry, View, counted, done_mark, outcome_mark
from generalist.render._lines import BOLD, Line, Theme
from generalist.render._wrap import clean_lines, wrap

FAILURE_LINES = 8
_SUCCESS_LINES = 4
_LONGEST_SUBJECT = 200
_MOST_NAMED = 2
_MOST_LISTED = 12
_EXIT_NOTE = lazy_regex(r"(?:\A|\n)(?:\[exit code \d+\]|\(no output\))\s*\Z")
_VERBS = {"read": "read", "search": "search", "command": "run", "edit": "edit", "other": "call"}


def output_of(step: Step, *, whole: bool = False) -> Output:
    """What a step printed, without the note of its exit status, which the headline gives."""
    return Output.of(_EXIT_NOTE.sub("", step.output), whole=whole)


def step_entry(steps: Sequence[Step], view: View) -> Entry:
    """The entry for one command or failed step, or for several alike that went well."""
    first = steps[0]
    if first.kind == "command" and first.outcome != "denied":
        return _command(first, view)
    if first.outcome != "ok":
        return _failure(first, view)
    theme = view.theme
    subjects = list(dict.fromkeys(_subject(step) for step in steps))
    names = list(filter(None, subjects))
    verb, noun = _verb_and_noun(first)
    title = [Segment(verb, BOLD)]
    rows: list[Line] = []
    if first.kind == "other":
        title.append(Segment(f" {one_line(first.tool, _LONGEST_SUBJECT)}"))
    fits = len(subjects) <= _MOST_NAMED and len(f"{verb} {', '.join(names)}") < view.width - 8
    if len(steps) > 1 and first.kind == "other":
        title.append(Segment(f" {len(steps):,} times"))
    elif fits or len(subjects) == 1:
        title += _listed(names, theme)
    else:
        title.append(Segment(f" {counted(len(subjects), noun)}"))
        if len(names) <= _MOST_LISTED:
            rows = wrap([Segment(", ".join(names), theme.muted)], view.width)
    if view.unfolded:
        rows = [row for step in steps for row in _as_called(step, view)]
    return Entry(done_mark(theme), title, rows)


def _verb_and_noun(step: Step) -> tuple[str, str]:
    if step.tool == "list_directory":
        return "Listed", "folder"
    return {
        "read": ("Read", "file"),
        "search": ("Searched for", "pattern"),
        "edit": ("Edited", "file"),
    }.get(step.kind, ("Called", "tool"))


def _listed(names: Sequence[str], theme: Theme) -> Line:
    line: Line = []
    for name in names:
        line += [Segment(", " if line else " "), Segment(name, theme.accent)]
    return line


def _subject(step: Step) -> str:
    return one_line(reveal(step.subject[: 9 * _LONGEST_SUBJECT]), _LONGEST_SUBJECT)


def _as_called(step: Step, view: View) -> list[Line]:
    tool = f"tools.{one_line(step.tool, _LONGEST_SUBJECT)} " if step.tool else ""
    return wrap([Segment(f"↳ {tool}{_subject(step)}".rstrip(), view.theme.muted)], view.width)


def _command(step: Step, view: View) -> Entry:
    theme = view.theme
    command, *rest = clean_lines(reveal(step.subject.strip()))
    title = [Segment("Ran ", BOLD), Segment(one_line(command, _LONGEST_SUBJECT), theme.accent)]
    if rest:
        title.append(Segment(f" and {counted(len(rest), 'more line')}", theme.muted))
    output = output_of(step, whole=view.unfolded)
    mark = outcome_mark(step.outcome, theme)
    failed = step.outcome == "error"
    if step.outcome == "interrupted":
        title.append(Segment(": interrupted", theme.warning))
    elif failed:
        verdict = f"exit {step.exit_status}" if step.exit_status else "failed"
        title.append(Segment(f": {verdict}", theme.error))
    elif re.search(r"[|;\n]", step.subject) and key_lines.reports_failure(output.lines):
        # The status of `pytest | tail` is that of `tail`.
        failed = True
        mark = outcome_mark("error", theme)
        title.append(Segment(": exit 0, but it reports failures", theme.error))
    elif step.exit_status is None:
        mark = done_mark(theme)
    if failed:
        chosen = key_lines.of_failure(output.lines, FAILURE_LINES)
    elif (
        not view.unfolded
        and 0 < len(verdict_lines := key_lines.verdict(output.lines)) <= _SUCCESS_LINES
    ):
        # Nobody wants a count of the lines that led to "9 passed".
        output = Output([output.lines[index] for index in verdict_lines])
        chosen = list(range(len(verdict_lines)))
    else:
        chosen = key_lines.of_success(output.lines, _SUCCESS_LINES)
    return Entry(mark, title, output.rows(chosen, view, muted=not failed))


def _failure(step: Step, view: View) -> Entry:
    theme = view.theme
    verb = _VERBS[step.kind]
    title = [Segment(f"Could not {verb}" if step.outcome == "error" else verb.capitalize(), BOLD)]
    if step.kind == "other":
        title.append(Segment(f" {one_line(step.tool, _LONGEST_SUBJECT)}"))
    if step.subject:
        title += _listed([_subject(step)], theme)
    if step.outcome != "error":
        title.append(Segment(f": {step.outcome}", theme.warning))
    output = Output.of(without_stop_notes(step.output), whole=view.unfolded)
    chosen = key_lines.both_ends(output.lines, _SUCCESS_LINES)
    return Entry(outcome_mark(step.outcome, theme), title, output.rows(chosen, view, muted=False))


_STOP_NOTE = lazy_regex(
    r"^(?:Permission to run \S+ was denied\.[ ]?"
    r"|\[The script was stopped because a call was denied\.\]"
    r"|Interrupted before it ran\."
    r"|Interrupted while running\. Its work may be partly done\.(?:\nIts latest output:)?)\n?",
    re.MULTILINE,
)


def without_stop_notes(text: str) -> str:
    """The text without what tells the model of a denial or an interruption, as a headline does."""
    return _STOP_NOTE.sub("", text)
