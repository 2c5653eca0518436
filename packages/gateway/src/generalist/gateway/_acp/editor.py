"""What a session gains from being in an editor: attached context, and files before and after."""

import asyncio
import os
from dataclasses import dataclass
from pathlib import Path

from generalist.core import Event, Extension, ToolCall, ToolResult, UserMessage
from generalist.core._internal import decode

WRITERS = ("write_file", "edit_file", "patch_file")
_MOST_BYTES = 1 << 20


@dataclass(frozen=True, slots=True)
class CallProposed(Event):
    """A call has reached the gate. `before` is its file's text, if it writes one that is there."""

    call: ToolCall
    before: str | None


@dataclass(frozen=True, slots=True)
class FileChanged(Event):
    call: ToolCall
    before: str | None
    after: str


class Editor(Extension):
    def __init__(self, cwd: Path) -> None:
        self._cwd = cwd
        self._before: dict[str, str | None] = {}
        self.context: UserMessage | None = None
        """What came with the prompt, for its turn to take."""

    def path_of(self, call: ToolCall) -> Path | None:
        name = call.arguments.get("path")
        if not (isinstance(name, str) and name.isprintable()):
            return None
        return self._cwd / os.path.expanduser(name)  # noqa: PTH111 (`Path` raises on an unknown user)

    async def turn_started(self, prompt: UserMessage | None) -> UserMessage | None:
        self._before.clear()
        context = self.context
        self.context = None
        return context

    async def before_tool(self, call: ToolCall) -> None:
        before = None
        if call.name in WRITERS and (path := self.path_of(call)):
            before = await asyncio.to_thread(_text_of, path)
            if before is not None or not await asyncio.to_thread(os.path.lexists, path):
                self._before[call.id] = before
        if self.host:
            self.host.emit(CallProposed(call, before))

    async def after_tool(self, call: ToolCall, result: ToolResult) -> None:
        if call.id in self._before and result.outcome == "ok" and (path := self.path_of(call)):
            before = self._before.pop(call.id)
            after = await asyncio.to_thread(_text_of, path)
            if self.host and after is not None:
                self.host.emit(FileChanged(call, before, after))


def _text_of(path: Path) -> str | None:
    try:
        is_fit = path.is_file() and path.stat().st_size <= _MOST_BYTES
        return decode(path.read_bytes()) if is_fit else None
    except OSError:
        return None
