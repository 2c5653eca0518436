"""Telling extensions of turns and calls. One that fails is reported, and the turn goes on."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from generalist.core._errors import GeneralistError
from generalist.core._events import EventListener, Notice, TurnEnded
from generalist.core._extensions.extension import Extension
from generalist.core._messages import Message, ToolCall, ToolResult, UserMessage


class Lifecycle:
    def __init__(self, extensions: Sequence[Extension], emit: EventListener) -> None:
        self._extensions, self._emit = extensions, emit

    def instructions(self, window: int) -> list[str]:
        sections = []
        for extension in self._extensions:
            with self._reporting(extension, "instructions"):
                sections.append(extension.instructions(window))
        return sections

    async def turn_started(self, prompt: UserMessage | None) -> list[UserMessage]:
        notes = []
        for extension in self._extensions:
            with self._reporting(extension, "turn_started"):
                if note := await extension.turn_started(prompt):
                    notes.append(replace(note, author="host", queue_id=None))
        return notes

    async def turn_ended(self, end: TurnEnded, messages: Sequence[Message]) -> None:
        for extension in self._extensions:
            with self._reporting(extension, "turn_ended"):
                await extension.turn_ended(end, messages)

    async def before_tool(self, call: ToolCall) -> str:
        for extension in self._extensions:
            try:
                if veto := await extension.before_tool(call):
                    return str(veto)
            except Exception as error:
                return _failure(extension, "before_tool", error)
        return ""

    async def after_tool(self, call: ToolCall, result: ToolResult) -> None:
        for extension in self._extensions:
            try:  # `_reporting` costs too much for what runs on every call
                await extension.after_tool(call, result)
            except Exception as error:
                self._emit(Notice(_failure(extension, "after_tool", error), "warning"))

    @contextmanager
    def _reporting(self, extension: Extension, step: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._emit(Notice(_failure(extension, step, error), "warning"))


def _failure(extension: Extension, step: str, error: Exception) -> str:
    if isinstance(error, GeneralistError):
        return str(error) or repr(error)
    return f"{type(extension).__name__} failed in {step}: {error!r}"
