"""The file tools' work, done by a process inside the sandbox.

The operating system then judges each path as it is opened, so no link or `..` can be swapped in
between a check and its use. That process shares the sandbox with scripts, and is trusted no more.
"""

import asyncio
import base64
import json
import os
import socket
import stat
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TypeAlias

from generalist.core import Image, ToolError
from generalist.core._internal import JsonObject
from generalist.host.environment import child_environment
from generalist.host.processes.group import PYTHON, ProcessGroup
from generalist.host.sandbox.layout import Layout
from generalist.host.sandbox.sandbox import Sandbox
from generalist.tools._builtin.files import child
from generalist.tools._builtin.files.operations import FileResult, Operation, Restrictions
from generalist.tools._builtin.files.text import MOST_TEXT

_SEARCHES = ("grep", "glob")
_CHANGES = ("write_file", "edit_file", "patch_file")
_SECONDS_TO_FINISH = 5
_Answer: TypeAlias = tuple[object, list[str]]
_Supervise: TypeAlias = Callable[[Operation], _Answer]
_LONGEST_REPLY = 6 * MOST_TEXT + 100_000  # JSON spells a control character in six bytes.
_SECONDS_BETWEEN_LOOKS = 0.05
_SECONDS_A_PLAN_LASTS = 1  # Surveying a large project costs far more than reading a file.
_planning = threading.Lock()
_TMP = Path("/tmp")


class SandboxedFiles:
    """Takes calls from any thread. Searches have their own worker, so as to hold nothing up."""

    def __init__(self, cwd: Path, environment: Mapping[str, str] | None, sandbox: Sandbox) -> None:
        self._searcher = _RequestQueue(cwd, child_environment(environment), sandbox)
        self._other = _RequestQueue(cwd, child_environment(environment), sandbox)

    def prepare(self, name: str) -> None:
        self._worker(name).prepare()

    async def call(self, name: str, arguments: JsonObject, supervise: _Supervise) -> _Answer:
        """What the tool returns, and its remarks. The arguments must be valid.

        `supervise` is called in another thread, and is given the work to run.
        """
        return await self._worker(name).ask(name, arguments, supervise)

    async def aclose(self) -> None:
        await asyncio.gather(self._searcher.aclose(), self._other.aclose())

    def _worker(self, name: str) -> "_RequestQueue":
        return self._searcher if name in _SEARCHES else self._other


