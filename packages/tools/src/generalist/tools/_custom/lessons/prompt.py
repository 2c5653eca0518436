"""Lessons as the system prompt has them."""

from collections.abc import Iterable, Sequence

from generalist.core._internal import one_line
from generalist.tools._custom.lessons.lesson import Lesson

_INVITATION = (
    "When the user corrects you, or you learn something that later conversations will need, "
    "offer it with the tool propose_lesson."
)
_HEADINGS = {
    "note": "Lessons kept from earlier conversations. What the user says now outranks them:",
    "subagent": "Roles for subagent(task, role=NAME):",
}
_GLIMPSE = 120


def fitting(lessons: Iterable[Lesson], room: int) -> list[Lesson]:
    """Those that fit in `room` characters, earlier ones first. None is cut short."""
    fit = []
    for lesson in lessons:
        if (size := len(_entry(lesson))) <= room:
            room -= size
            fit.append(lesson)
    return fit


def section(lessons: Sequence[Lesson]) -> str:
    lines = [_INVITATION]
    for kind, heading in _HEADINGS.items():
        if entries := [_entry(lesson) for lesson in lessons if lesson.kind == kind]:
            lines += [heading, *entries]
    return "\n".join(lines)


def _entry(lesson: Lesson) -> str:
    if lesson.kind == "subagent":
        return f"- {lesson.name}: {one_line(lesson.text, _GLIMPSE)}"
    return f"- {lesson.name}: " + "\n  ".join(lesson.text.splitlines())
