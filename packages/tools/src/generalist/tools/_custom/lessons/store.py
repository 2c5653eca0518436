"""Lessons as they are stored, with the history of each change to them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import accumulate
from pathlib import Path
from typing import Literal, TypeAlias

from generalist.core import NotStored, ToolError
from generalist.core._internal import lazy_regex, one_line, record
from generalist.host.ledger import Ledger
from generalist.tools._custom.notes.store import Note, NoteEdit, numbered_names

LessonKind: TypeAlias = Literal["note", "subagent"]

_NAME = lazy_regex(r"\w[\w-]{0,39}")
_LONGEST_NAME = 40
_COMMANDS = ("history", "rollback", "remove")
_LONGEST_TEXT = {"note": 1_000, "subagent": 4_000}
_MOST_TOOLS = 50
_LONGEST_WORD = 200

_MOST_LESSONS = 50
_MOST_VERSIONS = 100
_MOST_HISTORY_CHARS = 2_000_000


@record
class Lesson:
    """A note for the system prompt, or a subagent's role. An invalid one raises `ValueError`."""

    name: str
    kind: LessonKind
    text: str
    tools: list[str] | None = None
    model: str | None = None

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(self.name) or self.name != self.name.lower():
            raise ValueError(
                f"{one_line(self.name, 60)!r} is no name for a lesson: use up to 40 small letters, "
                "digits and hyphens, as in run-tests"
            )
        if self.name in _COMMANDS:
            raise ValueError(f"/lessons {self.name} is a command, so choose another name")
        if self.kind not in _LONGEST_TEXT:
            raise ValueError("a lesson's kind is note or subagent")
        most = _LONGEST_TEXT[self.kind]
        if not _is_text(self.text, most):
            raise ValueError(f"a {self.kind}'s text takes 1 to {most:,} characters")
        if self.kind == "note" and (self.tools is not None or self.model is not None):
            raise ValueError('tools and a model are only for kind="subagent"')
        if self.tools is not None and not _is_tool_list(self.tools):
            raise ValueError(f"tools is a list of at most {_MOST_TOOLS} names")
        if self.model is not None and not _is_text(self.model, _LONGEST_WORD):
            raise ValueError('a model is "MODEL" or "PROVIDER MODEL"')


def _is_text(value: object, most: int) -> bool:
    return isinstance(value, str) and bool(value.strip()) and len(value) <= most


def _is_tool_list(value: object) -> bool:
    if not isinstance(value, list) or len(value) > _MOST_TOOLS:
        return False
    return all(_is_text(name, _LONGEST_WORD) for name in value)


@dataclass
class LessonVersion:
    """All of a store's lessons as one change left them, so that a rollback is a plain copy."""

    number: int
    time: str
    change: str
    lessons: list[Lesson]

    def __post_init__(self) -> None:
        # Read from the file, the lessons are dicts.
        self.lessons = [Lesson(**each) if isinstance(each, dict) else each for each in self.lessons]
        if not all(isinstance(lesson, Lesson) for lesson in self.lessons):
            raise ValueError("a version holds something that is no lesson")


