"""Our end of the line to the program that runs the file tools inside the sandbox."""

import asyncio
import json
import os
import socket
import stat
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from generalist.core._internal import JsonObject
from generalist.host.processes.family import PYTHON, Family
from generalist.host.sandbox.layout import Layout
from generalist.host.sandbox.sandbox import Sandbox
from generalist.tools._builtin.files import file_worker
from generalist.tools._builtin.files.reading import MOST_TEXT

_LONGEST_REPLY = 6 * MOST_TEXT + 100_000  # JSON spells a control character in six bytes.
_SECONDS_BETWEEN_LOOKS = 0.05
_SECONDS_A_PLAN_LASTS = 1  # Surveying a large project costs far more than reading a file.
_planning = threading.Lock()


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
            family = Family(environment, sandbox=sandbox)
            held.callback(lambda: asyncio.run(family.aclose()))
            asyncio.run(self._start(family, theirs.fileno(), cwd))
            theirs.close()
            self._held = held.pop_all()

    def is_fit(self) -> bool:
        """Whether it waits for a request, inside the fence that a new process would get."""
        return self._is_idle() and self._is_up_to_date()

    def exchange(self, request: JsonObject, unwanted: Callable[[], bool]) -> object:
        unsent = memoryview(file_worker.encode(request))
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

    async def _start(self, family: Family, line: int, cwd: Path) -> None:
        command = [*PYTHON, file_worker.__file__, str(line), str(cwd)]
        family.start(command, cwd=cwd, output=self._output.fileno(), pass_fds=[line])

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
        return self._sandbox._layout(writable=self._sandbox._fence == "scoped")


def _identity(path: str) -> tuple[int, int] | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    # A file that is saved twice often gets its old number back.
    return status.st_ino, status.st_ctime_ns if stat.S_ISREG(status.st_mode) else 0
