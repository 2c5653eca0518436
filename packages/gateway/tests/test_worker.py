"""A worker in this process, on SQLite."""

import asyncio
import os
import shutil
from contextlib import asynccontextmanager, closing
from datetime import UTC, datetime, timedelta

import pytest

from generalist.conformance import Call, Failure, Reply
from generalist.core import ConfigError, NotStored, StorageError
from generalist.gateway import Board, JobRequest, Jobs, Schedules, SessionSettings, work

STALLED = Reply("…", stall_after=1)


@pytest.fixture
def request_for(project):
    def request_for(prompt, policy="yolo", **more):
        return JobRequest(prompt, project, SessionSettings(policy=policy), **more)

    return request_for


@pytest.fixture
def working(sessions, until):
    @asynccontextmanager
    async def working(jobs, **options):
        log = []
        worker = asyncio.create_task(work(jobs, sessions, log=log.append, **options))
        try:
            await until(lambda: any("is ready" in line for line in log) or worker.done())
            yield worker
        finally:
            worker.cancel()
            await asyncio.wait([worker])

    return working


@pytest.fixture
def ended(jobs, until):
    async def ended(job):
        await until(lambda: jobs.get(job.id).is_finished)
        return jobs.get(job.id)

    return ended


async def test_each_way_that_a_turn_ends_is_a_state_of_its_job(
    jobs, sessions, server, request_for, working, ended
):
    write = Reply(calls=[Call("write_file", {"path": "x", "content": ""})])
    server.play(f"It is {sessions.secret}.", write, Failure(401, "Bad key"), STALLED)
    async with working(jobs):
        done = await ended(jobs.submit(request_for("one")))
        denied = await ended(jobs.submit(request_for("two", "standard")))
        failed = await ended(jobs.submit(request_for("three")))
        late = await ended(jobs.submit(request_for("four", timeout=0.5)))
        sessions.error = ConfigError("There is no such model.")
        unopened = await ended(jobs.submit(request_for("five")))

    assert (done.state, done.answer) == ("done", "It is [redacted].")
    assert done.worker.endswith(f":{os.getpid()}")
    assert list(sessions.profile.rglob(f"{done.conversation}.jsonl"))
    assert denied.state == "denied"
    assert denied.reason.startswith("A call to write_file was denied. A job has nobody to ask")
    assert (failed.state, "Bad key" in failed.reason) == ("failed", True)
    assert (late.state, late.reason) == ("out_of_budget", "Stopped at its time limit of 0.5 s.")
    assert (unopened.state, unopened.reason) == ("failed", "There is no such model.")


@pytest.mark.parametrize(
    ("ceiling", "allowed"), [("scoped", ["scoped", "lockdown"]), ("standard", ["standard"])]
)
async def test_a_worker_runs_only_the_policies_within_its_ceiling(
    jobs, server, request_for, working, ended, ceiling, allowed
):
    server.play(*["Done."] * len(allowed))
    policies = ("yolo", "standard", "scoped", "lockdown")
    submitted = {policy: jobs.submit(request_for("go", policy)) for policy in policies}
    async with working(jobs, ceiling=ceiling):
        states = {policy: (await ended(job)).state for policy, job in submitted.items()}
    assert states == {policy: "done" if policy in allowed else "denied" for policy in policies}


async def test_cancelling_a_running_job_stops_its_turn_and_frees_its_slot(
    jobs, server, request_for, working, ended, until
):
    server.play(STALLED, "Next.")
    async with working(jobs, concurrency=1):
        first = jobs.submit(request_for("stall"))
        await until(lambda: server.requests)
        second = jobs.submit(request_for("next"))
        assert (jobs.get(first.id).state, second.state) == ("running", "queued")

        jobs.cancel(first.id)

        await asyncio.to_thread(server.wait_for_hangup)
        assert (await ended(second)).answer == "Next."
    assert jobs.get(first.id).state == "cancelled"
    assert jobs.cancel(second.id).state == "done"


async def test_a_job_that_its_worker_left_is_not_run_again(
    jobs, server, request_for, working, ended, until
):
    server.play(STALLED, "Next.")
    async with working(jobs, concurrency=1):
        first = jobs.submit(request_for("stall"))
        await until(lambda: server.requests)
        second = jobs.submit(request_for("next"))
    async with working(jobs):
        assert (await ended(second)).state == "done"
    assert (jobs.get(first.id).state, len(server.requests)) == ("interrupted", 2)


async def test_a_worker_that_is_stopped_as_it_starts_leaves_its_jobs_to_the_next(
    jobs, sessions, server, request_for, working, ended
):
    server.play("Done.")
    job = jobs.submit(request_for("go"))
    worker = asyncio.create_task(work(jobs, sessions, log=print))
    await asyncio.sleep(0)
    worker.cancel()
    await asyncio.wait([worker])
    async with working(jobs):
        assert (await ended(job)).state == "done"