class LessonStore:
    """The `lessons.json` of one reach: "local" for a scope, or "global" for the whole profile.

    Each change appends a version and returns it, and several processes can make changes at once.
    Users know a version by its label: the reach's letter and a number, such as `L3`.
    It is also a `NoteStore`, for the lessons that are notes.
    """

    def __init__(self, reach: str, folder: Path) -> None:
        self.reach = reach
        self.letter = reach[0].upper()
        self.label = "lesson" if reach == "local" else "global-lesson"
        self.is_everywhere = reach == "global"
        self.path = folder / "lessons.json"
        # History is trimmed far below this size, so a removal never fails on a full file.
        self._ledger = Ledger(self.path, LessonVersion, most_bytes=16_000_000)

    def version_label(self, number: int) -> str:
        return f"{self.letter}{number}"

    def versions(self) -> list[LessonVersion]:
        return self._ledger.read_if_changed()

    def lessons(self) -> list[Lesson]:
        return _latest(self.versions())

    def notes(self) -> list[Note]:
        return [Note(each.name, each.text) for each in self.lessons() if each.kind == "note"]

    def change(self, name: str, edit: NoteEdit) -> None:
        """Edit or remove a note. This makes a version, as any other change does."""
        name = name.lower()

        def changed(versions: list[LessonVersion]) -> tuple[str, Iterable[Lesson]]:
            named = {each.name: each for each in _latest(versions)}
            old = named.pop(name, None)
            text = edit(Note(name, old.text) if old else None)
            if text is None:
                return f"removed note {name}", named.values()
            try:
                return f"replaced note {name}", [*named.values(), Lesson(name, "note", text)]
            except ValueError as error:
                raise ToolError(f"The lesson was not changed: {error}.") from None

        self._change(changed)

    def put(self, lesson: Lesson) -> LessonVersion:
        """Add a lesson, or replace the one of its name."""

        def edit(versions: list[LessonVersion]) -> tuple[str, Iterable[Lesson]]:
            named = {each.name: each for each in _latest(versions)}
            if lesson.name not in named and len(named) >= _MOST_LESSONS:
                raise ToolError(
                    f"There are {_MOST_LESSONS} {self.reach} lessons already. "
                    "Replace one, or ask the user to remove some."
                )
            verb = "replaced" if lesson.name in named else "added"
            named[lesson.name] = lesson
            return f"{verb} {lesson.kind} {lesson.name}", named.values()

        return self._change(edit)

    def remove(self, name: str) -> LessonVersion:
        def edit(versions: list[LessonVersion]) -> tuple[str, Iterable[Lesson]]:
            named = {each.name: each for each in _latest(versions)}
            if name not in named:
                raise NotStored(f"The {self.reach} lesson {name} has been removed already.")
            removed = named.pop(name)
            return f"removed {removed.kind} {name}", named.values()

        return self._change(edit)

    def restore(self, number: int) -> LessonVersion:
        """Make an earlier version's lessons the current ones. Version 0 has none."""

        def edit(versions: list[LessonVersion]) -> tuple[str, Iterable[Lesson]]:
            kept = {version.number: version.lessons for version in versions}
            kept[0] = []
            if number not in kept:
                label = self.version_label(number)
                raise NotStored(f"There is no version {label}. The history lists those kept.")
            return f"rolled back to {self.version_label(number)}", kept[number]

        return self._change(edit)

    def _change(
        self, edit: Callable[[list[LessonVersion]], tuple[str, Iterable[Lesson]]]
    ) -> LessonVersion:
        """Append a version. `edit` returns a description of the change, and the new lessons."""

        def extended(versions: list[LessonVersion]) -> list[LessonVersion]:
            change, lessons = edit(versions)
            number = versions[-1].number + 1 if versions else 1
            return _trimmed([*versions, LessonVersion(number, _now(), change, list(lessons))])

        return self._ledger.change(extended)[-1]


def move_lessons(source: Path, target: Path) -> None:
    """Add the local lessons in one folder to those in another, and remove the first file.

    If two lessons have one name and differ, the one that is added gets a number.
    """
    LessonStore("local", target)._ledger.take_over(LessonStore("local", source)._ledger, _merged)


def _merged(ours: list[LessonVersion], theirs: list[LessonVersion]) -> list[LessonVersion]:
    """Our history, then theirs, and then a version with the lessons of both."""
    if not ours:
        return theirs
    if any(version.time == theirs[-1].time for version in ours):
        return ours  # They were added by a move that was cut short.
    named = {lesson.name: lesson for lesson in _latest(ours)}
    for lesson in _latest(theirs):
        for name in numbered_names(lesson.name, _LONGEST_NAME):
            renamed = replace(lesson, name=name)
            if named.setdefault(name, renamed) == renamed:
                break
    both = LessonVersion(0, _now(), "joined the lessons of a worktree", list(named.values()))
    numbered = enumerate([*theirs, both], ours[-1].number + 1)
    return _trimmed([*ours, *(replace(version, number=number) for number, version in numbered)])


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def _latest(versions: list[LessonVersion]) -> list[Lesson]:
    return versions[-1].lessons if versions else []


def _trimmed(versions: list[LessonVersion]) -> list[LessonVersion]:
    """The newest versions that fit the limits. Two are always kept, so one can be undone."""
    newest_first = reversed(versions[-_MOST_VERSIONS:])
    totals = accumulate(len(repr(version)) for version in newest_first)
    fitting = len([total for total in totals if total <= _MOST_HISTORY_CHARS])
    return versions[-max(2, fitting) :]
