"""One script's run: waiting for it, and stopping it if need be."""

import asyncio
import signal
import time
from dataclasses import dataclass
from typing import Any

from generalist.core import ToolContext
from generalist.host.processes.group import ProcessGroup, describe_exit
from generalist.tools._code.bridge import Bridge
from generalist.tools._code.worker import Worker

_GRACE = 1.0


@dataclass(frozen=True, slots=True)
class Ending:
    failed: bool
    note: str = ""
    """Why it ended, where its own output does not say."""


class Script:
    def __init__(
        self, group: ProcessGroup, worker: Worker, bridge: Bridge, context: ToolContext
    ) -> None:
        self._group = group
        self._worker = worker
        self._bridge = bridge
        self._context = context

    async def run(self, code: str, output: int, timeout: float) -> Ending:
        """By the time that this returns or is cancelled, the script is no longer running."""
        running = asyncio.create_task(self._worker.run(code, output, self._bridge.entrance))
        try:
            reason = await self._wait(running, timeout)
        finally:
            if not running.done():
                await self._stop(running)
        if reason:
            return Ending(True, reason)
        if (succeeded := running.result()) is not None:
            return Ending(not succeeded)
        return Ending(True, f"Python {describe_exit(self._worker.process.exited.result())}.")

    async def _wait(self, running: asyncio.Task[Any], timeout: float) -> str:
        """Wait for the script to end, or else return why it must be stopped."""
        deadline = time.monotonic() + timeout
        endings: list[asyncio.Future[Any]] = [running, self._bridge.denied]
        while not any(ending.done() for ending in endings):
            left = deadline + self._context.seconds_waited - time.monotonic()
            if left <= 0:
                return f"The script timed out after {timeout:g} s ([kernel] timeout)."
            # While the clock is stopped, `left` stands still, perhaps just above zero.
            await asyncio.wait(endings, timeout=max(left, 0.05), return_when="FIRST_COMPLETED")
        if not running.done():
            await asyncio.wait([running], timeout=_GRACE)
        return "" if running.done() else "The script was stopped because a call was denied."

    async def _stop(self, running: asyncio.Task[Any]) -> None:
        """Interrupt it twice, which keeps its variables, and kill it if it is still going."""
        process = self._worker.process
        try:
            process.signal(signal.SIGINT)
            self._bridge.close()
            await asyncio.wait([running], timeout=_GRACE)
            if not running.done():
                process.signal(signal.SIGINT)
                await self._group.end_all(spare=process)  # It may be waiting for one of them.
                await asyncio.wait([running], timeout=_GRACE)
        finally:
            if not running.done():
                process.signal(signal.SIGKILL)
                await asyncio.wait([running])
        await self._group.end_all(spare=process)
