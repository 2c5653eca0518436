"""`/lessons` and its family."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from generalist.core import (
    CommandError,
    Event,
    GeneralistError,
    SlashCommand,
    TableShown,
    TextShown,
)
from generalist.core._internal import one_line

if TYPE_CHECKING:
    from generalist.tools._custom.lessons.extension import Lessons

_GLIMPSE = 80


def slash_commands(lessons: "Lessons") -> list[SlashCommand]:
    def show(name: str) -> Event | str:
        return _one(lessons, name) if name else _all(lessons)

    return [
        SlashCommand(usage, summary, _in_a_thread(run), immediate=True)
        for usage, summary, run in (
            ("/lessons [NAME]", "List the lessons, or show one", show),
            ("/lessons history", "List the changes to lessons", lambda _: _history(lessons)),
            (
                "/lessons rollback [VERSION]",
                "Undo the last change to lessons, or go back to a version",
                lessons.rollback,
            ),
            ("/lessons remove NAME", "Remove a lesson", lessons.remove),
        )
    ]


def _all(lessons: "Lessons") -> Event | str:
    rows = tuple(
        (row["name"], row["kind"], row["reach"], row["state"], one_line(row["text"], _GLIMPSE))
        for row in lessons.listing()
    )
    advice = " ".join(lessons.unavailable().values())
    if not rows:
        return f"There are no lessons. {advice}".strip()
    columns = ("Name", "Kind", "Reach", "State", "Starts")
    return TableShown("Lessons", columns, rows, advice or "/lessons NAME shows one whole.")


def _one(lessons: "Lessons", name: str) -> Event:
    row = lessons.listing(name)[0]
    parts = [row["text"]]
    if row["tools"] is not None:
        parts.append(f"Tools: {', '.join(row['tools']) or 'none'}")
    if row["model"]:
        parts.append(f"Model: {row['model']}")
    return TextShown(f"{row['name']} ({row['reach']} {row['kind']})", "\n\n".join(parts))


def _history(lessons: "Lessons") -> Event | str:
    rows = tuple((row["version"], row["time"], row["change"]) for row in lessons.history())
    if not rows:
        return "No lesson has been kept yet."
    note = "/lessons rollback VERSION restores the lessons as that change left them."
    return TableShown("Changes to lessons", ("Version", "When", "Change"), rows, note)


def _in_a_thread(run: Callable[[str], Event | str]) -> Callable[[str], Awaitable[Event | str]]:
    async def answer(argument: str) -> Event | str:
        try:
            return await asyncio.to_thread(run, argument)
        except GeneralistError as error:
            raise CommandError(str(error)) from error

    return answer
