"""The output of a script or command, from the pipe to the result that the model reads.

It may be of any length. The user watches it as it comes, memory holds only its two ends, and what
is too long to return is saved in a file that the result names.
"""

import asyncio
import os
import re
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from generalist.core import Redactor, ToolContext
from generalist.core._internal import TerminalText, TextExcerpt, conversation_of, lazy_regex
from generalist.host.files import open_private, output_decoder, replacing
from generalist.host.processes.pipe import Pipe

_SCRIPT_LIMIT = 16_000_000

_INTERVAL = 0.05
_SHOWN_WHOLE = 256_000
_SHOWN_PER_INTERVAL = 1_000

_CHARACTERS_PER_WRITE = 1_000_000

_PREFIX = "generalist-output-"
_NAMED_IN_RESULT = lazy_regex(
    rf"(?:All of it is|\) are) in (/[^\n]{{0,1000}}?/{_PREFIX}[\w-]+\.txt)"
)
_LARGEST_FILE = 2 << 30
_KEPT_BYTES = 4 << 30
_KEPT_SECONDS = 7 * 24 * 3600


class OutputCapture:
    """Collects what is written to `inlet` inside an `async with`. Ask for the `result` after it.

    A calling script gets the output as it is. The model gets plain text, in which secrets are
    masked before anything is cut. What is too long to return is saved in `folder`, by default the
    system's temporary one.
    """

    def __init__(
        self, context: ToolContext, *, live: bool = True, folder: Path | None = None
    ) -> None:
        self._for_script = context.result_limit is None
        self._limit = context.result_limit or _SCRIPT_LIMIT
        self._decoder = output_decoder()
        self._redactor = context.redactor()
        self._terminal = TerminalText()
        # Colour codes can split a secret, which is whole again once they are gone.
        self._plain_redactor = context.redactor()
        self._live = _LiveView(context.output if live else lambda text: None)
        self._output = _BoundedOutput(self._limit, _OutputFile(folder, conversation_of(context)))

    async def __aenter__(self) -> Self:
        self._pipe = Pipe()
        self.inlet = self._pipe.inlet
        self._reading = asyncio.create_task(self._read())
        self._reading.add_done_callback(lambda _: self._pipe.close())
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self._pipe.finish()
        try:
            await self._reading
        finally:
            self._live.close()

    def ending(self, length: int) -> str:
        """The last `length` characters."""
        return self._output.excerpt.ending(length)

    async def result(self, reserve: int = 0) -> str:
        """All the output, or its ends and where to find the rest, leaving `reserve` for notes."""
        return await self._output.text(self._limit - reserve)

    async def _read(self) -> None:
        async for chunk in self._pipe.chunks():
            text = self._decoder.decode(chunk)
            self._add(text, self._redactor.feed(text))
            await self._output.make_room()
        text = self._decoder.decode(b"", final=True)
        self._add(text, self._redactor.feed(text) + self._redactor.flush())
        if not self._for_script:
            rest = self._plain_redactor.feed(self._terminal.finish()) + self._plain_redactor.flush()
            self._output.add(rest, rest)

    def _add(self, text: str, masked: str) -> None:
        self._live.add(masked)
        if self._for_script:
            self._output.add(text, masked)
        else:
            plain = self._plain_redactor.feed(self._terminal.feed(masked))
            self._output.add(plain, plain)


class _LiveView:
    """Passes output on for the user to watch, at a rate that a front end can draw.

    Pieces that come close together are merged. Of a flood, only the latest text is shown.
    """

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show
        self._allowance = _SHOWN_WHOLE
        self._waiting = ""
        self._skipped = 0
        self._pause: asyncio.TimerHandle | None = None

    def add(self, text: str) -> None:
        room = max(self._allowance, _SHOWN_PER_INTERVAL)
        self._skipped += max(len(self._waiting) + len(text) - room, 0)
        self._waiting = (self._waiting + text[-room:])[-room:]
        if not self._pause:
            self._tick()

    def close(self) -> None:
        if self._pause:
            self._pause.cancel()
        self._flush()

    def _tick(self) -> None:
        loop = asyncio.get_running_loop()
        self._pause = loop.call_later(_INTERVAL, self._tick) if self._waiting else None
        self._flush()

    def _flush(self) -> None:
        text = self._waiting
        skipped = self._skipped
        self._waiting = ""
        self._skipped = 0
        self._allowance -= len(text)
        if text and skipped:
            self._show(f"\n[... {skipped:,} characters not shown ...]\n{text}")
        elif text:
            self._show(text)


