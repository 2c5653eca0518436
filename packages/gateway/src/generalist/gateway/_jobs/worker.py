"""A worker: the process that claims jobs, runs each in a session of its own, and watches them."""

import asyncio
import os
import socket
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from generalist.core import ConfigError, Event, GeneralistError, Notice, StorageError, TurnEnded
from generalist.core._internal import POLICIES, Policy
from generalist.gateway._jobs.client import Jobs, WorkerLock
from generalist.gateway._jobs.job import INTERRUPTED, JobRequest
from generalist.gateway._jobs.schedules import Schedules
from generalist.gateway._sessions import Sessions, take_turn
from generalist.host.git_folders import find_worktree
from generalist.host.worktrees.delegated import DelegatedWorktree

_WATCH_SECONDS = 0.5
_CATCH_UP_SECONDS = 10
# The policies that each ceiling allows. `standard` runs nothing unasked, but it has no sandbox,
# so it is not within `scoped`.
_POLICIES_WITHIN: dict[Policy, tuple[Policy, ...]] = {
    "yolo": ("yolo", "standard", "scoped", "lockdown"),
    "standard": ("standard",),
    "scoped": ("scoped", "lockdown"),
    "lockdown": ("lockdown",),
}
_NOBODY_TO_ASK = (
    "A job has nobody to ask, so allow what it needs in a seat, and give that with --seat."
)


async def work(
    jobs: Jobs,
    sessions: Sessions,
    *,
    log: Callable[[str], None],
    concurrency: int = 4,
    ceiling: Policy = "yolo",
    inherited_lock: int | None = None,
    idle_seconds: float = 10,
) -> None:
    """Run jobs and schedules until cancelled, which interrupts the running ones.

    A job whose policy is not within `ceiling` is denied. With the `inherited_lock` that `Jobs` gave
    to `start_worker`, this returns once it has had nothing to do for `idle_seconds`. A process can
    run one worker at a time.
    """
    name = f"{socket.gethostname()}:{os.getpid()}"
    with ExitStack() as held:
        lock = None
        if not jobs.is_shared:
            lock = held.enter_context(WorkerLock(jobs.lock_file, inherited_lock))
            _take(lock)
        worker = _Worker(jobs, _JobRunner(jobs, sessions, name, ceiling, log), name, log)
        try:
            await worker.start(concurrency)
            log(f"Worker {name} is ready.")
            await worker.watch(None if inherited_lock is None else idle_seconds)
            if lock:
                lock.forget_holder()
        finally:
            await worker.aclose()
    # A job that was submitted while this worker was ending found the lock taken, and started none.
    await asyncio.to_thread(jobs.resume_work)


def _take(lock: WorkerLock) -> None:
    if not lock.take():
        raise ConfigError(
            "This profile already has a worker. `generalist jobs worker --stop` ends it. "
            "For several workers, set [jobs] url to a PostgreSQL database."
        )
    lock.record_holder()