class FileProcess:
    """One run of the worker program. Its methods block."""

    def __init__(self, cwd: Path, environment: Mapping[str, str], sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        with _planning, ExitStack() as held:
            self.layout = self._plan()
            self._planned = time.monotonic()
            self._guarded = [str(path) for path in self.layout.hidden | self.layout.protected]
            self._identities = list(map(_identity, self._guarded))
            self._line, theirs = map(held.enter_context, socket.socketpair())
            self._output = held.enter_context(tempfile.TemporaryFile())
            group = ProcessGroup(environment, sandbox=sandbox)
            held.callback(lambda: asyncio.run(group.aclose()))
            asyncio.run(self._start(group, theirs.fileno(), cwd))
            theirs.close()
            self._held = held.pop_all()

    def is_fit(self) -> bool:
        """Whether it waits for a request, inside the fence that a new process would get."""
        return self._is_idle() and self._is_up_to_date()

    def exchange(self, request: JsonObject, unwanted: Callable[[], bool]) -> object:
        unsent = memoryview(child.encode(request))
        reply = bytearray()
        self._line.settimeout(_SECONDS_BETWEEN_LOOKS)
        while not reply.endswith(b"\n"):
            if unwanted():
                raise InterruptedError("it was interrupted")
            with suppress(TimeoutError):
                if unsent:
                    unsent = unsent[self._line.send(unsent) :]
                elif block := self._line.recv(2**16):
                    reply += block
                else:
                    raise ConnectionError("its process ended")
            if len(reply) > _LONGEST_REPLY:
                raise ValueError("its answer was too long")
        return json.loads(reply)

    def end(self) -> str:
        """End it, and return the last line that it printed."""
        with self._held:
            size = os.fstat(self._output.fileno()).st_size
            ending = os.pread(self._output.fileno(), 300, max(size - 300, 0))
        return ending.decode(errors="replace").strip().rpartition("\n")[2]

    async def _start(self, group: ProcessGroup, line: int, cwd: Path) -> None:
        command = [*PYTHON, child.__file__, str(line), str(cwd)]
        group.start(command, cwd=cwd, output=self._output.fileno(), pass_fds=[line])

    def _is_idle(self) -> bool:
        self._line.setblocking(False)
        try:
            self._line.recv(1)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def _is_up_to_date(self) -> bool:
        # When the user's editor or Git replaces a file, Linux drops the mount that guarded it.
        if list(map(_identity, self._guarded)) != self._identities:
            return False
        if time.monotonic() < self._planned + _SECONDS_A_PLAN_LASTS:
            return True
        with _planning:
            layout = self._plan()
            self._planned = time.monotonic()
        return layout == self.layout

    def _plan(self) -> Layout:
        return self._sandbox.layout()


class _RequestQueue:
    """Answers one request at a time, and starts a process whenever it has none that is fit.

    One thread does all the starting, talking and ending, whichever event loop asks.
    """

    def __init__(self, cwd: Path, environment: Mapping[str, str], sandbox: Sandbox) -> None:
        self._cwd = cwd
        self._environment = environment
        self._sandbox = sandbox
        self._thread = ThreadPoolExecutor(1, "generalist-files")
        self._process: FileProcess | None = None
        self._closing_since: float | None = None

    def prepare(self) -> None:
        self._thread.submit(self._connect)

    async def ask(self, name: str, arguments: JsonObject, supervise: _Supervise) -> _Answer:
        """Cancelling this ends a read or search at once, but lets a change finish."""
        changes = name in _CHANGES
        cancelled = threading.Event()

        def unwanted() -> bool:
            if (since := self._closing_since) is not None:
                return not changes or time.monotonic() > since + _SECONDS_TO_FINISH
            return cancelled.is_set() and not changes

        try:
            job = self._thread.submit(supervise, partial(self._exchange, name, arguments, unwanted))
            return await asyncio.wrap_future(job)
        finally:
            cancelled.set()

    async def aclose(self) -> None:
        self._closing_since = time.monotonic()
        await asyncio.shield(asyncio.wrap_future(self._thread.submit(self._close)))

    def _exchange(
        self,
        name: str,
        arguments: JsonObject,
        unwanted: Callable[[], bool],
        restrictions: Restrictions,
    ) -> FileResult:
        changes = name in _CHANGES
        try:
            process = self._connect()
            request: JsonObject = {
                "name": name,
                "arguments": arguments,
                "restrictions": list(restrictions),
            }
            reply = process.exchange(request, unwanted)
            return _result(reply, process.layout, arguments.get("path"), changes=changes)
        except (OSError, ValueError, RecursionError) as error:
            last_words = self._end() or error
            advice = "See whether the file changed, then call" if changes else "Call"
            raise ToolError(
                f"{name} was cut short in the sandbox ({last_words}). {advice} it again."
            ) from None

    def _connect(self) -> FileProcess:
        if not self._sandbox.is_on:
            raise ToolError("The policy changed before this call could run. Call it again.")
        if self._process and not self._process.is_fit():
            self._end()
        self._process = self._process or FileProcess(self._cwd, self._environment, self._sandbox)
        return self._process

    def _end(self) -> str:
        process = self._process
        self._process = None
        return process.end() if process else ""

    def _close(self) -> None:
        self._closing_since = None
        self._end()


def _result(reply: object, layout: Layout, named: object, *, changes: bool) -> FileResult:
    """What a reply comes to. Raises `ValueError` for one that the worker would not have sent."""
    match reply:
        case {"error": str(error), "place": str(place)}:
            raise ToolError(why_failed(layout, Path(place), named, error, changes=changes))
        case {"value": "" | [], "place": str(place)} if why := why_unseen(
            layout, Path(place), place
        ):
            raise ToolError(why)
        case {"value": str(text), "remarks": list(remarks), "version": str(version)} if (
            _are_strings(remarks)
        ):
            return FileResult(text, remarks, version)
        case {"value": list(names), "remarks": list(remarks)} if _are_strings(names + remarks):
            return FileResult(names, remarks)
        case {"image": str(data), "name": str(name)}:
            return FileResult(Image.from_bytes(base64.b64decode(data), name), [])
    raise ValueError("its answer made no sense")


def _are_strings(items: list[object]) -> bool:
    return all(isinstance(item, str) for item in items)


def _identity(path: str) -> tuple[int, int] | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    # A file that is saved twice often gets its old number back.
    return status.st_ino, status.st_ctime_ns if stat.S_ISREG(status.st_mode) else 0


def why_unseen(layout: Layout, place: Path, named: object) -> str:
    """Why the real path `place` looks empty or unreadable, if it is hidden."""
    for path in (place, *place.parents):
        if path in layout.hidden:
            return f"The sandbox hides {named}, which is private. Do without it, or ask the user."
        if path in layout.readable or path == layout.project:
            break
    return ""


def why_failed(layout: Layout, place: Path, named: object, error: str, *, changes: bool) -> str:
    """The message to give for `error`, which is itself unless the fence was the cause."""
    in_project = place.is_relative_to(layout.project)
    in_tmp = not in_project and any(map(place.is_relative_to, (_TMP, layout.temporary)))
    if unseen := why_unseen(layout, place, named):
        return unseen
    if changes and (not in_tmp or "read-only" in error.lower() or "not permitted" in error):
        return _why_read_only(layout, place, named) or error
    if in_tmp and "does not exist" in error:
        return f"{error} The sandbox has a temporary folder of its own, apart from the user's."
    return error


def _why_read_only(layout: Layout, place: Path, named: object) -> str:
    if not layout.writable:
        return (
            f"The sandbox keeps {named} read-only under the lockdown policy. "
            "Describe the change, and leave it to the user to allow it."
        )
    if not place.is_relative_to(layout.project):
        cause = "it is outside the project. Write in the project or the temporary folder"
    elif not layout.protected.isdisjoint((place, *place.parents)):
        cause = "Git or the agent could later run what is in it. Leave it as it is"
    else:
        return ""
    return (
        f"The sandbox keeps {named} read-only, because {cause}. "
        "If the change is needed, bash(command, outside=True) asks the user."
    )
