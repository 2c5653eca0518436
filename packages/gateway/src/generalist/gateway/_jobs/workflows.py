"""What DBOS runs, in threads of its own: a job, and a schedule's tick."""

import asyncio
import json
import os
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from datetime import UTC, datetime, timedelta

from dbos import DBOS

from generalist.core import NotStored, TurnEnded
from generalist.gateway._jobs import client
from generalist.gateway._jobs.database import SERIALIZER
from generalist.gateway._jobs.runner import INTERRUPTED, Runner
from generalist.gateway._planning import schedules

_QUEUE_POLL_SECONDS = 0.2
_SCHEDULE_POLL_SECONDS = 2.0
_RECORDING_SECONDS = 20


class _LeftPending(BaseException):
    """DBOS records no outcome for this, so the job goes to the next worker."""


def launch(
    jobs: client.Jobs, runner: Runner, loop: asyncio.AbstractEventLoop, executor: str, slots: int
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


def _job(runner: Runner, loop: asyncio.AbstractEventLoop) -> Callable[[str], dict[str, str]]:
    def job(stored: str) -> dict[str, str]:
        if runner.is_closing:
            raise _LeftPending
        # A replay gets the step's recorded value, so only the first execution ever sees its own.
        mine = os.urandom(8).hex()
        if DBOS.run_step({"name": "begin"}, lambda: mine) != mine:
            return _stored(INTERRUPTED)
        turn = runner.run(str(DBOS.workflow_id), stored)
        # In this thread's context, DBOS would take the session's calls for steps of the workflow.
        return _stored(Context().run(asyncio.run_coroutine_threadsafe, turn, loop).result())

    return job


def _stored(end: TurnEnded) -> dict[str, str]:
    return {"outcome": end.outcome, "answer": end.answer, "reason": end.reason}


def _tick(jobs: client.Jobs) -> Callable[[datetime, str], None]:
    def queue_job(due: datetime, id: str) -> None:
        planned = schedules.Schedules(jobs)
        with suppress(NotStored):
            now = max(due, datetime.now(UTC))
            planned.run_due(planned.get(id), due - timedelta(seconds=1), now)

    def tick(due: datetime, context: str) -> None:
        Context().run(queue_job, datetime.fromisoformat(str(due)), json.loads(context)["id"])

    return tick