class _BoundedOutput:
    """Holds the ends of an output, and saves the whole in `file` once it is over `limit`."""

    def __init__(self, limit: int, file: "_OutputFile") -> None:
        self.excerpt = TextExcerpt(limit)
        self._limit = limit
        self._file = file
        self._unsaved: list[str] = []
        self._unsaved_length = 0
        self._in_order = asyncio.Lock()

    def add(self, text: str, masked: str) -> None:
        """Take the next piece. What is saved is `masked`, the same with no secrets."""
        self.excerpt.add(text)
        self._unsaved.append(masked)
        self._unsaved_length += len(masked)

    async def make_room(self) -> None:
        """Await this between pieces, so that a flood goes to disk as it comes."""
        if self.excerpt.length > self._limit and self._unsaved_length > _CHARACTERS_PER_WRITE:
            await self._save()

    async def text(self, room: int) -> str:
        """All of it if that fits in `room` characters, or else its ends and where the whole is."""
        if self.excerpt.length > room:
            await self._save()
        return self.excerpt.text(room, self._file.location)

    async def _save(self) -> None:
        async with self._in_order:
            pieces = self._unsaved
            self._unsaved = []
            self._unsaved_length = 0
            await asyncio.to_thread(self._file.write, pieces)


class _OutputFile:
    """A private temporary file, made at the first write, that outlives this process.

    Its name holds the id of its conversation, so that it can be deleted with that.
    """

    def __init__(self, folder: Path | None, conversation_id: str) -> None:
        self._folder = folder
        self._prefix = _prefix_for(conversation_id) if conversation_id else _PREFIX
        self._path = ""
        self._size = 0
        self._problem = ""

    @property
    def location(self) -> str:
        """A sentence that tells the model where the output is, or why it is not all there."""
        if not self._problem:
            return f"All of it is in {self._path}"
        if not self._size:
            return f"It could not be saved: {self._problem}"
        return f"Its first {self._size:,} bytes ({self._problem}) are in {self._path}"

    def write(self, pieces: list[str]) -> None:
        """Append text. This blocks, and never raises: `location` tells of any failure."""
        if self._problem:
            return
        try:
            with os.fdopen(self._open(), "wb") as file:
                for piece in pieces:
                    self._size += file.write(piece.encode()[: _LARGEST_FILE - self._size])
        except OSError as error:
            self._problem = error.strerror or str(error)
            self._size = _size_of(self._path)
        if self._size >= _LARGEST_FILE:
            self._problem = "the most that is saved"

    def _open(self) -> int:
        if self._path:
            return os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW)
        _prune(self._folder or Path(tempfile.gettempdir()))
        descriptor, self._path = tempfile.mkstemp(".txt", self._prefix, self._folder)
        return descriptor


def mask_output_files(result: str, redactor: Redactor) -> None:
    """Mask the files that a result names again, for secrets that were unknown as they were saved.

    This blocks. A file that cannot be rewritten is deleted.
    """
    for path in map(Path, set(_NAMED_IN_RESULT.findall(result))):
        try:
            _mask_file(path, redactor.fork())
        except OSError:
            with suppress(OSError):
                path.unlink()


def _mask_file(path: Path, redactor: Redactor) -> None:
    decoder = output_decoder()
    # A sandboxed program may have put a pipe or a link in its place.
    with open_private(path, os.O_RDONLY | os.O_NONBLOCK) as old, replacing(path) as new:
        while chunk := old.read(_CHARACTERS_PER_WRITE):
            new.write(redactor.feed(decoder.decode(chunk)).encode())
        new.write(redactor.flush().encode())


def remove_output_files(conversation_id: str, outputs: Sequence[str]) -> int:
    """Delete a conversation's files, and return how many there were. Raises `OSError`.

    Its `outputs` tell which temporary folders it used, and name the files that bear no id.
    """
    named = {Path(path) for output in outputs for path in _NAMED_IN_RESULT.findall(output)}
    temporary = Path(tempfile.gettempdir())
    folders = {temporary, *temporary.glob("generalist-sandbox-*/shared")}
    folders.update(path.parent for path in named)
    files = {path for path in named if "-" not in path.name.removeprefix(_PREFIX)}
    for folder in folders:
        files.update(folder.glob(f"{_prefix_for(conversation_id)}*.txt"))
    count = 0
    for path in files:
        with suppress(FileNotFoundError, NotADirectoryError):
            if path.lstat().st_uid == os.getuid():
                path.unlink()
                count += 1
    return count


def _prefix_for(conversation_id: str) -> str:
    return _PREFIX + re.sub(r"\W", "_", conversation_id) + "-"


def _size_of(path: str) -> int:
    try:
        return Path(path).stat().st_size if path else 0
    except OSError:
        return 0


def _prune(folder: Path) -> None:
    """Remove the files that are old, and the oldest of the rest if they take too much room."""
    files = []
    for path in folder.glob(f"{_PREFIX}*.txt"):
        with suppress(OSError):
            status = path.lstat()
            if status.st_uid == os.getuid():
                files.append((status.st_mtime, status.st_size, path))
    total = 0
    for modified, size, path in sorted(files, reverse=True):
        total += size
        if total > _KEPT_BYTES or modified < time.time() - _KEPT_SECONDS:
            with suppress(OSError):
                path.unlink()