class _JobRunner:
    """Runs, on the event loop, the jobs that DBOS has claimed for this worker."""

    def __init__(
        self,
        jobs: Jobs,
        sessions: Sessions,
        worker_name: str,
        ceiling: Policy,
        log: Callable[[str], None],
    ) -> None:
        self._jobs = jobs
        self._sessions = sessions
        self._worker_name = worker_name
        self._ceiling = ceiling
        self._log = log
        self._turns: dict[str, asyncio.Task[TurnEnded]] = {}
        self._stopped: set[str] = set()
        self._projects: dict[str, Path] = {}
        """The project that each job changes, or waits to change, in their order of arrival."""
        self._project_left = asyncio.Event()
        self.is_closing = False

    @property
    def running(self) -> set[str]:
        return {*self._turns, *self._projects}

    async def wait_for_project(self, id: str, stored_request: str) -> None:
        """Wait until no earlier job can change the same files, or until this one is stopped."""
        try:
            request = JobRequest.from_json(stored_request)
        except StorageError:
            return  # `run` says why.
        policy = request.settings.policy
        if request.worktree is not None or (policy and POLICIES[policy].is_read_only):
            return
        self._projects[id] = find_worktree(request.folder) or request.folder
        if not self._is_behind_another(id):
            return
        self._log(f"Job {id} waits for another in {self._projects[id]}.")
        with suppress(StorageError):
            await asyncio.to_thread(self._record_where, id, {"waits_for_project": "yes"})
        while self._is_behind_another(id) and not self.is_closing:
            self._project_left.clear()
            await self._project_left.wait()

    def leave_project(self, id: str) -> None:
        self._projects.pop(id, None)
        self._project_left.set()

    def _is_behind_another(self, id: str) -> bool:
        project = self._projects.get(id)
        sharing = (other for other, path in self._projects.items() if path == project)
        return next(sharing, id) != id

    async def run(self, id: str, stored_request: str) -> TurnEnded:
        self._log(f"Job {id} started.")
        turn = asyncio.create_task(self._take_turn(id, stored_request))
        self._turns[id] = turn
        if self.is_closing:
            turn.cancel()
        await asyncio.wait([turn])
        del self._turns[id]
        self._stopped.discard(id)
        end = INTERRUPTED if turn.cancelled() else turn.result()
        self._log(f"Job {id} ended: {end.outcome}. {end.reason}")
        return end

    def stop(self, ids: Collection[str]) -> None:
        for id in set(ids) - self._turns.keys():
            self.leave_project(id)
        # Each is cancelled only once, since a second cancellation would cut its cleaning up short.
        for id in (self._turns.keys() & ids) - self._stopped:
            self._stopped.add(id)
            self._turns[id].cancel()

    async def aclose(self) -> None:
        self.is_closing = True
        self.stop(self.running)
        if self._turns:
            await asyncio.wait(self._turns.values())

    async def _take_turn(self, id: str, stored_request: str) -> TurnEnded:
        try:
            request = JobRequest.from_json(stored_request)
            policy = request.settings.policy
            if policy not in _POLICIES_WITHIN[self._ceiling]:
                reason = f"Its policy is {policy}, and its worker keeps within {self._ceiling}."
                return TurnEnded("denied", reason=reason)
            if request.worktree is None:
                return await self._work(id, request, {})
            return await self._work_in_worktree(id, request)
        except (GeneralistError, OSError) as error:
            return TurnEnded("failed", reason=str(error))

    async def _work_in_worktree(self, id: str, request: JobRequest) -> TurnEnded:
        delegated = DelegatedWorktree(
            request.folder, request.worktree or f"job-{id}", request.prompt
        )
        where: dict[str, str] = {}
        try:
            async with delegated as worktree:
                # These are stored at the start, so that they are known even if the worker dies.
                where.update(branch=worktree.branch, worktree=str(worktree.path))
                end = await self._work(id, replace(request, folder=worktree.folder), where)
        finally:
            if where:
                folder = where["worktree"] if delegated.branch else ""
                where.update(branch=delegated.branch, worktree=folder)
                with suppress(StorageError):  # The job's answer says the same.
                    await asyncio.to_thread(self._record_where, id, where)
        summary = delegated.summary or "It changed nothing, so its worktree is removed."
        return replace(end, answer=f"{end.answer}\n\n[{summary}]".lstrip())

    async def _work(self, id: str, request: JobRequest, where: dict[str, str]) -> TurnEnded:
        """Take the job's turn. Its worker and conversation join `where`, which is stored."""

        def log(event: Event) -> None:
            if isinstance(event, Notice):
                self._log(f"Job {id}: {event.text}")

        opened = await self._sessions.open(request.folder, request.settings)
        async with opened.session as session:
            session.subscribe(log)
            where.update(worker=self._worker_name, conversation=session.journal_id)
            await asyncio.to_thread(self._record_where, id, where)
            end = await take_turn(session, request.prompt, request.timeout)
        if end.outcome == "denied":
            return TurnEnded("denied", end.answer, f"{end.reason} {_NOBODY_TO_ASK}".strip())
        return end

    def _record_where(self, id: str, where: dict[str, str]) -> None:
        with self._jobs.explained():
            self._jobs.dbos.update_workflow_attributes(id, where)


