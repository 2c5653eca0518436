"""`generalist jobs`."""

import asyncio
import json
import time
from contextlib import aclosing, suppress

from generalist.cli._arguments import Options, UsageError
from generalist.cli._console import exit_status
from generalist.cli._console.output import complain, print_rows
from generalist.cli._console.process import cancel_on_signals
from generalist.cli._console.task import read_whole_task
from generalist.cli._wiring.gateway import Opener, jobs_if_any, open_gateway
from generalist.cli._wiring.job_queue import Office, local_time, office, one_word, print_details
from generalist.cli._wiring.session import Setup
from generalist.core import GeneralistError, StorageError, sanitise
from generalist.core._internal import one_line
from generalist.gateway import Job, Jobs, work
from generalist.gateway._internal import JobSettings

_LATEST = 50
_OUTAGE_SECONDS = 60
_POLL_SECONDS = 0.2
_POLLS_BETWEEN_WAKINGS = 25


def submit(options: Options) -> int:
    prompt = read_whole_task(options)
    with office(options) as here:
        job = here.jobs.submit(here.request(prompt))
        if here.jobs.is_shared:
            complain(
                "It is queued on PostgreSQL, for any `generalist jobs worker` that is running."
            )
        if options.wait:
            complain(f"Waiting for job {job.id}. It goes on if you stop waiting.")
            job = _wait(here.jobs, job)
    if options.json:
        print(json.dumps(job.to_json(), indent=2))
    elif not options.wait:
        print(job.id)
    elif job.answer:
        print(sanitise(job.answer))
    if options.wait and job.state != "done":
        complain(job.reason or f"The job was {job.state}.")
    return _status(job) if options.wait else exit_status.DONE


def list_jobs(options: Options) -> int:
    with office(options, wakes_worker=True) as here:
        jobs = here.jobs.list(limit=None if options.all else _LATEST)
    rows = [job.to_json() for job in jobs]
    if not options.json:
        for row, job in zip(rows, jobs, strict=True):
            row.update(created=local_time(job.created), prompt=one_line(row["prompt"] or "", 60))
    empty = 'There are no jobs. Queue one: generalist jobs submit "the task"'
    print_rows(options, rows, "id", "state", "created", "prompt", empty=empty)
    return exit_status.DONE


def show(options: Options) -> int:
    id = one_word(options, "job's id")
    with office(options, wakes_worker=True) as here:
        job = here.jobs.get(id)
        job = _wait(here.jobs, job) if options.wait else job
    fields = job.to_json()
    if options.json:
        print(json.dumps(fields, indent=2))
    else:
        fields.update(created=local_time(job.created), finished=local_time(job.finished))
        answer = fields.pop("answer")
        onward = ""
        if job.conversation and job.is_finished and job.state != "done":
            onward = f"To go on with it, in its folder: generalist --resume {job.conversation}"
        print_details(fields, answer, onward)
    return _status(job) if options.wait else exit_status.DONE


def cancel(options: Options) -> int:
    id = one_word(options, "job's id")
    with office(options) as here:
        job = here.jobs.cancel(id)
    if job.state != "cancelled":
        complain(f"Job {job.id} had already ended: {job.state}.")
        return exit_status.FAILED
    print(f"Job {job.id} is cancelled.")
    return exit_status.DONE


def _wait(jobs: Jobs, job: Job) -> Job:
    polls = 0
    heard = time.monotonic()
    while not job.is_finished:
        time.sleep(_POLL_SECONDS)
        try:
            job = jobs.get(job.id)
            polls = polls + 1
            heard = time.monotonic()
        except StorageError:
            if time.monotonic() - heard > _OUTAGE_SECONDS:
                raise
        if not (job.is_finished or polls % _POLLS_BETWEEN_WAKINGS):
            jobs.ensure_worker()  # It may have been killed.
    return job


def _status(job: Job) -> int:
    return exit_status.BY_OUTCOME.get(job.state, exit_status.INTERRUPTED)


_WATCH_SECONDS = 1


def serve(options: Options) -> int:
    with office(options) as here:
        if not options.stop:
            with suppress(asyncio.CancelledError):  # That is how a service is ended.
                asyncio.run(_work(here))
            log("The worker has stopped.")
        elif here.jobs.is_shared:
            raise UsageError("Workers on PostgreSQL are yours to stop: send each one SIGTERM.")
        else:
            print("The worker has stopped." if here.jobs.stop_worker() else "No worker is running.")
    return exit_status.DONE


def log(text: str) -> None:
    complain(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {text}")


async def _work(here: Office) -> None:
    cancel_on_signals()
    options = here.options
    is_capped = options.policy or options.seat
    watching = asyncio.create_task(_watch_senders(here.setup))
    try:
        await work(
            here.jobs,
            Opener(options, unattended=True),
            log=log,
            concurrency=here.config[JobSettings].concurrency,
            ceiling=here.config.unattended_seat.policy if is_capped else "yolo",
            inherited_lock=options.lock,
        )
    finally:
        watching.cancel()
        await asyncio.wait([watching])


async def _watch_senders(setup: Setup) -> None:
    """An allow list can be edited while no gateway is running to stop that sender's jobs."""
    while not (setup.place.profile.folder / "gateway/gateway.sqlite").exists():  # noqa: ASYNC110
        await asyncio.sleep(_WATCH_SECONDS)
    trouble = ""
    async with aclosing(open_gateway(setup)) as gateway:
        while True:
            try:
                await gateway.stop_departed(lambda: jobs_if_any(setup), log)
            except GeneralistError as error:
                if trouble != str(error):
                    trouble = str(error)
                    log(trouble)
            await asyncio.sleep(_WATCH_SECONDS)
