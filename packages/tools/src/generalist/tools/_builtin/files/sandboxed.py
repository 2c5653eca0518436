"""The file tools' work, done by a process inside the sandbox.

The operating system then judges each path as it is opened, so no link or `..` can be swapped in
between a check and its use. That process shares the sandbox with scripts, and is trusted no more.
"""

import asyncio
import base64
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeAlias

from generalist.core import Image, ToolError
from generalist.core._internal import JsonObject
from generalist.host.processes.environment import child_environment
from generalist.host.sandbox.layout import Layout
from generalist.host.sandbox.sandbox import Sandbox
from generalist.tools._builtin.files.file_process import FileProcess
from generalist.tools._builtin.files.file_refusals import why_failed, why_unseen
from generalist.tools._builtin.files.terms import Outcome, Terms, Work

_SEARCHES = ("grep", "glob")
_CHANGES = ("write_file", "edit_file", "patch_file")
_SECONDS_TO_FINISH = 5
_Answer: TypeAlias = tuple[object, list[str]]
_Supervise: TypeAlias = Callable[[Work], _Answer]


class FencedFiles:
    """Takes calls from any thread. Searches have their own worker, so as to hold nothing up."""

    def __init__(self, cwd: Path, environment: Mapping[str, str] | None, sandbox: Sandbox) -> None:
        self._searcher = _Worker(cwd, child_environment(environment), sandbox)
        self._other = _Worker(cwd, child_environment(environment), sandbox)

    def prepare(self, name: str) -> None:
        self._worker(name).prepare()

    async def call(self, name: str, arguments: JsonObject, supervise: _Supervise) -> _Answer:
        """What the tool returns, and its remarks. The arguments must be valid.

        `supervise` is called in another thread, and is given the work to run.
        """
        return await self._worker(name).ask(name, arguments, supervise)

    async def aclose(self) -> None:
        await asyncio.gather(self._searcher.aclose(), self._other.aclose())

    def _worker(self, name: str) -> "_Worker":
        return self._searcher if name in _SEARCHES else self._other


class _Worker:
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
        self, name: str, arguments: JsonObject, unwanted: Callable[[], bool], terms: Terms
    ) -> Outcome:
        changes = name in _CHANGES
        try:
            process = self._connect()
            request: JsonObject = {"name": name, "arguments": arguments, "terms": list(terms)}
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


def _result(reply: object, layout: Layout, named: object, *, changes: bool) -> Outcome:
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
            return Outcome(text, remarks, version)
        case {"value": list(names), "remarks": list(remarks)} if _are_strings(names + remarks):
            return Outcome(names, remarks)
        case {"image": str(data), "name": str(name)}:
            return Outcome(Image.from_bytes(base64.b64decode(data), name), [])
    raise ValueError("its answer made no sense")


def _are_strings(items: list[object]) -> bool:
    return all(isinstance(item, str) for item in items)
