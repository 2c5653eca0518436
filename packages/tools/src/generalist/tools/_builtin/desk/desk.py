"""The desk's tools and commands."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from generalist.core import (
    CommandError,
    Event,
    Extension,
    SlashCommand,
    Tool,
    ToolContext,
    ToolError,
    tool,
)
from generalist.tools._builtin.desk.notes import Notebook
from generalist.tools._builtin.desk.todo import TodoList
from generalist.tools._surroundings import Surroundings

_LONGEST_QUESTION = 4_000
_MOST_CHOICES = 20
_LONGEST_CHOICE = 200


class Desk(Extension):
    """`todo`, `notes` and `write_note`, kept in the scope's folder, and `ask_user`."""

    def __init__(self, surroundings: Surroundings) -> None:
        self._list = TodoList(surroundings.scope, self._emit)
        self._notebook = Notebook(surroundings.scope)
        self._tools = (
            tool(self._list.todo, family="desk", harmless=True),
            tool(self._notebook.notes, family="desk", harmless=True),
            tool(self._notebook.write_note, family="desk"),
            tool(self._ask_user, name="ask_user", family="desk", harmless=True),
        )

    def tools(self) -> Sequence[Tool]:
        return self._tools

    def commands(self) -> Sequence[SlashCommand]:
        return (
            SlashCommand("/todo", "Show the to-do list", self._show_list, immediate=True),
            SlashCommand("/todo clear", "Empty the to-do list", self._clear_list, immediate=True),
            SlashCommand(
                "/notes [NAME]", "List the notes, or show one", self._show_notes, immediate=True
            ),
        )

    def startup(self) -> None:
        self._list.announce()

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
        if len(choices) > _MOST_CHOICES or not all(
            0 < len(choice.strip()) <= _LONGEST_CHOICE for choice in choices
        ):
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

    async def _show_notes(self, name: str) -> Event | str:
        with _for_the_user():
            return await asyncio.to_thread(self._notebook.shown, name)

    def _emit(self, event: Event) -> None:
        if self.host:
            self.host.emit(event)


@contextmanager
def _for_the_user() -> Iterator[None]:
    try:
        yield
    except ToolError as error:
        raise CommandError(str(error)) from error
