"""Core's `Archive`, kept in files."""

import asyncio
import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from generalist.archive import _disk, _format
from generalist.archive._elsewhere import BeforeMove, Elsewhere
from generalist.archive._folder import (
    PENDING,
    SUFFIX,
    ScopeFolder,
    StoredFile,
    is_autosave,
    new_id,
    only_one_called,
)
from generalist.archive._inputs import InputHistory
from generalist.archive._journal import FileJournal, JournalWriter
from generalist.archive._partial_results import read_partial
from generalist.archive._projects import stored_projects
from generalist.archive._scope import Scope
from generalist.archive._search.search import ConversationSearch
from generalist.archive._summary import summarise
from generalist.core import Conversation, NotStored, Resumed, StorageError, ToolResult
from generalist.core._internal import Entry, Journal, Match, Stored, record

T = TypeVar("T")


@record
class _Claimed:
    """A journal that this process now owns, and can go on with."""

    file: JournalWriter
    entries: Sequence[Entry]
    conversation: Conversation
    has_work: bool
    left_partial: ToolResult | None


@record
class _Copied:
    """A save, or a journal that another process owns. It goes on as a new conversation."""

    original: Stored
    entries: Sequence[Entry]


class FileArchive:
    """The conversations of one scope, kept under `history_folder/scopes/<scope id>/`.

    Nothing touches the disk until it is needed. `warn` is called on the event loop, once for each
    problem that does not stop the work in hand, such as a damaged journal that a search skipped.

    With `unattended`, it is for work such as a job's. `autosave` and `recover` pass over the
    conversations that it creates, until one gets a prompt through an archive without that.
    """

    def __init__(
        self,
        history_folder: Path,
        scope: Scope,
        *,
        warn: Callable[[str], None] | None = None,
        unattended: bool = False,
    ) -> None:
        self._unattended = unattended
        self._history = history_folder
        self._folder = ScopeFolder(history_folder, scope)
        self._inputs = InputHistory(self._folder.path)
        self._search = ConversationSearch(self._folder)
        self._journals: list[FileJournal] = []
        # One thread, so that a cancelled resume has released its file before the next one starts.
        self._thread = ThreadPoolExecutor(1, "archive")
        self._warn = warn
        self._problems: list[str] = []
        self._warned: set[str] = set()

    @staticmethod
    def projects(history_folder: Path, home: Path | None = None) -> list[Path]:
        """The folders that still exist and have conversations there. It blocks.

        With the real path of the user's `home`, it also looks for those of release 0.1.0.
        """
        return stored_projects(history_folder, home)

    def create(self, entries: Sequence[Entry] = ()) -> Journal:
        journal = self._adopt(
            JournalWriter(
                self._folder.path / (new_id() + SUFFIX),
                self._folder.scope,
                unattended=self._unattended,
            )
        )
        journal.extend(entries)
        return journal

    async def resume(self, reference: str) -> Resumed:
        return self._resumed(await self._run(lambda: self._open(reference)))

    async def resume_from_anywhere(
        self, reference: str, cwd: Path, before_move: BeforeMove
    ) -> Resumed:
        """As `resume`, but an id is also looked for in the other scopes.

        A conversation whose folder is gone moves to this scope, and `warn` is told. Its model is
        told that it now works in `cwd`. For any other, `NotStored` says where it belongs.
        """
        try:
            return await self.resume(reference)
        except NotStored:
            id = await self._run(lambda: self._bring_here(reference, cwd, before_move))
            if id is None:
                raise
        return replace(await self.resume(id), has_moved=True)

    async def recover(self) -> Resumed | None:
        claimed = await self._run(self._claim_pending)
        return self._resumed(claimed) if claimed else None

    async def find(self, reference: str) -> Stored:
        return await self._run(lambda: summarise(self._resolve(reference), self._folder.scope))

    async def read(self, reference: str) -> Sequence[Entry]:
        return await self._run(lambda: self._read(self._resolve(reference)))

    async def listing(self) -> Sequence[Stored]:
        scope = self._folder.scope
        return await self._run(lambda: [summarise(item, scope) for item in self._folder.items()])

    async def search(self, query: str) -> Sequence[Match]:
        await self._flush_journals()
        # Not on our one thread, where building the index would hold up everything else.
        matches = await asyncio.to_thread(self._search.find, query, self._problems.append)
        self._report()
        return matches

    async def save(self, name: str, entries: Sequence[Entry], *, replace: bool = False) -> None:
        kept = tuple(entries)
        await self._run(lambda: self._folder.save(name, kept, replace))

    async def delete(self, reference: str) -> None:
        if is_autosave(reference):
            raise StorageError(
                "`autosave` stands for whichever conversation is the latest, so it cannot be "
                "deleted. Give the conversation's id, which `generalist sessions list` shows."
            )
        await self._run(lambda: self._delete(self._resolve(reference)))

    async def inputs(self) -> Sequence[str]:
        return await self._run(lambda: self._with_input_history(self._inputs.read) or [])

    def remember_input(self, text: str, conversation_id: str) -> None:
        with suppress(RuntimeError):  # The archive is closed.
            self._thread.submit(
                self._with_input_history, lambda: self._inputs.add(text, conversation_id)
            )

    async def aclose(self) -> None:
        """Finish writing. A journal that is still open is closed, and keeps its pending work."""
        async with AsyncExitStack() as stack:
            stack.callback(self._report)
            stack.push_async_callback(self._stop_thread)
            for journal in self._journals:
                stack.push_async_callback(journal.aclose, recover=True)

    async def _stop_thread(self) -> None:
        with suppress(RuntimeError):  # It has stopped already.
            last = self._thread.submit(lambda: None)
            self._thread.shutdown(wait=False)
            await asyncio.wrap_future(last)

    async def _run(self, action: Callable[[], T]) -> T:
        await self._flush_journals()
        future = self._thread.submit(action)
        try:
            with _disk.explained("use", self._folder.path):
                result = await asyncio.wrap_future(future)
            self._report()
        except BaseException:
            future.add_done_callback(_release_unwanted)
            raise
        return result

    async def _flush_journals(self) -> None:
        """Let whatever comes next see all that this process has appended."""
        for journal in self._journals:
            with suppress(StorageError):
                await journal.flush()

    def _report(self) -> None:
        while self._problems:
            problem = self._problems.pop(0)
            if self._warn and problem not in self._warned:
                self._warned.add(problem)
                self._warn(problem)

    def _adopt(self, file: JournalWriter, left_partial: ToolResult | None = None) -> FileJournal:
        journal = FileJournal(file, left_partial)
        self._journals = [*(each for each in self._journals if not each.closed), journal]
        return journal

    def _resumed(self, opened: _Claimed | _Copied) -> Resumed:
        if isinstance(opened, _Copied):
            return Resumed(self.create(opened.entries), opened.entries, opened.original)
        journal = self._adopt(opened.file, opened.left_partial)
        return Resumed(journal, opened.entries, replayed=opened.conversation)

    # The methods below run on the archive's thread.

    def _resolve(self, reference: str) -> StoredFile:
        """A conversation that was never renamed is also found by the title that lists show."""
        try:
            return self._folder.resolve(reference)
        except NotStored:
            wanted = reference.strip().casefold()
            if not wanted or is_autosave(wanted):
                raise
            scope = self._folder.scope
            conversations = (item for item in self._folder.items() if not item.is_save)
            found = [i for i in conversations if summarise(i, scope).title.casefold() == wanted]
            if not found:
                raise
        return only_one_called(reference, found)

    def _bring_here(self, reference: str, cwd: Path, before_move: BeforeMove) -> str | None:
        found = Elsewhere.find(self._history, reference, Path.home().resolve())
        if found is None:
            return None
        self._problems += found.bring_to(self._folder, cwd, before_move)
        return found.item.id

    def _read(self, item: StoredFile) -> Sequence[Entry]:
        """The entries, with the result that a call which a crash cut short gets on resuming."""
        entries = self._folder.read(item).entries
        result = read_partial(item.path, entries)
        if result and not summarise(item, self._folder.scope).live:
            return [*entries, result]
        return entries

    def _open(self, reference: str) -> _Claimed | _Copied:
        item = self._resolve(reference)
        if not item.is_save and (claimed := self._claim(item)):
            if claimed.has_work:
                with suppress(OSError):  # A full disk must not keep the user from reading.
                    claimed.file.mark(PENDING)
            return claimed
        entries = self._folder.read(item).conversation.snapshot()
        return _Copied(summarise(item, self._folder.scope), entries)

    def _claim(self, item: StoredFile) -> _Claimed | None:
        scope = self._folder.scope
        with _disk.explained("open", item.path):
            file = _disk.claim(item.path, os.O_RDWR)
            if file is None:
                return None
            try:
                contents = _format.parse(file.readall(), item.path, scope)
            except BaseException:
                _disk.release(file)
                raise
        has_work = bool(contents.conversation.queue or contents.conversation.goal)
        return _Claimed(
            JournalWriter(item.path, scope, file, contents.end, unattended=self._unattended),
            contents.entries,
            contents.conversation,
            has_work,
            read_partial(item.path, contents.entries),
        )

    def _claim_pending(self) -> _Claimed | None:
        for item in self._folder.pending():
            if item.is_unattended:
                continue
            try:
                claimed = self._claim(item)
            except StorageError as error:
                self._problems.append(f"Pending work was not recovered. {error}")
                continue
            if claimed and claimed.has_work:
                return claimed
            if claimed:
                claimed.file.close(unmark=[PENDING])
        return None

    def _delete(self, item: StoredFile) -> None:
        with _disk.explained("delete", item.path):
            self._folder.remove(item)
        self._search.forget(item)
        if not item.is_save:
            self._with_input_history(lambda: self._inputs.forget(item.id))

    def _with_input_history(self, action: Callable[[], T]) -> T | None:
        """Run an action on the input history. A failure there is only a warning."""
        try:
            with _disk.explained("use", self._inputs.path):
                return action()
        except StorageError as error:
            self._problems.append(str(error))
            return None


def _release_unwanted(future: Future[T]) -> None:
    """Unlock a journal that was claimed for a caller who has gone."""
    if not future.cancelled() and not future.exception():
        result = future.result()
        if isinstance(result, _Claimed):
            result.file.close()
