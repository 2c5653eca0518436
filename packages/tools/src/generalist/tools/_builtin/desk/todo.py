"""The to-do list of a scope."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, TypeAlias, get_args

from generalist.core import Event, Notice, TableShown, TodoChanged, TodoItem, ToolError
from generalist.core._internal import one_line
from generalist.host.ledger import Ledger

Status: TypeAlias = Literal["pending", "doing", "done"]

_MOST_TASKS = 200
_LONGEST_TASK = 500
_MOST_RECALLED = 12
_LONGEST_RECALLED = 100


@dataclass(frozen=True)
class Task:
    id: int
    text: str
    status: Status = "pending"

    def __post_init__(self) -> None:
        if self.status not in get_args(Status):
            raise ValueError("an item has an unknown status")


class TodoList:
    def __init__(self, scope: Path, emit: Callable[[Event], None]) -> None:
        self._ledger = Ledger(scope / "todo.json", Task, most_bytes=1_000_000)
        self._emit = emit
        self._shown: tuple[TodoItem, ...] = ()
        self._in_order = asyncio.Lock()

    async def todo(
        self,
        add: list[str] | str | None = None,
        doing: list[int] | int | None = None,
        done: list[int] | int | None = None,
        pending: list[int] | int | None = None,
        remove: list[int] | int | None = None,
        clear: bool = False,
    ) -> list[dict[str, object]]:
        """Read or change the project's to-do list, which the user sees and which outlives a chat.

        `add` takes texts, and the others take ids: `todo(done=1, doing=2)`. `clear` empties the
        list first. Returns the whole list, as {"id", "text", "status"}.
        """
        texts = [add] if isinstance(add, str) else add or []
        marks: dict[Status, list[int]] = {
            "pending": _ids(pending),
            "doing": _ids(doing),
            "done": _ids(done),
        }

        def edit(tasks: list[Task]) -> list[Task]:
            return _marked(_extended([] if clear else tasks, texts), marks, _ids(remove))

        changes = clear or texts or _ids(remove) or any(marks.values())
        return [dict(vars(task)) for task in await self._load(edit if changes else None)]

    def announce(self) -> None:
        """Show what an earlier run left. The file is small, and reading it waits for no lock."""
        try:
            self._show(self._ledger.read())
        except ToolError as error:
            self._emit(Notice(str(error), "warning"))

    async def table(self) -> Event | str:
        if not (tasks := await self._load()):
            return "The to-do list is empty."
        rows = tuple((str(task.id), task.status, task.text) for task in tasks)
        return TableShown("To do", ("Id", "Status", "Task"), rows, "/todo clear empties it.")

    async def reminder(self) -> str:
        """The first open tasks, for a model that has lost the messages about them."""
        tasks = [task for task in await self._load() if task.status != "done"]
        tasks.sort(key=lambda task: task.status != "doing")
        lines = [
            f"{task.id} ({task.status}): {one_line(task.text, _LONGEST_RECALLED)}"
            for task in tasks[:_MOST_RECALLED]
        ]
        if left_out := len(tasks) - len(lines):
            lines.append(f"and {left_out} more, which todo() lists")
        return "\n".join(["Open tasks on the to-do list, by id:", *lines]) if lines else ""

    async def _load(self, edit: Callable[[list[Task]], list[Task]] | None = None) -> list[Task]:
        async with self._in_order:
            tasks = await asyncio.to_thread(
                lambda: self._ledger.change(edit) if edit else self._ledger.read()
            )
            self._show(tasks)
        return tasks

    def _show(self, tasks: list[Task]) -> None:
        items = tuple(TodoItem(task.text, task.status) for task in tasks)
        if items != self._shown:
            self._shown = items
            self._emit(TodoChanged(items))


def _ids(given: list[int] | int | None) -> list[int]:
    return [given] if isinstance(given, int) else given or []


def _extended(tasks: list[Task], texts: list[str]) -> list[Task]:
    if texts and len(tasks) + len(texts) > _MOST_TASKS:
        raise ToolError(f"The list holds {_MOST_TASKS} tasks at most. Remove finished ones first.")
    if not all(0 < len(text.strip()) <= _LONGEST_TASK for text in texts):
        raise ToolError(f"A task takes 1 to {_LONGEST_TASK} characters. Put details in a note.")
    first = max((task.id for task in tasks), default=0) + 1
    return tasks + [Task(id, " ".join(text.split())) for id, text in enumerate(texts, first)]


def _marked(tasks: list[Task], marks: dict[Status, list[int]], removed: list[int]) -> list[Task]:
    statuses = {id: status for status, ids in marks.items() for id in ids}
    gone = set(removed)
    if unknown := (statuses.keys() | gone) - {task.id for task in tasks}:
        raise ToolError(f"There is no task {min(unknown)}, so nothing changed. todo() lists them.")
    return [replace(t, status=statuses.get(t.id, t.status)) for t in tasks if t.id not in gone]
