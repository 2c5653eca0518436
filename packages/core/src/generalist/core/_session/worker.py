"""Running one job at a time, beside commands that need not wait."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeAlias

Job: TypeAlias = Coroutine[Any, Any, None]


class Worker:
    def __init__(self, next_job: Callable[[], Job | None], on_busy: Callable[[bool], None]) -> None:
        self._next_job = next_job
        self._on_busy = on_busy
        self._job: asyncio.Task[None] | None = None
        self._asides: set[asyncio.Task[None]] = set()
        self.stopped = False

    @property
    def busy(self) -> bool:
        return self._job is not None

    def wake(self) -> None:
        """Start on the next job, if there is one and none is running."""
        if not self._job and self._advance():
            self._on_busy(True)

    def aside(self, job: Job) -> None:
        """Run a job now, whatever else is running."""
        task = asyncio.create_task(job)
        self._asides.add(task)
        task.add_done_callback(self._asides.discard)

    def interrupt(self) -> None:
        for task in self._tasks():
            # A task that is cancelled before its first step never gets to tidy up.
            asyncio.get_running_loop().call_soon(task.cancel)

    def stop(self) -> None:
        self.stopped = True
        self.interrupt()

    async def settled(self) -> None:
        while tasks := self._tasks():
            await asyncio.wait(tasks)
            await asyncio.sleep(0)  # let the callbacks of those that ended run

    def _tasks(self) -> list[asyncio.Task[None]]:
        return [*self._asides, *([self._job] if self._job else [])]

    def _advance(self) -> bool:
        job = None if self.stopped else self._next_job()
        self._job = asyncio.create_task(job) if job else None
        if self._job:
            self._job.add_done_callback(self._on_done)
        return self.busy

    def _on_done(self, task: asyncio.Task[None]) -> None:
        if not self._advance():
            self._on_busy(False)
