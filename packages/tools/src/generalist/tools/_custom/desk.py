"""The `Desk` extension: a project's to-do list and notes, and a way to ask the user."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeAlias, get_args

from generalist.core import (
    CommandError,
    Event,
    Notice,
    SlashCommand,
    TableShown,
    TodoChanged,
    TodoItem,
    Tool,
    ToolContext,
    ToolError,
    tool,
)
from generalist.core._internal import one_line, record
from generalist.host.ledger import Ledger
from generalist.tools._custom.notes.extension import Notes

_Status: TypeAlias = Literal["pending", "doing", "done"]

_MOST_TASKS = 200
_LONGEST_TASK = 500
_MOST_RECALLED = 12
_LONGEST_RECALLED = 100
_LONGEST_QUESTION = 4_000
_MOST_CHOICES = 20
_LONGEST_CHOICE = 200


@record
class _Task:
    id: int
    text: str
    status: _Status = "pending"

    def __post_init__(self) -> None:
        if self.status not in get_args(_Status):
            raise ValueError("an item has an unknown status")


class _TodoList:
    """A project's tasks, in a file that its sessions share. Front ends are told of each change."""

    def __init__(self, scope: Path, emit: Callable[[Event], None]) -> None:
        self._ledger = Ledger(scope / "todo.json", _Task, most_bytes=1_000_000)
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
        texts = [add] if isinstance(add, str) else list(add or ())
        marks: dict[_Status, list[int]] = {
            "pending": _ids(pending),
            "doing": _ids(doing),
            "done": _ids(done),
        }

        def edit(tasks: list[_Task]) -> list[_Task]:
            return _marked(_extended([] if clear else tasks, texts), marks, _ids(remove))

        changes = clear or texts or _ids(remove) or any(marks.values())
        return [asdict(task) for task in await self._load(edit if changes else None)]

    def announce(self) -> None:
        """Show what an earlier run left. The file is small, and reading it waits for no lock."""
        try:
            self._show(self._ledger.read())
        except ToolError as error:
            self._emit(Notice(str(error), "warning"))

    async def table(self) -> Event | str:
        tasks = await self._load()
        if not tasks:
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
        left_out = len(tasks) - len(lines)
        if left_out:
            lines.append(f"and {left_out} more, which todo() lists")
        return "\n".join(["Open tasks on the to-do list, by id:", *lines]) if lines else ""

    async def _load(self, edit: Callable[[list[_Task]], list[_Task]] | None = None) -> list[_Task]:
        """The tasks, after `edit` if one is given."""
        async with self._in_order:
            if edit:
                tasks = await asyncio.to_thread(self._ledger.change, edit)
            else:
                tasks = await asyncio.to_thread(self._ledger.read)
            self._show(tasks)
        return tasks

    def _show(self, tasks: list[_Task]) -> None:
        items = tuple(TodoItem(task.text, task.status) for task in tasks)
        if items != self._shown:
            self._shown = items
            self._emit(TodoChanged(items))


def _ids(given: list[int] | int | None) -> list[int]:
    if isinstance(given, int):
        return [given]
    return given or []


def _extended(tasks: list[_Task], texts: list[str]) -> list[_Task]:
    if texts and len(tasks) + len(texts) > _MOST_TASKS:
        raise ToolError(f"The list holds {_MOST_TASKS} tasks at most. Remove finished ones first.")
    if not all(0 < len(text.strip()) <= _LONGEST_TASK for text in texts):
        raise ToolError(f"A task takes 1 to {_LONGEST_TASK} characters. Put details in a note.")
    first = max((task.id for task in tasks), default=0) + 1
    return tasks + [_Task(id, " ".join(text.split())) for id, text in enumerate(texts, first)]


def _marked(tasks: list[_Task], marks: dict[_Status, list[int]], removed: list[int]) -> list[_Task]:
    statuses = {id: status for status, ids in marks.items() for id in ids}
    gone = set(removed)
    unknown = (statuses.keys() | gone) - {task.id for task in tasks}
    if unknown:
        raise ToolError(f"There is no task {min(unknown)}, so nothing changed. todo() lists them.")
    kept = (task for task in tasks if task.id not in gone)
    return [replace(task, status=statuses.get(task.id, task.status)) for task in kept]


class Desk(Notes):
    """The notes, the `todo` list that is kept in the scope's folder, and `ask_user`."""

    @cached_property
    def _list(self) -> _TodoList:
        return _TodoList(self.surroundings.scope, self._emit)

    @cached_property
    def _tools(self) -> Sequence[Tool]:
        return (
            tool(self._list.todo, family="desk", harmless=True),
            *super().tools(),
            tool(self._ask_user, name="ask_user", family="desk", harmless=True),
        )

    def tools(self) -> Sequence[Tool]:
        return self._tools

    def commands(self) -> Sequence[SlashCommand]:
        return (
            SlashCommand("/todo", "Show the to-do list", self._show_list, immediate=True),
            SlashCommand("/todo clear", "Empty the to-do list", self._clear_list, immediate=True),
            *super().commands(),
        )

    def startup(self) -> Awaitable[None] | None:
        self._list.announce()
        return super().startup()

    async def after_compaction(self) -> str:
        return await self._list.reminder()

    async def _ask_user(
        self, context: ToolContext, question: str, choices: list[str] | None = None
    ) -> str:
        """Ask the user a question and wait for the answer. Use it only for what you cannot decide.

        Returns one of the short `choices`, or the user's own words.
        """
        choices = list(dict.fromkeys(choices or ()))
        if not 0 < len(question.strip()) <= _LONGEST_QUESTION:
            raise ToolError(f"A question takes 1 to {_LONGEST_QUESTION:,} characters.")
        all_fit = all(0 < len(choice.strip()) <= _LONGEST_CHOICE for choice in choices)
        if len(choices) > _MOST_CHOICES or not all_fit:
            raise ToolError(
                f"Give at most {_MOST_CHOICES} choices, of 1 to {_LONGEST_CHOICE} characters each."
            )
        mask = context.redactor().mask
        labels = [mask(choice) for choice in choices]
        with context.waiting():
            answer = await self.host.ask(mask(question.strip()), labels) if self.host else None
        if answer is None:
            raise ToolError(
                "Nobody answered. Do not ask again: decide for yourself, and say what you assumed."
            )
        return choices[labels.index(answer)] if answer in labels else answer

    async def _show_list(self, _: str) -> Event | str:
        with _for_the_user():
            return await self._list.table()

    async def _clear_list(self, _: str) -> str:
        with _for_the_user():
            await self._list.todo(clear=True)
        return "The to-do list is now empty."

    def _emit(self, event: Event) -> None:
        if self.host:
            self.host.emit(event)


@contextmanager
def _for_the_user() -> Iterator[None]:
    """Report an error of a tool as that of a slash command."""
    try:
        yield
    except ToolError as error:
        raise CommandError(str(error)) from error
