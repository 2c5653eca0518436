"""One process that runs scripts: a Jupyter kernel, or a plain Python for a single script."""

import asyncio
import os
import socket
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from generalist.core import ToolError
from generalist.tools._guest import wire
from generalist.tools._processes.family import PYTHON, Family, describe_exit

if TYPE_CHECKING:
    from generalist.tools._code.jupyter import KernelClient

_PROGRAM = Path(wire.__file__).with_name("__main__.py")
_START_TIMEOUT = 60


class Worker:
    """Begins to start at once, in `folder`, where nothing of the project's can be imported."""

    def __init__(
        self, family: Family, folder: Path, setup: dict[str, Any], *, persistent: bool
    ) -> None:
        self.used = False
        self._loop = asyncio.get_running_loop()
        self._kernel: KernelClient | None = None
        self._log = folder / "start.log"
        self._control, theirs = socket.socketpair()
        self._control.setblocking(False)
        with theirs, self._log.open("wb") as log:
            self.process = family.start(
                [*PYTHON, "-X", "utf8", str(_PROGRAM), str(theirs.fileno())],
                cwd=folder,
                output=log.fileno(),
                pass_fds=[theirs.fileno()],
            )
        connection = _connection(folder) if persistent else None
        self._starting = asyncio.create_task(self._start(setup, connection))

    async def ready(self) -> None:
        await asyncio.wait([self._starting], timeout=_START_TIMEOUT)
        if not self._starting.done():
            raise ToolError(f"Python did not start within {_START_TIMEOUT} s. Try again.")
        if not self._starting.result():
            status = await asyncio.shield(self.process.exited)
            log = self._log.read_text(errors="replace")[-600:]
            raise ToolError(f"Python could not start: it {describe_exit(status)}.\n{log}")

    async def run(self, code: str, output: int, bridge: Path) -> bool | None:
        """Whether the script succeeded, or `None` if the process died under it."""
        self.used = True
        reply = asyncio.create_task(self._exchange(code, output, bridge))
        try:
            endings: list[asyncio.Future[Any]] = [reply, self.process.exited]
            await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        finally:
            reply.cancel()
            await asyncio.wait([reply])
        if not reply.cancelled() and reply.result():
            return _verdict(reply.result())
        await asyncio.shield(self.process.exited)
        return _verdict(self._last_word())

    async def aclose(self) -> None:
        """Hang up. Ending the process is the family's job."""
        self._starting.cancel()
        try:
            await asyncio.wait([self._starting])
        finally:
            self._control.close()
            if self._kernel:
                self._kernel.close()

    async def _start(self, setup: dict[str, Any], connection: dict[str, Any] | None) -> bool:
        try:
            await self._send(setup | {"connection": connection})
            if connection:
                self._kernel = (await asyncio.to_thread(_import_client))(connection)
            return await self._loop.sock_recv(self._control, 1) == wire.READY
        except ConnectionError:
            return False

    async def _exchange(self, code: str, output: int, bridge: Path) -> bytes:
        try:
            socket.send_fds(self._control, [b"."], [output])
            await self._send({"bridge": str(bridge)}, "" if self._kernel else code)
            if self._kernel:
                return wire.SUCCEEDED if await self._kernel.execute(code) else wire.FAILED
            return await self._loop.sock_recv(self._control, 1)
        except ConnectionError:
            return b""

    async def _send(self, fields: dict[str, Any], text: str = "") -> None:
        await self._loop.sock_sendall(self._control, b"".join(wire.pack(fields, text)))

    def _last_word(self) -> bytes:
        """A process that answers and exits may be seen to exit first."""
        with suppress(OSError):
            return self._control.recv(1)
        return b""


def _verdict(word: bytes) -> bool | None:
    return {wire.SUCCEEDED: True, wire.FAILED: False}.get(word)


def _connection(folder: Path) -> dict[str, Any]:
    channels = ("shell", "iopub", "stdin", "control", "hb")
    return {
        "transport": "ipc",
        "ip": str(folder / f"kernel-{os.urandom(4).hex()}"),
        "key": os.urandom(16).hex(),
        **{f"{channel}_port": number for number, channel in enumerate(channels, 1)},
    }


def _import_client() -> "type[KernelClient]":
    from generalist.tools._code.jupyter import KernelClient

    return KernelClient