class _Worker:
    """Starts and stops DBOS, and meanwhile keeps the running jobs in step with the database.

    It stops a job that somebody has cancelled, and takes up the jobs of a worker that has died.
    """

    def __init__(
        self, jobs: Jobs, runner: _JobRunner, name: str, log: Callable[[str], None]
    ) -> None:
        from generalist.gateway._jobs import workflows

        self._jobs = jobs
        self._runner = runner
        self._log = log
        self._workflows = workflows
        self._caught_up = jobs.clock()
        # "Executor" is DBOS's word for a worker. When one starts, DBOS requeues the jobs that were
        # left under its id. A SQLite store has one worker at a time, so they all share an id.
        self._executor = "local"
        self._presence = None
        if jobs.is_shared:
            self._executor = f"{name}:{os.urandom(4).hex()}"
            self._presence = workflows.WorkerPresence(jobs.engine, self._executor)

    async def start(self, concurrency: int) -> None:
        """Begin to claim jobs, and queue one for each schedule that has missed a run."""
        loop = asyncio.get_running_loop()
        launching = asyncio.create_task(asyncio.to_thread(self._launch, loop, concurrency))
        try:
            await asyncio.shield(launching)
        except asyncio.CancelledError:
            # The thread cannot be cancelled, and DBOS takes ten seconds to shut down if it is
            # still launching. Any job that it claims meanwhile is left for the next worker.
            self._runner.is_closing = True
            await asyncio.gather(launching, return_exceptions=True)
            raise

    def _launch(self, loop: asyncio.AbstractEventLoop, concurrency: int) -> None:
        schedules = Schedules(self._jobs)
        before_launch = schedules.list()  # Launching changes when each was last fired.
        if self._presence:
            with self._jobs.explained():
                self._presence.renew()
        self._workflows.launch(self._jobs, self._runner, loop, self._executor, concurrency)
        for schedule in before_launch:
            if schedule.request:
                schedules.run_due(schedule, schedule.fired or schedule.since, self._jobs.clock())

    async def watch(self, idle_seconds: float | None) -> None:
        """It returns once there has been no work for `idle_seconds`, and with `None`, never."""
        last_busy = time.monotonic()
        last_error = ""
        while idle_seconds is None or time.monotonic() - last_busy < idle_seconds:
            await asyncio.sleep(_WATCH_SECONDS)
            if not (self._jobs.is_shared or self._jobs.folder.exists()):
                raise StorageError(f"The job store {self._jobs.folder} has been removed.")
            running = self._runner.running
            try:
                still_ours = await asyncio.to_thread(self._check_claims)
                self._runner.stop(running - still_ours)
                await asyncio.to_thread(self._catch_up)
                if idle_seconds is None or running or await asyncio.to_thread(self._jobs.has_work):
                    last_busy = time.monotonic()
                last_error = ""
            except StorageError as error:
                if str(error) != last_error:
                    last_error = str(error)
                    self._log(last_error)

    async def aclose(self) -> None:
        await asyncio.gather(self._runner.aclose(), asyncio.to_thread(self._workflows.shut_down))
        if self._presence:
            self._presence.close()

    def _catch_up(self) -> None:
        """Queue the runs for which DBOS woke no worker. Those that it did are not queued again.

        DBOS counts a new or resumed schedule from when it next polls, so it misses a run that
        falls due before then. It also drops a run that it fails to queue.
        """
        now = self._jobs.clock()
        if abs((now - self._caught_up).total_seconds()) < _CATCH_UP_SECONDS:
            return
        schedules = Schedules(self._jobs)
        for schedule in schedules.list():
            if schedule.request:
                after = max(self._caught_up, schedule.fired or self._caught_up)
                schedules.run_due(schedule, after, now)
        self._caught_up = now

    def _check_claims(self) -> set[str]:
        """Requeue the jobs of dead workers. Returns those that are still ours and not cancelled."""
        with self._jobs.explained():
            if self._presence:
                self._presence.renew()
            claimed = self._jobs.dbos.list_workflows(
                status="PENDING", load_input=False, load_output=False
            )
            if self._presence:
                others = {str(row.executor_id) for row in claimed} - {self._executor}
                for dead in self._presence.dead_among(others):
                    self._log(f"Worker {dead} is gone. Taking up its jobs.")
                    self._workflows.requeue(dead)
        return {row.workflow_id for row in claimed if row.executor_id == self._executor}
