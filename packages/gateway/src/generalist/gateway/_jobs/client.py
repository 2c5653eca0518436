"""Submitting, reading and cancelling jobs, from any process."""

import os
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from generalist.core import ConfigError, NotStored, StorageError
from generalist.gateway._extras import require
from generalist.gateway._jobs.job import Job, JobRequest, JobState
from generalist.host.locks import try_lock

if TYPE_CHECKING:
    from dbos import DBOSClient, EnqueueOptions, WorkflowStatus
    from sqlalchemy import Engine

# These are stored with each job or schedule, so changing one would strand the jobs that wait.
APPLICATION = "generalist"
APPLICATION_VERSION = "1"
QUEUE = "jobs"
WORKFLOW = "job"
SCHEDULE_WORKFLOW = "cron"

_UNFINISHED = ["DELAYED", "ENQUEUED", "PENDING"]
_STOP_SECONDS = 40
_RECOVERY_SECONDS = 10
_STATES: dict[str, JobState] = {
    "DELAYED": "queued",
    "ENQUEUED": "queued",
    "PENDING": "running",
    "CANCELLED": "cancelled",
}


class WorkerLock:
    """The lock file that gives a SQLite store one worker, and holds that worker's process id.

    Whoever starts a worker takes the lock first, and the worker inherits the descriptor, so no
    second one can start in between. For that reason it is never unlocked: it is free again once
    every process that had the descriptor has closed that, or has died.
    """

    def __init__(self, path: Path, inherited: int | None = None) -> None:
        if inherited is None:
            inherited = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
        self.descriptor = inherited
        os.set_inheritable(self.descriptor, False)

    def take(self) -> bool:
        if not try_lock(self.descriptor):
            return False
        self.forget_holder()
        return True

    def forget_holder(self) -> None:
        """A holder that stays recorded in a free lock was ended from outside, as by a reboot."""
        os.ftruncate(self.descriptor, 0)

    def record_holder(self) -> None:
        os.pwrite(self.descriptor, b"%d" % os.getpid(), 0)

    @property
    def holder(self) -> int | None:
        """The worker's process id, once it has recorded that."""
        text = os.pread(self.descriptor, 20, 0)
        return int(text) if text.isdigit() else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        os.close(self.descriptor)


