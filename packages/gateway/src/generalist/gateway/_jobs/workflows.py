"""A worker's side of DBOS: the two workflows, and noticing that another worker has died.

DBOS calls the workflows in threads of its own. One runs a job, and the other queues a job when a
schedule is due. Both are registered under names that are stored in the database.
"""

import asyncio
import json
import os
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from contextvars import Context
from datetime import datetime, timedelta
from hashlib import blake2b
from typing import Any, Protocol

import sqlalchemy as sa
from dbos import DBOS

from generalist.core import NotStored, TurnEnded
from generalist.gateway._jobs import client
from generalist.gateway._jobs.database import SERIALIZER
from generalist.gateway._jobs.job import INTERRUPTED
from generalist.gateway._jobs.schedules import Schedules

_QUEUE_POLL_SECONDS = 0.2
_SCHEDULE_POLL_SECONDS = 2.0
_RECORDING_SECONDS = 20
# A machine that vanishes closes no connection. With these, the server notices in about a minute.
_KEEPALIVES = {"tcp_keepalives_idle": 30, "tcp_keepalives_interval": 10, "tcp_keepalives_count": 3}
# A live worker whose connection broke has its lock again well within this.
_GRACE_SECONDS = 10


class RunsJobs(Protocol):
    """The part of the worker that lives on the event loop."""

    is_closing: bool

    def run(self, id: str, stored_request: str) -> Coroutine[Any, Any, TurnEnded]: ...

    def wait_for_project(self, id: str, stored_request: str) -> Coroutine[Any, Any, None]: ...

    def leave_project(self, id: str) -> None: ...


class _LeftPending(BaseException):
    """DBOS records no outcome for this, so the job goes to the next worker."""


def launch(
    jobs: client.Jobs, runner: RunsJobs, loop: asyncio.AbstractEventLoop, executor: str, slots: int
) -> None:
    DBOS(
        config={
            "name": client.APPLICATION,
            "application_version": client.APPLICATION_VERSION,
            "executor_id": executor,
            "system_database_url": jobs.engine.url.render_as_string(hide_password=False),
            "system_database_engine": jobs.engine,
            "serializer": SERIALIZER,
            "scheduler_polling_interval_sec": _SCHEDULE_POLL_SECONDS,
            "log_level": "ERROR",
        }
    )
    DBOS.workflow(name=client.WORKFLOW)(_job(runner, loop))
    DBOS.workflow(name=client.SCHEDULE_WORKFLOW)(_tick(jobs))
    with jobs.explained():
        DBOS.launch()
        DBOS.register_queue(
            client.QUEUE, worker_concurrency=slots, polling_interval_sec=_QUEUE_POLL_SECONDS
        )


def requeue(executor: str) -> None:
    DBOS.recover_workflows([executor])


def shut_down() -> None:
    """Claim nothing more, and wait for the outcomes of what was claimed to be recorded."""
    DBOS.destroy(destroy_registry=True, workflow_completion_timeout_sec=_RECORDING_SECONDS)


def _job(runner: RunsJobs, loop: asyncio.AbstractEventLoop) -> Callable[[str], dict[str, str]]:
    def job(stored: str) -> dict[str, str]:
        id = str(DBOS.workflow_id)
        try:
            # This comes before the job begins, so that one which only waited outlasts its worker.
            waiting = runner.wait_for_project(id, stored)
            Context().run(asyncio.run_coroutine_threadsafe, waiting, loop).result()
            return run_once(id, stored)
        finally:
            loop.call_soon_threadsafe(runner.leave_project, id)

    def run_once(id: str, stored: str) -> dict[str, str]:
        if runner.is_closing:
            raise _LeftPending
        # After a worker's death DBOS runs the workflow again, and a job must not run twice. The
        # step then gives the value that it recorded, so only the first run sees its own.
        mine = os.urandom(8).hex()
        if DBOS.run_step({"name": "begin"}, lambda: mine) != mine:
            return _stored(INTERRUPTED)
        turn = runner.run(id, stored)
        # In this thread's context, DBOS would take the session's calls for steps of the workflow.
        future = Context().run(asyncio.run_coroutine_threadsafe, turn, loop)
        return _stored(future.result())

    return job


def _stored(end: TurnEnded) -> dict[str, str]:
    return {"outcome": end.outcome, "answer": end.answer, "reason": end.reason}


def _tick(jobs: client.Jobs) -> Callable[[datetime, str], None]:
    def queue_job(due: datetime, id: str) -> None:
        schedules = Schedules(jobs)
        with suppress(NotStored):
            now = max(due, jobs.clock())
            schedules.run_due(schedules.get(id), due - timedelta(seconds=1), now)

    def tick(due: datetime, context: str) -> None:
        Context().run(queue_job, datetime.fromisoformat(str(due)), json.loads(context)["id"])

    return tick


class WorkerPresence:
    """How the workers of one PostgreSQL store know which of them are alive.

    Each holds an advisory lock, which the server lets go when that worker's connection ends.
    """

    def __init__(self, engine: sa.Engine, worker: str) -> None:
        self._engine = engine
        self._worker = worker
        self._connection: sa.Connection | None = None
        self._missing_since: dict[str, float] = {}

    def renew(self) -> None:
        """Take this worker's lock, again if the connection was lost."""
        try:
            if self._connection:
                self._connection.execute(sa.select(1))
                return
            self._connection = self._engine.connect()
            self._connection.execution_options(isolation_level="AUTOCOMMIT")
            for name, value in _KEEPALIVES.items():
                self._connection.execute(sa.select(sa.func.set_config(name, str(value), False)))
            self._call("pg_advisory_lock", self._worker)
        except sa.exc.SQLAlchemyError:
            self.close()
            raise

    def dead_among(self, others: set[str]) -> set[str]:
        """Those that have been without their lock at every look for a while."""
        now = time.monotonic()
        missing = [other for other in others if self._is_missing(other)]
        self._missing_since = {other: self._missing_since.get(other, now) for other in missing}
        return {
            other for other, since in self._missing_since.items() if now - since > _GRACE_SECONDS
        }

    def _is_missing(self, other: str) -> bool:
        # The lock is taken shared. Otherwise, of two workers that look at once, one would find it
        # held by the other, and take the dead worker to be alive.
        if is_free := self._call("pg_try_advisory_lock_shared", other):
            self._call("pg_advisory_unlock_shared", other)
        return is_free

    def close(self) -> None:
        connection = self._connection
        if connection:
            self._connection = None
            self._missing_since = {}
            connection.invalidate()  # Back in the pool, it would keep its lock.
            connection.close()

    def _call(self, function: str, worker: str) -> bool:
        assert self._connection
        key = int.from_bytes(blake2b(worker.encode(), digest_size=8).digest(), signed=True)
        call = getattr(sa.func, function)(sa.cast(key, sa.BigInteger))
        return bool(self._connection.scalar(sa.select(call)))
