"""A worker's life: claiming jobs, watching over them, and ending."""

import asyncio
import os
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime

from generalist.core import ConfigError, StorageError
from generalist.core._internal import Policy
from generalist.gateway._jobs.client import Jobs
from generalist.gateway._jobs.runner import Runner
from generalist.gateway._lock import ProcessLock
from generalist.gateway._planning.schedules import Schedules
from generalist.gateway._sessions import Sessions

_WATCH_SECONDS = 0.5
_IDLE_SECONDS = 10


async def work(
    jobs: Jobs,
    sessions: Sessions,
    *,
    log: Callable[[str], None],
    concurrency: int = 4,
    ceiling: Policy = "yolo",
    inherited_lock: int | None = None,
) -> None:
    """Run jobs and schedules until cancelled, which interrupts the running ones.

    A job whose policy is not within `ceiling` is denied. With the `inherited_lock` that `Jobs` gave
    to `start_worker`, this returns once there is nothing left to do. A process can run one worker.
    """
    name = f"{socket.gethostname()}:{os.getpid()}"
    with ExitStack() as held:
        if not jobs.is_shared:
            _take(held.enter_context(ProcessLock(jobs.lock_file, inherited_lock)))
        worker = _Worker(jobs, Runner(jobs, sessions, name, ceiling, log), name, log)
        try:
            await asyncio.to_thread(worker.start, asyncio.get_running_loop(), concurrency)
            log(f"Worker {name} is ready.")
            await worker.watch(until_idle=inherited_lock is not None)
        finally:
            await worker.aclose()
    # What came while this was ending found the lock taken, and started nobody.
    await asyncio.to_thread(jobs.resume_work)


def _take(lock: ProcessLock) -> None:
    if not lock.take():
        raise ConfigError(
            "This profile already has a worker. `generalist jobs worker --stop` ends it. "
            "For several workers, set [jobs] url to a PostgreSQL database."
        )
    lock.sign()


class _Worker:
    def __init__(self, jobs: Jobs, runner: Runner, name: str, log: Callable[[str], None]) -> None:
        from generalist.gateway._jobs import workflows
        from generalist.gateway._jobs.presence import Presence

        self._jobs = jobs
        self._runner = runner
        self._log = log
        self._workflows = workflows
        # DBOS requeues an executor's jobs when it starts, and a SQLite store has one at a time.
        self._executor = f"{name}:{os.urandom(4).hex()}" if jobs.is_shared else "local"
        self._presence = Presence(jobs.engine, self._executor) if jobs.is_shared else None

    def start(self, loop: asyncio.AbstractEventLoop, concurrency: int) -> None:
        schedules = Schedules(self._jobs)
        before = schedules.list()  # Launching changes when each was last fired.
        if self._presence:
            with self._jobs.explained():
                self._presence.renew()
        self._workflows.launch(self._jobs, self._runner, loop, self._executor, concurrency)
        for each in before:
            if each.request:
                schedules.run_due(each, each.fired or each.since, datetime.now(UTC))

    async def watch(self, *, until_idle: bool) -> None:
        busy_at = time.monotonic()
        trouble = ""
        while not until_idle or time.monotonic() - busy_at < _IDLE_SECONDS:
            await asyncio.sleep(_WATCH_SECONDS)
            if not (self._jobs.is_shared or self._jobs.folder.exists()):
                raise StorageError(f"The job store {self._jobs.folder} has been removed.")
            running = self._runner.running
            try:
                self._runner.stop(running - await asyncio.to_thread(self._take_stock))
                if until_idle and (running or await asyncio.to_thread(self._jobs.has_work)):
                    busy_at = time.monotonic()
                trouble = ""
            except StorageError as error:
                if trouble != str(error):
                    self._log(trouble := str(error))

    async def aclose(self) -> None:
        await asyncio.gather(self._runner.aclose(), asyncio.to_thread(self._workflows.shut_down))
        if self._presence:
            self._presence.close()

    def _take_stock(self) -> set[str]:
        """Requeue the jobs of dead workers. Returns those that are still ours and not cancelled."""
        with self._jobs.explained():
            if self._presence:
                self._presence.renew()
            claimed = self._jobs.dbos.list_workflows(
                status="PENDING", load_input=False, load_output=False
            )
            others = {str(row.executor_id) for row in claimed} - {self._executor}
            for other in self._presence.dead_among(others) if self._presence else ():
                self._log(f"Worker {other} is gone. Taking up its jobs.")
                self._workflows.requeue(other)
        return {row.workflow_id for row in claimed if row.executor_id == self._executor}
