"""Running a program to its end, outside any sandbox."""

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path

from generalist.host.files import file_holding
from generalist.host.processes.group import ProcessGroup
from generalist.host.processes.pipe import Pipe


class TrustedRunner:
    """Gives a program its input and collects its output.

    It is for programs that the user chose, such as hooks, which is why it takes no sandbox.
    """

    def __init__(self, environment: Mapping[str, str], cwd: Path) -> None:
        self._environment = environment
        self._cwd = cwd
        self._group: ProcessGroup | None = None

    async def run(
        self, command: Sequence[str], given: bytes, *, timeout: float, keep: int
    ) -> tuple[int, bytes]:
        """Its exit status, and the first `keep` bytes of both streams.

        Raises `OSError` if it cannot start. `TimeoutError` and cancellation end all it started.
        """
        self._group = self._group or ProcessGroup(self._environment)
        with await asyncio.to_thread(file_holding, given) as source:
            pipe = Pipe()
            try:
                child = self._group.start(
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
        group = self._group
        self._group = None
        if group:
            await group.aclose()
