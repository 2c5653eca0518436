"""One process that runs scripts: a Jupyter kernel, or a plain Python."""

import asyncio
import os
import socket
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from generalist.core import ToolError
from generalist.host.processes.group import ProcessGroup, describe_exit
from generalist.tools._code.catalogue import Catalogue
from generalist.tools._code.guest import wire
from generalist.tools._code.settings import KernelSettings

if TYPE_CHECKING:
    from generalist.tools._code.jupyter import KernelClient

_PROGRAM = Path(wire.__file__).with_name("__main__.py")
_START_TIMEOUT = 60
_LISTING_TIMEOUT = 5
_LONGEST_LISTING = 16_384


class Worker:
    """Begins to start at once. Nothing of the project's can be imported until a script runs."""

    def __init__(
        self,
        group: ProcessGroup,
        folder: Path,
        python: str,
        cwd: Path,
        overlays: Path | None,
        settings: KernelSettings,
        *,
        fenced: bool,
    ) -> None:
        self.fenced = fenced
        self.scripts = 0
        self.version = ""
        self._setting = settings.python
        self._catalogue: Catalogue | None = None
        self._news: dict[str, Any] | None = None
        self._loop = asyncio.get_running_loop()
        self._kernel: KernelClient | None = None
        self._log = folder / "start.log"
        self._control, theirs = socket.socketpair()
        self._control.setblocking(False)
        neutral = Path("/") if fenced else folder
        with theirs, self._log.open("wb") as log:
            self.process = group.start(
                [python, "-E", "-X", "utf8", str(_PROGRAM), str(theirs.fileno())],
                cwd=cwd if settings.python else neutral,  # A pyenv shim chooses by its folder.
                output=log.fileno(),
                pass_fds=[theirs.fileno()],
            )
        # Another interpreter need not have ipykernel, and gets its scripts over the socket.
        # So does a fenced one, or we would connect to an address that it could redirect.
        jupyter = settings.persistent and not settings.python and not fenced
        connection = _connection(folder) if jupyter else None
        setup = {
            "cwd": str(cwd),
            "overlays": overlays,
            "own_python": bool(settings.python),
            "persistent": settings.persistent,
        }
        self._starting = asyncio.create_task(self._start(setup, connection))

    async def ready(self) -> None:
        await asyncio.wait([self._starting], timeout=_START_TIMEOUT)
        if not self._starting.done():
            raise ToolError(f"Python did not start within {_START_TIMEOUT} s. Try again.")
        if not self._starting.result():
            status = await asyncio.shield(self.process.exited)
            log = self._log.read_text(errors="replace")[-600:]
            if self._setting:
                log += f"[kernel] python is {self._setting!r}. It must be Python 3.11 or newer."
            raise ToolError(f"Python could not start: it {describe_exit(status)}.\n{log}")

    async def offer(self, catalogue: Catalogue) -> None:
        """Have the next script take these tools with it, unless the process has them already."""
        if catalogue is not self._catalogue:
            self._news = await asyncio.to_thread(catalogue.for_scripts)
            self._catalogue = catalogue

    async def run(self, code: str, output: int, bridge: Path | int) -> bool | None:
        """Whether the script succeeded, or `None` if the process died under it."""
        self.scripts += 1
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

    async def variables(self) -> list[str]:
        """`NAME: TYPE` for the newest variables. Ask between scripts. Raises `OSError`."""
        ours, theirs = socket.socketpair()
        listing = b""
        with ours:
            with theirs:
                socket.send_fds(self._control, [wire.LIST_VARIABLES], [theirs.fileno()])
            ours.setblocking(False)
            async with asyncio.timeout(_LISTING_TIMEOUT):
                while len(listing) < _LONGEST_LISTING and (
                    piece := await self._loop.sock_recv(ours, _LONGEST_LISTING)
                ):
                    listing += piece
        return listing.decode(errors="replace").split("\n")[:-1]

    async def aclose(self) -> None:
        """Hang up. Ending the process is the group's job."""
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
            greeting = await self._loop.sock_recv(self._control, 4)
        except ConnectionError:
            return False
        self.version = ".".join(map(str, greeting[1:]))
        return greeting.startswith(wire.READY)

    async def _exchange(self, code: str, output: int, bridge: Path | int) -> bytes:
        try:
            descriptors = [output, bridge] if isinstance(bridge, int) else [output]
            socket.send_fds(self._control, [wire.RUN], descriptors)
            job = {"bridge": str(bridge), "catalogue": self._news}
            self._news = None
            await self._send(job, "" if self._kernel else code)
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
