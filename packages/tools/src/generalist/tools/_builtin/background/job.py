"""One background command, and what it has printed that nobody has read."""

import asyncio
import errno
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from generalist.core import Redactor, ToolError
from generalist.host.processes.family import Family, describe_exit
from generalist.host.sandbox.sandbox import Sandbox
from generalist.tools._builtin.background.streams import IN_TERMINAL, pipes, terminal
from generalist.tools._builtin.background.unread import Unread

_CHUNK = 1 << 18
_PAUSE = 0.01  # Between reads, so that a flood cannot fill the event loop.
_WRITE_TIMEOUT = 10
_END_OF_INPUT = b"\x04"  # Ctrl-D


class Job:
    """Starts at once. It has a family to itself, so stopping it also finds its daemons."""

    def __init__(
        self,
        shell: Sequence[str],
        command: str,
        cwd: Path,
        environment: Mapping[str, str],
        redactor: Redactor,
        sandbox: Sandbox | None,
        *,
        tty: bool,
    ) -> None:
        self.label = redactor.mask(command)
        self.started = time.monotonic()
        self.unread = Unread(redactor, tty=tty)
        self._tty = tty
        self._in_line = False
        self._changed = asyncio.Event()
        self._writing = asyncio.Lock()
        self._stopping: asyncio.Task[None] | None = None
        self._family = Family(environment, sandbox=sandbox)
        streams = terminal() if tty else pipes()
        self._outlet = os.fdopen(streams.outlet, "rb", 0)
        self._inlet = os.fdopen(streams.inlet, "wb", 0)
        os.set_blocking(streams.outlet, False)
        os.set_blocking(streams.inlet, False)
        words = [*(IN_TERMINAL if tty else ()), *shell, "-c", "--", command, "bash"]
        try:
            self._child = self._family.start(
                words, cwd=cwd, output=streams.output, input=streams.input
            )
        except ToolError:
            self._outlet.close()
            self._inlet.close()
            raise
        finally:
            os.close(streams.output)
            os.close(streams.input)
        self._collecting = asyncio.create_task(self._collect())

    @property
    def running(self) -> bool:
        """True also while something that the command put in the background can still print."""
        return not self._collecting.done()

    @property
    def exit_code(self) -> int | None:
        if self.running or not self._child.exited.done():
            return None
        status = self._child.exited.result()
        return status if status >= 0 else 128 - status

    @property
    def state(self) -> str:
        return "running" if self.exit_code is None else describe_exit(self._child.exited.result())

    def next_change(self) -> asyncio.Event:
        """An event that is set when more is printed, or the command ends."""
        return self._changed

    async def write(self, data: bytes, *, close: bool) -> None:
        if self._tty:
            data = self._as_typed(data, close=close)
        rest = memoryview(data)
        try:
            async with asyncio.timeout(_WRITE_TIMEOUT), self._writing:
                while rest := rest[self._inlet.write(rest) or 0 :]:  # noqa: ASYNC110
                    # Not `add_writer`, since the job may end and close the pipe meanwhile.
                    await asyncio.sleep(_PAUSE)
        except TimeoutError:
            raise ToolError(
                f"The process is not reading its input: it took {len(data) - len(rest):,} "
                f"of {len(data):,} bytes in {_WRITE_TIMEOUT} s."
            ) from None
        except (OSError, ValueError):
            raise ToolError("The input of this process is closed. Start another.") from None
        if close and not self._tty:
            self._inlet.close()

    async def stop(self) -> None:
        """End it and all that it started, even if the caller is cancelled meanwhile."""
        self._stopping = self._stopping or asyncio.create_task(self._stop())
        await asyncio.shield(self._stopping)

    def _as_typed(self, data: bytes, *, close: bool) -> bytes:
        """The keys for this text. Enter sends a carriage return, and some programs insist on it."""
        keys = data.replace(b"\r\n", b"\r").replace(b"\n", b"\r")
        if keys:
            self._in_line = not keys.endswith(b"\r")
        if close:
            # Within a line, the first Ctrl-D only hands that line over.
            keys += _END_OF_INPUT * (2 if self._in_line else 1)
            self._in_line = False
        return keys

    async def _stop(self) -> None:
        await self._family.aclose()
        await asyncio.wait([self._collecting], timeout=1)
        self._collecting.cancel()  # A process that escaped may still hold the pipe.
        await asyncio.wait([self._collecting])

    async def _collect(self) -> None:
        try:
            while chunk := await self._read():
                self.unread.add(chunk)
                self._announce_change()
                await asyncio.sleep(_PAUSE)
            await asyncio.shield(self._child.exited)
        finally:
            self.unread.finish()
            self._announce_change()
            self._outlet.close()
            self._inlet.close()

    async def _read(self) -> bytes:
        loop = asyncio.get_running_loop()
        readable = asyncio.Event()
        while (chunk := self._read_now()) is None:
            loop.add_reader(self._outlet, readable.set)
            try:
                await readable.wait()
            finally:
                loop.remove_reader(self._outlet)
            readable.clear()
        return chunk

    def _read_now(self) -> bytes | None:
        try:
            return self._outlet.read(_CHUNK)
        except OSError as error:
            if error.errno == errno.EIO:  # This is how Linux reports the end of a terminal.
                return b""
            raise

    def _announce_change(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
