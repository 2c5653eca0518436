"""What each file was like when the model last saw it, so that it overwrites nothing unseen."""

import asyncio
import json
import threading
import time
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from generalist.core import (
    Extension,
    Message,
    Model,
    ToolCall,
    ToolError,
    ToolResult,
    TurnEnded,
    UserMessage,
)
from generalist.core._internal import Report
from generalist.host.files import write_atomically
from generalist.tools._builtin.files.paths import locate
from generalist.tools._builtin.files.text import UNREAD, current_version
from generalist.tools._call_paths import (
    FileUse,
    files_used_by_command,
    files_used_by_script,
)

_MOST_FILES = 5_000
_SECONDS_KEPT = 30 * 24 * 3600


@dataclass(eq=False)
class _RunningCall:
    """A command or script of the agent's that has begun and not yet ended."""

    use: FileUse
    stale: set[str] = field(default_factory=set)
    """The files that somebody else had changed before it began."""

    def owns(self, path: str) -> bool:
        """Whether a change to this file is taken to be the doing of this call."""
        return path not in self.stale and self.use.changes(path)


class SeenFiles(Extension):
    """Lets `write_file` refuse a file that the model has not read as it is now.

    Give the same one to `builtin_tools` and to the `Toolset`, and it also follows attachments and
    scripts. With a `store` folder, what it knows lasts as long as the conversation, up to 30 days.
    `root` is the project's, if that is not `cwd`.
    """

    def __init__(self, cwd: Path, store: Path | None = None, *, root: Path | None = None) -> None:
        self._cwd = cwd
        self._root = root or cwd
        self._folder = store
        self._versions: dict[str, str] = {}
        self._saved: dict[str, str] = {}
        self._conversation = ""
        self._running: list[_RunningCall] = []
        self._lock = threading.Lock()

    def expected(self, path: Path) -> str:
        """The version that the file at a real path should have, or "" if any will do.

        It is `UNREAD` only in a session. Elsewhere the caller may be a program, and not a model.
        """
        with self._lock:
            if any(running.owns(str(path)) for running in self._running):
                return ""
            return self._versions.get(str(path), UNREAD if self.host else "")

    def note(self, path: Path, version: str) -> None:
        """The model has seen this version of the file at a real path."""
        with self._lock:
            self._versions.pop(str(path), None)
            self._versions[str(path)] = version
            if len(self._versions) > _MOST_FILES:
                del self._versions[next(iter(self._versions))]

    @asynccontextmanager
    async def during_command(self, command: str, folder: str) -> AsyncIterator[None]:
        """What the command plainly sets out to change is not news to the model."""
        running = await self._begin(files_used_by_command(command, self._cwd / folder))
        try:
            yield
        finally:
            await self._end(running)

    async def watch(self, call: ToolCall, model: Model) -> Report | None:
        if call.name != "python":
            return None
        code = str(call.arguments.get("code", ""))
        running = await self._begin(files_used_by_script(code, self._cwd))

        async def end() -> str:
            await self._end(running)
            return ""

        return end

    async def after_tool(self, call: ToolCall, result: ToolResult) -> None:
        """A file that the model's own call made holds nobody else's work."""
        made = []
        for file in result.effects.files if result.effects else ():
            path = self._root / file.path
            if file.doubt or str(path) in self._versions:
                continue
            if file.kind == "added":
                made.append(path)
            elif file.kind == "moved" and (
                seen := self._versions.get(str(self._root / file.old_path))
            ):
                self.note(path, seen)
        await self._note_as_they_are(made)

    async def turn_started(self, prompt: UserMessage | None) -> None:
        conversation = self.host.conversation_id if self.host else ""
        if conversation != self._conversation:
            self._conversation = conversation
            await asyncio.to_thread(self._load)
        if prompt:
            attached = [each for each in prompt.attachments if each.kind == "file"]
            await self._note_as_they_are(locate(self._cwd, each.name) for each in attached)

    async def turn_ended(self, end: TurnEnded, messages: Sequence[Message]) -> None:
        # A script that is interrupted gets no report.
        for running in list(self._running):
            await self._end(running)
        if self._versions != self._saved:
            await asyncio.to_thread(self._save)

    async def forget_conversation(self, conversation_id: str, outputs: Sequence[str]) -> str:
        if self._folder:
            record = self._folder / f"{conversation_id}.json"
            await asyncio.to_thread(record.unlink, missing_ok=True)
        return ""

    async def _begin(self, use: FileUse) -> _RunningCall:
        await self._note_as_they_are(use.reads)
        running = _RunningCall(use)
        owned = self._owned_by(running)
        if owned:
            running.stale = await asyncio.to_thread(_changed_since, owned)
        with self._lock:
            self._running.append(running)
        return running

    async def _end(self, running: _RunningCall) -> None:
        with self._lock:
            if running not in self._running:
                return
            self._running.remove(running)
        await self._note_as_they_are(map(Path, self._owned_by(running)))

    def _owned_by(self, running: _RunningCall) -> dict[str, str]:
        with self._lock:
            return {path: seen for path, seen in self._versions.items() if running.owns(path)}

    async def _note_as_they_are(self, paths: Iterable[Path]) -> None:
        """Take it that the model knows what these files hold now."""
        wanted = list(paths)

        def note_all() -> None:
            for path in wanted:
                version = _version(str(path))
                if version:
                    self.note(path.resolve(), version)

        if wanted:
            await asyncio.to_thread(note_all)

    def _load(self) -> None:
        """A conversation with no record, such as a fork, goes on from what is known now."""
        self._saved = {}
        if not (self._folder and self._conversation):
            return
        with suppress(OSError, ValueError):
            match json.loads((self._folder / f"{self._conversation}.json").read_bytes()):
                case {"version": 1, "files": dict(files)}:
                    self._saved = {path: str(version) for path, version in files.items()}
                    self._versions = dict(self._saved)

    def _save(self) -> None:
        if not (self._folder and self._conversation):
            return
        self._saved = dict(self._versions)
        with suppress(OSError):
            document = json.dumps({"version": 1, "files": self._saved})
            record = self._folder / f"{self._conversation}.json"
            write_atomically(record, document.encode(), durable=False)
            for other in self._folder.iterdir():
                if other.stat().st_mtime < time.time() - _SECONDS_KEPT:
                    other.unlink()


def _changed_since(seen: dict[str, str]) -> set[str]:
    """The files that still exist, and no longer have the versions that were seen."""
    return {path for path, version in seen.items() if _version(path) not in ("", version)}


def _version(path: str) -> str:
    try:
        return current_version(Path(path))
    except (OSError, ValueError, ToolError):
        return ""
