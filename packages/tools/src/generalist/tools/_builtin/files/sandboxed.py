"""The file tools' work, done by a process inside the sandbox.

The operating system then judges each path as it is opened, so no link or `..` can be swapped in
between a check and its use. That process shares the sandbox with scripts, and is trusted no more.
"""

import asyncio
import base64
import os
import socket
import stat
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TypeAlias

from generalist.core import Image, ToolError
from generalist.core._internal import JsonObject
from generalist.host import frames
from generalist.host.environment import child_environment
from generalist.host.files import output_text
from generalist.host.processes.group import PYTHON, ProcessGroup
from generalist.host.sandbox.layout import Layout
from generalist.host.sandbox.sandbox import Sandbox
from generalist.tools._builtin.files.operations import FileResult, Operation, Restrictions
from generalist.tools._builtin.files.text import MOST_TEXT

_CHILD = Path(__file__).with_name("child.py")
_SEARCHES = ("grep", "glob")
_CHANGES = ("write_file", "edit_file", "patch_file")
_SECONDS_TO_FINISH = 5
_Answer: TypeAlias = tuple[object, list[str]]
_Supervise: TypeAlias = Callable[[Operation], _Answer]
_LONGEST_REPLY = 6 * MOST_TEXT + 100_000  # JSON spells a control character in six bytes.
_SECONDS_BETWEEN_CHECKS = 0.05
_SECONDS_A_LAYOUT_LASTS = 1  # Scanning a large project costs far more than reading a file.
_layout_lock = threading.Lock()
_TMP = Path("/tmp")


class SandboxedFiles:
    """Runs file tools in child processes inside the sandbox. Any thread may call it.

    Searches have a process of their own, so that a long one holds up no read or write.
    """

    def __init__(self, cwd: Path, environment: Mapping[str, str] | None, sandbox: Sandbox) -> None:
        self._searches = _RequestQueue(cwd, child_environment(environment), sandbox)
        self._others = _RequestQueue(cwd, child_environment(environment), sandbox)

    def prepare(self, name: str) -> None:
        self._queue_for(name).prepare()

    async def call(self, name: str, arguments: JsonObject, supervise: _Supervise) -> _Answer:
        """What the tool returns, and its remarks. The arguments must be valid.

        `supervise` is called in another thread, and is given the operation to run.
        """
        return await self._queue_for(name).ask(name, arguments, supervise)

    async def aclose(self) -> None:
        await asyncio.gather(self._searches.aclose(), self._others.aclose())

    def _queue_for(self, name: str) -> "_RequestQueue":
        return self._searches if name in _SEARCHES else self._others


