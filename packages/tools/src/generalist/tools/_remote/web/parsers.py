"""Parses in other processes, because a thread stuck on a hostile document cannot be stopped."""

import asyncio
import json
import socket
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from generalist.core import ToolError
from generalist.host.environment import child_environment
from generalist.host.processes.group import PYTHON, Child, ProcessGroup

_MOST_AT_ONCE = 3


@dataclass(frozen=True, slots=True)
class _ParserProcess:
    child: Child
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def ask(self, job: Mapping[str, Any], document: bytes) -> dict[str, Any]:
        for part in (json.dumps(job).encode(), document):
            self.writer.write(len(part).to_bytes(4) + part)
        await self.writer.drain()
        size = int.from_bytes(await self.reader.readexactly(4))
        return dict(await asyncio.to_thread(json.loads, await self.reader.readexactly(size)))

    async def end(self) -> None:
        self.writer.transport.abort()
        await self.child.end()


class ParserPool:
    """Processes that run `parser_program.py`. They start when needed and stay for the next job."""

    def __init__(self, environment: Mapping[str, str] | None) -> None:
        self._environment = environment
        self._group: ProcessGroup | None = None
        self._idle: list[_ParserProcess] = []
        self._room = asyncio.Semaphore(_MOST_AT_ONCE)

    async def parse(self, job: Mapping[str, Any], document: bytes, timeout: float) -> Any:
        """The job's result, or `ToolError`."""
        try:
            async with self._room, asyncio.timeout(timeout):
                answer = await self._ask(job, document)
        except TimeoutError:
            raise ToolError(
                f"The document was not parsed in {timeout:g} s. "
                "Give a larger timeout, or get it unparsed with http_fetch."
            ) from None
        except (EOFError, ConnectionError):
            raise ToolError("The document crashed the parser. Get it with http_fetch.") from None
        if "error" in answer:
            raise ToolError(answer["error"])
        return answer["result"]

    async def aclose(self) -> None:
        group = self._group
        self._group = None
        while self._idle:
            self._idle.pop().writer.close()
        if group:
            await group.aclose()

    async def _ask(self, job: Mapping[str, Any], document: bytes) -> dict[str, Any]:
        worker = await self._take()
        try:
            answer = await worker.ask(job, document)
        except BaseException:
            await worker.end()
            raise
        self._idle.append(worker)
        return answer

    async def _take(self) -> _ParserProcess:
        while self._idle:
            if (worker := self._idle.pop()).child.running:
                return worker
            worker.writer.close()
        self._group = self._group or ProcessGroup(child_environment(self._environment))
        ours, theirs = socket.socketpair()
        with theirs:
            line = theirs.fileno()
            command = [*PYTHON, str(Path(__file__).with_name("parser_program.py")), str(line)]
            child = self._group.start(
                command, cwd=Path("/"), output=subprocess.DEVNULL, pass_fds=[line]
            )
        return _ParserProcess(child, *await asyncio.open_unix_connection(sock=ours))
