"""Giving a program its input, and hearing what it says."""

import asyncio
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from generalist.host.output.pipe import Pipe
from generalist.host.processes.family import Family


class Exchange:
    """Runs programs that the user chose, and so outside any sandbox."""

    def __init__(self, environment: Mapping[str, str], cwd: Path) -> None:
        self._environment = environment
        self._cwd = cwd
        self._family: Family | None = None

    async def run(
        self, command: Sequence[str], given: bytes, *, timeout: float, keep: int
    ) -> tuple[int, bytes]:
        """Its exit status, and the first `keep` bytes of both streams.

        Raises `OSError` if it cannot start. `TimeoutError` and cancellation end all it started.
        """
        self._family = self._family or Family(self._environment)
        with await asyncio.to_thread(_spooled, given) as source:
            pipe = Pipe()
            try:
                child = self._family.start(
                    command, cwd=self._cwd, output=pipe.inlet, input=source.fileno()
                )
            except (OSError, ValueError):
                pipe.finish()
                pipe.close()
                raise
        child.exited.add_done_callback(lambda _: pipe.finish())
        output = bytearray()
        try:
            async with asyncio.timeout(timeout):
                async for chunk in pipe.chunks():
                    output += chunk[: keep - len(output)]
        finally:
            if child.running:
                await child.end()
            pipe.close()
        return await asyncio.shield(child.exited), bytes(output)

    async def aclose(self) -> None:
        family = self._family
        self._family = None
        if family:
            await family.aclose()


def _spooled(data: bytes) -> IO[bytes]:
    """Unlike a pipe, a file with no name does not mind a program that never reads it."""
    file = tempfile.TemporaryFile()  # noqa: SIM115
    file.write(data)
    file.seek(0)
    return file