class _FileProcess:
    """One run of `child.py`, and the socket to it. Its methods block."""

    def __init__(self, cwd: Path, environment: Mapping[str, str], sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        with _layout_lock, ExitStack() as held:
            self.layout = self._sandbox.layout()
            self._checked_at = time.monotonic()
            self._guarded = [str(path) for path in self.layout.hidden | self.layout.protected]
            self._identities = list(map(_identity, self._guarded))
            ours, theirs = socket.socketpair()
            self._socket = held.enter_context(ours)
            held.enter_context(theirs)
            self._output = held.enter_context(tempfile.TemporaryFile())
            group = ProcessGroup(environment, sandbox=sandbox)
            held.callback(lambda: asyncio.run(group.aclose()))
            asyncio.run(self._start(group, theirs.fileno(), cwd))
            theirs.close()
            self._held = held.pop_all()

    def is_reusable(self) -> bool:
        """Whether it waits for a request, and is confined just as a new process would be."""
        return self._is_idle() and self._is_up_to_date()

    def exchange(self, request: JsonObject, is_unwanted: Callable[[], bool]) -> object:
        """Send a request and return the reply. It gives up as soon as `is_unwanted`."""

        def check() -> None:
            if is_unwanted():
                raise InterruptedError("it was interrupted")

        self._socket.settimeout(_SECONDS_BETWEEN_CHECKS)
        try:
            frames.send(self._socket, request, while_waiting=check)
            reply, _ = frames.receive(self._socket, _LONGEST_REPLY, while_waiting=check)
        except frames.FrameTooLarge:
            raise ValueError("its answer was too long") from None
        except ConnectionError:
            raise ConnectionError("its process ended") from None
        return reply

    def end(self) -> str:
        """End it, and return the last line that it printed."""
        with self._held:
            size = os.fstat(self._output.fileno()).st_size
            ending = os.pread(self._output.fileno(), 300, max(size - 300, 0))
        return output_text(ending).strip().rpartition("\n")[2]

    async def _start(self, group: ProcessGroup, descriptor: int, cwd: Path) -> None:
        command = [*PYTHON, str(_CHILD), str(descriptor), str(cwd)]
        group.start(command, cwd=cwd, output=self._output.fileno(), pass_fds=[descriptor])

    def _is_idle(self) -> bool:
        self._socket.setblocking(False)
        try:
            self._socket.recv(1)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def _is_up_to_date(self) -> bool:
        # When the user's editor or Git replaces a file, Linux drops the mount that guarded it.
        if list(map(_identity, self._guarded)) != self._identities:
            return False
        if time.monotonic() < self._checked_at + _SECONDS_A_LAYOUT_LASTS:
            return True
        with _layout_lock:
            layout = self._sandbox.layout()
            self._checked_at = time.monotonic()
        return layout == self.layout


class _RequestQueue:
    """Passes requests to a `_FileProcess` one at a time, and replaces it when that is needed.

    One thread does all the starting, talking and ending, whichever event loop asks.
    """

    def __init__(self, cwd: Path, environment: Mapping[str, str], sandbox: Sandbox) -> None:
        self._cwd = cwd
        self._environment = environment
        self._sandbox = sandbox
        self._thread = ThreadPoolExecutor(1, "generalist-files")
        self._process: _FileProcess | None = None
        self._closing_since: float | None = None

    def prepare(self) -> None:
        self._thread.submit(self._connect)

    async def ask(self, name: str, arguments: JsonObject, supervise: _Supervise) -> _Answer:
        """Cancelling this ends a read or search at once, but lets a change finish."""
        changes = name in _CHANGES
        cancelled = threading.Event()

        def is_unwanted() -> bool:
            since = self._closing_since
            if since is not None:
                return not changes or time.monotonic() > since + _SECONDS_TO_FINISH
            return cancelled.is_set() and not changes

        operation = partial(self._exchange, name, arguments, is_unwanted)
        try:
            return await asyncio.wrap_future(self._thread.submit(supervise, operation))
        finally:
            cancelled.set()

    async def aclose(self) -> None:
        self._closing_since = time.monotonic()
        await asyncio.shield(asyncio.wrap_future(self._thread.submit(self._close)))

    def _exchange(
        self,
        name: str,
        arguments: JsonObject,
        is_unwanted: Callable[[], bool],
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
            reply = process.exchange(request, is_unwanted)
            return _result(reply, process.layout, arguments.get("path"), changes=changes)
        except (OSError, ValueError, RecursionError) as error:
            reason = self._end() or error
            advice = "See whether the file changed, then call" if changes else "Call"
            raise ToolError(
                f"{name} was cut short in the sandbox ({reason}). {advice} it again."
            ) from None

    def _connect(self) -> _FileProcess:
        if not self._sandbox.is_on:
            raise ToolError("The policy changed before this call could run. Call it again.")
        if self._process and not self._process.is_reusable():
            self._end()
        self._process = self._process or _FileProcess(self._cwd, self._environment, self._sandbox)
        return self._process

    def _end(self) -> str:
        process = self._process
        self._process = None
        return process.end() if process else ""

    def _close(self) -> None:
        self._closing_since = None
        self._end()


def _result(reply: object, layout: Layout, named: object, *, changes: bool) -> FileResult:
    """What a reply comes to. Raises `ValueError` for one that `child.py` would not have sent."""
    match reply:
        case {"error": str(error), "path": str(path)}:
            raise ToolError(_why_failed(layout, Path(path), named, error, changes=changes))
        case {"value": "" | [], "path": str(path)}:
            # Inside the sandbox, a hidden file or folder may look like an empty one.
            reason = _why_hidden(layout, Path(path), path)
            if reason:
                raise ToolError(reason)
    match reply:
        case {"value": str(text), "remarks": list(remarks), "version": str(version)}:
            if _are_strings(remarks):
                return FileResult(text, remarks, version)
        case {"value": list(names), "remarks": list(remarks)}:
            if _are_strings(names + remarks):
                return FileResult(names, remarks)
        case {"image": str(data), "name": str(name)}:
            return FileResult(Image.from_bytes(base64.b64decode(data), name), [])
    raise ValueError("its answer made no sense")


def _are_strings(items: list[object]) -> bool:
    return all(isinstance(item, str) for item in items)


def _identity(path: str) -> tuple[int, int] | None:
    """What changes when the file or folder at a path is replaced."""
    try:
        status = os.lstat(path)
    except OSError:
        return None
    # A file that is saved twice often gets its old inode back, so its time counts too.
    changed = status.st_ctime_ns if stat.S_ISREG(status.st_mode) else 0
    return status.st_ino, changed


def _why_hidden(layout: Layout, real_path: Path, named: object) -> str:
    """What to tell the model if the sandbox hides this path, or else an empty string."""
    for path in (real_path, *real_path.parents):
        if path in layout.hidden:
            return f"The sandbox hides {named}, which is private. Do without it, or ask the user."
        if path in layout.readable or path == layout.project:
            break
    return ""


def _why_failed(
    layout: Layout, real_path: Path, named: object, error: str, *, changes: bool
) -> str:
    """The message for an error. If the sandbox caused it, this says so. It enforces nothing."""
    in_project = real_path.is_relative_to(layout.project)
    in_tmp = not in_project and any(map(real_path.is_relative_to, (_TMP, layout.temporary)))
    if reason := _why_hidden(layout, real_path, named):
        return reason
    if changes and (not in_tmp or "read-only" in error.lower() or "not permitted" in error):
        return _why_read_only(layout, real_path, named) or error
    if in_tmp and "does not exist" in error:
        return f"{error} The sandbox has a temporary folder of its own, apart from the user's."
    return error


def _why_read_only(layout: Layout, real_path: Path, named: object) -> str:
    if not layout.writable:
        return (
            f"The sandbox keeps {named} read-only under the lockdown policy. "
            "Describe the change, and leave it to the user to allow it."
        )
    if not real_path.is_relative_to(layout.project):
        cause = "it is outside the project. Write in the project or the temporary folder"
    elif not layout.protected.isdisjoint((real_path, *real_path.parents)):
        cause = "Git or the agent could later run what is in it. Leave it as it is"
    else:
        return ""
    return (
        f"The sandbox keeps {named} read-only, because {cause}. "
        "If the change is needed, bash(command, outside=True) asks the user."
    )