class Jobs:
    """The job store: SQLite in `folder`, or PostgreSQL at `url`. Close it after use.

    Any number of processes may have it open. A job that has been submitted is on disk, and waits
    there until a worker (see `work`) runs it. Every method blocks, and raises `StorageError` when
    the database cannot be used.

    `start_worker` is called when a SQLite store has work and no worker. It starts a process that
    inherits the file descriptor it is given, and passes that to `work` as `inherited_lock`.
    `clock` gives the time by which schedules are added and found to be due.
    """

    def __init__(
        self,
        folder: Path,
        url: str | None = None,
        start_worker: Callable[[int], None] | None = None,
        *,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        require("dbos", "jobs")
        from generalist.gateway._jobs.database import open_client, open_engine

        self.folder = folder
        self.clock = clock
        self._start_worker = start_worker
        self.is_shared = bool(url)
        """It is on PostgreSQL, where the user starts the workers, on any number of machines."""
        self.lock_file = folder / "worker.lock"
        self.engine: Engine = open_engine(folder, url)
        try:
            self.dbos: DBOSClient = open_client(self.engine, APPLICATION)
        except BaseException:
            self.engine.dispose()
            raise

    def submit(self, request: JobRequest, *, id: str = "", exclusive: str = "") -> Job:
        """Queue a job, and make sure of a worker.

        If there is already a job with this `id`, or an unfinished one with this `exclusive` key,
        nothing is queued and that job is returned.
        """
        options: EnqueueOptions = {
            "workflow_name": WORKFLOW,
            "queue_name": QUEUE,
            "app_version": APPLICATION_VERSION,
            "workflow_id": id or os.urandom(6).hex(),
        }
        if exclusive:
            options["deduplication_id"] = exclusive
            options["duplication_policy"] = "return-existing"
        with self.explained():
            id = self.dbos.enqueue(options, request.to_json()).get_workflow_id()
        self.ensure_worker()
        return self.get(id)

    def list(
        self,
        *,
        ids: Sequence[str] | None = None,
        unfinished: bool = False,
        finished_since: datetime | None = None,
        limit: int | None = None,
    ) -> Sequence[Job]:
        """The newest first. `finished_since` is inclusive, and is by the database's clock."""
        if ids is not None and not ids:
            return []
        return self._find(
            workflow_ids=None if ids is None else [*ids],
            status=_UNFINISHED if unfinished else None,
            completed_after=finished_since.isoformat() if finished_since else None,
            limit=limit,
        )

    def get(self, id: str) -> Job:
        """By its id or the start of one. Raises `NotStored`."""
        wanted = id.strip()
        found: Sequence[Job] = []
        if wanted and wanted.isprintable():
            found = self.list(ids=[wanted])
            if not found:
                found = self._find(workflow_id_prefix=wanted.lower(), limit=2)
        if len(found) > 1:
            raise ConfigError(f"More than one job's id starts with {wanted!r}. Give more of it.")
        if not found:
            raise NotStored(f"There is no job {wanted[:60]!r}. `generalist jobs list` shows them.")
        return found[0]

    def cancel(self, id: str) -> Job:
        """A finished job stays as it is. The worker of a running one stops it."""
        job = self.get(id)
        with self.explained():
            self.dbos.cancel_workflow(job.id)
        return self.get(job.id)

    def ensure_worker(self) -> bool:
        """Start a worker for a SQLite store, unless it has one. Returns whether it did."""
        if self.is_shared or not self._start_worker:
            return False
        with WorkerLock(self.lock_file) as lock:
            if is_free := lock.take():
                self._start_worker(lock.descriptor)
        return is_free

    def has_work(self) -> bool:
        """Whether a job is unfinished or a schedule is active, so that a worker is needed."""
        with self.explained():
            if self.dbos.list_workflows(status=_UNFINISHED, limit=1, load_input=False):
                return True
            schedules = self.dbos.list_schedules(workflow_name=SCHEDULE_WORKFLOW)
        return any(schedule["status"] == "ACTIVE" for schedule in schedules)

    def resume_work(self) -> None:
        """Start a worker if a job or a schedule is waiting for one, as after a restart.

        It blocks until the jobs of a dead worker no longer seem to be running.
        """
        if self.is_shared or not self.has_work():
            return
        orphans = [job.id for job in self.list(unfinished=True) if job.worker]
        if self.ensure_worker():
            deadline = time.monotonic() + _RECOVERY_SECONDS
            while self.list(ids=orphans, unfinished=True) and time.monotonic() < deadline:
                time.sleep(0.1)

    def stop_worker(self) -> bool:
        """End the SQLite store's worker, which interrupts its jobs. Returns whether one ran."""
        deadline = time.monotonic() + _STOP_SECONDS
        signalled = None
        with WorkerLock(self.lock_file) as lock:
            while not lock.take():
                holder = lock.holder
                if holder and holder != signalled:
                    signalled = holder
                    with suppress(ProcessLookupError):
                        os.kill(holder, signal.SIGTERM)
                if time.monotonic() > deadline:
                    raise StorageError(f"The worker, process {signalled}, has not ended. Kill it.")
                time.sleep(0.05)
        return signalled is not None

    def explained(self) -> AbstractContextManager[None]:
        """Wrap any use of `engine` or `dbos` in this, to turn their errors into `StorageError`."""
        from generalist.gateway._jobs.database import explained

        return explained(self.engine)

    def close(self) -> None:
        self.dbos.destroy()
        self.engine.dispose()

    def _find(self, **filters: Any) -> Sequence[Job]:
        with self.explained():
            rows = self.dbos.list_workflows(name=WORKFLOW, sort_desc=True, **filters)
        return [_job(row) for row in rows]


def _job(row: "WorkflowStatus") -> Job:
    end = row.output if isinstance(row.output, dict) else {}
    attributes = row.attributes or {}
    state = _STATES.get(row.status) or end.get("outcome", "failed")
    if state == "running" and "waits_for_project" in attributes and "worker" not in attributes:
        state = "queued"
    return Job(
        id=row.workflow_id,
        state=state,
        request=_request(row),
        created=_time(row.created_at or 0),
        finished=_time(row.completed_at) if row.completed_at else None,
        answer=end.get("answer", ""),
        reason=end.get("reason", str(row.error or "")),
        worker=attributes.get("worker", ""),
        conversation=attributes.get("conversation", ""),
        branch=attributes.get("branch", ""),
        worktree=attributes.get("worktree", ""),
    )


def _request(row: "WorkflowStatus") -> JobRequest | None:
    try:
        return JobRequest.from_json(row.input["args"][0]) if isinstance(row.input, dict) else None
    except (StorageError, IndexError):
        return None


def _time(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)