async def test_a_schedule_runs_when_it_is_due_and_not_before(
    jobs, server, project, request_for, working, ended, until
):
    now = datetime(2099, 5, 1, 8, 0, tzinfo=UTC)
    server.play("Good morning.")
    with closing(Jobs(jobs.folder, clock=lambda: now)) as timed:
        schedules = Schedules(timed)
        schedule = schedules.add("30 9 * * *", "UTC", request_for("greet"), project)

        async def wake_the_worker():
            tick = timed.dbos.trigger_schedule(schedule.id)
            await until(lambda: tick.get_status().status == "SUCCESS")

        async with working(timed):
            now += timedelta(minutes=89)
            await wake_the_worker()
            assert jobs.list() == []

            now += timedelta(minutes=1)
            await wake_the_worker()
            await wake_the_worker()
            [job] = jobs.list()
            assert (await ended(job)).answer == "Good morning."
        described = schedules.describe(schedule)
    assert (job.id, job.request.origin) == (f"{schedule.id}-9905010930", f"cron:{schedule.id}")
    assert described["last"]["state"] == "done"
    assert described["next"][0] == "2099-05-02T09:30:00+00:00"


async def test_a_card_that_failed_can_be_handed_over_again(
    jobs, server, project, request_for, working, ended
):
    server.play(Failure(401, "Bad key"), "Painted.")
    board = Board(jobs, project)
    card = board.add("paint the shed")
    async with working(jobs):
        first = await ended(board.hand(card, request_for("")).job)
        assert board.get(card.id).column == "failed"
        second = await ended(board.hand(board.get(card.id), request_for("")).job)

    assert (first.id != second.id, server.requests[-1].prompts) == (True, ["paint the shed"])
    with pytest.raises(ConfigError, match="move it to todo"):
        board.hand(board.get(card.id), request_for(""))
    moved = board.move(card.id, "todo")
    assert (moved.column, moved.job.answer) == ("todo", "Painted.")


async def test_a_background_worker_is_started_once_and_leaves_when_it_is_idle(
    jobs, sessions, server, request_for
):
    locks = []
    server.play("One.", "Two.")
    with closing(Jobs(jobs.folder, start_worker=lambda lock: locks.append(os.dup(lock)))) as own:
        own.submit(request_for("one"))
        own.submit(request_for("two"))
        [lock] = locks
        await work(own, sessions, log=print, inherited_lock=lock, idle_seconds=1)
        assert [job.state for job in own.list()] == ["done", "done"]
        assert (own.stop_worker(), locks) == (False, [lock])


async def test_a_store_has_one_worker_which_ends_if_the_store_is_removed(jobs, sessions, working):
    async with working(jobs) as worker:
        with pytest.raises(ConfigError, match="already has a worker"):
            await work(jobs, sessions, log=print)
        shutil.rmtree(jobs.folder)
        with pytest.raises(StorageError, match="has been removed"):
            await worker


def test_a_job_is_found_by_the_start_of_its_id_and_is_queued_once(jobs, request_for):
    for id in ("abc1", "abc2", "abc1"):
        jobs.submit(request_for(id), id=id)
    assert (len(jobs.list()), jobs.get(" ABC2 ").id) == (2, "abc2")
    with pytest.raises(ConfigError, match="More than one"):
        jobs.get("abc")
    for unknown in ("", "%", "a\0"):
        with pytest.raises(NotStored):
            jobs.get(unknown)


def test_a_damaged_store_is_named_with_the_remedy(tmp_path):
    (tmp_path / "jobs.sqlite").write_text("not a database" * 100)
    with pytest.raises(StorageError, match=r"jobs\.sqlite.* move it away"):
        Jobs(tmp_path)


async def test_a_run_for_which_dbos_wakes_no_worker_is_made_up(
    jobs, server, project, request_for, working, ended, until
):
    now = datetime(2099, 5, 1, 9, 29, 59, tzinfo=UTC)
    server.play("Good morning.")
    with closing(Jobs(jobs.folder, clock=lambda: now)) as timed:
        async with working(timed):
            schedule = Schedules(timed).add("30 9 * * *", "UTC", request_for("greet"), project)
            now += timedelta(minutes=1)
            [job] = await until(jobs.list)
            assert (await ended(job)).answer == "Good morning."
    assert job.id == f"{schedule.id}-9905010930"


async def test_jobs_that_can_change_one_project_take_turns(
    jobs, server, request_for, working, ended, until
):
    server.play(STALLED, "Read.", "Next.")
    async with working(jobs):
        first = jobs.submit(request_for("stall"))
        await until(lambda: server.requests)
        dropped = jobs.submit(request_for("dropped"))
        second = jobs.submit(request_for("next"))
        assert (await ended(jobs.submit(request_for("read", "lockdown")))).answer == "Read."
        await until(lambda: jobs.get(second.id).state == "queued")
        jobs.cancel(dropped.id)
        jobs.cancel(first.id)
        assert (await ended(second)).answer == "Next."
    assert len(server.requests) == 3


async def test_a_job_that_waited_for_its_project_outlasts_the_worker(
    jobs, server, request_for, working, ended, until
):
    server.play(STALLED, "Next.")
    async with working(jobs):
        jobs.submit(request_for("stall"))
        await until(lambda: server.requests)
        second = jobs.submit(request_for("next"))
        await until(lambda: jobs.dbos.list_workflows(workflow_ids=[second.id])[0].attributes)
    async with working(jobs):
        assert (await ended(second)).answer == "Next."
