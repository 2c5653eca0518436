"""The lessons of one reach, local or global, and their earlier versions."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import accumulate
from pathlib import Path

from generalist.core import NotStored, ToolError
from generalist.host.ledger import Ledger
from generalist.tools._custom.lessons.lesson import Lesson

_MOST_LESSONS = 50
_MOST_VERSIONS = 100
_MOST_HISTORY_CHARS = 2_000_000


@dataclass
class Version:
    """All of the lessons after one change, so going back to it replays nothing."""

    number: int
    time: str
    change: str
    lessons: list[Lesson]

    def __post_init__(self) -> None:
        self.lessons = [Lesson(**it) if isinstance(it, dict) else it for it in self.lessons]
        if not all(isinstance(lesson, Lesson) for lesson in self.lessons):
            raise ValueError("a version holds something that is no lesson")


class Book:
    """Each change returns the version that it made. Versions go by labels, such as `L3`."""

    def __init__(self, reach: str, folder: Path) -> None:
        self.reach = reach
        self.letter = reach[0].upper()
        self._path = folder / "lessons.json"
        # History is trimmed long before this, so a full file never stands in a removal's way.
        self._ledger = Ledger(self._path, Version, most_bytes=16_000_000)

    def label(self, number: int) -> str:
        return f"{self.letter}{number}"

    def stamp(self) -> tuple[int, ...]:
        """Cheap, and different after any process has changed the book."""
        try:
            status = self._path.stat()
        except OSError:
            return ()
        return status.st_ino, status.st_mtime_ns, status.st_size

    def versions(self) -> list[Version]:
        return self._ledger.read()

    def lessons(self) -> list[Lesson]:
        return _latest(self.versions())

    def put(self, lesson: Lesson) -> Version:
        def edit(versions: list[Version]) -> tuple[str, Iterable[Lesson]]:
            named = {each.name: each for each in _latest(versions)}
            if lesson.name not in named and len(named) >= _MOST_LESSONS:
                raise ToolError(
                    f"There are {_MOST_LESSONS} {self.reach} lessons already. "
                    "Replace one, or ask the user to remove some."
                )
            verb = "replaced" if lesson.name in named else "added"
            return f"{verb} {lesson.kind} {lesson.name}", (named | {lesson.name: lesson}).values()

        return self._change(edit)

    def remove(self, name: str) -> Version:
        def edit(versions: list[Version]) -> tuple[str, Iterable[Lesson]]:
            named = {each.name: each for each in _latest(versions)}
            if name not in named:
                raise NotStored(f"The {self.reach} lesson {name} has been removed already.")
            return f"removed {named.pop(name).kind} {name}", named.values()

        return self._change(edit)

    def restore(self, number: int) -> Version:
        """Version 0 has no lessons."""

        def edit(versions: list[Version]) -> tuple[str, Iterable[Lesson]]:
            kept = {version.number: version.lessons for version in versions}
            kept[0] = []
            if number not in kept:
                raise NotStored(
                    f"There is no version {self.label(number)}. The history lists those kept."
                )
            return f"rolled back to {self.label(number)}", kept[number]

        return self._change(edit)

    def _change(self, edit: Callable[[list[Version]], tuple[str, Iterable[Lesson]]]) -> Version:
        def extended(versions: list[Version]) -> list[Version]:
            change, lessons = edit(versions)
            number = versions[-1].number + 1 if versions else 1
            now = datetime.now(UTC).isoformat(timespec="microseconds")
            return _newest([*versions, Version(number, now, change, list(lessons))])

        return self._ledger.change(extended)[-1]


def _latest(versions: list[Version]) -> list[Lesson]:
    return versions[-1].lessons if versions else []


def _newest(versions: list[Version]) -> list[Version]:
    sizes = accumulate(len(repr(version)) for version in reversed(versions[-_MOST_VERSIONS:]))
    return versions[-max(2, sum(size <= _MOST_HISTORY_CHARS for size in sizes)) :]
