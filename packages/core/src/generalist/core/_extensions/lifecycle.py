"""Telling extensions of turns, of calls, and of a conversation that is deleted."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from generalist.core._errors import CallTooEarly, GeneralistError, StorageError
from generalist.core._events import EventListener, Notice, TurnEnded
from generalist.core._extensions.extension import Extension, InstructionSource
from generalist.core._gate.hooks import Report
from generalist.core._gate.permissions import PlannedEdit
from generalist.core._log.checkpoints import Checkpoints
from generalist.core._log.conversation import subject_of
from generalist.core._log.entries import Checkpoint, Entry, Rewind, TakeBack
from generalist.core._log.journal import as_title
from generalist.core._log.storage import Archive, Stored
from generalist.core._loop.guidance import Adviser
from generalist.core._loop.model import Model
from generalist.core._messages import Message, ToolCall, ToolResult, UserMessage


class Lifecycle(Adviser):
    """Passes each step of a turn on to every extension, and joins what they have to say.

    An extension that fails is reported in a notice, and the turn goes on. The exception is
    `before_tool`, where a failure vetoes the call.
    """

    def __init__(self, extensions: Sequence[Extension], emit: EventListener) -> None:
        self._extensions = extensions
        self._emit = emit

    def instructions(self, window: int) -> list[str]:
        sections = []
        for extension in self._extensions:
            with self._reporting(extension, "instructions"):
                sections.append(extension.instructions(window))
        return sections

    async def reload(self) -> None:
        for extension in self._extensions:
            with self._reporting(extension, "reload"):
                await extension.reload()

    async def sources(self) -> list[InstructionSource]:
        sources: list[InstructionSource] = []
        for extension in self._extensions:
            with self._reporting(extension, "sources"):
                sources += await extension.sources()
        return sources

    def subagent_instructions(self, window: int) -> str:
        sections = []
        for extension in self._extensions:
            with self._reporting(extension, "subagent_instructions"):
                sections.append(extension.subagent_instructions(window))
        return "\n\n".join(filter(None, sections))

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
            except CallTooEarly:
                raise
            except Exception as error:
                return _failure(extension, "before_tool", error)
        return ""

    async def planned_edits(self, call: ToolCall) -> tuple[PlannedEdit, ...]:
        edits: list[PlannedEdit] = []
        for extension in self._extensions:
            with self._reporting(extension, "planned_edits"):
                edits += await extension.planned_edits(call)
        return tuple(edits)

    async def after_tool(self, call: ToolCall, result: ToolResult) -> None:
        for extension in self._extensions:
            try:  # `_reporting` costs too much for what runs on every call
                await extension.after_tool(call, result)
            except Exception as error:
                self._emit(Notice(_failure(extension, "after_tool", error), "warning"))

    async def briefing(self, model: Model, view: Sequence[Message]) -> UserMessage | None:
        notes: list[UserMessage] = []
        for extension in self._extensions:
            with self._reporting(extension, "briefing"):
                if note := await extension.briefing(model, view):
                    notes.append(note)
        text = "\n".join(note.text for note in notes)
        attachments = tuple(each for note in notes for each in note.attachments)
        return UserMessage(text, attachments=attachments) if notes else None

    async def news(self, model: Model, view: Sequence[Message]) -> UserMessage | None:
        notes: list[UserMessage] = []
        for extension in self._extensions:
            if type(extension).news is not Adviser.news:
                with self._reporting(extension, "news"):
                    if note := await extension.news(model, view):
                        notes.append(note)
        text = "\n".join(note.text for note in notes)
        label = ", ".join(note.label for note in notes if note.label)
        return UserMessage(text, label=label) if notes else None

    async def watch(self, call: ToolCall, model: Model) -> Report | None:
        reports: dict[int, Report] = {}
        # Most extensions do not watch, and this runs for every call that may change a file.
        watchers = [each for each in self._extensions if type(each).watch is not Adviser.watch]
        for extension in watchers:
            with self._reporting(extension, "watch"):
                if report := await extension.watch(call, model):
                    reports[id(extension)] = report
        reporters = [each for each in watchers if id(each) in reports]
        return lambda: self._collect("watch", lambda each: reports[id(each)](), reporters)

    async def reminder(self) -> str:
        return await self._collect("reminder", lambda each: each.reminder())

    async def after_compaction(self) -> str:
        return await self._collect("after_compaction", lambda each: each.after_compaction())

    async def _collect(
        self,
        step: str,
        ask: Callable[[Extension], Awaitable[str]],
        extensions: Sequence[Extension] | None = None,
    ) -> str:
        texts = []
        for extension in self._extensions if extensions is None else extensions:
            with self._reporting(extension, step):
                texts.append(await ask(extension))
        return "\n".join(filter(None, texts))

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


async def delete_conversation(
    archive: Archive,
    stored: Stored,
    extensions: Iterable[Extension],
    checkpoints: Checkpoints | None = None,
) -> str:
    """Delete a conversation or a save, with its checkpoints and all that extensions keep of it.

    Returns what to tell the user. Raises `StorageError` if anything had to be left.
    """
    entries = await _entries(archive, stored)
    # This comes first because it refuses a conversation that is open.
    await archive.delete(stored.id)
    outputs = _outputs(entries)
    removed = []
    problems = []
    for extension in () if stored.is_save else extensions:
        try:
            removed.append(await extension.forget_conversation(stored.id, outputs))
        except (GeneralistError, OSError) as error:
            problems.append(str(error))
    try:
        if checkpoints and await checkpoints.forget(await _unshared_checkpoints(archive, entries)):
            removed.append("its copies of files for /undo")
    except StorageError as error:
        problems.append(str(error))
    also = ", ".join(filter(None, removed))
    done = f"{stored.id} is deleted, with {also}." if also else f"{stored.id} is deleted."
    if problems:
        raise StorageError(f"{done} But some of its text remains. {' '.join(problems)}")
    if stored.is_save:
        return (
            f"{done} The conversation that it was saved from is not, "
            "nor are other copies, exports and backups."
        )
    return f"{done} Copies, exports and backups of it are not, nor what others recalled of it."


async def _entries(archive: Archive, stored: Stored) -> Sequence[Entry]:
    try:
        return await archive.read(stored.id)
    except StorageError:
        return ()  # A damaged conversation can be deleted too.


def _outputs(entries: Sequence[Entry]) -> Sequence[str]:
    outputs = [entry.text for entry in entries if isinstance(entry, ToolResult)]
    for entry in entries:
        if isinstance(entry, UserMessage):
            outputs += (each.text for each in entry.attachments if each.kind == "output")
    return outputs


async def _unshared_checkpoints(archive: Archive, entries: Sequence[Entry]) -> set[str]:
    """The checkpoints of a deleted conversation, less those that a fork or a save can undo."""
    ids = _checkpoint_ids(entries)
    if not ids:
        return ids
    # A copy has the same first prompt, which is its title unless it has been given a name.
    subject = as_title(next(filter(None, map(subject_of, entries)), ""))
    for other in await archive.listing():
        if other.name or other.is_save or other.title == subject:
            ids -= _checkpoint_ids(await _entries(archive, other))
    return ids


def _checkpoint_ids(entries: Sequence[Entry]) -> set[str]:
    ids = {entry.before for entry in entries if isinstance(entry, Checkpoint | Rewind)}
    ids.update(entry.id for entry in entries if isinstance(entry, TakeBack))
    return ids - {""}
